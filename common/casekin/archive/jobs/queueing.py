"""Ask for work, and follow it. The API calls a job other than an analysis a task."""

import json
import time
from typing import Any

from sqlalchemy import Connection, insert, select, update

from casekin.api.system import Kind, Task
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import jobs
from casekin.errors import NotFoundError
from casekin.roles import OPERATOR
from casekin.status import Queue

QUEUE_OF_KIND = {
    Kind.CORRECT: Queue.INTERACTIVE,
    Kind.FIT_TEMPLATE: Queue.INTERACTIVE,
    Kind.ANALYSE: Queue.ANALYSIS,
    Kind.SCRUB: Queue.ANALYSIS,
    Kind.FETCH: Queue.PACS,
    Kind.BACKFILL: Queue.PACS,
    Kind.EXPORT: Queue.PACS,
    Kind.REFIT_PROTOTYPES: Queue.LEARNING,
    Kind.FIT_COLLECTION: Queue.LEARNING,
    Kind.TEACH_TEMPLATE: Queue.LEARNING,
    Kind.LEARN_PROFILE: Queue.LEARNING,
    Kind.TEACH_LABELS: Queue.LEARNING,
}
IS_OPEN, IS_TASK = jobs.c.queue.is_not(None), jobs.c.study_id.is_(None)
ENDED = {"queue": None, "lease": None}


def request(
    db: Connection,
    kind: Kind,
    *,
    owner: str = OPERATOR.name,
    after_seconds: float = 0,
    **arguments: Any,
) -> int:
    """Queue a task, unless the same one is waiting already."""
    same = _identity(kind, owner, arguments) | {"status": "waiting"}
    if waiting := db.scalar(select(jobs.c.id).where(IS_TASK).filter_by(**same)):
        return int(waiting)
    row = same | {"queue": QUEUE_OF_KIND[kind], "due_at": time.time() + after_seconds}
    return int(db.scalars(insert(jobs).returning(jobs.c.id), row).one())


def submit(archive: Archive, kind: Kind, **options: Any) -> Task:
    with archive.writing() as db:
        task = request(db, kind, **options)
    return find_task(archive, task)


def resume(archive: Archive, kind: Kind, **arguments: Any) -> Task:
    """Start a long task. If it is under way, have it try again now in place of later."""
    same = select(jobs.c.id).where(IS_TASK).filter_by(**_identity(kind, OPERATOR.name, arguments))
    with archive.writing() as db:
        task = db.scalar(same.where(IS_OPEN)) or request(db, kind, **arguments)
        stalled = update(jobs).filter_by(id=task, status="waiting").where(jobs.c.error.is_not(None))
        db.execute(stalled.values(error=None, due_at=0))
    return find_task(archive, task)


def find_task(archive: Archive, task: int) -> Task:
    with archive.reading() as db:
        if row := db.execute(select(jobs).where(IS_TASK).filter_by(id=task)).mappings().first():
            return Task(**row)
    raise NotFoundError(f"There is no task {task}.")


def recent_tasks(archive: Archive, limit: int = 20) -> list[Task]:
    newest = select(jobs).where(IS_TASK).order_by(IS_OPEN.desc(), jobs.c.id.desc()).limit(limit)
    with archive.reading() as db:
        return [Task(**row) for row in db.execute(newest).mappings()]


def cancel(archive: Archive, task: int) -> Task:
    stopped = ENDED | {"status": "failed", "error": "Cancelled."}
    with archive.writing() as db:
        db.execute(update(jobs).where(IS_TASK, IS_OPEN).filter_by(id=task).values(stopped))
    return find_task(archive, task)


def _identity(kind: Kind, owner: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"kind": kind, "owner": owner, "arguments": json.dumps(arguments, sort_keys=True)}
