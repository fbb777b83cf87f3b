"""Work other than analysing a study. Like that, it waits in the database, and is leased."""

import json
import secrets
import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from casekin.archive.database import Archive
from casekin.archive.jobs import ANNOUNCE_AGAIN_SECONDS, ANNOUNCED_AT_ONCE
from casekin.archive.tables import tasks
from casekin.errors import NotFoundError
from casekin.roles import OPERATOR

KEPT_SECONDS = 7 * 24 * 3600  # Finished tasks can be looked up for this long.
_IS_OPEN = tasks.c.status.in_(["waiting", "running"])


class Kind(StrEnum):
    REFIT_PROTOTYPES = "refit_prototypes"
    FIT_COLLECTION = "fit_collection"
    FIT_TEMPLATE = "fit_template"
    LEARN_PROFILE = "learn_profile"
    TEACH_LABELS = "teach_labels"
    FETCH = "fetch"
    BACKFILL = "backfill"
    EXPORT = "export"


class Task(BaseModel):
    """While it runs, `result` may hold its progress."""

    id: int
    kind: Kind
    owner: str
    status: Literal["waiting", "running", "done", "failed"]
    result: dict[str, Any] | None
    error: str | None

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")


@dataclass(frozen=True)
class Claim:
    id: int
    kind: Kind
    arguments: dict[str, Any]
    progress: dict[str, Any]
    lease: str
    attempt: int

    @property
    def still_holds(self) -> ColumnElement[bool]:
        return (tasks.c.id == self.id) & (tasks.c.lease == self.lease)


@dataclass(frozen=True)
class Pause:
    """What a long task returns between its steps."""

    progress: dict[str, Any]
    seconds: float


def request(
    db: Connection,
    kind: Kind,
    *,
    owner: str = OPERATOR.name,
    after_seconds: float = 0,
    **arguments: Any,
) -> int:
    """Queue a task, unless the same one is waiting already."""
    same = {
        "kind": kind,
        "arguments": json.dumps(arguments, sort_keys=True),
        "owner": owner,
        "status": "waiting",
    }
    if waiting := db.scalar(select(tasks.c.id).filter_by(**same)):
        return int(waiting)
    row = same | {"due_at": time.time() + after_seconds}
    return int(db.scalars(insert(tasks).returning(tasks.c.id), row).one())


def submit(archive: Archive, kind: Kind, **options: Any) -> Task:
    with archive.writing() as db:
        task = request(db, kind, **options)
    return find_task(archive, task)


def find_task(archive: Archive, task: int) -> Task:
    with archive.reading() as db:
        if row := db.execute(select(tasks).where(tasks.c.id == task)).mappings().first():
            return Task(**row)
    raise NotFoundError(f"There is no task {task}.")


def recent_tasks(archive: Archive, limit: int = 20) -> list[Task]:
    with archive.reading() as db:
        newest = select(tasks).order_by(_IS_OPEN.desc(), tasks.c.id.desc()).limit(limit)
        return [Task(**row) for row in db.execute(newest).mappings()]


def tasks_to_announce(archive: Archive) -> list[int]:
    now = time.time()
    due = _IS_OPEN & (tasks.c.due_at < now)
    with archive.reading() as db:
        ids = list(
            db.scalars(
                select(tasks.c.id).where(due).order_by(tasks.c.due_at).limit(ANNOUNCED_AT_ONCE)
            )
        )
    if ids:
        waiting = {"status": "waiting", "lease": None, "due_at": now + ANNOUNCE_AGAIN_SECONDS}
        with archive.writing() as db:
            db.execute(update(tasks).where(due, tasks.c.id.in_(ids)).values(waiting))
            db.execute(delete(tasks).where(~_IS_OPEN, tasks.c.due_at < now - KEPT_SECONDS))
    return ids


def claim(archive: Archive, task: int) -> Claim | None:
    running = {
        "status": "running",
        "lease": secrets.token_hex(8),
        "due_at": time.time() + archive.settings.lease_seconds,
        "attempts": tasks.c.attempts + 1,
    }
    waiting = update(tasks).where(tasks.c.id == task, tasks.c.status == "waiting")
    with archive.writing() as db:
        row = db.execute(waiting.values(running).returning(tasks)).first()
    if row is None:
        return None
    return Claim(
        row.id, Kind(row.kind), json.loads(row.arguments), row.result or {}, row.lease, row.attempts
    )


def extend_lease(archive: Archive, claimed: Claim, seconds: float) -> None:
    _set(archive, claimed, due_at=time.time() + seconds)


def finish(
    archive: Archive, claimed: Claim, result: dict[str, Any] | None, error: str | None = None
) -> None:
    _set(
        archive,
        claimed,
        status="failed" if error else "done",
        result=result,
        error=error,
        lease=None,
    )


def pause(archive: Archive, claimed: Claim, progress: dict[str, Any], seconds: float) -> None:
    """Keep a long task's place, and free the worker until it goes on."""
    _set(
        archive,
        claimed,
        status="waiting",
        result=progress,
        lease=None,
        attempts=0,
        due_at=time.time() + seconds,
    )


def cancel(archive: Archive, task: int) -> Task:
    with archive.writing() as db:
        stopped = {"status": "failed", "error": "Cancelled.", "lease": None}
        db.execute(update(tasks).where(tasks.c.id == task, _IS_OPEN).values(stopped))
    return find_task(archive, task)


def _set(archive: Archive, claimed: Claim, **values: Any) -> None:
    with archive.writing() as db:
        db.execute(update(tasks).where(claimed.still_holds).values(values))
