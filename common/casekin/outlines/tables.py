"""Outlines in CSV and XLSX: a row a point, a row an outline, or fields alone."""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from casekin.arrays import Complex, Floats, Integers, Mask
from casekin.errors import InputError
from casekin.outlines.outlines import Outlines
from casekin.tabular.cells import unguarded
from casekin.tabular.columns import Columns, read_columns
from casekin.tabular.identifiers import identifier_in
from casekin.tabular.texts import Texts

NAME_COLUMNS = ("shape_id", "shapeid", "shape", "outline_id", "outline", "specimen", "id", "name")
POINT_COLUMNS = ("point", "point_id", "landmark", "index")
NAMES_SHOW = "Readers see each outline's name. If that is a patient's, add a shape_id column."
AXIS = re.compile(r"([xy])_?(\d*)")


@dataclass(frozen=True)
class NamedRows:
    """Which outline each row of a file belongs to."""

    file: str
    numbers: Integers
    names: Texts

    @cached_property
    def firsts(self) -> Integers:
        """Outlines are numbered as they appear, so each new highest number marks a first row."""
        highest = np.maximum.accumulate(self.names.codes)
        return np.searchsorted(highest, np.arange(len(self.names.values), dtype=highest.dtype))

    def refusal(self, row: int | np.integer, fault: str) -> InputError:
        return InputError(
            f'{self.file}, row {self.numbers[row]}: "{self.names[int(row)]}" {fault}.'
        )


def read_table(path: Path) -> Outlines:
    table = read_columns(path, _is_header, "shape_id, x and y columns", _is_numeric)
    texts, numbers, is_long = table.texts, table.numbers, {"x", "y"} <= table.numbers.keys()
    for name, cells in texts.items():
        texts[name] = Texts([*map(unguarded, cells.values)], cells.codes)
    key = next((name for name in NAME_COLUMNS if name in texts), None)
    rows = _named_rows(path, table, key, is_long)
    depths = [texts.pop(name) for name in [*texts] if re.fullmatch(r"z_?\d*", name)]
    if len({value for cells in depths for value in cells.values} - {""}) > 1:
        raise InputError(f"{path.name} has a z column that varies. Outlines must lie in a plane.")
    for name in () if is_long else sorted(numbers.keys() & POINT_COLUMNS):  # It is a field here.
        texts[name] = Texts.of(["" if np.isnan(n) else f"{n:.15g}" for n in numbers[name]])
    fields = {name: _field(rows, name, cells) for name, cells in texts.items()}
    names = rows.names.values
    blanks = {key: {*names} - own.keys() for key, own in fields.items() if len(own) < len(names)}
    if not (points := _long(rows, numbers) if is_long else _wide(rows, numbers)):
        return Outlines(fields=fields, blanks=blanks)
    origins = [f"{rows.file}, row {row}" for row in table.rows[rows.firsts].tolist()]
    may_name_patients = key == "name" and any(map(identifier_in, fields))
    return Outlines(
        names, points, origins, fields, blanks, remarks=[NAMES_SHOW] * may_name_patients
    )


def _named_rows(path: Path, table: Columns, key: str | None, is_long: bool) -> NamedRows:
    """Takes the column of names out of the table. Without one, a file or a row is an outline."""
    if key:
        names = table.texts.pop(key)
    else:
        stem = path.name.partition(".")[0]
        names = Texts.of([stem if is_long else str(row) for row in table.rows])
    rows = NamedRows(path.name, table.rows, names)
    if "" in names.values:
        raise rows.refusal(rows.firsts[names.values.index("")], f"is no {key}: the cell is empty")
    if not is_long and len(names.values) < len(table.rows):
        repeats = np.setdiff1d(np.arange(len(table.rows)), rows.firsts)
        raise rows.refusal(repeats[0], "is there twice")
    return rows


def _is_header(names: list[str]) -> bool:
    axes = {match[1] for name in names if (match := AXIS.fullmatch(name))}
    has_names = any(name in NAME_COLUMNS for name in names)
    return sum(map(bool, names)) > 1 and (axes == {"x", "y"} or has_names)


def _is_numeric(name: str) -> bool:
    return name in POINT_COLUMNS or bool(AXIS.fullmatch(name))


def _long(rows: NamedRows, numbers: dict[str, Floats]) -> list[Complex]:
    points, codes = _complex(numbers["x"], numbers["y"]), rows.names.codes
    places = next((numbers[name] for name in POINT_COLUMNS if name in numbers), rows.numbers)
    same = codes[1:] == codes[:-1]
    if not ((codes[1:] > codes[:-1]) | (same & (places[1:] > places[:-1]))).all():
        if places is rows.numbers and (returning := _returning(codes)).any():
            raise rows.refusal(returning.argmax(), "is there twice")
        if np.isnan(places).any():
            raise rows.refusal(np.isnan(places).argmax(), "has a point without a number")
        order = np.lexsort((places, codes))
        if (twice := (np.diff(codes[order]) == 0) & (np.diff(places[order]) == 0)).any():
            raise rows.refusal(order[twice.argmax() + 1], "has this point twice")
        points, codes = points[order], codes[order]
    starts = np.searchsorted(codes, np.arange(len(rows.firsts) + 1, dtype=codes.dtype)).tolist()
    return [points[start:stop] for start, stop in itertools.pairwise(starts)]


def _returning(codes: Integers) -> Mask:
    """Where a name begins a second block of rows. Rows that take turns are no blocks."""
    is_new = np.append(True, codes[1:] > np.maximum.accumulate(codes)[:-1])
    begins = np.append(True, codes[1:] != codes[:-1])
    goes_on = np.append(codes[2:] == codes[:-2], [False, False]) & np.append(~begins[1:], False)
    return np.asarray(begins & ~is_new & goes_on)


def _wide(rows: NamedRows, numbers: dict[str, Floats]) -> list[Complex]:
    """Blank cells at the end of a row make its outline shorter."""
    axes = {(int(m[2]), m[1]): numbers[m[0]] for m in map(AXIS.fullmatch, numbers) if m and m[2]}
    if not (order := sorted({number for number, _ in axes})):
        return []
    if len(axes) < 2 * len(order):
        raise InputError(f"{rows.file} has an x column without its y, or the reverse.")
    x, y = (np.column_stack([axes[number, axis] for number in order]) for axis in "xy")
    lengths = len(order) - (~(np.isnan(x) & np.isnan(y)))[:, ::-1].argmax(axis=1)
    points = _complex(x, y)
    if len(points) > 2 and np.allclose(points[-1], points[:-1].sum(axis=0)):
        raise rows.refusal(len(points) - 1, "is the sum of the rows above it. Remove it")
    return [row[:length] for row, length in zip(points, lengths, strict=True)]


def _complex(x: Floats, y: Floats) -> Complex:
    points = np.empty(x.shape, np.complex128)
    points.real, points.imag = x, y
    return points


def _field(rows: NamedRows, name: str, cells: Texts) -> dict[str, str]:
    """An outline's value may stand on all its rows, or on the first alone."""
    own, blank = cells.codes[rows.firsts], cells.values.index("") if "" in cells.values else -1
    if (differs := (cells.codes != own[rows.names.codes]) & (cells.codes != blank)).any():
        fault = f"has a {name} that differs between its points. Give one, or remove the column"
        raise rows.refusal(differs.argmax(), fault)
    pairs = zip(rows.names.values, own.tolist(), strict=True)
    return {outline: cells.values[code] for outline, code in pairs if code != blank}
