"""Find the table in a file, and read its cells as text."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Any

from isal import igzip

from casekin.errors import InputError

MAX_BYTES = 512 * 2**20  # Once unpacked.
MAX_COLUMNS = 20_000
HEADER_ROWS = 50  # The header is looked for this far down.
SEPARATORS = ",;\t|"
csv.field_size_limit(2**20)

Rows = Iterator[tuple[int, list[str]]]  # With the numbers that a spreadsheet shows.


@dataclass(frozen=True)
class Sheet:
    """A table under its header. Column names are in lower case, with underscores."""

    columns: list[str]
    rows: Rows
    # For delimited text, so that a large file can go to a faster parser.
    body: bytes | None = None
    separator: str = ","
    header_row: int = 1


def column_name(heading: str) -> str:
    """ "Patient ID", "patientID" and "patient-id" are all patient_id."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", heading)
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


def read_text(content: bytes, name: str) -> str:
    from bs4 import UnicodeDammit  # Slow to import.

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8 or XLSX."
        )
    return text


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        is_packed = file.peek(2)[:2] == b"\x1f\x8b"
        try:
            content = (igzip.IGzipFile(fileobj=file) if is_packed else file).read(MAX_BYTES + 1)
        except Exception as error:  # gzip raises three unrelated kinds.
            raise InputError(f"{path.name} is damaged, and cannot be unpacked.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MiB. Split it.")
    return content


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Sheet:
    """Skip titles and blank rows. `wanted` describes the header, for when there is none."""
    content, found = read_bytes(path), []
    if content.startswith(b"PK"):
        found = [
            sheet for rows in _worksheets(content, path.name) if (sheet := _below(rows, is_header))
        ]
        if len(found) > 1:
            raise InputError(
                f"{path.name} has several sheets with {wanted}. Save each as its own file."
            )
    else:
        text = read_text(content, path.name)
        options = [
            (separator, _below(_delimited(text, separator), is_header)) for separator in SEPARATORS
        ]
        separator, sheet = max(
            options, key=lambda option: len(option[1].columns) if option[1] else 0
        )
        found = (
            [Sheet(sheet.columns, sheet.rows, text.encode(), separator, sheet.header_row)]
            if sheet
            else []
        )
    if not found:
        raise InputError(f"{path.name} has no header row with {wanted}.")
    if twice := [name for name, count in Counter(found[0].columns).items() if name and count > 1]:
        raise InputError(f'{path.name} has two columns named "{twice[0]}". Rename one.')
    return found[0]


def _below(rows: Rows, is_header: Callable[[list[str]], bool]) -> Sheet | None:
    try:
        for number, cells in itertools.islice(rows, HEADER_ROWS):
            columns = [column_name(cell) for cell in cells[: MAX_COLUMNS + 1]]
            if is_header(columns):
                return Sheet(columns, _body(rows, columns), header_row=number)
    except InputError:  # Quotes that make no sense under this separator.
        pass
    return None


def _body(rows: Rows, columns: list[str]) -> Rows:
    width = len(columns)
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells[width:]) or width > MAX_COLUMNS:
            raise InputError(
                f"Row {number} has more cells than the header. Is a separator unquoted?"
            )
        cells = cells[:width] + [""] * (width - len(cells))
        is_header_again = (
            column_name(cells[0]) == columns[0] and [*map(column_name, cells)] == columns
        )
        if any(cells) and not is_header_again:
            yield number, cells


def _delimited(text: str, separator: str) -> Rows:
    lines = (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    number = 0
    try:
        for number, cells in enumerate(
            csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), start=1
        ):
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"Row {number + 1} cannot be read: {error}. Is a quote unclosed?"
        ) from None


def _worksheets(content: bytes, name: str) -> Iterable[Rows]:
    import openpyxl  # Slow to import.

    def rows(sheet: Any) -> Rows:
        try:
            sheet.reset_dimensions()  # Some programs write wrong ones.
            yield from enumerate(([*map(_shown, row)] for row in sheet.iter_rows()), start=1)
        except Exception as error:
            raise InputError(f"{name} is damaged.") from error

    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        book = (
            None
            if size > MAX_BYTES
            else openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        )
    except Exception as error:  # openpyxl lets its parsers' many errors through.
        raise InputError(f"{name} is not a readable XLSX workbook.") from error
    if book is None:
        raise InputError(f"{name} unpacks to over the limit of {MAX_BYTES >> 20} MiB. Split it.")
    return [rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        # An id can be a number whose leading zeros are only in its format.
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return f"{int(value):0{digits}}"
    return "" if value is None else str(value)
