"""Find the table in a file, and read its cells as text."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from casekin.errors import InputError
from casekin.tabular.files import encoding_of, lines_of, pieces_of
from casekin.tabular.workbooks import worksheets

MAX_COLUMNS = 20_000
HEADER_ROWS = 50  # The header is looked for this far down.
SEPARATORS = ",;\t|"
csv.field_size_limit(2**20)

IsHeader = Callable[[list[str]], bool]
Rows = Iterator[tuple[int, list[str]]]  # With the numbers that a spreadsheet shows.


class _MisquotedError(InputError):
    pass


@dataclass(frozen=True)
class Sheet:
    """A table under its header. Column names are in lower case, with underscores."""

    columns: list[str]
    rows: Rows
    header_row: int
    separator: str = ""

    @property
    def repeated_columns(self) -> list[str]:
        return [name for name, count in Counter(self.columns).items() if name and count > 1]


def column_name(heading: str) -> str:
    """The headings "Patient ID", "patientID" and "patient-id" are all patient_id."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", heading)
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


def read_sheet(path: Path, is_header: IsHeader, wanted: str) -> Sheet:
    """Skip titles and blank rows. `wanted` describes the header, for when there is none."""
    if next(pieces_of(path), b"").startswith(b"PK"):
        tables = [_below(enumerate(rows, start=1), is_header) for rows in worksheets(path)]
    else:
        encoding = encoding_of(path)
        tables = [delimited_sheet(lambda: lines_of(path, encoding), is_header)]
    if not (found := [sheet for sheet in tables if sheet]):
        raise InputError(f"{path.name} has no header row with {wanted}.")
    if len(found) > 1:
        raise InputError(
            f"{path.name} has several sheets with {wanted}. Save each as its own file."
        )
    if twice := found[0].repeated_columns:
        raise InputError(f'{path.name} has two columns named "{twice[0]}". Rename one.')
    return found[0]


def delimited_sheet(lines: Callable[[], Iterator[str]], is_header: IsHeader) -> Sheet | None:
    """By the separator that gives the widest header."""
    found = [
        replace(sheet, separator=separator)
        for separator in SEPARATORS
        if (sheet := _below(_delimited(lines(), separator), is_header))
    ]
    return max(found, key=lambda sheet: len(sheet.columns), default=None)


def _below(rows: Rows, is_header: IsHeader) -> Sheet | None:
    try:
        for number, cells in itertools.islice(rows, HEADER_ROWS):
            columns = [column_name(cell) for cell in cells[:MAX_COLUMNS]]
            if is_header(columns):
                if any(cells[MAX_COLUMNS:]):
                    raise InputError(f"The table is over the limit of {MAX_COLUMNS:,} columns.")
                return Sheet(columns, _body(rows, columns), header_row=number)
    except _MisquotedError:  # Quotes that make no sense under this separator.
        pass
    return None


def _body(rows: Rows, columns: list[str]) -> Rows:
    width = len(columns)
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells[width:]):
            raise InputError(
                f"Row {number} has more cells than the header. Is a separator unquoted?"
            )
        cells = cells[:width] + [""] * (width - len(cells))
        is_header_again = all(map(str.__eq__, map(column_name, cells), columns))
        if any(cells) and not is_header_again:
            yield number, cells


def _delimited(lines: Iterator[str], separator: str) -> Rows:
    table, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for number, cells in enumerate(table, start=1):
            yield number, cells
    except csv.Error as error:
        problem = f"Row {number + 1} cannot be read: {error}. Is a quote unclosed?"
        raise _MisquotedError(problem) from None
