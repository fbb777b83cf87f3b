"""The API for studies."""

import shutil
import tempfile
from pathlib import Path
from typing import Literal

from flask import Blueprint, Response, request, send_file
from pydantic import BaseModel, Field, RootModel

from casekin.archive import guidance, identity, images, views
from casekin.archive.views import Study, StudyDetail
from casekin.contracts import Contract, RowId, Text
from casekin.errors import NotFoundError
from casekin.imaging.entries import Entries
from casekin.patients import PatientKey
from casekin.roles import Role
from casekin.segmentation.corrections import Correction
from casekin.status import Status
from casekin_gateway.access import allow, audited, require, shown
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers

api = Blueprint("studies", __name__, url_prefix="/api/v1/studies")
Queued = tuple[StudyDetail, int]


class Listing(Contract):
    status: Status | None = None
    before: RowId | None = Field(None, description="The last page's `next`.")
    limit: int = Field(100, ge=1, le=1000)


class Lookup(Listing):
    """Sent in a body, to keep it out of addresses and their logs."""

    words: Text | None = Field(None, description="Part of a name, id or accession, or a pseudonym.")
    study_uid: Text | None = None
    ids: list[RowId] | None = Field(None, max_length=1000)


class Page(BaseModel):
    studies: list[Study]
    next: int | None


class NewEntries(RootModel[Entries]):
    """Only the fields given are changed. Null clears one."""


class NewCorrection(RootModel[Correction]):
    pass


class ChosenPatient(Contract):
    patient_id: Text
    issuer: str = Field("", pattern=r"^[^\x00]{0,256}$")


class Legend(Contract):
    legend: str = Field("", max_length=2000, description='Such as "1=lung,2=tumour".')


class Voxels(BaseModel):
    """An array indexed (z, y, x). Row i of `steps_mm` is the move along axis i, in LPS."""

    file: str
    dtype: str
    shape: list[int]
    origin_mm: list[float]
    steps_mm: list[list[float]]


class Volumes(RootModel[dict[Literal["ct", "suv", "labels"], Voxels]]):
    pass


class Pulse(RootModel[str]):
    pass


class Images(RootModel[list[str]]):
    pass


@api.get("")
@allow(Role.READER, "viewed")
@answers(Page)
def list_studies(query: Listing) -> Page:
    """List studies, newest first."""
    return _page(Lookup(**dict(query)))


@api.post("/lookup")
@allow(Role.READER, "viewed")
@answers(Page)
def look_up(json: Lookup) -> Page:
    """Find studies by patient, accession or UID."""
    return _page(json)


@api.get("/pulse")
@allow(Role.READER)
@answers(Pulse)
def pulse() -> Pulse:
    """A text that changes whenever a study does. It shows no study, so it is cheap to poll."""
    return Pulse(views.pulse(backends.archive))


@api.get("/<int:study>")
@allow(Role.READER, "viewed")
@answers(StudyDetail)
def get_study(study: int) -> StudyDetail:
    """A study with its organs, lesions, candidates and the reasons for its series."""
    return shown([views.study_detail(backends.archive, study)])[0]


@api.get("/<int:study>/preview.png")
@allow(Role.READER)
@answers(None)
def get_preview(study: int) -> Response:
    """A study's picture."""
    folder, names = views.stored_files(backends.archive, study)
    return Response((folder / names.preview).read_bytes(), mimetype="image/png")


@api.get("/<int:study>/volumes")
@allow(Role.REVIEWER, "viewed")
@answers(Volumes)
def get_volumes(study: int) -> Volumes:
    """Where a study's CT, SUV and label volumes lie. Label 255 marks candidates."""
    return Volumes(_stored_volumes(study)[1])


@api.get("/<int:study>/volumes/<file>")
@allow(Role.REVIEWER)
@answers(None)
def get_voxels(study: int, file: str) -> Response:
    """One volume's voxels, little-endian."""
    folder, volumes = _stored_volumes(study)
    if file not in (volume.file for volume in volumes.values()):
        raise NotFoundError("The study has been analysed again. Reload it.")
    response = send_file(folder / file, "application/octet-stream", conditional=False, etag=False)
    response.headers.update({"Content-Encoding": "gzip", "Cache-Control": "no-store"})
    return response


