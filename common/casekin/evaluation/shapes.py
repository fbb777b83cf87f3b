"""Score a collection's search by its labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from casekin.arrays import Integers, Mask
from casekin.evaluation.retrieval import Distances, Scores, evaluate
from casekin.shapes.catalogue import Catalogue
from casekin.shapes.procrustes import as_vectors, procrustes_distances
from casekin.shapes.space import ShapeSpace
from casekin.tabular.conditions import FORM, Condition, as_number
from casekin.tabular.sheets import column_name
from casekin.trees.search import Sieve

QUERIES_A_GRADE = 500
MOST_GRADES = 20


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
                folded = np.unique([value.casefold() for value in values], return_inverse=True)[1]
                columns.append(folded[codes])
                known &= np.array(values)[codes] != ""
        labels = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
        return cls(labels, known, known & asked)

    def without_the_norm(self) -> "Labelling":
        """A label that nearly all have leaves feedback nothing to gain, so it is not asked."""
        is_norm = (np.bincount(self.labels) > 2 / 3 * len(self.labels))[self.labels]
        return Labelling(self.labels, self.known, self.asked & ~is_norm)


def evaluate_shapes(
    catalogue: Catalogue,
    space: ShapeSpace,
    labels: Sequence[str],
    k: int = 10,
    track: Callable[[Integers], Iterable[int]] = iter,
) -> dict[str, Scores]:
    labelling = Labelling.of(catalogue, labels)
    known, methods = labelling.known, shape_methods(space, labelling.known)
    own = labelling.labels[known], catalogue.subjects[known]
    scores = evaluate(methods, *own, k, track, asked=labelling.asked[known], subjects_once=False)
    grades = neighbour_grades(catalogue, space, labels[0], k) or None
    return scores | {"procrustes": replace(scores["procrustes"], neighbour_grades=grades)}


def shape_methods(space: ShapeSpace, among: Mask) -> dict[str, Distances]:
    shapes = space.shapes[among]
    vectors = as_vectors(shapes)
    return {
        "procrustes": lambda row: procrustes_distances(shapes, shapes[row]),
        "embedded": lambda row: np.sqrt(np.maximum(0, 2 - 2 * (vectors @ vectors[row]))),
    }


def neighbour_grades(
    catalogue: Catalogue, space: ShapeSpace, field: str, k: int
) -> dict[str, float]:
    """For each value of a numeric field, its mean among the neighbours. Empty for other fields."""
    if FORM.fullmatch(field):
        return {}
    values, codes = catalogue.column(column_name(field))
    if len(values) > MOST_GRADES or any(value and as_number(value) is None for value in values):
        return {}
    numbers = np.array([as_number(value) for value in values], np.float64)
    grades, subjects, means = numbers[codes], catalogue.subjects, {}

    def neighbours(row: int) -> Integers:
        others = Sieve((subjects != subjects[row]) & np.isfinite(grades))
        return space.search(space.shapes[row], k, sieve=others).rows

    for code in np.argsort(numbers)[: np.isfinite(numbers).sum()]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(codes == code))[:QUERIES_A_GRADE]
        if len(found := np.concatenate([neighbours(row) for row in rows])):
            means[values[code]] = float(grades[found].mean())
    return means
