"""The API for fetching from the PACS, and sending to it."""

from casekin.api.system import Days, Kind, Task, WantedStudy
from casekin.archive.jobs import queueing
from casekin.archive.studies import views
from casekin.errors import InputError
from casekin.pacs.nodes import export_client, pacs_client
from casekin.roles import Role
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import submit
from casekin_gateway.context import backends


@route("POST /pacs/fetch", Role.REVIEWER, "changed", status=202)
def fetch(json: WantedStudy) -> Task:
    """Fetch one study from the PACS."""
    pacs_client(backends.archive.settings)
    keys = (
        {"StudyInstanceUID": json.study_uid}
        if json.study_uid
        else {"AccessionNumber": json.accession}
    )
    return submit(Kind.FETCH, keys=keys)


@route("POST /pacs/backfill", Role.ADMIN, "changed", status=202)
def backfill(json: Days) -> Task:
    """Fetch the PET studies of a range of days, at a gentle pace."""
    pacs_client(backends.archive.settings)
    if json.first > json.last:
        raise InputError("The first day is after the last.")
    return queueing.resume(backends.archive, Kind.BACKFILL, **json.model_dump(mode="json"))


@route("POST /studies/<int:study>/export", Role.REVIEWER, "exported", status=202)
def export(study: int) -> Task:
    """Send a study's regions, as DICOM SEG and a picture, to the configured node."""
    export_client(backends.archive.settings)
    views.study_detail(backends.archive, study)
    return submit(Kind.EXPORT, study=study)
