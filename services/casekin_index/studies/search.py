"""Answer a search for studies."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from casekin.api.search import ANY_TRACER, Filters, SearchRequest
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.filtering import Passing, passing_ids
from casekin.archive.profiles.profiles import learned_weights
from casekin.arrays import Floats, Mask
from casekin.errors import InputError, UnavailableError
from casekin.feedback.learning import Judged
from casekin.feedback.outlines import refined_vector
from casekin.feedback.studies import refined
from casekin.graphs.encoding import encode
from casekin.graphs.explanation import explain, likeness
from casekin.graphs.layout import Graph, Graphs
from casekin.graphs.prototypes import EMBEDDINGS
from casekin.graphs.sketch import UNSKETCHED, sketch_case
from casekin.graphs.spaces import Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights, scaled
from casekin.imaging.tracer import tracer_name
from casekin.index_protocol import Hit, Hits, Population, Revisions
from casekin.trees.search import measure_rows
from casekin_index.studies.live import LiveIndex
from casekin_index.studies.snapshot import NO_PATIENT, Entry, Snapshot

SKETCH_TRACER = "FDG"
PERCENTILE_SAMPLE = 500


@dataclass(frozen=True)
class Subject:
    """What is searched by: a study, or a sketch."""

    graph: Graph
    analysis: int | None = None
    patient: int = NO_PATIENT
    tracer: str = SKETCH_TRACER

    @classmethod
    def of(cls, request: SearchRequest, snapshot: Snapshot) -> Subject:
        if request.sketch is not None:
            return cls(encode(sketch_case(request.sketch)))
        if (entry := snapshot.entry(request.study or 0)) is None:
            raise InputError(f"Study {request.study} is not searchable.")
        return cls(entry.graph, entry["analysis"], entry["patient"], entry["tracer"])


class StudySearch:
    def __init__(self, archive: Archive, index: LiveIndex):
        self._index = index

        # The epoch and revision are part of each key, so that a stale entry is never asked for.
        @lru_cache(64)
        def learned(_epoch: str, version: int) -> Weights:
            return scaled(DEFAULT_WEIGHTS, learned_weights(archive, version)["whole"])

        @lru_cache(32)
        def passing(_epoch: str, _revision: int, condition: str) -> Passing:
            return passing_ids(archive, condition)

        self._learned, self._passing = learned, passing

    def search(self, request: SearchRequest, revisions: Revisions) -> Hits:
        snapshot, method = self._index.at_least(revisions.epoch, revisions.change), request.method
        if method not in snapshot.main.spaces:
            raise UnavailableError("The prototypes are not fitted yet. Try again in a moment.")
        subject = Subject.of(request, snapshot)
        chosen = {
            "tracer": _tracer(request.filters.tracer) or subject.tracer,
            "scan": _scan(request, snapshot),
        }
        filters = request.filters.model_copy(update=chosen)
        query = _refined(snapshot, request, subject.graph, self._weights(request, revisions))
        allowed = self._allowed(
            snapshot, filters, revisions.records, request.among, request.not_relevant
        )
        radius = np.inf if request.radius is None else request.radius
        found = snapshot.search(method, query, request.k, radius, allowed, subject.patient)
        self._index.note(method, query)
        typical = _typical(snapshot, method, query, subject.patient)
        return Hits(
            query_analysis=subject.analysis,
            filters=filters,
            prototypes_version=snapshot.prototypes_version if method in EMBEDDINGS else None,
            hits=_hits(found, subject.graph, query, method, typical),
        )

    def population(self, filters: Filters, revisions: Revisions) -> Population:
        snapshot = self._index.at_least(revisions.epoch, revisions.change)
        own = [
            *zip(
                snapshot.segments,
                self._allowed(snapshot, filters, revisions.records, None, []),
                strict=True,
            )
        ]
        patients, days = (
            np.concatenate([segment.columns[name][mask] for segment, mask in own]).tolist()
            for name in ("patient", "day")
        )
        return Population.model_construct(patients=patients, days=days)

    def _weights(self, request: SearchRequest, revisions: Revisions) -> Weights:
        if request.method in EMBEDDINGS and (
            revisions.weights or set(request.weights.values()) - {1}
        ):
            raise InputError(f"The {request.method} method has fixed weights. Use pattern or edit.")
        weights = (
            self._learned(revisions.epoch, revisions.weights)
            if revisions.weights
            else DEFAULT_WEIGHTS
        )
        return scaled(
            scaled(weights, request.weights), {} if request.sketch is None else UNSKETCHED
        )

    def _allowed(
        self,
        snapshot: Snapshot,
        filters: Filters,
        revision: int,
        among: list[int] | None,
        not_relevant: list[int],
    ) -> list[Mask]:
        wanted = [self._passing(snapshot.epoch, revision, text) for text in filters.where]
        wanted += [] if among is None else [("study_id", np.array(among, np.int64))]
        masks, passing = [], snapshot.allowed(filters.model_copy(update={"where": ()}))
        for segment, mask in zip(snapshot.segments, passing, strict=True):
            for whose, ids in wanted:
                mask = mask & np.isin(segment.columns[whose], ids)
            if rejected := segment.rows_of(not_relevant):
                mask = mask.copy()
                mask[rejected] = False
            masks.append(mask)
        return masks


def _tracer(asked: str | None) -> str | None:
    if asked and asked.lower() == ANY_TRACER:
        return ANY_TRACER
    return asked and (tracer_name(asked) or asked)


def _scan(request: SearchRequest, snapshot: Snapshot) -> str:
    if request.filters.first_scan or request.filters.scan:
        return request.filters.scan or "first"
    if request.among is not None:
        return "any"
    return "follow_up" if request.study and not snapshot.is_first_scan(request.study) else "first"


def _refined(snapshot: Snapshot, request: SearchRequest, graph: Graph, weights: Weights) -> Query:
    """Marks on studies that have since left the index are passed over."""
    marks = dict.fromkeys(request.relevant, True) | dict.fromkeys(request.not_relevant, False)
    entries = {study: entry for study in sorted(marks) if (entry := snapshot.entry(study))}
    plain = Query(graph, weights)
    if not entries:
        return plain
    graphs = Graphs.of([entry.graph for entry in entries.values()])
    judged = Judged(graph, graphs, np.array([marks[study] for study in entries]))
    if request.method not in EMBEDDINGS:
        return refined(graph, judged, weights)
    assert snapshot.prototypes
    embed = snapshot.prototypes.methods[request.method].embed
    point, items = embed(Graphs.of([graph]))[0].astype(np.float64), embed(graphs).astype(np.float64)
    return replace(plain, moved=refined_vector(point, items, judged))


def _typical(snapshot: Snapshot, method: str, query: Query, patient: int) -> Floats:
    """The sorted distances to other patients' studies, spread evenly through the archive."""
    step = max(1, sum(segment.graphs.size for segment in snapshot.segments) // PERCENTILE_SAMPLE)
    samples: list[Floats] = [np.empty(0)]
    for segment in snapshot.segments:
        others = segment.alive[::step] & (segment.columns["patient"][::step] != patient)
        if segment.graphs.size >= step:
            measure = segment.spaces[method].measure(query)
            samples.append(measure_rows(measure, step * np.flatnonzero(others)))
    return np.sort(np.concatenate(samples))


def _hits(
    found: list[tuple[float, Entry]], graph: Graph, query: Query, method: str, typical: Floats
) -> list[Hit]:
    distances = np.array([distance for distance, _ in found])
    nearer = np.searchsorted(typical, distances - 1e-9)
    farther = len(typical) - np.searchsorted(typical, distances + 1e-9)
    shares = (1 - nearer / np.maximum(1, nearer + farther)).tolist()
    graphs = Graphs.of([entry.graph for _, entry in found])
    about = shares, explain(query, graphs, distances, method != "pattern"), likeness(graph, graphs)
    return [
        Hit(
            id=entry["study_id"],
            analysis=entry["analysis"],
            distance=distance,
            likeness=word,
            overlap=overlap,
            closer_than=share,
            explanation=explanation,
        )
        for (distance, entry), share, explanation, (word, overlap) in zip(
            found, *about, strict=True
        )
    ]
