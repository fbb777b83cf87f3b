"""Score a collection's search by its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.evaluation.retrieval import Distances
from casekin.shapes.catalogue import Catalogue
from casekin.shapes.procrustes import procrustes_distances
from casekin.shapes.space import ShapeSpace
from casekin.tabular.conditions import FORM, Condition, as_number
from casekin.tabular.sheets import column_name
from casekin.trees.search import Sieve

QUERIES_A_GRADE = 500


@dataclass(frozen=True)
class Labelling:
    labels: Integers
    known: Mask
    asked: Mask  # Those that serve as queries.

    @classmethod
    def complete(cls, labels: Integers) -> "Labelling":
        return cls(labels, np.ones(len(labels), np.bool_), np.ones(len(labels), np.bool_))

    @classmethod
    def of(cls, catalogue: Catalogue, specifications: Sequence[str]) -> "Labelling":
        """Each is a field, whose values must agree, or a condition that both outlines must meet."""
        columns, (known, asked) = [], np.ones((2, len(catalogue.names)), np.bool_)
        for specification in specifications:
            if FORM.fullmatch(specification):
                columns.append(catalogue.passing(Condition.parse(specification)).astype(np.int64))
                asked &= columns[-1] == 1
            else:
                values, codes = catalogue.column(column_name(specification))
                columns.append(
                    np.unique([value.casefold() for value in values], return_inverse=True)[1][codes]
                )
                known &= np.array(values)[codes] != ""
        return cls(
            np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel(),
            known,
            known & asked,
        )

    def without_the_norm(self) -> "Labelling":
        """A label that nearly all have leaves feedback nothing to gain, so it is not asked."""
        is_norm = (np.bincount(self.labels) > 2 / 3 * len(self.labels))[self.labels]
        return Labelling(self.labels, self.known, self.asked & ~is_norm)


def shape_methods(space: ShapeSpace, among: Mask) -> dict[str, Distances]:
    shapes, vectors = space.shapes[among], space.vectors[among]

    def embedded(row: int) -> Floats:
        return np.asarray(np.sqrt(np.maximum(0, 2 - 2 * (vectors @ vectors[row]))))

    return {
        "procrustes": lambda row: procrustes_distances(shapes, shapes[row]),
        "embedded": embedded,
    }


def neighbour_grades(
    catalogue: Catalogue, space: ShapeSpace, field: str, k: int
) -> dict[str, float]:
    """For each value of a numeric field, its mean among the neighbours. Empty for other fields."""
    if FORM.fullmatch(field):
        return {}
    values, codes = catalogue.column(column_name(field))
    numbers = np.array([as_number(value) for value in values], np.float64)
    if len(values) > 20 or any(
        value and np.isnan(number) for value, number in zip(values, numbers, strict=True)
    ):
        return {}
    grades, means = numbers[codes], {}
    for code in np.argsort(numbers)[: np.isfinite(numbers).sum()]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(codes == code))[:QUERIES_A_GRADE]
        sieves = (
            Sieve((catalogue.subjects != catalogue.subjects[row]) & np.isfinite(grades))
            for row in rows
        )
        found = np.concatenate(
            [
                space.search(space.shapes[r], k, sieve=s).rows
                for r, s in zip(rows, sieves, strict=True)
            ]
        )
        if len(found):
            means[values[code]] = float(grades[found].mean())
    return means
