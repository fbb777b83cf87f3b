"""A study's analysis as a job. A study has one at most, and it is for its newest input."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from casekin.api.system import Kind
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import analyses, corrections, instances, jobs, studies
from casekin.archive.jobs.leasing import Job
from casekin.archive.jobs.queueing import QUEUE_OF_KIND
from casekin.archive.studies.lending import borrowers, lent_to
from casekin.roles import OPERATOR
from casekin.status import FINISHED, Status

READ_ROLES = ("PT", "CT", "mask")  # A report or a key image changes nothing that a reviewer read.


class Urgency(IntEnum):
    AWAITED = 0  # By a reviewer.
    FRESH = 1
    BULK = 2  # A back-fill or a reprocessing.


@dataclass(frozen=True)
class StudyInput:
    job: Job
    study: AnyRow
    folder: Path
    files: list[Path]
    set_aside: list[str]  # Why each image that cannot be used is left out.
    corrections: list[dict[str, Any]]
    kept: AnyRow | None  # The last volumes and tracer, if the originals have been dropped.
    in_use: AnyRow | None  # The analysis.

    @property
    def has_ct(self) -> bool:
        volumes = self.in_use and self.in_use.volumes
        return bool(volumes and volumes["ct"] and not self.study.analysis_is_void)

    def has_changed(self, inputs: str | None) -> bool:
        """Whether an analysis of these is of something else than could last be reviewed."""
        last = self.in_use
        return bool(last and last.is_outdated and not (inputs and inputs == last.inputs))

    def heeded(self, inputs: str | None) -> list[dict[str, Any]]:
        """The corrections, without a review that was of something else."""
        is_void = self.has_changed(inputs)
        return [one for one in self.corrections if not (is_void and one["action"] == "finish")]


def void_review(db: Connection, study: int, after: int = 0) -> None:
    """Drop a reviewer's word that the study has been read, if it came `after` a correction."""
    is_finish = corrections.c.correction["action"].as_string() == "finish"
    db.execute(
        delete(corrections).filter_by(study_id=study).where(is_finish, corrections.c.id > after)
    )


def outdate(db: Connection, study: int) -> None:
    """It may no longer hold what a reviewer read. Its next analysis will show."""
    db.execute(update(analyses).filter_by(study_id=study).values(is_outdated=True))


def void_readings(db: Connection, study: int, changed: Collection[str | None]) -> None:
    """Take the roles of the images that changed. Masks change the scans that borrow them too."""
    if any(role in READ_ROLES for role in changed):
        for scan in (study, *(borrowers(db, study) if "mask" in changed else ())):
            outdate(db, scan)


def await_images(db: Connection, study: int, **values: Any) -> None:
    """New images void any analysis under way. The next is queued once they have all arrived."""
    _restart(db, studies.c.id == study, values | {"status": Status.RECEIVING})


def queue_analysis(
    db: Connection,
    which: int | ColumnElement[bool],
    urgency: Urgency = Urgency.FRESH,
    kind: Kind = Kind.ANALYSE,
) -> int:
    """Of a study, or of all that meet a condition. Returns how many."""
    ids = _restart(
        db, studies.c.id == which if isinstance(which, int) else which, {"status": Status.QUEUED}
    )
    job = {"kind": kind, "queue": QUEUE_OF_KIND[kind], "urgency": urgency, "due_at": time.time()}
    job |= {"arguments": "{}", "owner": OPERATOR.name, "status": "waiting"}
    if ids:
        db.execute(insert(jobs).values(job), [{"study_id": study} for study in ids])
    return len(ids)


def queue_length(archive: Archive) -> int:
    with archive.reading() as db:
        return db.scalars(select(func.count()).where(studies.c.status == Status.QUEUED)).one()


def begin(archive: Archive, job: Job) -> StudyInput | None:
    """None if newer input, or an erasure, has made the job void."""
    images = select(*instances.c["digest", "problem"])
    images = images.filter_by(study_id=job.study, is_current=True)
    made = select(corrections.c.correction).filter_by(study_id=job.study).order_by(corrections.c.id)
    scans = select(*analyses.c["volumes", "tracer"]).filter_by(study_id=job.study)
    last_scan = scans.where(analyses.c.volumes.is_not(None)).order_by(analyses.c.id.desc())
    with archive.writing() as db:
        if (study := set_status(db, job, Status.PROCESSING)) is None:
            return None
        folder, rows = (
            archive.folder(study.study_uid),
            db.execute(images.order_by(instances.c.id)).all(),
        )
        in_use = select(*analyses.c["volumes", "inputs", "is_outdated"])
        return StudyInput(
            job,
            study,
            folder,
            [folder / f"{row.digest}.dcm" for row in rows if not row.problem]
            + [archive.folder(uid) / f"{digest}.dcm" for uid, digest in lent_to(db, study.id)],
            [row.problem for row in rows if row.problem],
            list(db.scalars(made)),
            db.execute(last_scan).first() if study.was_pruned else None,
            db.execute(in_use.filter_by(id=study.analysis)).first(),
        )


def queue_again(db: Connection, scans: Collection[int]) -> None:
    """Those whose analysis has begun. The others will read their input as it is then."""
    has_begun = studies.c.status.in_([Status.PROCESSING, *FINISHED])
    if scans:
        queue_analysis(db, studies.c.id.in_(scans) & has_begun)


def lent_masks_changed(db: Connection, scans: Collection[int]) -> None:
    for scan in scans:
        outdate(db, scan)
    queue_again(db, scans)


def withdraw_masks(db: Connection, scans: Collection[int]) -> None:
    """What was made from them is no good analysis to fall back on, and goes with the next."""
    if scans:
        db.execute(update(studies).where(studies.c.id.in_(scans)).values(analysis_is_void=True))
        lent_masks_changed(db, scans)


@contextmanager
def minding_borrowers(db: Connection, study: int) -> Iterator[None]:
    """Around a change to whose a study or its images are."""
    before = borrowers(db, study)
    yield
    after = borrowers(db, study)
    lent_masks_changed(db, after - before)
    withdraw_masks(db, before - after)


def set_status(db: Connection, job: Job, status: Status, **values: Any) -> AnyRow | None:
    """While the job holds. A finished status ends it. Returns the study's row."""
    db.execute(select(studies.c.id).filter_by(id=job.study).with_for_update())
    if not db.scalar(select(jobs.c.id).where(job.still_holds).with_for_update()):
        return None
    if status in FINISHED:
        db.execute(delete(jobs).where(job.still_holds))
    changed = update(studies).filter_by(id=job.study).values(status=status, **values)
    return db.execute(changed.returning(studies)).one()


def _restart(db: Connection, which: ColumnElement[bool], values: dict[str, Any]) -> list[int]:
    fresh: dict[str, Any] = {"revision": studies.c.revision + 1, "changed_at": time.time()}
    fresh |= {"found_incomplete": False, "fault": None}
    ids = list(
        db.scalars(update(studies).where(which).values(fresh | values).returning(studies.c.id))
    )
    if ids:
        void = delete(jobs).where(jobs.c.study_id == bindparam("study"))
        db.execute(void, [{"study": study} for study in ids])
    return ids
