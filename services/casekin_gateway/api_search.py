"""The API for finding similar studies."""

import csv
import io

from flask import Blueprint, Response
from pydantic import BaseModel

from casekin.archive import profiles, views
from casekin.archive.changes import archive_state
from casekin.archive.fields import fields_shared
from casekin.archive.profiles import STUDIES, WeightsVersion
from casekin.contracts import (
    Filters,
    Hits,
    LabelShare,
    Method,
    Question,
    SearchRequest,
    Seen,
    label_shares,
)
from casekin.errors import CasekinError, InputError
from casekin.graphs.case import Lesion
from casekin.graphs.costs import Explanation
from casekin.graphs.sketch import sketch_case
from casekin.roles import Role
from casekin.tabular.cells import inert
from casekin.tabular.conditions import Condition
from casekin_gateway.access import actor, allow, audited, require, shown
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers

api = Blueprint("search", __name__, url_prefix="/api/v1")
EXPORTED = (
    "id", "distance", "closer_than", "pseudonym", "patient_id", "accession", "study_date", "sex",
    "age_years", "tracer",
)  # fmt: skip


class Match(views.Study):
    distance: float
    closer_than: float  # This share of the archive's studies lies farther from the query.
    explanation: Explanation
    lesions: list[Lesion]


class SearchResult(BaseModel):
    """An explanation numbers lesions by their place in `query_lesions` and a match's `lesions`."""

    method: Method
    tracer: str
    weights: WeightsVersion
    prototypes_version: int | None
    query_lesions: list[Lesion]
    labels: list[LabelShare]
    matches: list[Match]


@api.post("/search")
@allow(Role.READER, "searched")
@answers(SearchResult)
def search(json: SearchRequest) -> SearchResult:
    """Find the studies most like a study or a sketch."""
    return _search(json)


@api.post("/search.csv")
@allow(Role.READER, "exported")
@answers(None)
def export_search(json: SearchRequest) -> Response:
    """The same results, as a spreadsheet."""
    matches, text = _search(json).matches, io.StringIO()
    fields = sorted({field for match in matches for field in match.records})
    table = csv.writer(text)
    table.writerow([*EXPORTED, "findings", *map(inert, fields)])
    for match in matches:
        cells = [
            *(getattr(match, name) for name in EXPORTED),
            match.summary and match.summary.text,
            *map(match.records.get, fields),
        ]
        table.writerow(inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return Response(text.getvalue().encode("utf-8-sig"), mimetype="text/csv")


def _search(request: SearchRequest) -> SearchResult:
    archive = backends.archive
    _check_filters(request.filters)
    state = archive_state(archive)
    weights = profiles.resolve(archive, STUDIES, request.profile, request.profile_version)
    seen = Seen(
        epoch=state.epoch,
        change=state.change,
        records=state.records_revision,
        weights=weights.id or 0,
    )
    found = _ask_index(request, seen)
    wanted = {hit.id: hit.analysis for hit in found.hits}
    own = {request.study: found.query_analysis or 0} if request.study else {}
    rows = views.matched_studies(archive, wanted | own)
    matches = shown(Match.of(rows[hit.id], **dict(hit)) for hit in found.hits if hit.id in rows)
    audited(f"study {request.study}" if request.study else "sketch", wanted)
    sketched = [] if request.sketch is None else sketch_case(request.sketch).lesions
    base_rates = backends.base_rates(state.epoch, state.records_revision)
    return SearchResult(
        method=request.method,
        tracer=found.tracer,
        weights=weights,
        prototypes_version=found.prototypes_version,
        query_lesions=rows[request.study]["lesions"] if request.study in rows else sketched,
        labels=label_shares([match.records for match in matches], base_rates),
        matches=matches,
    )


def _ask_index(request: SearchRequest, seen: Seen) -> Hits:
    try:
        with backends.metrics.search_seconds.labels("studies").time():
            return backends.index.ask("/search", Question(seen=seen, asked=request), Hits)
    except InputError as error:
        raise _why_not_searchable(request.study) or error from None


def _check_filters(filters: Filters) -> None:
    """A filter would tell a reader what is hidden from them."""
    if filters.date_from or filters.date_to:
        require(Role.REVIEWER, "Filtering by date")
    youngest, beyond = filters.age_min or 0, (filters.age_max or 0) + 1
    if max(youngest, beyond) > views.OLDEST_SHOWN or youngest % 1:
        require(
            Role.REVIEWER, f"Filtering by ages over {views.OLDEST_SHOWN}, or by parts of a year,"
        )
    fields = {Condition.parse(condition).field for condition in filters.where}
    if fields and not actor().may(Role.REVIEWER) and fields - fields_shared(backends.archive):
        require(Role.REVIEWER, "Filtering by a field that is not shared with readers")


def _why_not_searchable(study: int | None) -> CasekinError | None:
    if study is None:
        return None
    if not (found := views.list_studies(backends.archive, ids=[study])):
        return views.no_study(study)
    if found[0].searchable:
        return None
    reason = f"Study {study} is not searchable: its status is {found[0].status}."
    return InputError(f"{reason} {found[0].reason or ''}".strip())
