"""The API for the audit log and erasure."""

from flask import Blueprint, Response
from pydantic import BaseModel, Field, RootModel

from casekin.archive import audit, erasure
from casekin.contracts import Contract, Text
from casekin.roles import Role
from casekin_gateway.access import actor, allow
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, download

api = Blueprint("oversight", __name__, url_prefix="/api/v1")
EVENTS_A_PAGE = 200


class Patient(Contract):
    patient_id: Text
    issuer: str | None = Field(None, pattern=r"^[^\x00]{0,256}$")


class Erased(BaseModel):
    studies: list[int]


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


@api.delete("/studies/<int:study>")
@allow(Role.ADMIN)  # An erasure writes its own event.
@answers(Erased)
def erase_study(study: int) -> Erased:
    """Erase a study for good."""
    return Erased(studies=erasure.erase_study(backends.archive, study, actor().name))


@api.post("/erasures")
@allow(Role.ADMIN)
@answers(Erased)
def erase_patient(json: Patient) -> Erased:
    """Erase a patient's studies and outlines for good."""
    return Erased(studies=erasure.erase_patient(backends.archive, **dict(json), actor=actor().name))
