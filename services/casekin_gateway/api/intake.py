"""The API for sending studies in: uploads, imports and STOW-RS."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from flask import Response, request
from pydicom import Dataset
from werkzeug.exceptions import UnsupportedMediaType

from casekin.api.studies import Arrived, TableOptions, Uploaded
from casekin.archive.intake import completion
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.intake.uploads import Upload, uploading
from casekin.errors import UnavailableError
from casekin.imaging.files import dicom_files
from casekin.imaging.identity import leading_tags
from casekin.imaging.tags import text
from casekin.roles import Role
from casekin.status import FINISHED
from casekin_gateway.api.multipart import FORM, RELATED, parts, uploaded_files
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import audited, audited_deed
from casekin_gateway.context import backends

CANNOT_UNDERSTAND, PROCESSING_FAILURE = 0xC000, 0x0110


@route("POST /uploads", Role.REVIEWER, "changed", upload=FORM)
def upload() -> Uploaded:
    """Add the DICOM files and zips in a form's `files`. Other files are passed over."""
    with (
        uploaded_files() as paths,
        _uploading() as taken,
        dicom_files(paths, passed_over := list[str](), may_be_empty=True) as files,
    ):
        taken.add_files(files)
    ids = [study.id for study in taken.filed]
    unchanged = [study.id for study in taken.filed if study.status in FINISHED]
    return Uploaded(
        studies=ids, unchanged=unchanged, refused=taken.refused, passed_over=passed_over
    )


@route("POST /imports", Role.REVIEWER, "changed", upload=FORM)
def import_tables(query: TableOptions) -> Uploaded:
    """Add studies from a form's `files`: their tables and NIfTI volumes, loose or in a zip."""
    from casekin.archive.intake import bundles, imports  # These load the imaging libraries.

    with uploaded_files() as paths, bundles.bundled(paths, query.encoding) as bundle:
        ids = imports.import_studies(
            backends.archive, bundle, query.organ_legend, query.dates, erased_too=query.erased_too
        )
    audited("import", ids)
    return Uploaded(studies=ids, refused=[])


@route("POST /studies/arrived", Role.REVIEWER)
def declare_arrived(json: Arrived) -> None:
    """Say that all of these studies' images have been sent, so that none waits for more."""
    completion.declare_arrived(backends.archive, json.ids)


@route("POST /dicomweb/studies", Role.REVIEWER, "changed", upload=RELATED)
def store() -> Response:
    """STOW-RS (DICOM PS3.18, section 10.5), for application/dicom parts."""
    return store_in_study("")


@route("POST /dicomweb/studies/<study_uid>", Role.REVIEWER, "changed", upload=RELATED)
def store_in_study(study_uid: str) -> Response:
    """The same, for the images of one study alone."""
    if request.mimetype != RELATED or not request.mimetype_params.get("boundary"):
        raise UnsupportedMediaType('STOW-RS takes multipart/related; type="application/dicom".')
    with (
        tempfile.TemporaryDirectory(prefix="casekin-") as scratch,
        _uploading() as taken,
    ):
        items = [_store_part(taken, part, study_uid) for part in parts(Path(scratch))]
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


def _store_part(taken: Upload, part: Path, study_uid: str) -> Dataset:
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


@contextmanager
def _uploading() -> Iterator[Upload]:
    """What was stored is audited, even if the rest of the request fails."""
    with ExitStack() as last, uploading(backends.archive) as taken:
        last.callback(lambda: audited_deed("upload", [study.id for study in taken.filed]))
        yield taken
