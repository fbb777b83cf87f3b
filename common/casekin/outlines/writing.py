"""Write a collection as CSV or TPS, a piece at a time."""

import csv
import io
from collections.abc import Callable, Iterator

from pydantic_core import to_json

from casekin.outlines.catalogue import Catalogue
from casekin.outlines.procrustes import as_vectors
from casekin.tabular.cells import inert

NUMBERS_AT_ONCE = 20_000


def write_table(catalogue: Catalogue) -> Iterator[bytes]:
    """A row a point, in the form that `read_table` takes."""
    yield _csv_row(["shape_id", *catalogue.fields, "point", "x", "y"]).encode() + b"\n"
    row = b"".join(b"\0,%d,%%b,%%b\n" % number for number in range(catalogue.points.shape[1]))
    for names, bodies in _formatted(catalogue, row, flip=False):
        cells = (
            [name, *(own.get(name, "") for own in catalogue.fields.values())] for name in names
        )
        starts = (_csv_row(own).encode() for own in cells)
        yield b"".join(
            body.replace(b"\0", start) for start, body in zip(starts, bodies, strict=True)
        )


def write_tps(catalogue: Catalogue) -> Iterator[bytes]:
    count = catalogue.points.shape[1]
    for names, bodies in _formatted(catalogue, b"LM=%d\n" % count + b"%b %b\n" * count, flip=True):
        ends = (f"ID={' '.join(name.split())}\n".encode() for name in names)
        yield b"".join(map(bytes.__add__, bodies, ends, strict=True))


WRITERS: dict[str, Callable[[Catalogue], Iterator[bytes]]] = {"csv": write_table, "tps": write_tps}


def _formatted(
    catalogue: Catalogue, form: bytes, *, flip: bool
) -> Iterator[tuple[list[str], list[bytes]]]:
    """Names, and each outline's x and y in a form, in the shortest digits that read back alike."""
    each = 2 * catalogue.points.shape[1]
    for first in range(0, len(catalogue.names), step := max(1, NUMBERS_AT_ONCE // each)):
        points = catalogue.as_given(slice(first, first + step))
        values = as_vectors(points.conj() + 0 if flip else points).ravel().tolist()
        numbers = (to_json(values)[1:-1] + b",").replace(b".0,", b",").split(b",")
        bodies = [form % tuple(numbers[i : i + each]) for i in range(0, len(values), each)]
        yield catalogue.names[first : first + step], bodies


def _csv_row(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(inert, cells))
    return line.getvalue().removesuffix("\r\n")
