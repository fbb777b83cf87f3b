"""A large table by columns. Arrow reads a tidy file a piece at a time, ten times as fast."""

import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from casekin.arrays import Array, Floats, Integers
from casekin.errors import InputError
from casekin.tabular.files import pieces_of
from casekin.tabular.sheets import IsHeader, Sheet, delimited_sheet, read_sheet
from casekin.tabular.texts import Texts

PARSING_THREADS = 2  # More would only wait for the unpacking.
TEXT = pa.dictionary(pa.int32(), pa.string())
# Where the two parsers might disagree, the plain one decides.
DOUBTFUL = re.compile(r'["\0\r\n]')


@dataclass(frozen=True)
class Table:
    """A blank number is NaN."""

    rows: Integers  # As a spreadsheet numbers them.
    texts: dict[str, Texts]
    numbers: dict[str, Floats]


def read_columns(
    path: Path, is_header: IsHeader, wanted: str, is_numeric: Callable[[str], object]
) -> Table:
    with suppress(pa.ArrowInvalid, UnicodeDecodeError):
        if table := tidy_table(pieces_of(path), is_header, is_numeric):
            return table
    return plain_table(read_sheet(path, is_header, wanted), is_numeric, path.name)


def plain_table(sheet: Sheet, is_numeric: Callable[[str], object], file: str) -> Table:
    """Filled a row at a time, at eight bytes a cell."""
    rows, named = array("q"), [(i, name) for i, name in enumerate(sheet.columns) if name]
    numbers = [(i, name, array("d")) for i, name in named if is_numeric(name)]
    texts = [(i, name, dict[str, int](), array("q")) for i, name in named if not is_numeric(name)]
    for row, cells in sheet.rows:
        rows.append(row)
        for i, name, values in numbers:
            values.append(_number(cells[i], name, file, row))
        for i, _, places, codes in texts:
            codes.append(places.setdefault(cells[i], len(places)))
    return Table(
        np.asarray(rows),
        {name: Texts(list(places), np.asarray(codes)) for _, name, places, codes in texts},
        {name: np.asarray(values) for _, name, values in numbers},
    )


def tidy_table(
    pieces: Iterator[bytes], is_header: IsHeader, is_numeric: Callable[[str], object]
) -> Table | None:
    """Only for UTF-8, and only if each row has a number. Otherwise None, or an Arrow error."""
    head = next(pieces, b"")
    sheet = delimited_sheet(lambda: io.StringIO(head.decode(), newline=""), is_header)
    if sheet is None or sheet.repeated_columns or not any(map(is_numeric, sheet.columns)):
        return None
    *_, body = re.split(rb"\r\n?|\n", head, maxsplit=sheet.header_row)
    kinds = {name: pa.float64() if is_numeric(name) else TEXT for name in sheet.columns if name}
    has_commas = sheet.separator != "," and re.search(rb"\d,\d", body)
    options = (
        pyarrow.csv.ReadOptions(use_threads=False, column_names=sheet.columns),
        pyarrow.csv.ParseOptions(delimiter=sheet.separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=kinds,
            include_columns=list(kinds),
            null_values=[""],
            decimal_point="," if has_commas else ".",
        ),
    )

    def parse(piece: bytes) -> pa.Table:
        if b'"' in piece and piece.count(b'"') % 2:
            raise pa.ArrowInvalid("A quote is unclosed.")
        return pyarrow.csv.read_csv(pa.py_buffer(piece), *options)

    with ThreadPoolExecutor(PARSING_THREADS) as pool:
        parts = list(pool.map(parse, _without_last_blanks(body, pieces)))
    return _converted(pa.concat_tables(parts).unify_dictionaries(), sheet.header_row + 1)


def _without_last_blanks(piece: bytes, following: Iterator[bytes]) -> Iterator[bytes]:
    for later in following:
        yield piece
        piece = later
    yield piece.rstrip(b"\r\n")


def _converted(arrow: pa.Table, first_row: int) -> Table | None:
    table, has_gaps = Table(np.arange(first_row, first_row + len(arrow)), {}, {}), []
    for name, column in zip(arrow.column_names, arrow.columns, strict=True):
        if column.type == TEXT:
            cells = column.chunk(0).dictionary.to_pylist()
            if DOUBTFUL.search("".join(cells)):
                return None
            stripped = Texts.of([cell.strip() for cell in cells])
            codes = _joined(chunk.indices for chunk in column.chunks)
            table.texts[name] = Texts(stripped.values, stripped.codes.astype(np.int32)[codes])
        else:
            table.numbers[name] = column.to_numpy() if column.null_count else _joined(column.chunks)
            has_gaps.append(column.null_count > 0)
    return None if all(has_gaps) else table


def _joined(chunks: Iterable[pa.Array]) -> Array:
    """Arrow's own conversion would import pandas, where that is installed."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in chunks])


def _number(cell: str, column: str, file: str, row: int) -> float:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") or "nan")
    except ValueError:
        raise InputError(
            f'{file}, row {row}: {column} is "{cell}", which is not a number.'
        ) from None
