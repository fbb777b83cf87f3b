"""A column of text in which values repeat."""

from dataclasses import dataclass

import numpy as np

from casekin.arrays import Integers


@dataclass(frozen=True)
class Texts:
    """A column's distinct values in order of appearance, and each row's place among them."""

    values: list[str]
    codes: Integers

    @classmethod
    def of(cls, cells: list[str]) -> Texts:
        places: dict[str, int] = {}
        codes = [places.setdefault(cell, len(places)) for cell in cells]
        return cls(list(places), np.array(codes, np.int64))

    def __getitem__(self, row: int) -> str:
        return self.values[int(self.codes[row])]
