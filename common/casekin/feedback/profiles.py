"""Learn a profile from many searches, and decide whether it has earned its place."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import special

from casekin.arrays import Floats
from casekin.feedback.learning import Judged

FOLDS = 3
FEWEST_SEARCHES = 9
SIGNIFICANCE = 0.005  # Learning is tried again and again, so luck must be rare.
FREE_SEARCHES = 20  # Up to here a reviewer's searches all count in full.


class Learner(Protocol):
    @property
    def default(self) -> Floats: ...

    def fit(self, searches: Sequence[Judged]) -> Floats: ...

    def distances(self, weights: Floats, search: Judged, /) -> Floats: ...


@dataclass(frozen=True)
class Learned:
    """Scores are the share of (relevant, not relevant) pairs in the right order, held out."""

    weights: Floats
    held_out: dict[str, float]  # By search.
    score: float
    default_score: float
    current_score: float
    p_value: float

    @property
    def is_better(self) -> bool:
        return self.p_value < SIGNIFICANCE and self.score > self.current_score + 1e-9


def learn_profile(
    learner: Learner,
    judged: Sequence[Judged],
    current: Floats | None = None,
    current_held_out: Mapping[str, float] | None = None,
) -> Learned | None:
    """Score every search with weights that did not see its query. None if there are too few.

    The current weights are scored as they were when they had not yet seen a search either.
    """
    searches = balanced([search for search in judged if search.is_telling])
    folds = np.array([zlib.crc32(search.query.tobytes()) % FOLDS for search in searches])
    if len(searches) < FEWEST_SEARCHES or len(set(folds)) < 2:
        return None
    ours = np.empty(len(searches))
    for fold in set(folds):
        weights = learner.fit([searches[i] for i in np.flatnonzero(folds != fold)])
        for i in np.flatnonzero(folds == fold):
            ours[i] = _score(learner, weights, searches[i])
    default = np.array([_score(learner, learner.default, search) for search in searches])
    known, live = current_held_out or {}, default.tolist()
    if current is not None:
        live = [known[s.key] if s.key in known else _score(learner, current, s) for s in searches]
    shares = np.array([search.weight for search in searches]) / sum(s.weight for s in searches)
    return Learned(
        weights=learner.fit(searches),
        held_out={search.key: score for search, score in zip(searches, ours.tolist(), strict=True)},
        score=float(shares @ ours),
        default_score=float(shares @ default),
        current_score=float(shares @ live),
        # A list that was ranked by the default can score below chance, which is no bar to clear.
        p_value=max(_p_of_gain(ours - default, shares), _p_of_gain(ours - 0.5, shares)),
    )


def balanced(searches: Sequence[Judged]) -> list[Judged]:
    """No reviewer counts for more than the next busiest does, however many searches they judge."""
    counts = Counter(search.reviewer for search in searches)
    if len(counts) < 2:
        return list(searches)
    most = max(FREE_SEARCHES, sorted(counts.values())[-2])
    scale = len(searches) / sum(min(count, most) for count in counts.values())
    return [replace(s, weight=scale * min(1, most / counts[s.reviewer])) for s in searches]


def _score(learner: Learner, weights: Floats, search: Judged) -> float:
    distances = learner.distances(weights, search)
    order = np.sign(distances[~search.relevant] - distances[search.relevant, None])
    return float(order.mean() + 1) / 2


def _p_of_gain(gains: Floats, shares: Floats) -> float:
    mean, count = shares @ gains, 1 / (shares @ shares)
    error = np.sqrt(shares @ (gains - mean) ** 2 / (count - 1))
    return float(special.stdtr(count - 1, -mean / max(float(error), 1e-12)))
