"""Who viewed, searched, exported, changed or erased what."""

import csv
import io
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime

from sqlalchemy import Connection, insert, select

from casekin.api.access import Action, AuditFilter, Event
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import audit
from casekin.tabular.cells import inert

DAY_SECONDS = 86_400
EVENTS_AT_ONCE = 2000
_INSERT = insert(audit)


def record(archive: Archive, actor: str, action: Action, subject: str, detail: str = "") -> None:
    with archive.writing() as db:
        record_in(db, actor, action, subject, detail)


def record_in(db: Connection, actor: str, action: Action, subject: str, detail: str) -> None:
    """As part of a transaction, so that the event stands if and only if its deed does."""
    event = {"actor": actor, "action": action, "subject": subject, "detail": detail}
    db.execute(_INSERT, event | {"at": time.time()})


def listed(studies: Iterable[int]) -> str:
    """Studies as an event's detail, where a search by subject finds each."""
    return ", ".join(f"study {study}" for study in studies)


def events(archive: Archive, wanted: AuditFilter, limit: int | None = None) -> Iterator[Event]:
    """Newest first."""
    exact = wanted.model_dump(include={"actor", "action"}, exclude_none=True)
    rows = (
        select(audit).filter_by(**exact).order_by(audit.c.id.desc()).limit(limit or EVENTS_AT_ONCE)
    )
    if wanted.subject:
        is_listed = (audit.c.detail + ",").contains(f"{wanted.subject},", autoescape=True)
        rows = rows.where((audit.c.subject == wanted.subject) | is_listed)
    if wanted.since:
        rows = rows.where(audit.c.at >= _midnight(wanted.since))
    if wanted.until:
        rows = rows.where(audit.c.at < _midnight(wanted.until) + DAY_SECONDS)
    if wanted.before:
        rows = rows.where(audit.c.id < wanted.before)
    first = rows
    while True:  # A page at a time, so that a slow reader holds no connection.
        with archive.reading() as db:
            page = [Event(**row) for row in db.execute(rows).mappings()]
        yield from page
        if limit or len(page) < EVENTS_AT_ONCE:
            return
        rows = first.where(audit.c.id < page[-1].id)


def as_csv(found: Iterable[Event]) -> Iterator[str]:
    yield ",".join(Event.model_fields) + "\r\n"
    for event in found:
        line = io.StringIO()
        csv.writer(line).writerow(
            inert(str(value)) for value in event.model_dump(mode="json").values()
        )
        yield line.getvalue()


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
