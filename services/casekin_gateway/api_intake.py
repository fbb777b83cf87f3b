"""The API for getting studies in and out: uploads, STOW-RS and the PACS."""

from collections.abc import Iterator
from datetime import date
from typing import Annotated, Self

from flask import Blueprint, Response, request
from pydantic import BaseModel, Field, model_validator
from pydicom import Dataset
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from werkzeug.exceptions import UnsupportedMediaType

from casekin.archive import tasks, views
from casekin.archive.tasks import Kind, Task
from casekin.archive.uploads import Upload, uploading
from casekin.contracts import Contract
from casekin.errors import InputError
from casekin.imaging.files import dicom_files
from casekin.imaging.identity import leading_tags
from casekin.imaging.limits import MAX_FILE_BYTES
from casekin.imaging.tags import text
from casekin.network.nodes import export_client, pacs_client
from casekin.roles import Role
from casekin_gateway.access import actor, allow, audited
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, uploaded_files

api = Blueprint("intake", __name__, url_prefix="/api/v1")
CANNOT_UNDERSTAND, OTHER_STUDY = 0xC000, 0xA900
# Printable, and free of the wildcards and separators of a DICOM query.
Exact = Annotated[str, Field(pattern=r"^[ -)+->@-\[\]-~]{1,64}$")]


class Uploaded(BaseModel):
    studies: list[int]
    refused: list[str]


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


@api.post("/uploads")
@allow(Role.REVIEWER, "changed")
@answers(Uploaded, is_upload=True)
def upload() -> Uploaded:
    """Add the DICOM files and zips in a form's `files`. Other files are passed over."""
    with (
        uploaded_files() as paths,
        uploading(backends.archive) as taken,
        dicom_files(paths, may_be_empty=True) as files,
    ):
        taken.add_files(files)
    return Uploaded(studies=_arrived(taken), refused=taken.refused)


@api.post("/dicomweb/studies")
@api.post("/dicomweb/studies/<study_uid>", endpoint="store_in_study")
@allow(Role.REVIEWER, "changed")
@answers(None, is_upload=True)
def store(study_uid: str | None = None) -> Response:
    """STOW-RS (DICOM PS3.18, section 10.5), for application/dicom parts."""
    answer = Dataset()
    answer.ReferencedSOPSequence, answer.FailedSOPSequence = [], []
    with uploading(backends.archive) as taken:
        for content in _parts():
            item = Dataset()
            try:
                tags = leading_tags(content)
                item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = (
                    text(tags, "SOPClassUID"),
                    text(tags, "SOPInstanceUID"),
                )
                if study_uid and text(tags, "StudyInstanceUID") != study_uid:
                    item.FailureReason = OTHER_STUDY
                else:
                    taken.add(content)
            except ValueError:
                item.FailureReason = CANNOT_UNDERSTAND
            (
                answer.FailedSOPSequence
                if "FailureReason" in item
                else answer.ReferencedSOPSequence
            ).append(item)
    _arrived(taken)
    status = 409 if not answer.ReferencedSOPSequence else 202 if answer.FailedSOPSequence else 200
    if not answer.FailedSOPSequence:
        del answer.FailedSOPSequence
    return Response(answer.to_json(), status, mimetype="application/dicom+json")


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
    return tasks.submit(backends.archive, Kind.FETCH, owner=actor().name, keys=keys), 202


@api.post("/pacs/backfill")
@allow(Role.ADMIN, "changed")
@answers(Task, 202)
def backfill(json: Days) -> tuple[Task, int]:
    """Fetch the PET studies of a range of days, at a gentle pace."""
    pacs_client(backends.archive.settings)
    if json.first > json.last:
        raise InputError("The first day is after the last.")
    return tasks.submit(
        backends.archive, Kind.BACKFILL, first=str(json.first), last=str(json.last)
    ), 202


@api.post("/studies/<int:study>/export")
@allow(Role.REVIEWER, "exported")
@answers(Task, 202)
def export(study: int) -> tuple[Task, int]:
    """Send a study's regions, as DICOM SEG and a picture, to the configured node."""
    export_client(backends.archive.settings)
    views.study_detail(backends.archive, study)
    return tasks.submit(backends.archive, Kind.EXPORT, owner=actor().name, study=study), 202


def _arrived(taken: Upload) -> list[int]:
    ids = [study.id for study in views.list_studies(backends.archive, study_uids=taken.study_uids)]
    audited("upload", ids)
    return ids


def _parts() -> Iterator[bytes]:
    """One part is in memory at a time."""
    boundary = request.mimetype_params.get("boundary")
    if request.mimetype != "multipart/related" or not boundary:
        raise UnsupportedMediaType('STOW-RS takes multipart/related; type="application/dicom".')
    part, whole = bytearray(), []

    def grow(data: bytes, start: int, end: int) -> None:
        part.extend(data[start:end])
        if len(part) > MAX_FILE_BYTES:
            raise InputError(f"A part is over the limit of {MAX_FILE_BYTES >> 30} GiB.")

    def end() -> None:
        whole.append(bytes(part))
        part.clear()

    try:
        parser = MultipartParser(boundary.encode(), {"on_part_data": grow, "on_part_end": end})
        while chunk := request.stream.read(2**20):
            parser.write(chunk)
            yield from whole
            whole.clear()
    except FormParserError:
        raise InputError("The request is not a well-formed multipart message.") from None
    if part:
        raise InputError("The request ends in the middle of a part.")
