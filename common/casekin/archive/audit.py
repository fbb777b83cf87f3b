"""Who viewed, searched, exported, changed or erased what."""

import csv
import io
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, NaiveDatetime
from sqlalchemy import insert, select

from casekin.archive.database import Archive
from casekin.archive.tables import audit
from casekin.tabular.cells import inert

Action = Literal["viewed", "searched", "exported", "changed", "erased", "signed in", "refused"]
Word = Annotated[str, Field(pattern=r"^[^\x00]{1,200}$")]
_INSERT = insert(audit)


class Event(BaseModel):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    detail: str


class Selection(BaseModel):
    actor: Word | None = None
    action: Action | None = None
    subject: Word | None = Field(
        None, description='Such as "study 12". Also finds it among results.'
    )
    since: AwareDatetime | NaiveDatetime | None = None
    until: AwareDatetime | NaiveDatetime | None = None
    before: int | None = Field(None, ge=1, lt=2**31, description="An event's id, for paging.")


def record(archive: Archive, actor: str, action: Action, subject: str, detail: str = "") -> None:
    row = {
        "at": time.time(),
        "actor": actor,
        "action": action,
        "subject": subject,
        "detail": detail,
    }
    with archive.writing() as db:
        db.execute(_INSERT, row)


def events(archive: Archive, wanted: Selection, limit: int | None = None) -> Iterator[Event]:
    """Newest first. A time without a zone is UTC."""
    rows = select(audit).filter_by(
        **wanted.model_dump(include={"actor", "action"}, exclude_none=True)
    )
    if wanted.subject:
        is_listed = (audit.c.detail + ",").contains(f"{wanted.subject},", autoescape=True)
        rows = rows.where((audit.c.subject == wanted.subject) | is_listed)
    if wanted.since:
        rows = rows.where(audit.c.at >= _seconds(wanted.since))
    if wanted.until:
        rows = rows.where(audit.c.at <= _seconds(wanted.until))
    if wanted.before:
        rows = rows.where(audit.c.id < wanted.before)
    with archive.reading() as db:
        for row in (
            db.execution_options(yield_per=1000)
            .execute(rows.order_by(audit.c.id.desc()).limit(limit))
            .mappings()
        ):
            yield Event(**row)


def as_csv(found: Iterable[Event]) -> Iterator[str]:
    yield ",".join(Event.model_fields) + "\r\n"
    for event in found:
        line = io.StringIO()
        csv.writer(line).writerow(
            inert(str(value)) for value in event.model_dump(mode="json").values()
        )
        yield line.getvalue()


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
