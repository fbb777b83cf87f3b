"""The API for outcomes: of a search's matches, and of cohorts."""

import tempfile
from pathlib import Path

from flask import Response, send_file

from casekin.api.outcomes import CohortSummary, OutcomeRequest, Outcomes, OutcomeSettings
from casekin.api.search import SearchRequest
from casekin.api.studies import CohortExport, CohortFilter
from casekin.archive.outcomes import exporting, settings
from casekin.archive.outcomes.courses import courses
from casekin.archive.outcomes.ledger import Scans
from casekin.archive.outcomes.summing import sum_up
from casekin.archive.records.fields import fields_shared
from casekin.archive.studies import worklist
from casekin.roles import Role
from casekin_gateway.api.routing import route
from casekin_gateway.api.search import find, visible_ledger
from casekin_gateway.api.studies import check_cohort
from casekin_gateway.auth.access import actor, audited, require
from casekin_gateway.context import backends


@route("GET /outcomes/settings", Role.ADMIN)
def get_outcome_settings() -> OutcomeSettings:
    """Which record fields are outcomes, and which give a curve."""
    return settings.read_settings(backends.archive)


@route("PUT /outcomes/settings", Role.ADMIN, "changed")
def choose_outcomes(json: OutcomeSettings) -> None:
    """Choose them. Readers see those that are shared, and a curve if its event's field is."""
    settings.choose(backends.archive, json)
    audited("records", detail=", ".join(json.fields))


@route("POST /search/outcomes", Role.READER, "searched")
def search_outcomes(json: OutcomeRequest) -> Outcomes:
    """What happened to the nearest patients. `courses` has the first `k` matches too."""
    asked = SearchRequest(**{name: getattr(json, name) for name in SearchRequest.model_fields})
    found, revisions, _ = find(asked.model_copy(update={"k": max(json.k, json.patients)}))
    ids, ledger = [hit.id for hit in found.hits], visible_ledger()
    audited(f"study {json.study}" if json.study else "sketch", ids)
    own, scans = courses(backends.archive, ledger, ids)
    nearest = Scans(scans.patients[: json.patients], scans.days[: json.patients])
    everyone = backends.population(
        revisions.epoch, revisions.change, revisions.records, found.filters
    )
    return sum_up(ledger, nearest, everyone).model_copy(update={"courses": own})


@route("POST /cohort", Role.READER, "searched")
def describe_cohort(json: CohortFilter) -> CohortSummary:
    """Count the searchable studies that pass some filters, and sum up their patients' outcomes."""
    check_cohort(json)
    audited("cohort")
    own, everyone = (
        worklist.cohort(backends.archive, one) for one in (json, CohortFilter(tracer=json.tracer))
    )
    return CohortSummary(
        studies=len(own[0]),
        outcomes=sum_up(visible_ledger(), Scans.first_of(*own), Scans.first_of(*everyone)),
    )


@route("POST /cohort.zip", Role.READER, "exported")
def export_cohort(json: CohortExport) -> Response:
    """Those studies as studies.csv and lesions.csv, which an import reads back."""
    check_cohort(json)
    if json.masks:
        require(Role.REVIEWER, "Exporting masks")
    archive, file = backends.archive, tempfile.TemporaryFile()  # noqa: SIM115 (The answer closes it.)
    shared = None if actor().may(Role.REVIEWER) else fields_shared(archive)
    with backends.export_work, tempfile.TemporaryDirectory(prefix="casekin-") as folder:
        where = [*worklist.passing(archive, json)]
        ids = exporting.export(
            archive, where, Path(folder), visible_ledger(), shared=shared, masks=json.masks
        )
        exporting.zipped(Path(folder), file)
    audited("cohort", ids)
    file.seek(0)
    return send_file(file, "application/zip", download_name="cohort.zip")
