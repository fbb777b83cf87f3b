"""The API for the audit log and erasure."""

from flask import Blueprint, Response
from pydantic import Field, RootModel

from casekin.archive import audit, erasure
from casekin.contracts import Contract, RowId, Text
from casekin.erasures import Erasure
from casekin.roles import Role
from casekin_gateway.access import actor, allow, audited
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, download

api = Blueprint("oversight", __name__, url_prefix="/api/v1")
EVENTS_A_PAGE = 200


class Patient(Contract):
    patient_id: Text
    issuer: str | None = Field(None, pattern=r"^[^\x00]{0,256}$")


class AgreedErasure(Patient):
    studies: list[RowId] | None = Field(None, description="The preview's. Others are refused.")


class Events(RootModel[list[audit.Event]]):
    pass


@api.get("/audit")
@allow(Role.ADMIN)
@answers(Events)
def list_events(query: audit.Selection) -> Events:
    """The audit log, newest first."""
    return Events(list(audit.events(backends.archive, query, EVENTS_A_PAGE)))


@api.get("/audit.csv")
@allow(Role.ADMIN, "exported")
@answers(None)
def export_events(query: audit.Selection) -> Response:
    """All of it that matches, as a spreadsheet."""
    return download(audit.as_csv(audit.events(backends.archive, query)), "audit.csv")


@api.get("/studies/<int:study>/erasure")
@allow(Role.ADMIN, "viewed")
@answers(Erasure)
def preview_study_erasure(study: int) -> Erasure:
    """Whom and what erasing a study would erase."""
    return erasure.preview(backends.archive, erasure.study(study))


@api.delete("/studies/<int:study>")
@allow(Role.ADMIN)  # An erasure writes its own event.
@answers(Erasure)
def erase_study(study: int) -> Erasure:
    """Erase a study for good."""
    return erasure.erase(backends.archive, erasure.study(study), actor().name)


@api.post("/erasures/preview")
@allow(Role.ADMIN, "viewed")
@answers(Erasure)
def preview_patient_erasure(json: Patient) -> Erasure:
    """Whom and what erasing a patient would erase."""
    found = erasure.preview(backends.archive, erasure.patient(json.patient_id, json.issuer))
    audited("patient", found.studies)
    return found


@api.post("/erasures")
@allow(Role.ADMIN)
@answers(Erasure)
def erase_patient(json: AgreedErasure) -> Erasure:
    """Erase a patient's studies and outlines for good."""
    whom = erasure.patient(json.patient_id, json.issuer)
    return erasure.erase(backends.archive, whom, actor().name, json.studies)
