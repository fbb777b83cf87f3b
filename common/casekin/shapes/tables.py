"""Outlines in CSV and XLSX: a row a point, a row an outline, or fields alone."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from casekin.arrays import Array, Floats, Integers
from casekin.errors import InputError
from casekin.shapes.outlines import SUBJECT, Outlines
from casekin.tabular.sheets import Sheet, read_sheet

NAME_COLUMNS = ("shape_id", "shapeid", "shape", "outline_id", "outline", "specimen", "id", "name")
POINT_COLUMNS = ("point", "point_id", "landmark", "index")
ALIASES = {"subject": SUBJECT, "subjectid": SUBJECT, "patient_id": SUBJECT}
NUMBERED_AXIS = re.compile(r"([xy])_?(\d+)")


def read_table(path: Path) -> Outlines:
    def is_header(names: list[str]) -> bool:
        has_name = any(name in NAME_COLUMNS for name in names)
        return sum(map(bool, names)) > 1 and (
            has_name or {"x", "y"} <= {n[:1] for n in names if re.fullmatch(r"[xy]_?\d*", n)}
        )

    sheet = read_sheet(path, is_header, "shape_id, x and y columns")
    columns, rows = _columns(sheet)
    key = next((name for name in NAME_COLUMNS if name in columns), None)
    numbered = {(int(m[2]), m[1]): m[0] for name in columns if (m := NUMBERED_AXIS.fullmatch(name))}
    is_long = {"x", "y"} <= columns.keys()
    if key:
        names = columns.pop(key)
    else:
        names = pa.array(
            [path.name.partition(".")[0]] * len(rows) if is_long else map(str, rows), pa.string()
        )
    if "z" in columns and len(pc.unique(columns.pop("z"))) > 1:
        raise InputError(f"{path.name} has a z column that varies. Outlines must lie in a plane.")
    encoded = pc.dictionary_encode(names)
    codes, distinct = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    firsts = np.zeros(len(distinct), np.int64)
    firsts[codes[::-1]] = np.arange(len(codes))[::-1]
    if "" in distinct:
        raise InputError(f"{path.name}, row {rows[firsts[distinct.index('')]]}: {key} is empty.")
    if not is_long and len(distinct) < len(rows):
        again = np.setdiff1d(np.arange(len(rows)), firsts)[0]
        raise InputError(
            f'{path.name}, row {rows[again]}: "{distinct[codes[again]]}" is there twice.'
        )

    def numbers(name: str) -> Floats:
        return _numbers(
            columns.pop(name),
            lambda i: f'{path.name}, row {rows[i]}: {name} of "{distinct[codes[i]]}"',
            blank_is_nan=not is_long,
        )

    outlines = Outlines()
    if is_long:
        order = next((name for name in POINT_COLUMNS if name in columns), None)
        places = numbers(order) if order else np.arange(len(rows))
        outlines.points = _grouped(
            numbers("x") + 1j * numbers("y"), codes, places, path.name, rows, distinct
        )
    elif numbered:
        points = sorted({number for number, _ in numbered})
        if len(numbered) < 2 * len(points):
            raise InputError(f"{path.name} has an x column without its y, or the reverse.")
        wide = np.column_stack(
            [numbers(numbered[n, "x"]) + 1j * numbers(numbered[n, "y"]) for n in points]
        )
        lengths = wide.shape[1] - np.argmax(
            ~np.isnan(wide[:, ::-1].real) | ~np.isnan(wide[:, ::-1].imag), axis=1
        )
        outlines.points = [row[:length] for row, length in zip(wide, lengths, strict=True)]
    if outlines.points:
        outlines.names, outlines.origins = (
            distinct,
            [f"{path.name}, row {row}" for row in rows[firsts].tolist()],
        )
    for name, column in columns.items():
        outlines.fields[ALIASES.get(name, name)] = _field(
            column, codes, firsts, distinct, f"{path.name}: {name}"
        )
    return outlines


def _columns(sheet: Sheet) -> tuple[dict[str, pa.Array], Integers]:
    """The cells as text, and each row's number. A tidy file is read by Arrow, far faster."""
    if table := _tidy(sheet):
        rows = np.arange(len(table)) + sheet.header_row + 1
        arrays = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    else:
        numbered = list(sheet.rows)
        rows = np.array([number for number, _ in numbered], np.int64)
        arrays = [
            pa.array([cells[i] for _, cells in numbered], pa.string())
            for i in range(len(sheet.columns))
        ]
    return {name: array for name, array in zip(sheet.columns, arrays, strict=True) if name}, rows


def _tidy(sheet: Sheet) -> pa.Table | None:
    if sheet.body is None or b'"' in sheet.body:
        return None
    names = [str(i) for i in range(len(sheet.columns))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(sheet.body),
            # Threads lose more to first touching their own memory than they gain.
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=sheet.header_row, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=sheet.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return None if pc.any(pc.equal(table.column(0), "")).as_py() else table


def _numbers(column: pa.Array, place: Callable[[int], str], *, blank_is_nan: bool) -> Floats:
    try:
        return np.asarray(pc.cast(column, pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        values = np.empty(len(column))
    for i, cell in enumerate(column.to_pylist()):
        try:
            values[i] = float(
                cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
                or ("nan" if blank_is_nan else "")
            )
        except ValueError:
            raise InputError(f'{place(i)} is "{cell}", which is not a number.') from None
    return values


def _grouped(
    points: Array, codes: Integers, places: Array, file: str, rows: Integers, names: list[str]
) -> list[Array]:
    steps = np.diff(codes)
    if not ((steps > 0) | ((steps == 0) & (np.diff(places) > 0))).all():
        order = np.lexsort((places, codes))
        points, codes, places, rows = points[order], codes[order], places[order], rows[order]
        if len(twice := np.flatnonzero((np.diff(codes) == 0) & ~(np.diff(places) > 0))):
            raise InputError(
                f'{file}, row {rows[twice[0] + 1]}: "{names[codes[twice[0]]]}" has this point '
                "twice."
            )
    stops = np.cumsum(np.bincount(codes)).tolist()
    return [points[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]


def _field(
    column: pa.Array, codes: Integers, firsts: Integers, names: list[str], what: str
) -> dict[str, str]:
    """An outline's value may stand on all its rows, or on the first alone."""
    values = column.take(firsts)
    differs = pc.and_(pc.not_equal(column, values.take(codes)), pc.not_equal(column, ""))
    if (row := pc.index(differs, True).as_py()) >= 0:
        raise InputError(
            f'{what} differs between the points of "{names[codes[row]]}". Remove the column, or '
            "give one value."
        )
    return {name: value for name, value in zip(names, values.to_pylist(), strict=True) if value}
