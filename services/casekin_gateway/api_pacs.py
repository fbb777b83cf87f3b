"""The API for fetching from the PACS, and sending to it."""

from datetime import date
from typing import Annotated, Self

from flask import Blueprint
from pydantic import Field, model_validator

from casekin.archive import tasks, views
from casekin.archive.tasks import Kind, Task
from casekin.contracts import Contract
from casekin.errors import InputError
from casekin.network.nodes import export_client, pacs_client
from casekin.roles import Role
from casekin_gateway.access import allow, submit
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers

api = Blueprint("pacs", __name__, url_prefix="/api/v1")
# Printable, and free of the wildcards and separators of a DICOM query.
Exact = Annotated[str, Field(pattern=r"^[ -)+->@-\[\]-~]{1,64}$")]


class Wanted(Contract):
    accession: Exact | None = None
    study_uid: Exact | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if not any(map(str.strip, filter(None, (self.accession, self.study_uid)))):
            raise ValueError("give an accession or a study_uid")
        return self


class Days(Contract):
    first: Annotated[date, Field(ge=date(1950, 1, 1))]
    last: Annotated[date, Field(le=date(2200, 1, 1))]


@api.post("/pacs/fetch")
@allow(Role.REVIEWER, "changed")
@answers(Task, 202)
def fetch(json: Wanted) -> tuple[Task, int]:
    """Fetch one study from the PACS."""
    pacs_client(backends.archive.settings)
    keys = (
        {"StudyInstanceUID": json.study_uid}
        if json.study_uid
        else {"AccessionNumber": json.accession}
    )
    return submit(Kind.FETCH, keys=keys)


@api.post("/pacs/backfill")
@allow(Role.ADMIN, "changed")
@answers(Task, 202)
def backfill(json: Days) -> tuple[Task, int]:
    """Fetch the PET studies of a range of days, at a gentle pace."""
    pacs_client(backends.archive.settings)
    if json.first > json.last:
        raise InputError("The first day is after the last.")
    return tasks.resume(backends.archive, Kind.BACKFILL, **json.model_dump(mode="json")), 202


@api.post("/studies/<int:study>/export")
@allow(Role.REVIEWER, "exported")
@answers(Task, 202)
def export(study: int) -> tuple[Task, int]:
    """Send a study's regions, as DICOM SEG and a picture, to the configured node."""
    export_client(backends.archive.settings)
    views.study_detail(backends.archive, study)
    return submit(Kind.EXPORT, study=study)
