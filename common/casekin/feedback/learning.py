"""Learn weights from pairs of results, one of which should be nearer to the query.

The loss is logistic in the difference of their log distances, with a pull towards a start.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from casekin.arrays import Floats, Integers, Mask

SHARPNESS = 6  # A result 20% nearer is the relevant one at odds of 3 to 1.
MOST_PAIRS = 400  # Of one search, so that the time grows with the judgements, not their square.
ITERATIONS = 60
FULL_PAGE = 10
TINY = 1e-12
WIDEST_CHANGE = 7  # In the logarithm of a weight.


@dataclass(frozen=True)
class Judged:
    """One reviewer's marks on the results of one query. Items are graphs or outlines."""

    query: Any
    items: Any
    relevant: Mask
    reviewer: str = ""
    key: str = ""  # Changes whenever the marks do.
    part: Floats | None = None
    weight: float = 1.0

    @property
    def is_telling(self) -> bool:
        return bool(self.relevant.any() and not self.relevant.all())

    @property
    def certainty(self) -> float:
        """How far these marks alone may change weights. Any feature could order a single pair."""
        return min(1, len(self.relevant) / FULL_PAGE) ** 2


class Pairs(NamedTuple):
    """Places among all the searches' items, laid end to end."""

    nearer: Integers
    farther: Integers
    weights: Floats

    @classmethod
    def of(cls, searches: Sequence[Judged]) -> Pairs:
        parts, start = [], 0
        for search in searches:
            nearer, farther = np.nonzero(search.relevant[:, None] & ~search.relevant)
            if len(nearer) > MOST_PAIRS:
                kept = np.random.default_rng(0).permutation(len(nearer))[:MOST_PAIRS]
                nearer, farther = nearer[kept], farther[kept]
            shares = np.full(len(nearer), search.weight / max(1, len(nearer)))
            parts.append((start + nearer, start + farther, shares))
            start += len(search.relevant)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def loss(self, log_distances: Floats) -> tuple[float, Floats]:
        """The loss, and its slope with respect to each log distance."""
        margins = SHARPNESS * (log_distances[self.nearer] - log_distances[self.farther])
        slopes, count = SHARPNESS * self.weights * special.expit(margins), len(log_distances)
        gradient = np.bincount(self.nearer, slopes, count) - np.bincount(
            self.farther, slopes, count
        )
        return float(self.weights @ np.logaddexp(0, margins)), np.asarray(gradient, np.float64)


class Terms(NamedTuple):
    """Distances that are sums of weighted lengths: an item's is the sum of its terms'."""

    squares: Any  # A row a term, a column a feature: the squared differences. It may be sparse.
    items: Integers


def learn_diagonal(
    terms: Terms, pairs: Pairs, start: Floats, pull: float, ties: Floats | None = None
) -> Floats:
    """Each column of `ties` is a way in which the weights' logarithms may move together."""
    moves = sparse.eye_array(len(start)) if ties is None else ties

    def objective(amounts: Floats) -> tuple[float, Floats]:
        squared = (start * np.exp(moves @ amounts)) ** 2
        lengths = np.sqrt(terms.squares @ squared + TINY**2)
        distances = np.bincount(terms.items, lengths)
        loss, slopes = pairs.loss(np.log(distances))
        return loss, moves.T @ (
            squared * (terms.squares.T @ ((slopes / distances)[terms.items] / lengths))
        )

    amounts = _minimised(objective, np.zeros(moves.shape[1]), pull, WIDEST_CHANGE)
    return np.asarray(start * np.exp(moves @ amounts))


def learn_matrix(
    differences: Floats, queries: Floats, pairs: Pairs, pull: float
) -> tuple[Floats, float]:
    """Learn W and a gain g for the distance |W (difference - g query)|, from the identity and 0."""
    identity = np.eye(differences.shape[1])

    def objective(change: Floats) -> tuple[float, Floats]:
        matrix = identity + change[1:].reshape(identity.shape)
        gaps = differences - change[0] * queries
        mapped = gaps @ matrix.T
        squares = np.einsum("ij,ij->i", mapped, mapped) + TINY**2
        loss, slopes = pairs.loss(np.log(squares) / 2)
        mapped *= (slopes / squares)[:, None]
        return loss, np.append(-np.sum(mapped.T @ queries * matrix), mapped.T @ gaps)

    change = _minimised(objective, np.zeros(1 + identity.size), pull, None)
    return identity + change[1:].reshape(identity.shape), float(change[0])


def _minimised(
    objective: Callable[[Floats], tuple[float, Floats]],
    zero: Floats,
    pull: float,
    bound: float | None,
) -> Floats:
    def pulled(change: Floats) -> tuple[float, Floats]:
        loss, gradient = objective(change)
        return loss + pull / 2 * float(change @ change), gradient + pull * change

    best = optimize.minimize(
        pulled,
        zero,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-bound, bound) if bound else None,
        options={"maxiter": ITERATIONS, "ftol": 1e-5},
    )
    return np.asarray(best.x)