@api.get("/<int:study>/images")
@allow(Role.REVIEWER)
@answers(Images)
def list_images(study: int) -> Images:
    """The names of a study's single images, to fit a template to."""
    return Images(images.images_of(backends.archive, study))


@api.post("/<int:study>/reprocess")
@allow(Role.REVIEWER, "changed")
@answers(StudyDetail, 202)
def reprocess(study: int) -> Queued:
    """Analyse a study now, with the images that it has."""
    guidance.reprocess(backends.archive, study)
    return _queued(study)


@api.patch("/<int:study>/entries")
@allow(Role.REVIEWER, "changed")
@answers(StudyDetail, 202)
def enter(study: int, json: NewEntries) -> Queued:
    """Enter a weight, dose, injection time, tracer or series."""
    given = {name: getattr(json.root, name) for name in request.get_json(silent=True) or {}}
    guidance.enter(backends.archive, study, given)
    audited(detail=", ".join(given))
    return _queued(study)


@api.put("/<int:study>/patient")
@allow(Role.REVIEWER, "changed")
@answers(StudyDetail, 202)
def choose_patient(study: int, json: ChosenPatient) -> Queued:
    """Say whose a held study is. Images that bear another id are set aside, and kept."""
    identity.choose_patient(backends.archive, study, PatientKey.of(json.patient_id, json.issuer))
    return _queued(study)


@api.post("/<int:study>/corrections")
@allow(Role.REVIEWER, "changed")
@answers(StudyDetail, 202)
def correct(study: int, json: NewCorrection) -> Queued:
    """Remove, confirm, add or redraw the lesion at a point, such as its `peak_mm`."""
    guidance.correct(backends.archive, study, json.root)
    audited(detail=json.root.action)
    return _queued(study)


@api.delete("/<int:study>/corrections/<int:correction>")
@allow(Role.REVIEWER, "changed")
@answers(StudyDetail, 202)
def undo_correction(study: int, correction: int) -> Queued:
    """Undo a correction."""
    guidance.undo_correction(backends.archive, study, correction)
    return _queued(study)


@api.put("/<int:study>/masks")
@allow(Role.REVIEWER, "changed")
@answers(StudyDetail, 202, is_upload=True)
def attach_masks(study: int, query: Legend) -> Queued:
    """Replace built-in regions with those of the NIfTI label map in the request's body."""
    with tempfile.NamedTemporaryFile(suffix=".nii.gz") as file:
        shutil.copyfileobj(request.stream, file)
        file.flush()
        with backends.image_work:
            guidance.attach_label_map(backends.archive, study, Path(file.name), query.legend)
    return _queued(study)


@api.delete("/<int:study>/masks")
@allow(Role.REVIEWER, "changed")
@answers(StudyDetail, 202)
def detach_masks(study: int) -> Queued:
    """Go back to the regions without the label map."""
    guidance.detach_label_map(backends.archive, study)
    return _queued(study)


def _page(asked: Lookup) -> Page:
    if asked.study_uid or (asked.words and not views.PSEUDONYM.fullmatch(asked.words)):
        require(Role.REVIEWER, "Looking up anything but a pseudonym, such as CK-12,")
    found = views.list_studies(
        backends.archive,
        status=asked.status,
        study_uids=[asked.study_uid] if asked.study_uid else None,
        ids=asked.ids,
        words=asked.words,
        before=asked.before,
        limit=asked.limit + 1,
    )
    page = found[: asked.limit]
    audited("worklist", (study.id for study in page))
    return Page(studies=shown(page), next=page[-1].id if len(found) > len(page) else None)


def _stored_volumes(study: int) -> tuple[Path, dict[Literal["ct", "suv", "labels"], Voxels]]:
    folder, names = views.stored_files(backends.archive, study)
    if names.volumes is None:
        raise NotFoundError(f"Study {study} has no fused volumes.")
    return folder, Volumes(names.volumes["view"]).root


def _queued(study: int) -> Queued:
    return views.study_detail(backends.archive, study), 202
