"""The API for studies."""

import shutil
import tempfile
from json import dumps
from pathlib import Path

from flask import Response, request, send_file

from casekin.api.changes import Comparing, Comparison
from casekin.api.review import Batch, Correction, Sight
from casekin.api.studies import (
    ChosenPatient,
    CohortFilter,
    Entries,
    Height,
    Legend,
    Position,
    Reprocessing,
    StudyDetail,
    StudyListing,
    StudyLookup,
    StudyPage,
    Voxels,
)
from casekin.archive.access import audit
from casekin.archive.collections import pictures
from casekin.archive.maintenance.health import queue_outdated
from casekin.archive.studies import identity, review, views, worklist
from casekin.errors import NotFoundError
from casekin.patients import PatientKey
from casekin.roles import Role
from casekin.tabular.cells import column_name
from casekin.tabular.conditions import Condition
from casekin_gateway.api.routing import json_body, route
from casekin_gateway.auth.access import actor, audited, require, require_fields, shown
from casekin_gateway.auth.callers import is_for_img
from casekin_gateway.context import backends


@route("GET /studies", Role.READER, "viewed")
def list_studies(query: StudyListing) -> StudyPage:
    """List studies, newest first."""
    return _page(StudyLookup(**dict(query)))


@route("POST /studies/lookup", Role.READER, "viewed")
def look_up(json: StudyLookup) -> StudyPage:
    """Find studies by patient, accession or UID."""
    return _page(json)


@route("GET /studies/pulse", Role.READER)
def pulse() -> str:
    """A text that changes whenever a study does. It shows no study, so it is cheap to poll."""
    return views.pulse(backends.archive)


@route("GET /studies/<int:study>", Role.READER, "viewed")
def get_study(study: int) -> StudyDetail:
    """A study with its organs, lesions, candidates and the reasons for its series."""
    return shown([views.study_detail(backends.archive, study)])[0]


@route("GET /studies/<int:study>/preview.png", Role.READER)
def get_preview(study: int) -> Response:
    """A study's picture."""
    folder, names = views.stored_files(backends.archive, study)
    if not is_for_img():  # A page's studies are in the log already.
        audit.record(backends.archive, actor().name, "viewed", f"study {study}", "get_preview")
    return Response((folder / names.preview).read_bytes(), mimetype="image/png")


@route("GET /studies/<int:study>/volumes", Role.REVIEWER, "viewed")
def get_volumes(study: int) -> dict[str, Voxels]:
    """Where a study's CT, SUV and label volumes lie. Label 255 marks candidates."""
    return _stored_volumes(study)[1]


@route("GET /studies/<int:study>/volumes/<file>", Role.REVIEWER)
def get_voxels(study: int, file: str) -> Response:
    """One volume's voxels, little-endian."""
    folder, volumes = _stored_volumes(study)
    if file not in (volume.file for volume in volumes.values()):
        raise NotFoundError("The study has been analysed again. Reload it.")
    response = send_file(folder / file, "application/octet-stream", conditional=False, etag=False)
    response.headers.update({"Content-Encoding": "gzip", "Cache-Control": "no-store"})
    return response


@route("GET /studies/<int:study>/slice", Role.REVIEWER, "viewed")
def get_slice(study: int, query: Height) -> Response:
    """The nearest original CT slice, as 16-bit HU. The header X-Voxels says where it lies.

    Where there is none, the answer is empty.
    """
    from casekin.archive.studies.slices import original_ct_slice  # It loads the imaging libraries.
    from casekin.archive.studies.volumes import place_of

    if (volume := original_ct_slice(backends.archive, study, query.z_mm)) is None:
        return Response(status=204)
    place = dumps(place_of(volume.grid) | {"dtype": "int16"})
    return Response(volume.array.tobytes(), 200, {"X-Voxels": place}, "application/octet-stream")


@route("GET /studies/<int:study>/suv", Role.REVIEWER, "viewed")
def get_suv(study: int, query: Position) -> float | None:
    """The SUV of one voxel, as it was measured. Null outside the scan."""
    from casekin.archive.studies.volumes import voxel_at  # It loads the imaging libraries.

    folder, names = views.stored_files(backends.archive, study)
    if not names.volumes:
        return None
    return voxel_at(folder, names.volumes["suv"], (query.x_mm, query.y_mm, query.z_mm))


@route("GET /studies/<int:study>/since/<int:earlier>", Role.READER, "viewed")
def compare(study: int, earlier: int, query: Comparing) -> Comparison:
    """How each lesion has changed since an earlier scan of the patient."""
    from casekin.archive.studies import comparing  # It loads the imaging libraries.

    audited(studies=[earlier])
    with backends.image_work:
        return comparing.compare(backends.archive, earlier, study, query.lymphoma)


@route("GET /studies/<int:study>/images", Role.REVIEWER)
def list_images(study: int) -> list[str]:
    """The names of a study's single images, to fit a template to."""
    return pictures.images_of(backends.archive, study)


