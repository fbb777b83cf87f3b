"""The API for finding similar studies."""

import csv
import io
import re

import numpy as np
from flask import Response

from casekin.api.base import LabelShare
from casekin.api.profiles import WeightsVersion
from casekin.api.search import (
    Filters,
    Match,
    SearchRequest,
    SearchResult,
)
from casekin.api.studies import OLDEST_SHOWN
from casekin.archive.outcomes.courses import courses
from casekin.archive.outcomes.ledger import Ledger
from casekin.archive.profiles import profiles
from casekin.archive.profiles.scopes import StudyScope
from casekin.archive.records.fields import fields_shared
from casekin.archive.studies import views
from casekin.archive.studies.changes import archive_state
from casekin.errors import CasekinError, InputError
from casekin.graphs.sketch import sketch_case
from casekin.index_protocol import Hits, Question, Revisions
from casekin.roles import Role
from casekin.tabular.cells import inert
from casekin.tabular.conditions import Condition
from casekin.tabular.labels import label_shares
from casekin.tabular.studies import RENAMED
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import actor, audited, require, require_fields, shown
from casekin_gateway.context import backends

EXPORTED = (
    "id", "distance", "closer_than", "pseudonym", "patient_id", "accession", "study_date", "sex",
    "age_years", "tracer",
)  # fmt: skip


@route("POST /search", Role.READER, "searched")
def search(json: SearchRequest) -> SearchResult:
    """Find the studies most like a study or a sketch."""
    return _search(json)


@route("POST /search.csv", Role.READER, "exported")
def export_search(json: SearchRequest) -> Response:
    """The same results, as a spreadsheet."""
    matches, text = _search(json).matches, io.StringIO()
    found, scans = courses(
        backends.archive, ledger := visible_ledger(), [one.id for one in matches]
    )
    matches, outcomes = [match for match in matches if match.id in found], ledger.table(scans)
    fields = sorted({field for match in matches for field in match.records})
    table = csv.writer(text)
    before, after = [*EXPORTED, "findings"], ["likeness", "overlap", *outcomes]
    headings = (
        RENAMED * (re.sub(f"^({RENAMED})*", "", name) in before + after) + name for name in fields
    )
    table.writerow([*before, *map(inert, headings), *after])
    for match, *theirs in zip(matches, *outcomes.values(), strict=True):
        cells = [
            *(getattr(match, name) for name in EXPORTED),
            match.summary and match.summary.text,
            *map(match.records.get, fields),
            match.likeness,
            match.overlap,
            *theirs,
        ]
        table.writerow(inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return Response(text.getvalue().encode("utf-8-sig"), mimetype="text/csv")


def visible_ledger(*, as_for_reader: bool = False) -> Ledger:
    state = archive_state(backends.archive)
    return _ledger_at(state.epoch, state.records_revision, as_for_reader)


def _ledger_at(epoch: str, revision: int, as_for_reader: bool = False) -> Ledger:
    ledger = backends.ledger(epoch, revision)
    if actor().may(Role.REVIEWER) and not as_for_reader:
        return ledger
    return ledger.for_reader(fields_shared(backends.archive))


def find(request: SearchRequest) -> tuple[Hits, Revisions, WeightsVersion]:
    archive = backends.archive
    _check_filters(request.filters)
    state = archive_state(archive)
    weights = profiles.resolve(archive, StudyScope.id, request.profile, request.profile_version)
    revisions = Revisions(
        epoch=state.epoch,
        change=state.change,
        records=state.records_revision,
        weights=weights.id or 0,
    )
    return _ask_index(request, revisions), revisions, weights


def _search(request: SearchRequest) -> SearchResult:
    archive, (found, revisions, weights) = backends.archive, find(request)
    wanted = {hit.id: hit.analysis for hit in found.hits}
    own = {request.study: found.query_analysis or 0} if request.study else {}
    rows = views.matched_studies(archive, wanted | own)
    matches = shown(Match.of(rows[hit.id], **dict(hit)) for hit in found.hits if hit.id in rows)
    audited(f"study {request.study}" if request.study else "sketch", wanted)
    sketched = [] if request.sketch is None else sketch_case(request.sketch).lesions
    return SearchResult(
        method=request.method,
        tracer=str(found.filters.tracer),
        scan=str(found.filters.scan),
        weights=weights,
        prototypes_version=found.prototypes_version,
        query_lesions=rows[request.study]["lesions"] if request.study in rows else sketched,
        has_close_match=any(match.likeness == "close" for match in matches),
        labels=_labels(matches, [rows[match.id]["patient"] for match in matches], revisions),
        matches=matches,
    )


def _labels(matches: list[Match], patients: list[int], revisions: Revisions) -> list[LabelShare]:
    """An outcome is the patient's, whichever of their scans has its record."""
    found = [{**match.records} for match in matches]
    counts = {**backends.label_counts(revisions.epoch, revisions.records)}
    for name, column in _ledger_at(revisions.epoch, revisions.records).columns.items():
        if name in counts:
            counts[name] = column.counts
            for own, code in zip(found, column.of(np.array(patients, np.int64)), strict=True):
                own.pop(name, None)
                if code >= 0:
                    own[name] = column.values[code]
    return label_shares(found, counts)


def _ask_index(request: SearchRequest, revisions: Revisions) -> Hits:
    try:
        with backends.metrics.search_seconds.labels("studies").time():
            return backends.index.ask("/search", Question(revisions=revisions, asked=request), Hits)
    except InputError as error:
        raise _why_not_searchable(request.study) or error from None


def _check_filters(filters: Filters) -> None:
    """A filter would tell a reader what is hidden from them."""
    if filters.date_from or filters.date_to:
        require(Role.REVIEWER, "Filtering by date")
    youngest, beyond = filters.age_min or 0, (filters.age_max or 0) + 1
    if max(youngest, beyond) > OLDEST_SHOWN or youngest % 1:
        require(Role.REVIEWER, f"Filtering by ages over {OLDEST_SHOWN}, or by parts of a year,")
    require_fields([Condition.parse(condition).field for condition in filters.where])


def _why_not_searchable(study: int | None) -> CasekinError | None:
    if study is None:
        return None
    if not (found := views.list_studies(backends.archive, ids=[study])):
        return views.no_study(study)
    if found[0].searchable:
        return None
    reason = f"Study {study} is not searchable: its status is {found[0].status}."
    return InputError(f"{reason} {found[0].reason or ''}".strip())
