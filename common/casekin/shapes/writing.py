"""Write a collection as CSV or TPS, a piece at a time."""

import csv
import io
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from casekin.arrays import Array
from casekin.shapes.catalogue import Catalogue
from casekin.tabular.cells import inert

OUTLINES_AT_ONCE = 2000


def write_table(catalogue: Catalogue) -> Iterator[bytes]:
    """A row a point, in the form that `read_table` takes."""
    yield _csv_row(["shape_id", *catalogue.fields, "point", "x", "y"]).encode() + b"\n"
    count = catalogue.points.shape[1]
    for batch in _batches(catalogue):
        names, points = catalogue.names[batch], catalogue.points[batch].ravel()
        cells = (
            [name, *(own.get(name, "") for own in catalogue.fields.values())] for name in names
        )
        outline, number = np.divmod(np.arange(len(points)), count)
        starts = pa.array(map(_csv_row, cells), pa.string()).take(outline)
        rows = _joined(",", starts, _text(number), _text(points.real), _text(points.imag))
        yield _lines(rows, len(rows))[0].as_buffer().to_pybytes() + b"\n"


def write_tps(catalogue: Catalogue) -> Iterator[bytes]:
    count = catalogue.points.shape[1]
    for batch in _batches(catalogue):
        points = catalogue.points[batch].ravel()
        bodies = _lines(_joined(" ", _text(points.real), _text(0 - points.imag)), count).to_pylist()
        ids = (" ".join(name.split()) for name in catalogue.names[batch])
        named = zip(bodies, ids, strict=True)
        yield "".join(f"LM={count}\n{body}\nID={name}\n" for body, name in named).encode()


WRITERS: dict[str, Callable[[Catalogue], Iterator[bytes]]] = {"csv": write_table, "tps": write_tps}


def _batches(catalogue: Catalogue) -> Iterator[slice]:
    for first in range(0, len(catalogue.names), OUTLINES_AT_ONCE):
        yield slice(first, first + OUTLINES_AT_ONCE)


def _csv_row(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(inert, cells))
    return line.getvalue().removesuffix("\r\n")


def _text(numbers: Array) -> pa.Array:
    """The shortest digits that read back the same."""
    return pa.array(numbers).cast(pa.string())


def _joined(separator: str, *columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, separator)


def _lines(rows: pa.Array, each: int) -> pa.Array:
    runs = pa.ListArray.from_arrays(np.arange(0, len(rows) + 1, each, dtype=np.int32), rows)
    return pc.binary_join(runs, "\n")
