"""Work other than analysing a study. Like that, it waits in the database, and is leased."""

import json
import secrets
import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, computed_field
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from casekin.archive.database import Archive
from casekin.archive.jobs import ANNOUNCE_AGAIN_SECONDS, ANNOUNCED_AT_ONCE
from casekin.archive.tables import tasks
from casekin.errors import NotFoundError
from casekin.roles import OPERATOR

KEPT_SECONDS = 7 * 24 * 3600  # Finished tasks can be looked up for this long.
BACKFILL_REMARK = "Back to {reached} of {first}: {fetched} fetched, {failed} failed."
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
    SCRUB = "scrub"


class Task(BaseModel):
    """Until it ends, `result` may hold its progress, and `error` what it is waiting for."""

    id: int
    kind: Kind
    owner: str
    status: Literal["waiting", "running", "done", "failed"]
    result: dict[str, Any] | None
    error: str | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remark(self) -> str:
        """How it is going, in a line."""
        result = self.result or {}
        progress = BACKFILL_REMARK.format(**result) if self.kind == Kind.BACKFILL and result else ""
        failure = result["last_failure"] if result.get("failed") else ""
        return " ".join(filter(None, [progress, failure, result.get("outcome"), self.error]))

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
    problem: str | None = None  # What it is waiting for, if something is wrong.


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
    if waiting := db.scalar(select(tasks.c.id).filter_by(**same)):
        return int(waiting)
    row = same | {"due_at": time.time() + after_seconds}
    return int(db.scalars(insert(tasks).returning(tasks.c.id), row).one())


def submit(archive: Archive, kind: Kind, **options: Any) -> Task:
    with archive.writing() as db:
        task = request(db, kind, **options)
    return find_task(archive, task)


def resume(archive: Archive, kind: Kind, **arguments: Any) -> Task:
    """Start a long task. If it is under way, have it try again now in place of later."""
    same = select(tasks.c.id).filter_by(**_identity(kind, OPERATOR.name, arguments))
    with archive.writing() as db:
        task = db.scalar(same.where(_IS_OPEN)) or request(db, kind, **arguments)
        stalled = (
            update(tasks).filter_by(id=task, status="waiting").where(tasks.c.error.is_not(None))
        )
        db.execute(stalled.values(error=None, due_at=0))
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
    first = select(tasks.c.id).where(due).order_by(tasks.c.due_at).limit(ANNOUNCED_AT_ONCE)
    with archive.reading() as db:
        ids = list(db.scalars(first))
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
    arguments = json.loads(row.arguments)
    return Claim(row.id, Kind(row.kind), arguments, row.result or {}, row.lease, row.attempts)


def extend_lease(archive: Archive, claimed: Claim, seconds: float) -> None:
    _set(archive, claimed, due_at=time.time() + seconds)


def finish(
    archive: Archive, claimed: Claim, result: dict[str, Any] | None, error: str | None = None
) -> None:
    status = "failed" if error else "done"
    _set(archive, claimed, status=status, result=result, error=error, lease=None)


def pause(archive: Archive, claimed: Claim, step: Pause) -> None:
    """Keep a long task's place, and free the worker until it goes on."""
    freed = {
        "status": "waiting",
        "lease": None,
        "attempts": 0,
        "due_at": time.time() + step.seconds,
    }
    _set(archive, claimed, **freed, result=step.progress, error=step.problem)


def cancel(archive: Archive, task: int) -> Task:
    with archive.writing() as db:
        stopped = {"status": "failed", "error": "Cancelled.", "lease": None}
        db.execute(update(tasks).where(tasks.c.id == task, _IS_OPEN).values(stopped))
    return find_task(archive, task)


def _identity(kind: Kind, owner: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"kind": kind, "owner": owner, "arguments": json.dumps(arguments, sort_keys=True)}


def _set(archive: Archive, claimed: Claim, **values: Any) -> None:
    with archive.writing() as db:
        db.execute(update(tasks).where(claimed.still_holds).values(values))