@route("POST /reprocessing", Role.ADMIN, "changed")
def reprocess_outdated(json: Reprocessing) -> int:
    """Queue the studies of an older pipeline or other settings, behind the rest. Says how many."""
    audited(
        "archive", detail=f"{(count := queue_outdated(backends.archive, **dict(json)))} studies"
    )
    return count


@route("POST /studies/<int:study>/reprocess", Role.REVIEWER, "changed", status=202)
def reprocess(study: int) -> StudyDetail:
    """Analyse a study now, with the images that it has."""
    review.reprocess(backends.archive, study)
    return views.study_detail(backends.archive, study)


@route("PATCH /studies/<int:study>/entries", Role.REVIEWER, "changed", status=202)
def enter(study: int, json: Entries) -> StudyDetail:
    """Enter a weight, dose, injection time, tracer or series."""
    given = {name: getattr(json, name) for name in json_body()}
    review.enter(backends.archive, study, given)
    audited(detail=", ".join(given))
    return views.study_detail(backends.archive, study)


@route("PUT /studies/<int:study>/patient", Role.REVIEWER, "changed", status=202)
def choose_patient(study: int, json: ChosenPatient) -> StudyDetail:
    """Say whose a held study is. Images that bear another id are set aside, and kept."""
    identity.choose_patient(backends.archive, study, PatientKey.of(json.patient_id, json.issuer))
    return views.study_detail(backends.archive, study)


@route("POST /studies/<int:study>/corrections", Role.REVIEWER, "changed", status=202)
def correct(study: int, query: Sight, json: Correction) -> StudyDetail:
    """Correct the focus at a point, such as its `peak_mm`, or mark the study as reviewed."""
    return correct_in_one(study, query, Batch(corrections=[json]))


@route("POST /studies/<int:study>/corrections/batch", Role.REVIEWER, "changed", status=202)
def correct_in_one(study: int, query: Sight, json: Batch) -> StudyDetail:
    """Make several corrections as one step, which one undo takes back."""
    review.correct(backends.archive, study, json.corrections, actor().name, query)
    audited(detail=", ".join(dict.fromkeys(one.action for one in json.corrections)))
    return views.study_detail(backends.archive, study)


@route(
    "DELETE /studies/<int:study>/corrections/<int:correction>", Role.REVIEWER, "changed", status=202
)
def undo_correction(study: int, correction: int) -> StudyDetail:
    """Undo a correction, with the rest of its batch."""
    review.undo_correction(backends.archive, study, correction)
    return views.study_detail(backends.archive, study)


@route(
    "PUT /studies/<int:study>/masks",
    Role.REVIEWER,
    "changed",
    status=202,
    upload="application/octet-stream",
)
def attach_masks(study: int, query: Legend) -> StudyDetail:
    """Replace built-in regions with those of the NIfTI label map in the request's body."""
    with tempfile.NamedTemporaryFile(suffix=".nii.gz") as file:
        shutil.copyfileobj(request.stream, file)
        file.flush()
        with backends.image_work:
            review.attach_label_map(backends.archive, study, Path(file.name), query.legend)
    return views.study_detail(backends.archive, study)


@route("DELETE /studies/<int:study>/masks", Role.REVIEWER, "changed", status=202)
def detach_masks(study: int) -> StudyDetail:
    """Go back to the regions without the label map."""
    review.detach_label_map(backends.archive, study)
    return views.study_detail(backends.archive, study)


def _page(asked: StudyLookup) -> StudyPage:
    if asked.study_uid:
        require(Role.REVIEWER, "Looking up a UID")
    check_cohort(asked)
    if asked.sort and asked.sort not in worklist.ORDERS:
        require_fields([column_name(asked.sort)])
    if asked.sort == "date" and not (asked.words or actor().may(Role.REVIEWER)):
        asked = asked.model_copy(update={"sort": "year"})
    page, following = worklist.look_up(backends.archive, asked)
    audited("worklist", (study.id for study in page))
    return StudyPage(studies=shown(page), next=following)


def check_cohort(asked: CohortFilter) -> None:
    """What a reader may not see, they may not filter by."""
    if asked.words and not worklist.PSEUDONYM.fullmatch(asked.words):
        require(Role.REVIEWER, "Looking up anything but a pseudonym, such as CK-12,")
    if asked.date_from or asked.date_to:
        require(Role.REVIEWER, "Filtering by date")
    require_fields([Condition.parse(one).field for one in asked.where])


def _stored_volumes(study: int) -> tuple[Path, dict[str, Voxels]]:
    folder, names = views.stored_files(backends.archive, study)
    if names.volumes is None:
        raise NotFoundError(f"Study {study} has no fused volumes.")
    return folder, {
        name: Voxels(**one, is_averaged=one != names.volumes.get(name, one))
        for name, one in names.volumes["view"].items()
    }
