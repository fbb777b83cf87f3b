"""The API for the audit log, and for erasure, which writes its own event."""

from flask import Response

from casekin.api.access import AuditFilter, Event
from casekin.api.erasures import AgreedErasure, Erasure, PatientToErase
from casekin.archive.access import audit
from casekin.archive.maintenance import erasure
from casekin.roles import Role
from casekin_gateway.api.routing import download, route
from casekin_gateway.auth.access import actor, audited
from casekin_gateway.context import backends

EVENTS_A_PAGE = 200


@route("GET /audit", Role.ADMIN)
def list_events(query: AuditFilter) -> list[Event]:
    """The audit log, newest first."""
    return list(audit.events(backends.archive, query, EVENTS_A_PAGE))


@route("GET /audit.csv", Role.ADMIN, "exported")
def export_events(query: AuditFilter) -> Response:
    """All of it that matches, as a spreadsheet."""
    return download(audit.as_csv(audit.events(backends.archive, query)), "audit.csv")


@route("GET /audit.jsonl", Role.ADMIN, "exported")
def export_event_lines(query: AuditFilter) -> Response:
    """The same, as a line of JSON for each event."""
    found = audit.events(backends.archive, query)
    return download((event.model_dump_json() + "\n" for event in found), "audit.jsonl")


@route("GET /studies/<int:study>/erasure", Role.ADMIN, "viewed")
def preview_study_erasure(study: int) -> Erasure:
    """Whom and what erasing a study would erase."""
    return erasure.preview(backends.archive, erasure.study(study))


@route("DELETE /studies/<int:study>", Role.ADMIN)
def erase_study(study: int) -> Erasure:
    """Erase a study for good."""
    return erasure.erase(backends.archive, erasure.study(study), actor().name)


@route("POST /erasures/preview", Role.ADMIN, "viewed")
def preview_patient_erasure(json: PatientToErase) -> Erasure:
    """Whom and what erasing a patient would erase."""
    found = erasure.preview(backends.archive, erasure.patient(json.patient_id, json.issuer))
    audited("patient", found.studies)
    return found


@route("POST /erasures", Role.ADMIN)
def erase_patient(json: AgreedErasure) -> Erasure:
    """Erase a patient's studies and outlines for good."""
    whom = erasure.patient(json.patient_id, json.issuer)
    return erasure.erase(backends.archive, whom, actor().name, json.studies)
