"""The cells of an XLSX workbook, as a spreadsheet shows them."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from casekin.errors import InputError
from casekin.tabular.files import MAX_BYTES, PIECE_BYTES, read_bytes, too_large

MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
WIDEST_MERGE = 500
LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[.*?\]')  # In a number's format.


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
        yield from _unmerged(([*map(_shown, row)] for row in sheet.iter_rows()), _merges(sheet))
    except Exception as error:
        raise InputError(f"{name} is damaged.") from error


def _merges(sheet: Any) -> dict[int, list[tuple[int, int, int]]]:
    """By first row: the first and last column, and the last row. openpyxl streams without them."""
    from openpyxl.utils import range_boundaries

    merges, tail = defaultdict(list), b""
    with sheet._get_source() as source:
        while piece := source.read(PIECE_BYTES):
            whole, bracket, rest = (tail + piece).rpartition(b"<")
            for cells in MERGE.findall(whole):
                left, top, right, bottom = cast(tuple[int, ...], range_boundaries(cells.decode()))
                merges[top].append((left, min(right, WIDEST_MERGE + left), bottom))
            tail = (bracket + rest)[:200]
    return merges


def _unmerged(
    rows: Iterator[list[str]], merges: dict[int, list[tuple[int, int, int]]]
) -> Iterator[list[str]]:
    """Every cell of a merged range has its value."""
    under_way: list[tuple[int, int, int, str]] = []
    for number, cells in enumerate(rows, start=1):
        under_way = [merge for merge in under_way if merge[2] >= number]
        under_way += [(*one, "".join(cells[one[0] - 1 : one[0]])) for one in merges.get(number, ())]
        for left, right, _, value in under_way:
            cells += [""] * (right - len(cells))
            cells[left - 1 : right] = [value] * (right - left + 1)
        yield cells


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        is_month = value.day == 1 and "d" not in _codes(cell.number_format).lower()
        return value.date().isoformat()[: 7 if is_month else None]  # As "Mar 2020" is stored.
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in (codes := _codes(cell.number_format)):
            return f"{100 * value:.12g}%"
        if value == int(value):  # An id's letters and leading zeros may be only in its format.
            width = len(codes) if set(codes) == {"0"} else 0
            return f"{_prefix(cell.number_format) if width else ''}{int(value):0{width}}"
    return "" if value is None else str(value)


@lru_cache(256)
def _prefix(number_format: str) -> str:
    """As in "P"0000. With a space, as in "EUR "0, it is no part of an id."""
    found = re.match(r'("[\w/-]+"|\\[\w/-])+(?=0)', number_format)
    return re.sub(r'["\\]', "", found[0]) if found else ""


@lru_cache(256)
def _codes(number_format: str) -> str:
    """Those for a positive number."""
    return LITERAL.sub("", number_format).partition(";")[0]
