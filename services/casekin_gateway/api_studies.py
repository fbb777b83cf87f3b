"""The API for studies and searches."""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path

from flask import Blueprint, Response, request
from pydantic import BaseModel, Field, RootModel

from casekin.archive import guidance, refits, views
from casekin.archive.views import Study, StudyDetail
from casekin.contracts import Contract, IndexStatus, RowId, SearchRequest
from casekin.imaging.entries import Entries
from casekin.segmentation.corrections import Correction
from casekin.status import Status
from casekin_gateway import searching
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers

api = Blueprint("studies_api", __name__, url_prefix="/api/v1")


class Listing(Contract):
    status: Status | None = None
    study_uid: str | None = Field(None, pattern=r"^[ -~]{1,128}$")
    before: RowId | None = Field(None, description="The last page's `next`.")
    limit: int = Field(100, ge=1, le=1000)


class Page(BaseModel):
    studies: list[Study]
    next: int | None


class NewEntries(RootModel[Entries]):
    """Only the fields given are changed. Null clears one."""


class NewCorrection(RootModel[Correction]):
    pass


class Legend(Contract):
    legend: str = Field("", max_length=2000, description='Such as "1=lung,2=tumour".')


@api.get("/studies")
@answers(Page)
def list_studies(query: Listing) -> Page:
    """List studies, newest first."""
    found = views.list_studies(
        backends.archive,
        status=query.status,
        study_uids=[query.study_uid] if query.study_uid else None,
        before=query.before,
        limit=query.limit + 1,
    )
    page = found[: query.limit]
    return Page(studies=page, next=page[-1].id if len(found) > len(page) else None)


@api.get("/studies/<id:study>")
@answers(StudyDetail)
def get_study(study: int) -> StudyDetail:
    """A study with its organs, lesions, candidates and the reasons for its series."""
    return views.study_detail(backends.archive, study)


@api.get("/studies/<id:study>/preview.png")
@answers(None)
def get_preview(study: int) -> Response:
    """A study's picture."""
    return Response(views.preview_path(backends.archive, study).read_bytes(), mimetype="image/png")


@api.post("/search")
@answers(searching.SearchResult)
def search(json: SearchRequest) -> searching.SearchResult:
    """Find the studies most like a study or a sketch."""
    return searching.search(json)


@api.post("/studies/<id:study>/reprocess")
@answers(StudyDetail, 202)
def reprocess(study: int) -> tuple[StudyDetail, int]:
    """Analyse a study now, with the images that it has."""
    guidance.reprocess(backends.archive, study)
    return _queued(study)


@api.patch("/studies/<id:study>/entries")
@answers(StudyDetail, 202)
def enter(study: int, json: NewEntries) -> tuple[StudyDetail, int]:
    """Enter a weight, dose, injection time, tracer or series."""
    given = {name: value for name, value in asdict(json.root).items() if name in request.get_json()}
    guidance.enter(backends.archive, study, given)
    return _queued(study)


@api.post("/studies/<id:study>/corrections")
@answers(StudyDetail, 202)
def correct(study: int, json: NewCorrection) -> tuple[StudyDetail, int]:
    """Remove, confirm, add or redraw the lesion at a point, such as its `peak_mm`."""
    guidance.correct(backends.archive, study, json.root)
    return _queued(study)


@api.delete("/studies/<id:study>/corrections/<id:correction>")
@answers(StudyDetail, 202)
def undo_correction(study: int, correction: int) -> tuple[StudyDetail, int]:
    """Undo a correction."""
    guidance.undo_correction(backends.archive, study, correction)
    return _queued(study)


@api.put("/studies/<id:study>/masks")
@answers(StudyDetail, 202)
def attach_masks(study: int, query: Legend) -> tuple[StudyDetail, int]:
    """Replace built-in regions with those of the NIfTI label map in the request's body."""
    with tempfile.NamedTemporaryFile(suffix=".nii.gz") as file:
        shutil.copyfileobj(request.stream, file)
        file.flush()
        guidance.attach_label_map(backends.archive, study, Path(file.name), query.legend)
    return _queued(study)


@api.delete("/studies/<id:study>/masks")
@answers(StudyDetail, 202)
def detach_masks(study: int) -> tuple[StudyDetail, int]:
    """Go back to the regions without the label map."""
    guidance.detach_label_map(backends.archive, study)
    return _queued(study)


@api.get("/index")
@answers(IndexStatus)
def index_status() -> IndexStatus:
    """The index's size, and what adapting its trees has gained."""
    return backends.index.ask("/status", None, IndexStatus)


@api.post("/prototypes")
@answers(None, 202)
def refit_prototypes() -> tuple[str, int]:
    """Choose the prototypes afresh, in the background."""
    refits.request_refit(backends.archive)
    return "", 202


def _queued(study: int) -> tuple[StudyDetail, int]:
    return views.study_detail(backends.archive, study), 202
