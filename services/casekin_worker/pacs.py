"""Tasks with the PACS: fetch a study, back-fill a range of days, export regions."""

import tempfile
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import func, select, update

from casekin.archive import completion, intake, views
from casekin.archive.database import Archive
from casekin.archive.erasure import was_erased
from casekin.archive.tables import analyses, instances, studies
from casekin.archive.tasks import Pause
from casekin.archive.volumes import load_volume
from casekin.errors import InputError, NotFoundError, UnavailableError
from casekin.imaging.identity import read_images
from casekin.network import pacs
from casekin.network.nodes import export_client, pacs_client
from casekin.status import Status

WINDOW = timedelta(days=7)
MOST_QUEUED = 10  # A back-fill waits for the workers, in place of filling the disk ahead of them.
RETRY_SECONDS = 60
MOST_FETCHED = 10


def fetch(archive: Archive, keys: dict[str, str]) -> dict[str, Any]:
    client = pacs_client(archive.settings)
    found = [study for study in pacs.find(client, **keys).values() if study.study_uid]
    uids = [
        s.study_uid for s in found if not was_erased(archive, s.study_uid, s.issuer, s.patient_id)
    ]
    if not 0 < len(uids) <= MOST_FETCHED:
        raise NotFoundError("The PACS has no such PET study, or it has been erased from Casekin.")
    for uid in uids:
        _bring(archive, uid, is_bulk=False)
    return {"studies": [study.id for study in views.list_studies(archive, study_uids=uids)]}


def backfill(
    archive: Archive, first: str, last: str, progress: dict[str, Any]
) -> dict[str, Any] | Pause:
    """One step, from the newest days to the oldest. The saved progress makes it resumable."""
    state: dict[str, Any] = {
        "next_day": last,
        "pending": [],
        "cap": 0,
        "fetched": 0,
        "skipped": 0,
        "failed": 0,
    }
    state |= progress | {"problem": None}
    first_day, next_day = date.fromisoformat(first), date.fromisoformat(state["next_day"])
    try:
        if state["pending"]:
            return Pause(_fetch_next(archive, state), archive.settings.backfill_pause_seconds)
        if next_day < first_day:
            return state
        start = max(first_day, next_day - WINDOW)
        found, cap = pacs.find_between(pacs_client(archive.settings), start, next_day, state["cap"])
    except UnavailableError as error:
        return Pause(state | {"problem": str(error)}, RETRY_SECONDS)
    present = {
        study.study_uid
        for study in views.list_studies(archive, study_uids=[s.study_uid for s in found])
    }
    wanted = [
        s.study_uid
        for s in found
        if s.study_uid not in present
        and not was_erased(archive, s.study_uid, s.issuer, s.patient_id)
    ]
    moved_on = {"next_day": str(start - timedelta(days=1)), "pending": wanted, "cap": cap}
    return Pause(state | moved_on | {"skipped": state["skipped"] + len(found) - len(wanted)}, 0)


def export(archive: Archive, study: int) -> dict[str, Any]:
    from casekin.pipeline.export import exported  # highdicom is slow to import.

    detail = views.study_detail(archive, study)
    series = [
        choice.series_uid for choice in detail.series if choice.used and choice.modality == "PT"
    ]
    folder, active = (
        archive.folder(detail.study_uid or ""),
        select(studies.c.analysis).where(studies.c.id == study).scalar_subquery(),
    )
    own = instances.c.study_id == study, instances.c.is_current, instances.c.series_uid.in_(series)
    with archive.reading() as db:
        analysis = db.execute(select(analyses).where(analyses.c.id == active)).first()
        files = [
            folder / f"{digest}.dcm"
            for digest in db.scalars(select(instances.c.digest).where(*own))
        ]
    if not (detail.findings and analysis and files):
        raise InputError("Only a searchable study that still has its original PET can be exported.")
    labels, preview = (
        load_volume(folder, analysis.volumes["view"]["labels"]),
        (folder / analysis.preview).read_bytes(),
    )
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        for number, image in enumerate(
            exported(read_images(files), labels, detail.findings, preview, str(analysis.created_at))
        ):
            image.save_as(Path(scratch) / str(number))
        results = list(export_client(archive.settings).send(sorted(Path(scratch).iterdir())))
    if problems := [problem for _, problem in results if problem]:
        raise InputError(
            f"{len(problems)} of the {len(results)} objects did not arrive. {problems[0]}"
        )
    return {"sent": len(results)}


def _fetch_next(archive: Archive, state: dict[str, Any]) -> dict[str, Any]:
    with archive.reading() as db:
        if (
            db.scalars(select(func.count()).where(studies.c.status == Status.QUEUED)).one()
            > MOST_QUEUED
        ):
            return state
    uid, *rest = state["pending"]
    outcome = "skipped" if was_erased(archive, uid, "", "") else "fetched"
    try:
        if outcome == "fetched":
            _bring(archive, uid, is_bulk=True)
    except InputError:
        outcome = "failed"
    return state | {"pending": rest, outcome: state[outcome] + 1}


def _bring(archive: Archive, uid: str, *, is_bulk: bool) -> None:
    pacs.move(pacs_client(archive.settings), uid)
    intake.file_all(archive)
    with archive.writing() as db:
        db.execute(update(studies).where(studies.c.study_uid == uid).values(is_bulk=is_bulk))
    completion.declare_arrived(archive, uid)
