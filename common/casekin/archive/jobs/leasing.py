"""Hand a job to one worker at a time, and take it back from a dead one."""

import json
import secrets
import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, select, update

from casekin.api.system import Kind
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import jobs
from casekin.archive.jobs.queueing import ENDED, IS_OPEN
from casekin.status import Queue

MAX_ATTEMPTS = 3
ANNOUNCED_AT_ONCE = 2  # Only a queue's head is in the broker, so an urgent job overtakes the rest.
ANNOUNCE_AGAIN_SECONDS = 15
KEPT_SECONDS = 7 * 24 * 3600  # Finished tasks can be looked up for this long.
_HEAD = (
    select(jobs.c.id, jobs.c.announced_at)
    .where(jobs.c.queue == bindparam("queue"), jobs.c.due_at <= bindparam("now"))
    .order_by(jobs.c.urgency, jobs.c.due_at)
    .limit(ANNOUNCED_AT_ONCE)
)


@dataclass(frozen=True)
class Job:
    id: int
    kind: Kind
    arguments: dict[str, Any]
    progress: dict[str, Any]
    study: int | None  # That it analyses.
    lease: str
    attempt: int
    queue: Queue

    @property
    def still_holds(self) -> ColumnElement[bool]:
        return (jobs.c.id == self.id) & (jobs.c.lease == self.lease)


@dataclass(frozen=True)
class Pause:
    """What a job returns between its steps, to keep its place and free the worker."""

    progress: dict[str, Any]
    seconds: float
    problem: str | None = None  # What it is waiting for, if something is wrong.
    queue: Queue | None = None  # In which it goes on, if not its own.


def to_announce(archive: Archive, queue: Queue) -> list[int]:
    """The jobs that need a message. One whose lease has lapsed is due like any other."""
    now = time.time()
    with archive.reading() as db:
        head = db.execute(_HEAD, {"queue": queue, "now": now}).all()
    if not (due := [job for job, announced in head if announced < now - ANNOUNCE_AGAIN_SECONDS]):
        return []
    unannounced = jobs.c.id.in_(due), jobs.c.announced_at < now - ANNOUNCE_AGAIN_SECONDS
    with archive.writing() as db:
        marking = update(jobs).where(*unannounced, jobs.c.due_at <= now).values(announced_at=now)
        ours = set(db.scalars(marking.returning(jobs.c.id)))
    return [job for job in due if job in ours]


def claim(archive: Archive, job: int) -> Job | None:
    """A repeated or late message finds nothing to claim."""
    running = {
        "status": "running",
        "lease": secrets.token_hex(8),
        "due_at": time.time() + archive.settings.lease_seconds,
        "announced_at": 0,
        "attempts": jobs.c.attempts + 1,
    }
    due = update(jobs).where(jobs.c.id == job, IS_OPEN, jobs.c.due_at <= time.time())
    with archive.writing() as db:
        if (row := db.execute(due.values(running).returning(jobs)).first()) is None:
            return None
    given = json.loads(row.arguments), row.result or {}
    return Job(
        row.id, Kind(row.kind), *given, row.study_id, row.lease, row.attempts, Queue(row.queue)
    )


def extend(archive: Archive, job: Job, seconds: float) -> None:
    _set(archive, job, due_at=time.time() + seconds)


def pause(archive: Archive, job: Job, step: Pause) -> None:
    freed = {
        "status": "waiting",
        "lease": None,
        "attempts": 0,
        "queue": step.queue or job.queue,
        "due_at": time.time() + step.seconds,
    }
    _set(archive, job, **freed, result=step.progress, error=step.problem)


def finish(
    archive: Archive, job: Job, result: dict[str, Any] | None, error: str | None = None
) -> None:
    _set(archive, job, **ENDED, status="failed" if error else "done", result=result, error=error)


def drop_old_tasks(archive: Archive) -> None:
    old = ~IS_OPEN & (jobs.c.due_at < time.time() - KEPT_SECONDS)
    with archive.writing() as db:
        db.execute(delete(jobs).where(old))


def _set(archive: Archive, job: Job, **values: Any) -> None:
    with archive.writing() as db:
        db.execute(update(jobs).where(job.still_holds).values(values))
