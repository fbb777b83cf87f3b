"""Answer searches among outlines."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from casekin.api.outlines import (
    Browsing,
    Gallery,
    Outline,
    OutlineHits,
    OutlineMap,
    OutlineMatch,
    OutlineSearchRequest,
)
from casekin.api.profiles import Heat
from casekin.archive.collections.collections import load_collection
from casekin.archive.db.database import Archive
from casekin.archive.profiles.profiles import learned_weights
from casekin.arrays import Complex, Floats, Mask
from casekin.errors import InputError
from casekin.feedback.learning import Judged
from casekin.feedback.outlines import View, WholeLearner, heat_along_outline, refined_part
from casekin.index_protocol import Revisions
from casekin.outlines import browsing
from casekin.outlines.outlines import LABEL
from casekin.outlines.procrustes import align, as_pairs, preshapes
from casekin.outlines.queries import EmbeddedQuery, embedded_query
from casekin.patients import PatientKey
from casekin.tabular.conditions import Condition
from casekin.tabular.identifiers import identifier_in
from casekin.tabular.labels import MOST_LABEL_VALUES, label_shares
from casekin.trees.search import Neighbours, Sieve

MAP_SIZE = 6000
TRAINING_QUERIES = 200


class OutlineSearch:
    """One collection at one revision."""

    def __init__(self, archive: Archive, collection: int):
        loaded = load_collection(archive, collection)
        self.collection = loaded.collection
        self.catalogue = loaded.catalogue
        self.space = loaded.space
        vectors = self.space.vectors
        self.space.tree.adapt(vectors[:: max(1, len(vectors) // TRAINING_QUERIES)])
        self._profile: Callable[[int], dict[str, Any]] = lru_cache(8)(
            lambda version: learned_weights(archive, version) if version else {}
        )
        self._view = lru_cache(8)(lambda version: View(self.space, self._matrix(version)))

    def search(self, request: OutlineSearchRequest, revisions: Revisions) -> OutlineHits:
        asked = request.outline, request.points, request.part
        query = embedded_query(self.catalogue, self.space, revisions.parts, *asked)
        distance, found = self._nearest(request, query, revisions.weights)
        laid = self._laid_over(query, found, distance != "embedded", request.in_place)
        squares = abs((laid - query.shape) * (1 if query.weights is None else query.weights)) ** 2
        shares = (squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-300)).round(5)
        columns = found.rows.tolist(), laid, found.distances.tolist(), shares.tolist()
        matches = [
            OutlineMatch(**dict(self._outline(row, points)), distance=value, shares=own)
            for row, points, value, own in zip(*columns, strict=True)
        ]
        return OutlineHits(
            query=self._outline(query.row, query.shape),
            part=None if query.weights is None else query.weights.tolist(),
            mirrored=query.mirrored,
            distance=distance,
            mean_version=self.collection.mean_version,
            labels=label_shares([match.fields for match in matches], self._label_counts),
            matches=matches,
        )

    def browse(self, request: Browsing) -> Gallery:
        among = self._passing(request.where)
        if wanted := request.id and request.id.strip().casefold():
            among = among & [wanted in name.casefold() for name in self.catalogue.names]
        if request.start and request.end:
            start, end = map(self.catalogue.row_of, (request.start, request.end))
            rows = browsing.path_between(self.space, start, end, request.count, among)
        elif request.start or request.end:
            raise InputError("A path needs both a start and an end.")
        elif request.mode:
            rows = browsing.along_mode(self.space, request.mode, request.count, among)
        else:
            passing = np.flatnonzero(among)
            page = passing[request.offset :][: request.count].tolist()
            return Gallery(total=len(passing), outlines=[self._outline(row) for row in page])
        return Gallery(total=len(rows), outlines=[self._outline(row) for row in rows])

    def map(self) -> OutlineMap:
        """The sample takes rare labels first, so that they show."""
        names, labels = self.catalogue.names, self.catalogue.fields.get(LABEL, {})
        order = np.random.default_rng(0).permutation(len(names))
        if labels:
            codes = self.catalogue.column(LABEL)[1]
            is_common = np.bincount(codes)[codes[order]] > MAP_SIZE / 4
            order = order[np.argsort(is_common, kind="stable")]
        rows = order[:MAP_SIZE][::-1].tolist()
        return OutlineMap(
            mean=as_pairs(self.space.mean),
            ids=[names[row] for row in rows],
            labels=[labels.get(names[row], "") for row in rows],
            places=browsing.map_of(self.space)[rows].round(5).tolist(),
        )

    def heat(self, version: int) -> Heat:
        whole = heat_along_outline(self._matrix(version), self.space)
        return Heat(
            mean=as_pairs(self.space.mean),
            whole=whole.tolist(),
            part=self._factors(version).tolist(),
        )

    def _nearest(
        self, request: OutlineSearchRequest, query: EmbeddedQuery, version: int
    ) -> tuple[str, Neighbours]:
        marked = dict.fromkeys(request.relevant, True) | dict.fromkeys(request.not_relevant, False)
        rows = np.array([self.catalogue.row_of(name) for name in marked], np.int64)
        relevant = np.array([*marked.values()], np.bool_)
        marks = Judged(query.shape, self.space.shapes[rows], relevant) if marked else None
        sieve = Sieve(self._passing(request.where) & ~self._own(request, query))
        sieve.allowed[rows[~relevant]] = False
        k, radius = request.k, np.inf if request.radius is None else request.radius
        if query.weights is None and (marks or "whole" in self._profile(version)):
            return "learned", self._view(version).search(query.shape, marks, k, radius, sieve)
        shape, weights, in_place = query.shape, query.weights, request.in_place
        if weights is None:
            distance = request.distance or self.collection.default_distance
        else:
            distance, weights = request.distance or "procrustes", weights * self._factors(version)
            in_place |= distance == "embedded"
            if marks:
                shape, weights = refined_part(shape, marks, weights, in_place=in_place)
        return distance, self.space.search(shape, k, radius, distance, weights, in_place, sieve)

    def _laid_over(
        self, query: EmbeddedQuery, found: Neighbours, turned: bool, in_place: bool
    ) -> Complex:
        shapes, weights = self.space.shapes[found.rows], query.weights
        if not turned or weights is None or in_place:
            return align(shapes, query.shape, weights) if turned else shapes
        masses = weights**2 / (weights @ weights)
        centre = masses @ query.shape
        size = np.linalg.norm((query.shape - centre) * weights)
        laid = align(preshapes(shapes, weights), query.shape - centre, weights)
        return np.asarray(centre + size * laid)

    def _own(self, request: OutlineSearchRequest, query: EmbeddedQuery) -> Mask:
        """The query itself and, unless they are wanted, its subject's other outlines."""
        if request.include_subject:
            return np.asarray(np.arange(len(self.catalogue.names)) == query.row)
        if query.row is not None:
            return self.catalogue.of_same_patient(query.row)
        ids = [request.subject, *request.other_ids * bool(request.subject)]
        return self.catalogue.of_ids([PatientKey.of(one, request.issuer) for one in ids])

    def _passing(self, conditions: tuple[str, ...] | list[str]) -> Mask:
        passing = np.ones(len(self.catalogue.names), np.bool_)
        for condition in conditions:
            passing &= self.catalogue.passing(Condition.parse(condition))
        return passing

    def _matrix(self, version: int) -> Floats:
        learned = self._profile(version).get("whole")
        return WholeLearner(self.space).default if learned is None else np.array(learned)

    def _factors(self, version: int) -> Floats:
        return np.array(self._profile(version).get("part", np.ones(len(self.space.mean))))

    def _outline(self, row: int | None, points: Complex | None = None) -> Outline:
        shown = as_pairs((self.space.shapes[row] if points is None else points).round(6))
        if row is None:
            return Outline(id="", fields={}, points=shown)
        name, fields = self.catalogue.names[row], self.catalogue.fields_of(row)
        return Outline(id=name, fields=fields, points=shown)

    @cached_property
    def _label_counts(self) -> dict[str, Counter[str]]:
        fields = self.catalogue.fields
        counts = {
            name: Counter(fields[name].values()) for name in fields if not identifier_in(name)
        }
        return {name: own for name, own in counts.items() if 0 < len(own) <= MOST_LABEL_VALUES}
