"""Find the table in a file, and read its cells as text."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from casekin.errors import InputError
from casekin.tabular.blocks import Block, MisquotedError, Rows, delimited_blocks
from casekin.tabular.cells import column_name
from casekin.tabular.files import encoding_of, pieces_of, utf8_pieces
from casekin.tabular.workbooks import worksheets

MAX_COLUMNS = 20_000
HEADER_ROWS = 50  # The header is looked for this far down.
SEPARATORS = ",;\t|"
WORKBOOK_CELLS_AT_ONCE = 100_000

IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Sheet:
    """A table under its header. Column names are in lower case, with underscores."""

    columns: list[str]
    blocks: Iterator[Block]

    @property
    def rows(self) -> Rows:
        return self.cleaned(row for block in self.blocks for row in block.rows())

    def cleaned(self, rows: Rows) -> Rows:
        """Each as wide as the header, without blank rows or the header again."""
        width = len(self.columns)
        for number, cells in rows:
            cells = [cell.strip() for cell in cells]
            if any(cells[width:]):
                raise InputError(
                    f"Row {number} has more cells than the header. Is a separator unquoted?"
                )
            cells = cells[:width] + [""] * (width - len(cells))
            if any(cells) and not all(map(str.__eq__, map(column_name, cells), self.columns)):
                yield number, cells


def read_sheet(path: Path, is_header: IsHeader, wanted: str) -> Sheet:
    """Skip titles and blank rows. `wanted` describes the header, for when there is none."""
    if next(pieces_of(path), b"").startswith(b"PK"):
        found = [own for rows in worksheets(path) if (own := _below(_packed(rows), is_header))]
    else:  # By the separator that gives the widest header.
        encoding = encoding_of(path)
        readings = (delimited_blocks(utf8_pieces(path, encoding), one) for one in SEPARATORS)
        found = [own for blocks in readings if (own := _below(blocks, is_header))]
        found = sorted(found, key=lambda sheet: -len(sheet.columns))[:1]
    if not found:
        raise InputError(f"{path.name} has no header row with {wanted}.")
    if len(found) > 1:
        raise InputError(
            f"{path.name} has several sheets with {wanted}. Save each as its own file."
        )
    if twice := [name for name, count in Counter(found[0].columns).items() if name and count > 1]:
        raise InputError(f'{path.name} has two columns named "{twice[0]}". Rename one.')
    return found[0]


def _below(blocks: Iterator[Block], is_header: IsHeader) -> Sheet | None:
    with suppress(MisquotedError):  # Quotes that make no sense under this separator.
        for block in blocks:
            for place, (number, cells) in enumerate(block.rows()):
                if number > HEADER_ROWS:
                    return None
                if is_header(columns := [column_name(cell) for cell in cells[:MAX_COLUMNS]]):
                    if any(cells[MAX_COLUMNS:]):
                        raise InputError(f"The table is over the limit of {MAX_COLUMNS:,} columns.")
                    return Sheet(columns, itertools.chain([block.below(place)], blocks))
    return None


def _packed(rows: Iterator[list[str]]) -> Iterator[Block]:
    some, size = [], 0
    for row in enumerate(rows, start=1):
        some.append(row)
        if (size := size + 1 + len(row[1])) > WORKBOOK_CELLS_AT_ONCE:
            yield Block.of(some)
            some, size = [], 0
    yield Block.of(some)
