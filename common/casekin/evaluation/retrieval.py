"""Leave-one-out retrieval scores."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import special

from casekin.arrays import Floats, Integers, Mask
from casekin.errors import InputError

RECALLS = np.linspace(0, 1, 11)
MOST_QUERIES = 2000  # In a larger archive a seeded sample is asked, each against all of it.
MOST_PAIRS = 3 * 10**7

Distances = Callable[[int], Floats]  # From one item to all of them.


@dataclass(frozen=True)
class Scores:
    """Means over the queries. Speed-up and p-value are against the first method."""

    map: float
    peak_precision: float
    precision_at_k: float
    precision_by_recall: list[float]
    queries: int
    seconds_per_query: float | None
    speed_up: float | None
    p_value: float | None
    neighbour_grades: dict[str, float] | None = None  # For each grade of query, their mean.


def evaluate(
    methods: Mapping[str, Distances],
    labels: Integers,
    subjects: Integers,
    k: int = 10,
    track: Callable[[Integers], Iterable[int]] = iter,
    *,
    asked: Mask | None = None,
    subjects_once: bool = True,
) -> dict[str, Scores]:
    """Rank as a search does: without the query's subject and, for studies, with the others once."""
    random, subjects = np.random.default_rng(0), np.unique(subjects, return_inverse=True)[1]
    methods = {**methods, "chance": lambda query: np.random.default_rng(query).random(len(labels))}
    label_subjects = np.unique(np.column_stack([labels, subjects]), axis=0)[:, 0]
    is_shared = np.bincount(label_subjects, minlength=1)[labels] > 1
    answerable = np.flatnonzero(is_shared if asked is None else is_shared & asked)
    if not len(answerable):
        raise InputError("No two patients share a label, so no result could be relevant.")
    count = min(MOST_QUERIES, MOST_PAIRS // len(labels))
    queries = np.sort(random.permutation(answerable)[:count])
    for distances in methods.values():
        distances(int(queries[0]))  # Compiling is no part of a query's time.

    def ask(query: int) -> dict[str, Floats]:
        answers, relevant = {}, labels == labels[query]
        for name, distances in methods.items():
            start = time.thread_time()
            values = distances(query)
            seconds = time.thread_time() - start
            ranked = _ranked(values, relevant, subjects, query, subjects_once)
            answers[name] = np.append(_scores(ranked, k), seconds)
        return answers

    with ThreadPoolExecutor(cores := os.process_cpu_count() or 1) as pool:
        asking = pool.map(ask, queries, buffersize=2 * cores)
        answers = [answer for _, answer in zip(track(queries), asking, strict=True)]
    rows = {name: np.array([answer[name] for answer in answers]) for name in methods}

    first, scores = next(iter(methods)), {}
    for name, table in rows.items():
        average, at_k, *curve, seconds = table.mean(axis=0).tolist()
        timed = name != "chance"
        scores[name] = Scores(
            map=average,
            peak_precision=max(curve),
            precision_at_k=at_k,
            precision_by_recall=curve,
            queries=len(queries),
            seconds_per_query=seconds if timed else None,
            speed_up=float(rows[first][:, -1].mean()) / seconds if timed else None,
            p_value=_paired_p_value(table[:, 0] - rows[first][:, 0]),
        )
    return scores


def _ranked(distances: Floats, relevant: Mask, subjects: Integers, query: int, once: bool) -> Mask:
    """Whether each result is relevant, nearest first, and by row among equals.

    Sorting keys that hold the distance, the row and the answer is several times as fast as argsort.
    """
    keys = distances.astype(np.float32).view(np.int32).astype(np.int64) << 32
    keys |= np.arange(0, 2 * len(keys), 2)
    keys |= relevant
    if not once:
        return np.asarray(np.sort(keys[subjects != subjects[query]]) & 1, np.bool_)
    nearest = np.full(subjects.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(nearest, subjects, keys)
    return np.asarray(np.sort(np.delete(nearest, subjects[query])) & 1, np.bool_)


def _scores(relevant: Mask, k: int) -> Floats:
    """Average precision, precision at k, and the precision on reaching each recall."""
    ranks = np.flatnonzero(relevant) + 1
    if not len(ranks):
        return np.zeros(2 + len(RECALLS))
    precisions = np.arange(1, len(ranks) + 1) / ranks
    reached = np.maximum(np.ceil(RECALLS * len(ranks) - 1e-9).astype(int), 1) - 1
    return np.concatenate([[precisions.mean(), relevant[:k].mean()], precisions[reached]])


def _paired_p_value(differences: Floats) -> float | None:
    if np.ptp(differences) < 1e-12:
        return None
    t = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return float(2 * special.stdtr(len(differences) - 1, -abs(t)))
