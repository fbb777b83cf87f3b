"""Find the table in a file, and read its cells as text."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from casekin.errors import InputError
from casekin.tabular.blocks import Block, MisquotedError, Rows, delimited_blocks
from casekin.tabular.cells import column_name
from casekin.tabular.files import encoding_of, pieces_of, utf8_pieces
from casekin.tabular.headings import has_second_row, joined, numbered, told_apart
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
    heading: list[str]  # As it stands in the file, where a new page may repeat it.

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
            if any(cells) and not all(
                map(str.__eq__, map(column_name, cells), self.heading, strict=False)
            ):
                yield number, cells


def read_sheet(
    path: Path, is_header: IsHeader, wanted: str, is_key: Callable[[str], bool] | None = None
) -> Sheet:
    """Skip titles and blank rows. `wanted` describes the header, for when there is none.

    With `is_key`, the other columns are free: those that repeat or lack a name are numbered, and a
    group's accession is no key.
    """
    below = partial(_below, is_header=is_header, bare_ids=not is_key)
    if next(pieces_of(path), b"").startswith(b"PK"):
        found = [own for rows in worksheets(path) if (own := below(_packed(rows)))]
    else:  # By the separator that gives the widest header.
        encoding = encoding_of(path)
        readings = (delimited_blocks(utf8_pieces(path, encoding), one) for one in SEPARATORS)
        found = [own for blocks in readings if (own := below(blocks))]
        found = sorted(found, key=lambda sheet: -len(sheet.columns))[:1]
    if not found:
        raise InputError(f"{path.name} has no header row with {wanted}.")
    if len(found) > 1:
        raise InputError(
            f"{path.name} has several sheets with {wanted}. Save each as its own file."
        )
    sheet, counts = found[0], Counter(filter(None, found[0].columns))
    if twice := [name for name in counts if counts[name] > 1 and (not is_key or is_key(name))]:
        raise InputError(f'{path.name} has two columns named "{twice[0]}". Rename one.')
    return replace(sheet, columns=numbered(sheet.columns)) if is_key else sheet


def _below(blocks: Iterator[Block], is_header: IsHeader, bare_ids: bool) -> Sheet | None:
    with suppress(MisquotedError):  # Quotes that make no sense under this separator.
        for block in blocks:
            for place, (number, cells) in enumerate(block.rows()):
                if number > HEADER_ROWS:
                    return None
                if is_header([column_name(cell) for cell in cells[:MAX_COLUMNS]]):
                    if any(cells[MAX_COLUMNS:]):
                        raise InputError(f"The table is over the limit of {MAX_COLUMNS:,} columns.")
                    return _headed(cells[:MAX_COLUMNS], block.below(place), blocks, bare_ids)
    return None


def _headed(cells: list[str], rest: Block, blocks: Iterator[Block], bare_ids: bool) -> Sheet:
    top = headings = [cell.strip() for cell in cells]
    below = [cell.strip() for cell in next(rest.rows(), (0, []))[1][:MAX_COLUMNS]]
    if has_second_row(top, below):
        headings, rest = joined(top, below, bare_ids=bare_ids), rest.below(0)
    return Sheet(told_apart(headings), itertools.chain([rest], blocks), [*map(column_name, top)])


def _packed(rows: Iterator[list[str]]) -> Iterator[Block]:
    some, size = [], 0
    for row in enumerate(rows, start=1):
        some.append(row)
        if (size := size + 1 + len(row[1])) > WORKBOOK_CELLS_AT_ONCE:
            yield Block.of(some)
            some, size = [], 0
    yield Block.of(some)
