"""The API for sending studies in: uploads and STOW-RS."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, request
from pydantic import BaseModel
from pydicom import Dataset
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from werkzeug.exceptions import UnsupportedMediaType

from casekin.archive import views
from casekin.archive.inbox import StoredImage
from casekin.archive.uploads import Upload, uploading
from casekin.errors import InputError, UnavailableError
from casekin.imaging.files import dicom_files
from casekin.imaging.identity import leading_tags
from casekin.imaging.tags import text
from casekin.roles import Role
from casekin_gateway.access import allow, audited
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, uploaded_files

api = Blueprint("intake", __name__, url_prefix="/api/v1")
CANNOT_UNDERSTAND, PROCESSING_FAILURE = 0xC000, 0x0110


class Uploaded(BaseModel):
    studies: list[int]
    refused: list[str]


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
    with uploading(backends.archive) as taken:
        items = [_store_part(taken, part, study_uid) for part in _parts()]
    _arrived(taken)
    if taken.refused:
        raise UnavailableError(taken.refused[0])
    answer = Dataset()
    answer.RetrieveURL = None  # Required, and empty where nothing can be retrieved.
    if stored := [item for item in items if "FailureReason" not in item]:
        answer.ReferencedSOPSequence = stored
    if failed := [item for item in items if "FailureReason" in item]:
        answer.FailedSOPSequence = failed
    status = 409 if not stored else 202 if failed else 200
    return Response(answer.to_json(), status, mimetype="application/dicom+json")


def _store_part(taken: Upload, part: Path, study_uid: str | None) -> Dataset:
    item = Dataset()
    try:
        tags = leading_tags(StoredImage.of(part).head)
        item.ReferencedSOPClassUID = text(tags, "SOPClassUID")
        item.ReferencedSOPInstanceUID = text(tags, "SOPInstanceUID")
        if study_uid and text(tags, "StudyInstanceUID") != study_uid:
            item.FailureReason = PROCESSING_FAILURE
        else:
            taken.add(part)
            item.RetrieveURL = None
    except ValueError:
        item.FailureReason = CANNOT_UNDERSTAND
    return item


def _arrived(taken: Upload) -> list[int]:
    ids = [study.id for study in views.list_studies(backends.archive, study_uids=taken.study_uids)]
    audited("upload", ids)
    return ids


def _parts() -> Iterator[Path]:
    """Each is a file, until the next is asked for."""
    boundary = request.mimetype_params.get("boundary")
    if request.mimetype != "multipart/related" or not boundary:
        raise UnsupportedMediaType('STOW-RS takes multipart/related; type="application/dicom".')
    pieces: list[bytes | None] = []  # None ends a part.
    callbacks: Any = {
        "on_part_data": lambda data, start, end: pieces.append(data[start:end]),
        "on_part_end": lambda: pieces.append(None),
    }
    with tempfile.NamedTemporaryFile(buffering=0) as part:
        try:
            parser = MultipartParser(boundary.encode(), callbacks)
            while chunk := request.stream.read(2**20):
                parser.write(chunk)
                for piece in pieces:
                    if piece is None:
                        yield Path(part.name)
                        part.truncate(part.seek(0))
                    else:
                        part.write(piece)
                pieces.clear()
        except FormParserError:
            raise InputError("The request is not a well-formed multipart message.") from None
        if part.tell():
            raise InputError("The request ends in the middle of a part.")
