"""A study's job: queued, leased to one worker at a time, and taken back from a dead one."""

import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, func, select, update

from casekin.archive.database import AnyRow, Archive
from casekin.archive.tables import analyses, corrections, instances, studies
from casekin.status import Status

MAX_ATTEMPTS = 3
ANNOUNCED_AT_ONCE = 16  # Only the head of the queue is in the broker, so repeats cannot flood it.
ANNOUNCE_AGAIN_SECONDS = 15


@dataclass(frozen=True)
class Job:
    study: int
    study_uid: str
    revision: int
    lease: str
    attempt: int
    folder: Path
    files: list[Path]
    entries: dict[str, Any]
    corrections: list[dict[str, Any]]
    label_map: Path | None
    legend: str
    trace: str
    is_held: bool  # Until a reviewer says whose it is.
    set_aside: list[str]  # Why each image that cannot be used is left out.
    kept: AnyRow | None  # The last volumes and tracer, if the originals have been dropped.

    @property
    def still_holds(self) -> ColumnElement[bool]:
        return (
            (studies.c.id == self.study)
            & (studies.c.lease == self.lease)
            & (studies.c.revision == self.revision)
        )


def new_input(status: Status) -> dict[str, Any]:
    """The change to a study's row when its input changes. It voids any work in progress."""
    return {
        "revision": studies.c.revision + 1,
        "is_bulk": False,
        "status": status,
        "changed_at": time.time(),
        "found_incomplete": False,
        "announced_at": 0,
        "lease": None,
        "attempts": 0,
        "fault": None,
    }


def studies_to_announce(archive: Archive) -> list[int]:
    """Queue again what dead workers held, and return the studies that need a message."""
    now = time.time()
    lapsed = (studies.c.status == Status.PROCESSING) & (studies.c.leased_until < now)
    waiting = (studies.c.status == Status.QUEUED) | lapsed
    columns = select(studies.c.id, studies.c.announced_at)
    is_resting = studies.c.fault.is_not(None) & (
        studies.c.announced_at > now - ANNOUNCE_AGAIN_SECONDS
    )
    head = columns.where(studies.c.status == Status.QUEUED, ~is_resting).order_by(
        studies.c.is_bulk, studies.c.changed_at
    )
    with archive.reading() as db:
        rows = [*db.execute(columns.where(lapsed)), *db.execute(head.limit(ANNOUNCED_AT_ONCE))]
    due = [study for study, announced_at in rows if announced_at < now - ANNOUNCE_AGAIN_SECONDS]
    if due:
        queued = {"status": Status.QUEUED, "lease": None, "announced_at": now}
        with archive.writing() as db:
            db.execute(update(studies).where(studies.c.id.in_(due), waiting).values(queued))
    return due


def queue_length(archive: Archive) -> int:
    with archive.reading() as db:
        return db.scalars(select(func.count()).where(studies.c.status == Status.QUEUED)).one()


def most_urgent(archive: Archive, announced: int) -> int:
    """A message for a bulk study serves a fresh one that has come since."""
    fresh = select(studies.c.id).where(
        studies.c.status == Status.QUEUED, studies.c.is_bulk.is_(False)
    )
    with archive.reading() as db:
        is_bulk = db.scalar(select(studies.c.is_bulk).where(studies.c.id == announced))
        return (is_bulk and db.scalar(fresh.order_by(studies.c.changed_at).limit(1))) or announced


def claim(archive: Archive, study_id: int) -> Job | None:
    """Lease a queued study. A repeated or late message finds nothing to claim."""
    leased = {
        "status": Status.PROCESSING,
        "lease": secrets.token_hex(8),
        "leased_until": time.time() + archive.settings.lease_seconds,
        "attempts": studies.c.attempts + 1,
        "announced_at": 0,
    }
    queued = studies.c.id == study_id, studies.c.status == Status.QUEUED
    current = instances.c.study_id == study_id, instances.c.is_current
    made = select(corrections.c.correction).where(corrections.c.study_id == study_id)
    last_volumes = (
        select(analyses.c.volumes, analyses.c.tracer)
        .where(analyses.c.study_id == study_id, analyses.c.volumes.is_not(None))
        .order_by(analyses.c.id.desc())
    )
    with archive.writing() as db:
        study = db.execute(update(studies).where(*queued).values(leased).returning(studies)).first()
        if study is None:
            return None
        folder = archive.folder(study.study_uid)
        in_order = select(*instances.c["digest", "problem"]).order_by(instances.c.id)
        images = db.execute(in_order.where(*current)).all()
        return Job(
            study.id,
            study.study_uid,
            study.revision,
            study.lease,
            study.attempts,
            folder,
            [folder / f"{digest}.dcm" for digest, problem in images if not problem],
            study.entries,
            list(db.scalars(made.order_by(corrections.c.id))),
            study.label_map and folder / study.label_map,
            study.legend,
            study.trace,
            study.images_disagree or study.lacks_issuer,
            [problem for _, problem in images if problem],
            db.execute(last_volumes).first() if study.was_pruned else None,
        )


def extend_lease(archive: Archive, job: Job, seconds: float) -> None:
    with archive.writing() as db:
        db.execute(
            update(studies).where(job.still_holds).values(leased_until=time.time() + seconds)
        )


def postpone(archive: Archive, job: Job, fault: str) -> None:
    """After a fault of the machine. The study goes to the back of the queue, and is not blamed."""
    now = time.time()
    later = new_input(Status.QUEUED) | {"fault": fault, "announced_at": now, "is_bulk": True}
    with archive.writing() as db:
        db.execute(update(studies).where(job.still_holds).values(later))


def give_up(archive: Archive, job: Job, fault: str | None = None) -> None:
    """End without an analysis. The one that the study has stays in use."""
    ended = {"status": Status.NEEDS_ATTENTION, "lease": None, "fault": fault}
    with archive.writing() as db:
        db.execute(update(studies).where(job.still_holds).values(ended))
