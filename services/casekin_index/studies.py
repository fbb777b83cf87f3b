"""Answer a search for studies."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from casekin.archive.database import Archive
from casekin.archive.fields import studies_passing
from casekin.archive.profiles import version_row
from casekin.arrays import Floats, Mask
from casekin.contracts import Hit, Hits, SearchRequest
from casekin.errors import InputError, UnavailableError
from casekin.feedback.learning import Judged
from casekin.feedback.shapes import refined_vector
from casekin.feedback.studies import refined
from casekin.graphs.encoding import encode
from casekin.graphs.explanation import explain
from casekin.graphs.layout import Graph, Graphs
from casekin.graphs.sketch import sketch_case
from casekin.graphs.spaces import Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights
from casekin.imaging.tracer import tracer_name
from casekin.tabular.conditions import Condition
from casekin.trees.search import measure_rows
from casekin_index.live import LiveIndex
from casekin_index.segment import ANY_TRACER
from casekin_index.snapshot import NO_PATIENT, Snapshot

SKETCH_TRACER = "FDG"
PERCENTILE_SAMPLE = 500


class StudySearch:
    def __init__(self, archive: Archive, index: LiveIndex):
        self._index = index
        # The epoch and revision are part of each key, so that a stale entry is never asked for.
        self._weights = lru_cache(64)(
            lambda _, version: Weights.of(version_row(archive, version).weights["whole"])
        )
        self._passing = lru_cache(32)(
            lambda _, text: np.array(studies_passing(archive, Condition.parse(text)), np.int64)
        )

    def search(
        self, request: SearchRequest, epoch: str, change: int, records_revision: int, version: int
    ) -> Hits:
        snapshot = self._index.at_least(epoch, change)
        if request.method not in snapshot.main.spaces:
            raise UnavailableError("The prototypes are not fitted yet. Try again in a moment.")
        if request.method != "edit" and (version or set(request.weights.values()) - {1}):
            raise InputError(
                f"The {request.method} method has the default weights built in. Use the edit "
                "method."
            )
        weights = (self._weights(snapshot.epoch, version) if version else DEFAULT_WEIGHTS).scaled(
            request.weights
        )
        if request.sketch is not None:
            graph, weights = encode(sketch_case(request.sketch)), weights.scaled({"anatomy": 0})
            analysis, patient, tracer = None, NO_PATIENT, SKETCH_TRACER
        elif entry := snapshot.entry(request.study or 0):
            graph, analysis, patient, tracer = (
                entry.graph.copy(),
                entry["analysis"],
                entry["patient"],
                entry["tracer"],
            )
        else:
            raise InputError(f"Study {request.study} is not searchable.")
        if asked := request.filters.tracer:
            tracer = ANY_TRACER if asked.lower() == ANY_TRACER else tracer_name(asked) or asked

        query = _refined(snapshot, request, graph, weights)
        allowed = self._allowed(snapshot, request, tracer, records_revision)
        radius = np.inf if request.radius is None else request.radius
        found = snapshot.search(request.method, query, request.k, radius, allowed, patient)
        self._index.note(request.method, query)
        typical = _sampled_distances(snapshot, request.method, query)
        hits = [
            Hit(
                id=match["study_id"],
                analysis=match["analysis"],
                distance=distance,
                closer_than=np.count_nonzero(typical > distance + 1e-9) / len(typical),
                explanation=explain(graph, match.graph, query.weights),
            )
            for distance, match in found
        ]
        fitted = None if request.method == "edit" else snapshot.prototypes_version
        return Hits(query_analysis=analysis, tracer=tracer, prototypes_version=fitted, hits=hits)

    def _allowed(
        self, snapshot: Snapshot, request: SearchRequest, tracer: str, revision: int
    ) -> list[Mask]:
        filters = request.filters.model_copy(update={"tracer": tracer, "where": ()})
        wanted = [self._passing((snapshot.epoch, revision), text) for text in request.filters.where]
        wanted += [] if request.among is None else [np.array(request.among, np.int64)]
        masks = []
        for segment, mask in zip(snapshot.segments, snapshot.allowed(filters), strict=True):
            for ids in wanted:
                mask = mask & np.isin(segment.columns["study_id"], ids)
            if rows := [
                row for s in request.not_relevant if (row := segment.row_of(s)) is not None
            ]:
                mask = mask.copy()
                mask[rows] = False
            masks.append(mask)
        return masks


def _refined(snapshot: Snapshot, request: SearchRequest, graph: Graph, weights: Weights) -> Query:
    """Marks on studies that have since left the index are passed over."""
    marks = dict.fromkeys(request.relevant, True) | dict.fromkeys(request.not_relevant, False)
    entries = {study: entry for study in sorted(marks) if (entry := snapshot.entry(study))}
    plain = Query([graph], weights)
    if not entries:
        return plain
    judged = Judged(
        graph, Graphs.of([e.graph for e in entries.values()]), np.array([marks[s] for s in entries])
    )
    if request.method == "edit":
        return refined(graph, judged, weights)
    assert snapshot.prototypes
    embed = snapshot.prototypes.methods[request.method].embed
    point, items = (
        embed(Graphs.of([graph]))[0].astype(np.float64),
        embed(judged.items).astype(np.float64),
    )
    return replace(plain, moved=refined_vector(point, items, judged))


def _sampled_distances(snapshot: Snapshot, method: str, query: Query) -> Floats:
    """To studies spread evenly through the archive."""
    step = max(1, sum(segment.graphs.size for segment in snapshot.segments) // PERCENTILE_SAMPLE)
    samples = [
        measure_rows(
            segment.spaces[method].prepare(query)[1], np.arange(0, segment.graphs.size, step)
        )
        for segment in snapshot.segments
        if segment.graphs.size >= step
    ]
    return np.concatenate([np.zeros(1), *samples])
