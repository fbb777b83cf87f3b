"""Simulated reviewers who judge by labels. Only results that were never judged are scored."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.errors import InputError
from casekin.feedback.domains import JUDGED_EACH, SEARCHES, Domain, How, Ranker
from casekin.feedback.learning import Judged
from casekin.feedback.profiles import learn_profile

PAGE, ROUNDS = 10, 2
LESSONS = 5  # A profile is learned again after each fifth of the searches, as it is in use.
TEST_QUERIES = 300
REFINEMENTS = {
    "none": None,
    "weights": {"move": False, "reweigh": True},
    "rocchio": {"move": True, "reweigh": False},
    "both": {"move": True, "reweigh": True},
}


@dataclass(frozen=True)
class Gains:
    """Gains are relative rises in precision at 10."""

    search_gain: float | None
    profile_gain: float | None
    by_refinement: dict[str, float]
    by_searches: dict[int, float]  # The learning curve.
    versions_live: int


@dataclass
class Reviewer:
    domain: Domain
    labels: Integers
    subjects: Integers
    asked: Mask
    wrong_share: float = 0
    seed: int = 0
    known: Mask | bool = True  # Only what has a label can be judged.

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)
        if len(set(self.subjects[self.asked])) < 4:
            raise InputError("Simulated reviewers need labelled queries of four subjects or more.")

    def gains(self, track: Callable[[Iterable[Any]], Iterable[Any]] = iter) -> Gains:
        queries = self._random.permutation(np.flatnonzero(self.asked))[:TEST_QUERIES]
        rank = self.domain.ranker(self.domain.learner.default)
        table = [
            [self.refine(rank, query, how) for how in REFINEMENTS.values()]
            for query in track(queries)
        ]
        refined = dict(zip(REFINEMENTS, np.mean(table, axis=0).tolist(), strict=True))
        curve, versions, _ = self.teach()
        first, *_, last = curve.values()
        search_gain = _rise(refined["none"], refined["both"])
        return Gains(search_gain, _rise(first, last), refined, curve, versions)

    def teach(self) -> tuple[dict[int, float], int, Floats]:
        """Teach on half of the subjects' queries, and test on the others'.

        Returns the learning curve, how many versions went live, and the last of them.
        """
        subjects = self._random.permutation(np.unique(self.subjects[self.asked]))
        is_pupil = np.isin(self.subjects, subjects[::2])
        training, testing = (
            self._random.permutation(np.flatnonzero(self.asked & side))
            for side in (~is_pupil, is_pupil)
        )
        learner, searches, live, versions = self.domain.learner, [], None, 0
        rank = self.domain.ranker(learner.default)
        curve = {0: self._precision(rank, testing[:TEST_QUERIES])}
        for lesson in np.array_split(training[:SEARCHES], LESSONS):
            # The test subjects' outlines are never shown, and so never judged.
            searches += [self.search(rank, query, JUDGED_EACH, ~is_pupil) for query in lesson]
            to_beat = (live.weights, live.held_out) if live else ()
            learned = learn_profile(learner, searches, *to_beat)
            if learned and learned.is_better:
                live, rank, versions = learned, self.domain.ranker(learned.weights), versions + 1
            curve[len(searches)] = self._precision(rank, testing[:TEST_QUERIES])
        return curve, versions, live.weights if live else learner.default

    def search(self, rank: Ranker, query: int, k: int, among: Mask) -> Judged:
        rows = rank(query, None, k, among & self._others(query), {})
        return self.domain.judged(query, rows, self._judge(query, rows))

    def refine(self, rank: Ranker, query: int, how: How | None) -> float:
        """The precision of the page that comes after the judged ones."""
        allowed, marks = self._others(query), None
        seen, relevant = np.empty(0, np.int64), np.empty(0, np.bool_)
        for _ in range(ROUNDS):
            page = rank(query, marks, PAGE, allowed, how or {})
            seen, relevant = np.append(seen, page), np.append(relevant, self._judge(query, page))
            allowed[page] = False
            marks = self.domain.judged(query, seen, relevant) if how else None
        return self._hits(query, rank(query, marks, PAGE, allowed, how or {}))

    def _precision(self, rank: Ranker, queries: Sequence[int] | Integers) -> float:
        hits = [self._hits(q, rank(q, None, PAGE, self._others(q), {})) for q in queries]
        return float(np.mean(hits))

    def _judge(self, query: int, rows: Integers) -> Mask:
        is_mistake = self._random.random(len(rows)) < self.wrong_share
        return np.asarray((self.labels[rows] == self.labels[query]) ^ is_mistake)

    def _hits(self, query: int, rows: Integers) -> float:
        return float((self.labels[rows] == self.labels[query]).sum() / PAGE)

    def _others(self, query: int) -> Mask:
        return np.asarray((self.subjects != self.subjects[query]) & self.known)


def _rise(before: float, after: float) -> float | None:
    return after / before - 1 if before else None
