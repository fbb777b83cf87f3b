"""Corresponding outlines, with their names and fields."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from casekin.arrays import Complex, Floats, Integers, Mask
from casekin.errors import InputError, NotFoundError
from casekin.shapes.outlines import SUBJECT, Fields
from casekin.tabular.conditions import Condition
from casekin.tabular.texts import Texts


@dataclass(frozen=True)
class Catalogue:
    names: list[str]
    points: Complex  # A row an outline.
    fields: Fields
    closed: bool
    resampled: bool

    def row_of(self, name: str) -> int:
        if name not in self._rows:
            raise NotFoundError(f'The collection has no outline "{name}".')
        return self._rows[name]

    def fields_of(self, row: int) -> dict[str, str]:
        name = self.names[row]
        return {key: values[name] for key, values in self.fields.items() if name in values}

    def column(self, field: str) -> tuple[list[str], Integers]:
        """A field's distinct values, and each outline's place among them. A blank is a value."""
        if field not in self.fields:
            known = ", ".join(self.fields) or "none"
            raise InputError(f'The collection has no field "{field}". Its fields are: {known}.')
        if field not in self._columns:
            values = self.fields[field]
            texts = Texts.of([values.get(name, "") for name in self.names])
            self._columns[field] = texts.values, texts.codes
        return self._columns[field]

    def passing(self, condition: Condition) -> Mask:
        values, codes = self.column(condition.field)
        return np.array([condition.holds(value) for value in values], np.bool_)[codes]

    @cached_property
    def subjects(self) -> Integers:
        """An outline without a subject is its own."""
        own = np.arange(len(self.names))
        if SUBJECT not in self.fields:
            return own
        values, codes = self.column(SUBJECT)
        return np.where(np.array(values)[codes] == "", len(values) + own, codes)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    @cached_property
    def _columns(self) -> dict[str, tuple[list[str], Integers]]:
        return {}


def part_weights(part: str, named: dict[str, str], count: int) -> Floats:
    """Read a part's name, or its points, counted from 0: "17-27" or "50-3,9"."""
    weights = np.zeros(count)
    for span in {k.casefold(): v for k, v in named.items()}.get(part.casefold(), part).split(","):
        match = re.fullmatch(r"\s*(\d{1,6})\s*(?:-\s*(\d{1,6})\s*)?", span)
        if not match or max(first := int(match[1]), last := int(match[2] or first)) >= count:
            names = f", or one of: {', '.join(named)}" if named else ""
            raise InputError(
                f'"{part}" is not a part. Give points from 0 to {count - 1}, such as 2-9{names}.'
            )
        weights[np.arange(first, last + 1 + count * (last < first)) % count] = 1
    return weights
