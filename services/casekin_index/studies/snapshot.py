"""The index at one moment. It never changes, so searches need no lock."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from casekin.api.search import Filters
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.studies.changes import Cases, all_cases, archive_state, changed_since
from casekin.archive.studies.embeddings import PrototypeSet
from casekin.arrays import Mask
from casekin.graphs.layout import Graph
from casekin.graphs.spaces import Query
from casekin.trees.search import Sieve
from casekin_index.studies.segment import Segment

NO_PATIENT = -1


@dataclass(frozen=True)
class Entry:
    """One study in a segment."""

    segment: Segment
    row: int

    def __getitem__(self, column: str) -> Any:
        return self.segment.columns[column].item(self.row)

    @property
    def graph(self) -> Graph:
        return self.segment.graphs.graph(self.row)


@dataclass(frozen=True)
class Snapshot:
    """A large segment that is seldom rebuilt, and a small one of what has changed since."""

    epoch: str
    change: int
    prototypes: PrototypeSet | None
    main: Segment
    recent: Segment
    recent_rows: dict[int, AnyRow]
    newest: tuple[Segment, ...] = ()

    @classmethod
    def load(cls, archive: Archive) -> Snapshot:
        # The state is read first. Rows newer than it are applied again later, which is harmless.
        state, prototypes = archive_state(archive), PrototypeSet.active(archive)
        main = Segment.of(
            all_cases(archive, prototypes.version if prototypes else None), prototypes
        )
        recent = Segment.of(Cases.of([]), prototypes)
        return cls(state.epoch, state.change, prototypes, main, recent, {})

    def advanced(self, archive: Archive, change: int) -> Snapshot:
        changed = changed_since(archive, self.change, self.prototypes_version)
        rows = self.recent_rows | {row.study_id: row for row in changed}
        return replace(
            self,
            change=change,
            main=self.main.without([row.study_id for row in changed]),
            recent=self._segment(rows),
            recent_rows=rows,
        )

    def topped_up(self, archive: Archive) -> Snapshot:
        """Cheaper than advancing, as no tree that exists is built again."""
        changed = changed_since(archive, self.change, self.prototypes_version)
        main, recent = (own.without([row.study_id for row in changed]) for own in self.segments)
        newest = self._segment({row.study_id: row for row in changed})
        return replace(self, main=main, recent=recent, newest=(newest,))

    def _segment(self, rows: dict[int, AnyRow]) -> Segment:
        searchable = [row for _, row in sorted(rows.items()) if row.graph is not None]
        return Segment.of(Cases.of([searchable]), self.prototypes)

    @property
    def prototypes_version(self) -> int | None:
        return self.prototypes.version if self.prototypes else None

    @property
    def segments(self) -> tuple[Segment, ...]:
        return self.main, self.recent, *self.newest

    def entry(self, study: int) -> Entry | None:
        rows = ((segment, segment.row_of(study)) for segment in self.segments)
        return next((Entry(segment, row) for segment, row in rows if row is not None), None)

    def search(
        self, method: str, query: Query, k: int, radius: float, allowed: list[Mask], patient: int
    ) -> list[tuple[float, Entry]]:
        """The nearest study of each of the k nearest other patients, by (distance, id)."""
        found: list[tuple[float, Entry]] = []
        for segment, mask in zip(self.segments, allowed, strict=True):
            if len(mask):
                sieve = Sieve(mask, segment.columns["patient"], patient)
                distances, rows = segment.spaces[method].search(query, k, radius, sieve)
                entries = (Entry(segment, row) for row in rows.tolist())
                found += zip(distances.tolist(), entries, strict=True)
        nearest: dict[int, tuple[float, Entry]] = {}
        for distance, entry in sorted(found, key=lambda pair: (pair[0], pair[1]["study_id"])):
            nearest.setdefault(entry["patient"], (distance, entry))
        return list(nearest.values())[:k]

    @cached_property
    def allowed(self) -> Callable[[Filters], list[Mask]]:
        @lru_cache(maxsize=8)
        def masks(filters: Filters) -> list[Mask]:
            alive = [segment.alive for segment in self.segments]
            if filters.scan != "any":
                is_first = filters.scan == "first"
                alive = [a & (f == is_first) for a, f in zip(alive, self._first_scans, strict=True)]
            return [a & s.passing(filters) for a, s in zip(alive, self.segments, strict=True)]

        return masks

    def is_first_scan(self, study: int) -> bool:
        pairs = zip(self.segments, self._first_scans, strict=True)
        return any(firsts[segment.rows_of([study])].any() for segment, firsts in pairs)

    @cached_property
    def _first_scans(self) -> list[Mask]:
        """Undated studies count as last. Within a day, the study received first is the first."""
        patients = [segment.columns["patient"] for segment in self.segments]
        never = np.iinfo(np.int64).max
        earliest = np.full(max(column.max(initial=0) for column in patients) + 1, never)
        ranks = []
        for segment, patient in zip(self.segments, patients, strict=True):
            days = np.nan_to_num(segment.columns["day"], nan=2**23).astype(np.int64)
            ranks.append(np.where(segment.alive, days << 32 | segment.columns["study_id"], never))
            np.minimum.at(earliest, patient, ranks[-1])
        return [
            (rank == earliest[p]) & (rank < never) for rank, p in zip(ranks, patients, strict=True)
        ]
