"""Keep a snapshot current, and its trees adapted, while searches go on."""

import math
import threading
import time
from collections import deque
from dataclasses import replace
from typing import get_args

import numpy as np

from casekin.api.search import Method
from casekin.api.system import IndexStatus, TreeReport
from casekin.archive.db.database import Archive
from casekin.archive.studies.changes import archive_state
from casekin.graphs.spaces import Query
from casekin.processes import repeat
from casekin.trees.adaptation import intrinsic_dimension
from casekin_index.studies.segment import Segment
from casekin_index.studies.snapshot import Snapshot

FOLLOW_SECONDS = 0.25
MAINTAIN_SECONDS = 1
RECENT_LIMITS = (256, 8192)  # Changes are merged into the main trees at a 64th of their size.
TRAINING_QUERIES = 200
ADAPT_SECONDS = 600  # Adapting costs more than the queries that it learns from.
DIMENSION_NEIGHBOURS = 20


class LiveIndex:
    def __init__(self, archive: Archive):
        self._archive = archive
        self._swapping = threading.Lock()
        self._queries: dict[Method, deque[Query]] = {
            method: deque(maxlen=TRAINING_QUERIES) for method in get_args(Method)
        }
        self._reports: dict[Method, TreeReport] = {}
        self._taught_at: dict[Method, float] = {}
        self.snapshot = Snapshot.load(archive)

    def start(self) -> None:
        for chore in ({self.follow: FOLLOW_SECONDS}, {self.maintain: MAINTAIN_SECONDS}):
            threading.Thread(target=repeat, args=(chore,), daemon=True).start()

    def at_least(self, epoch: str, change: int) -> Snapshot:
        """A snapshot that holds everything which the caller has seen committed.

        One that is behind gets the missing changes beside it, for this search alone.
        """
        if self.snapshot.epoch != epoch:
            self.follow()
        snapshot = self.snapshot
        return snapshot if snapshot.change >= change else snapshot.topped_up(self._archive)

    def note(self, method: Method, query: Query) -> None:
        self._queries[method].append(query)

    def follow(self) -> None:
        with self._swapping:
            state = archive_state(self._archive)
            if state.epoch != self.snapshot.epoch:  # Restored, so old ids may mean other studies.
                self.snapshot, self._reports = Snapshot.load(self._archive), {}
            elif state.change > self.snapshot.change:
                self.snapshot = self.snapshot.advanced(self._archive, state.change)

    def maintain(self) -> None:
        """The slow work. Searches use the old trees until the new ones are ready."""
        if self._is_stale():
            self._reload()
        for method in get_args(Method):
            if method not in self._reports or self._is_due(method):
                self._adapt(method)

    def status(self) -> IndexStatus:
        snapshot = self.snapshot
        return IndexStatus(
            studies=sum(int(segment.alive.sum()) for segment in snapshot.segments),
            change=snapshot.change,
            prototypes_version=snapshot.prototypes_version,
            trees=dict(self._reports),
        )

    def _is_stale(self) -> bool:
        snapshot = self.snapshot
        most_recent = np.clip(snapshot.main.graphs.size // 64, *RECENT_LIMITS)
        is_refitted = archive_state(self._archive).prototypes_version != snapshot.prototypes_version
        return bool(is_refitted or len(snapshot.recent_rows) > most_recent)

    def _is_due(self, method: Method) -> bool:
        is_rested = time.monotonic() > self._taught_at.get(method, -math.inf) + ADAPT_SECONDS
        return is_rested and len(self._queries[method]) == TRAINING_QUERIES

    def _reload(self) -> None:
        fresh = Snapshot.load(self._archive)
        with self._swapping:
            state = archive_state(self._archive)
            if state.epoch == fresh.epoch:
                self.snapshot, self._reports = fresh.advanced(self._archive, state.change), {}

    def _adapt(self, method: Method) -> None:
        main, recent = self.snapshot.main, self._queries[method]
        if method not in main.spaces or main.graphs.size < 2:
            return
        sample, asked = _sample(main), list(recent) if len(recent) == TRAINING_QUERIES else []
        if asked:
            recent.clear()
            self._taught_at[method] = time.monotonic()
        space, outcome = main.spaces[method].adapted(asked or sample)
        dimension = intrinsic_dimension(
            [space.search(q, DIMENSION_NEIGHBOURS).distances for q in sample[:50]]
        )
        with self._swapping:
            if (current := self.snapshot.main).graphs is main.graphs:
                adapted = replace(current, spaces=current.spaces | {method: space})
                self.snapshot = replace(self.snapshot, main=adapted)
                self._reports[method] = TreeReport(
                    tests_before=outcome.tests_before,
                    tests_after=outcome.tests_after,
                    adapted=outcome.confirmed,
                    trained_on="queries" if asked else "data",
                    intrinsic_dimension=dimension,
                )


def _sample(segment: Segment) -> list[Query]:
    rows = np.random.default_rng(0).permutation(segment.graphs.size)[:TRAINING_QUERIES]
    return [Query(segment.graphs.graph(row)) for row in rows]
