"""A large table by columns, at eight bytes a cell."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from casekin.arrays import Array, Floats, Integers
from casekin.errors import InputError
from casekin.tabular.blocks import Block
from casekin.tabular.cells import is_empty
from casekin.tabular.sheets import IsHeader, read_sheet
from casekin.tabular.texts import Texts


@dataclass(frozen=True)
class Columns:
    """A blank number is NaN."""

    rows: Integers  # As a spreadsheet numbers them.
    texts: dict[str, Texts]
    numbers: dict[str, Floats]


def read_columns(
    path: Path, is_header: IsHeader, wanted: str, is_numeric: Callable[[str], object]
) -> Columns:
    sheet = read_sheet(path, is_header, wanted)
    width, places = len(sheet.columns), {name: i for i, name in enumerate(sheet.columns) if name}
    numeric = {name: i for name, i in places.items() if is_numeric(name)}
    known: dict[str, dict[str, int]] = {name: {} for name in places if name not in numeric}
    rows, parts = [], defaultdict[str, list[Array]](list)
    for block in itertools.chain(sheet.blocks, [Block.of([])]):
        # Where every row is whole and has a number, none is blank, and none is a header again.
        plain = _plain(block, numeric, width) if (block.widths == width).all() else {}
        if not plain or np.isnan([*plain.values()]).all(axis=0).any():
            block = Block.of(sheet.cleaned(block.rows()))
            plain = _plain(block, numeric, width)
        rows.append(block.numbers)
        firsts = width * np.arange(len(block.numbers))
        for name, values in plain.items():
            odd = np.flatnonzero(np.isnan(values))
            cells = zip(block.strings(firsts[odd] + places[name]), block.numbers[odd], strict=True)
            values[odd] = [_number(cell, name, path.name, row) for cell, row in cells]
            parts[name].append(values)
        for name, codes in known.items():
            is_new = block.changes(firsts + places[name])
            own = [
                codes.setdefault("" if is_empty(cell) else cell, len(codes))
                for cell in block.strings(firsts[is_new] + places[name])
            ]
            parts[name].append(np.array(own, np.int64)[np.cumsum(is_new) - 1])
    texts = {
        name: Texts(list(codes), np.concatenate(parts.pop(name))) for name, codes in known.items()
    }
    return Columns(
        np.concatenate(rows), texts, {name: np.concatenate(parts.pop(name)) for name in numeric}
    )


def _plain(block: Block, numeric: dict[str, int], width: int) -> dict[str, Floats]:
    firsts = width * np.arange(len(block.numbers))
    return {name: block.plain_numbers(firsts + place) for name, place in numeric.items()}


def _number(cell: str, column: str, file: str, row: int) -> float:
    try:
        return float(
            cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") if not is_empty(cell) else "nan"
        )
    except ValueError:
        raise InputError(
            f'{file}, row {row}: {column} is "{cell}", which is not a number.'
        ) from None
