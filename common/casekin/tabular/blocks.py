"""A table's cells in blocks of rows, split by compiled code. Every table is read through these."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.compiled import kernel
from casekin.errors import InputError
from casekin.tabular.files import LONGEST_LINE

QUOTE, SPACE, CR, LF, MINUS, POINT, COMMA, ZERO = b'" \r\n-.,0'
EXACT_DIGITS = 15  # So many, over a power of ten, give the float that reading them would.
Rows = Iterator[tuple[int, list[str]]]  # With the numbers that a spreadsheet shows.


class MisquotedError(InputError):
    def __init__(self, row: int):
        super().__init__(f"Row {row} cannot be read. Is a quote unclosed?")


@dataclass(frozen=True)
class Block:
    text: bytes  # UTF-8, with a zero byte after each cell.
    starts: Integers  # Of each cell, and of what would be the next.
    widths: Integers  # Each row's cells.
    numbers: Integers

    @classmethod
    def of(cls, rows: Iterable[tuple[int, list[str]]]) -> Block:
        numbered = list(rows)
        text = "".join(f"{cell}\0" for _, cells in numbered for cell in cells).encode()
        starts = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == 0) + 1)
        sizes = np.array([(len(cells), row) for row, cells in numbered], np.int64).reshape(-1, 2)
        return cls(text, starts, *sizes.T)

    def below(self, row: int) -> Block:
        starts = self.starts[self.widths[: row + 1].sum() :]
        rest = self.widths[row + 1 :], self.numbers[row + 1 :]
        return Block(self.text[starts[0] :], starts - starts[0], *rest)

    def rows(self) -> Rows:
        cells = iter(self.text.decode().split("\0"))
        for number, width in zip(self.numbers.tolist(), self.widths.tolist(), strict=True):
            yield number, list(itertools.islice(cells, width))

    def strings(self, cells: Integers) -> list[str]:
        bounds = zip(self.starts[cells].tolist(), self.starts[cells + 1].tolist(), strict=True)
        return [self.text[start : stop - 1].decode().strip() for start, stop in bounds]

    def plain_numbers(self, cells: Integers) -> Floats:
        """NaN for a cell that holds anything but a short decimal."""
        return _plain_numbers(np.frombuffer(self.text, np.uint8), self.starts, cells)

    def changes(self, cells: Integers) -> Mask:
        """Which of these cells differ from the one before."""
        return _changes(np.frombuffer(self.text, np.uint8), self.starts, cells)


def delimited_blocks(pieces: Iterable[bytes], separator: str) -> Iterator[Block]:
    rest, first = b"", 1
    for piece in itertools.chain(pieces, [None]):
        text = rest + (piece or b"\n" * bool(rest))
        out, starts, widths, used, is_sound = _split(np.frombuffer(text, np.uint8), ord(separator))
        yield Block(out.tobytes(), starts, widths, np.arange(first, first := first + len(widths)))
        if not is_sound or len(rest := text[used:]) > (LONGEST_LINE if piece else 0):
            raise MisquotedError(first)


@kernel
def _split(text: Integers, separator: int) -> tuple[Integers, Integers, Integers, int, bool]:
    """The whole rows, as RFC 4180 has them, and where the rest begins."""
    size = len(text)
    out, starts, widths = (
        np.empty(size, np.uint8),
        np.empty(size + 1, np.int64),
        np.empty(size, np.int64),
    )
    i = written = cells = rows = used = whole = starts[0] = 0
    is_sound = True
    while i < size and is_sound:
        while i < size and text[i] == SPACE:
            i += 1
        if is_quoted := i < size and text[i] == QUOTE:
            i += 1
            while i < size and (text[i] != QUOTE or (i + 1 < size and text[i + 1] == QUOTE)):
                out[written], written, i = text[i], written + 1, i + 1 + (text[i] == QUOTE)
            i += 1
        while i < size and text[i] != separator and text[i] != LF and text[i] != CR:
            out[written], written, i, is_sound = text[i], written + 1, i + 1, not is_quoted
        if i < size and is_sound:
            out[written], written, cells = 0, written + 1, cells + 1
            starts[cells] = written
            if text[i] != separator:
                i += text[i] == CR and i + 1 < size and text[i + 1] == LF
                widths[rows], rows, used, whole = cells - whole, rows + 1, i + 1, cells
            i += 1
    return out[: starts[whole]], starts[: whole + 1].copy(), widths[:rows].copy(), used, is_sound


@kernel
def _plain_numbers(text: Integers, starts: Integers, cells: Integers) -> Floats:
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        is_negative = text[starts[cell]] == MINUS
        whole, digits, scale = 0, 0, 0
        for letter in text[starts[cell] + is_negative : starts[cell + 1] - 1]:
            if ZERO <= letter <= ZERO + 9:
                whole, digits, scale = 10 * whole + (letter - ZERO), digits + 1, 10 * scale
            elif not scale and (letter == POINT or letter == COMMA):  # noqa: SIM109
                scale = 1
            else:
                digits = EXACT_DIGITS + 1
        if 0 < digits <= EXACT_DIGITS:
            values[row] = (-whole if is_negative else whole) / max(scale, 1)
    return values


@kernel
def _changes(text: Integers, starts: Integers, cells: Integers) -> Mask:
    differs = np.ones(len(cells), np.bool_)
    for row in range(1, len(cells)):
        here, before = starts[cells[row]], starts[cells[row - 1]]
        while text[here] and text[here] == text[before]:
            here, before = here + 1, before + 1
        differs[row] = text[here] != text[before]
    return differs


def warm_up() -> None:
    """Load the kernels, or compile them, so that the first table does not wait for it."""
    block = next(delimited_blocks([b"1\n"], ","))
    block.plain_numbers(np.arange(1))
    block.changes(np.arange(1))
