"""Move a query by the marks on its results, after Rocchio."""

import numpy as np

from casekin.arrays import Floats
from casekin.feedback.learning import Judged

REPULSION = 2.5


def moved_towards(point: Floats, items: Floats, marks: Judged) -> Floats:
    """The mean of the query and the relevant results."""
    liked = items[marks.relevant]
    return np.asarray((point + liked.sum(axis=0)) / (1 + len(liked)))


def repelled(centre: Floats, items: Floats, marks: Judged) -> Floats:
    """The push grows with the share of the results that were rejected."""
    if marks.relevant.all():
        return centre
    rejected = items[~marks.relevant]
    push = REPULSION * len(rejected) / (len(items) + 2)
    return np.asarray(centre + push * (centre - rejected.mean(axis=0)))
