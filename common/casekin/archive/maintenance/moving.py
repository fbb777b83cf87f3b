"""Leave nothing behind when a data folder's rows move from SQLite to PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import select

from casekin.archive.db.database import MOVED_FILE, SQLITE_FILE, Archive
from casekin.archive.db.tables import audit, studies
from casekin.archive.maintenance.tombstones import Tombstones


def left_behind(archive: Archive) -> Path | None:
    file = archive.settings.data_dir / SQLITE_FILE
    return file if archive.settings.database_url and file.exists() else None


@contextmanager
def predecessor(archive: Archive) -> Iterator[Archive]:
    """The archive that knows the present: the folder's SQLite, while PostgreSQL is still empty."""
    with archive.reading() as db:
        is_moving = left_behind(archive) and not db.scalar(select(studies.c.id).limit(1))
    if not is_moving:
        yield archive
        return
    settings = archive.settings.model_copy(update={"database_url": None})
    with closing(Archive(settings, upgrade=True)) as earlier:
        yield earlier


def retire_sqlite(archive: Archive) -> None:
    """Delete the SQLite database, if PostgreSQL has its history and every study that it had."""
    if not (file := left_behind(archive)):
        return
    with closing(sqlite3.connect(file)) as earlier:
        uids = {uid for (uid,) in earlier.execute("SELECT study_uid FROM studies")}
        (first_event,) = earlier.execute("SELECT min(at) FROM audit").fetchone()
    with archive.reading() as db:
        uids -= set(db.scalars(select(studies.c.study_uid)))
        has_history = db.scalar(select(audit.c.id).where(audit.c.at == first_event).limit(1))
    if has_history and all(map(Tombstones(archive).was_erased, uids)):
        (file.parent / MOVED_FILE).touch()
        for part in file.parent.glob(f"{SQLITE_FILE}*"):
            part.unlink()
