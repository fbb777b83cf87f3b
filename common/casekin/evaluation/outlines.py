"""Score a collection's search by its labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from casekin.arrays import Integers, Mask
from casekin.evaluation.retrieval import Distances, Scores, evaluate
from casekin.feedback.domains import Labelling
from casekin.outlines.catalogue import Catalogue
from casekin.outlines.procrustes import as_vectors, procrustes_distances
from casekin.outlines.space import OutlineSpace
from casekin.tabular.cells import column_name
from casekin.tabular.conditions import FORM, as_number
from casekin.trees.search import Sieve

QUERIES_A_GRADE = 500
MOST_GRADES = 20


def evaluate_outlines(
    catalogue: Catalogue,
    space: OutlineSpace,
    labels: Sequence[str],
    k: int = 10,
    track: Callable[[Integers], Iterable[int]] = iter,
) -> dict[str, Scores]:
    labelling = Labelling.of(catalogue, labels)
    known, methods = labelling.known, outline_methods(space, labelling.known)
    own = labelling.labels[known], catalogue.subjects[known]
    scores = evaluate(methods, *own, k, track, asked=labelling.asked[known], subjects_once=False)
    grades = neighbour_grades(catalogue, space, labels[0], k) or None
    return scores | {"procrustes": replace(scores["procrustes"], neighbour_grades=grades)}


def outline_methods(space: OutlineSpace, among: Mask) -> dict[str, Distances]:
    shapes = space.shapes[among]
    vectors = as_vectors(shapes)
    return {
        "procrustes": lambda row: procrustes_distances(shapes, shapes[row]),
        "embedded": lambda row: np.sqrt(np.maximum(0, 2 - 2 * (vectors @ vectors[row]))),
    }


def neighbour_grades(
    catalogue: Catalogue, space: OutlineSpace, field: str, k: int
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
