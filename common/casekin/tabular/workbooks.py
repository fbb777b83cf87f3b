"""The cells of an XLSX workbook, as a spreadsheet shows them."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from casekin.errors import InputError
from casekin.tabular.files import MAX_BYTES, read_bytes, too_large


def worksheets(path: Path) -> list[Iterator[list[str]]]:
    """The rows of each visible sheet."""
    import openpyxl  # Slow to import.

    name, file = path.name, io.BytesIO(read_bytes(path))  # Packed, it is a tenth of its size.
    try:
        members = zipfile.ZipFile(file).infolist()
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise too_large(name)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets its parsers' many errors through.
        raise InputError(f"{name} is not a readable XLSX workbook.") from error
    return [_rows(sheet, name) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _rows(sheet: Any, name: str) -> Iterator[list[str]]:
    try:
        sheet.reset_dimensions()  # Some programs write wrong ones.
        yield from ([*map(_shown, row)] for row in sheet.iter_rows())
    except Exception as error:
        raise InputError(f"{name} is damaged.") from error


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if is_number and re.search(r'(?<!["\\])%', cell.number_format):  # Unless it is quoted text.
        return f"{100 * value:.12g}%"
    if is_number and value == int(value):
        # An id can be a number whose leading zeros are only in its format.
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return f"{int(value):0{digits}}"
    return "" if value is None else str(value)
