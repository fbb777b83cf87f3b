"""Some studies, with a tree for each method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from casekin.anatomy.sites import SITE_NAMES, lineage
from casekin.api.search import ANY_TRACER, Filters
from casekin.archive.studies.changes import Cases
from casekin.archive.studies.embeddings import PrototypeSet
from casekin.arrays import Array, Mask
from casekin.graphs.layout import SITE, Graphs
from casekin.graphs.spaces import EmbeddedSpace, PatternSpace, Space


@dataclass(frozen=True)
class Segment:
    """Rows are in order of study id. Only `alive` changes, by making a new segment."""

    columns: dict[str, Array]
    graphs: Graphs
    spaces: dict[str, Space]
    alive: Mask
    passing: Callable[[Filters], Mask] = field(repr=False)

    @classmethod
    def of(cls, cases: Cases, prototypes: PrototypeSet | None) -> Segment:
        patterns = PatternSpace.build(cases.graphs)
        spaces: dict[str, Space] = {"pattern": patterns, "edit": patterns.by_edits()}
        if prototypes:
            for name, vectors in prototypes.vectors_of(cases).items():
                spaces[name] = EmbeddedSpace.build(prototypes.methods[name], vectors)
        columns = cases.columns | {"lesions": cases.graphs.lesion_counts}
        for row, sites in _beyond_graphs(columns):
            columns["lesions"][row] += len(sites)
        passing = lru_cache(maxsize=32)(lambda filters: _passing(columns, cases.graphs, filters))
        return cls(columns, cases.graphs, spaces, np.ones(cases.graphs.size, np.bool_), passing)

    def row_of(self, study: int) -> int | None:
        ids = self.columns["study_id"]
        row = int(np.searchsorted(ids, study))
        return row if row < len(ids) and ids[row] == study and self.alive[row] else None

    def rows_of(self, studies: list[int]) -> list[int]:
        return [row for row in map(self.row_of, studies) if row is not None]

    def without(self, studies: list[int]) -> Segment:
        if not (rows := self.rows_of(studies)):
            return self
        alive = self.alive.copy()
        alive[rows] = False
        return replace(self, alive=alive)


def _passing(columns: dict[str, Array], graphs: Graphs, filters: Filters) -> Mask:
    days = [day and day.toordinal() for day in (filters.date_from, filters.date_to)]
    # Someone of 60 stays 60 until their next birthday.
    oldest = None if filters.age_max is None else np.nextafter(np.floor(filters.age_max) + 1, 0)
    bounds = {
        "day": days,
        "age_years": (filters.age_min, oldest),
        "lesions": (filters.lesions_min, filters.lesions_max),
        "suv_max": (filters.suv_min, filters.suv_max),
    }
    passing = np.ones(len(columns["study_id"]), np.bool_)
    for name, (least, most) in bounds.items():
        if least is not None:
            passing &= columns[name] >= least
        if most is not None:
            passing &= columns[name] <= most
    if filters.sex:
        passing &= columns["sex"] == filters.sex
    if filters.site:
        passing &= _has_lesion_in(filters.site, columns, graphs)
    if filters.tracer != ANY_TRACER:
        passing &= columns["tracer"] == filters.tracer
    return passing


def _has_lesion_in(site: str, columns: dict[str, Array], graphs: Graphs) -> Mask:
    is_within = np.array([site in lineage(name) for name in SITE_NAMES])
    so_far = np.append(0, np.cumsum(is_within[graphs.records[:, SITE].astype(np.int16)]))
    found = np.asarray(np.diff(so_far[graphs.starts]) > 0)
    for row, sites in _beyond_graphs(columns):
        found[row] |= is_within[sites].any()
    return found


def _beyond_graphs(columns: dict[str, Array]) -> list[tuple[int, list[int]]]:
    """The rows with more lesions than a graph holds, and those lesions' sites."""
    return [
        (row, [*columns["more_sites"][row]])
        for row in np.flatnonzero(columns["more_sites"]).tolist()
    ]
