"""Back an archive up while it runs, and restore it, also into another kind of database.

A backup is itself a one-machine archive.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import (
    JSON,
    Connection,
    Table,
    TableClause,
    Text,
    cast,
    column,
    delete,
    func,
    select,
    update,
)

from casekin.archive import erasure, intake, tables
from casekin.archive.database import SQLITE_FILE, Archive, inserting
from casekin.errors import InputError
from casekin.keys import ERASURES_KEY, erasures_key
from casekin.settings import Settings

FOLDERS = ("inbox", "studies", intake.UNREADABLE)
COMPLETE = "backup-complete"
ROWS_AT_ONCE = 2000
GROWING = (tables.audit, tables.erasures)  # A restore only adds to these.
ACCOUNTS = (tables.users, tables.tokens, tables.invitations)


def back_up(archive: Archive, folder: Path) -> None:
    """Files never change, and come before their rows, so copying the rows first is consistent."""
    source = archive.settings.data_dir
    if folder.absolute().is_relative_to(source) or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"A backup needs a new or empty folder outside {source}.")
    intake.file_all(archive)
    erasures_key(archive.settings)
    with closing(_archive_in(folder)) as copy, archive.snapshot() as rows, copy.writing() as db:
        _replace_rows(rows, db)
    _copy_files(source, folder)
    (folder / COMPLETE).touch()


def restore(archive: Archive, folder: Path, *, replace: bool) -> list[int]:
    """Returns the studies that had been erased since the backup, and have been erased again."""
    if not (folder / COMPLETE).exists():
        raise InputError(f"{folder} is not a complete backup.")
    with archive.reading() as db:
        holds_data = _has_rows(db, tables.studies) or _has_rows(db, tables.collections)
        is_in_use = holds_data or _has_rows(db, tables.erasures)
    if holds_data and not replace:
        raise InputError("This archive is not empty. Add --replace to put the backup in its place.")
    target = archive.settings.data_dir
    if not is_in_use:
        (target / ERASURES_KEY).unlink(missing_ok=True)
    with intake.filing_lock(archive), _rows_of_backup(folder, target) as rows:
        _copy_files(folder, target)
        with archive.writing() as db:
            erased_since = dict(_erasures(db) - _erasures(rows))
            change = db.scalars(select(tables.state.c.change)).one()
            # Whoever has lost their access since the backup must not get it back.
            _replace_rows(rows, db, keeping=ACCOUNTS if is_in_use else ())
            renewed = {"epoch": uuid.uuid4().hex, "change": tables.state.c.change + change + 1}
            db.execute(update(tables.state).values(renewed))
    return erasure.erase_again(archive, erased_since)


def _archive_in(folder: Path) -> Archive:
    return Archive(Settings(data_dir=folder, database_url=None), create=True, upgrade=True)


@contextmanager
def _rows_of_backup(folder: Path, scratch_parent: Path) -> Iterator[Connection]:
    """From a copy, since the backup may be read-only, or have an older schema."""
    with tempfile.TemporaryDirectory(dir=scratch_parent) as scratch:
        shutil.copyfile(folder / SQLITE_FILE, Path(scratch, SQLITE_FILE))
        with closing(_archive_in(Path(scratch))) as copy, copy.reading() as rows:
            yield rows


def _has_rows(db: Connection, table: Table) -> bool:
    return db.execute(select(table).limit(1)).first() is not None


def _erasures(db: Connection) -> set[tuple[str, float]]:
    return {(digest, erased_at) for digest, erased_at in db.execute(select(tables.erasures))}


def _replace_rows(source: Connection, target: Connection, keeping: Collection[Table] = ()) -> None:
    copied = [table for table in tables.metadata.sorted_tables if table not in keeping]
    for table in reversed(copied):
        if table not in GROWING:
            target.execute(delete(table))
    for table in copied:
        _copy_rows(source, target, table)
        if target.dialect.name == "postgresql" and "id" in table.c:
            _advance_sequence(target, table)


def _copy_rows(source: Connection, target: Connection, table: Table) -> None:
    """JSON travels as text. Parsing it would take most of the time."""
    documents = {c.name for c in table.c if isinstance(c.type, JSON)}
    reading = select(*(cast(c, Text).label(c.name) if c.name in documents else c for c in table.c))
    columns = (column(c.name, None if c.name in documents else c.type) for c in table.c)
    writing = inserting(target, TableClause(table.name, *columns)).on_conflict_do_nothing()
    few = 1 if table is tables.outline_batches else ROWS_AT_ONCE
    for batch in source.execution_options(yield_per=few).execute(reading).partitions():
        rows = [row._asdict() for row in batch]
        if rows := _unseen_events(target, rows) if table is tables.audit else rows:
            target.execute(writing, rows)


def _unseen_events(db: Connection, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    times = tables.audit.c.at.in_([event["at"] for event in events])
    seen = set(db.scalars(select(tables.audit.c.at).where(times)))
    unseen = (event for event in events if event["at"] not in seen)
    return [{name: value for name, value in event.items() if name != "id"} for event in unseen]


def _advance_sequence(db: Connection, table: Table) -> None:
    sequence = func.pg_get_serial_sequence(table.name, "id")
    highest = select(func.max(table.c.id)).scalar_subquery()
    db.execute(select(func.setval(sequence, func.greatest(highest, func.nextval(sequence)))))


def _copy_files(source: Path, target: Path) -> None:
    for file in _files(source):
        copy = target / file.relative_to(source)
        if not copy.exists():
            copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # It was filed or erased meanwhile.
                Path(shutil.copy2(file, copy.with_suffix(".part"))).replace(copy)
    os.sync()


def _files(data_dir: Path) -> Iterator[Path]:
    """One folder at a time: a list of them all could outgrow the memory."""
    yield data_dir / ERASURES_KEY
    for name in FOLDERS:
        for folder, _, names in os.walk(data_dir / name):
            files = (Path(folder, name) for name in names)
            yield from (file for file in files if file.suffix not in ("", ".part"))
