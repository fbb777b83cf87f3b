"""Back an archive up while it runs, and restore it, also into another kind of database.

A backup is itself a one-machine archive.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Table, delete, func, select, update

from casekin.archive import erasure, intake, tables
from casekin.archive.database import Archive, inserting
from casekin.errors import InputError
from casekin.settings import Settings

FOLDERS = ("inbox", "studies", "unreadable")
COMPLETE = "backup-complete"
ROWS_AT_ONCE = 2000


def back_up(archive: Archive, folder: Path) -> None:
    """Files never change, and come before their rows, so copying the rows first is consistent."""
    source = archive.settings.data_dir
    if folder.absolute().is_relative_to(source) or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"A backup needs a new or empty folder outside {source}.")
    intake.file_all(archive)
    with _opened(folder, create=True) as copy, archive.snapshot() as rows, copy.writing() as db:
        _replace_rows(rows, db)
    _copy_files(source, folder)
    os.sync()
    (folder / COMPLETE).touch()


def restore(archive: Archive, folder: Path, *, replace: bool) -> list[int]:
    """Returns the studies that had been erased since the backup, and have been erased again."""
    if not (folder / COMPLETE).exists():
        raise InputError(f"{folder} is not a complete backup.")
    with archive.reading() as db:
        holds_data = any(
            db.scalar(select(table.c.id).limit(1)) for table in (tables.studies, tables.collections)
        )
    if holds_data and not replace:
        raise InputError("This archive is not empty. Add --replace to put the backup in its place.")
    target = archive.settings.data_dir
    if not holds_data:
        (target / "secret.key").unlink(missing_ok=True)  # The backup's key fits its erasures.
    with intake.filing_lock(archive), _opened(folder, create=False) as copy:
        _copy_files(folder, target)
        os.sync()
        with copy.snapshot() as rows, archive.writing() as db:
            change = db.scalars(select(tables.state.c.change)).one()
            _replace_rows(rows, db)
            db.execute(
                update(tables.state).values(
                    epoch=uuid.uuid4().hex, change=tables.state.c.change + change + 1
                )
            )
    return erasure.erase_again(archive)


@contextmanager
def _opened(folder: Path, *, create: bool) -> Iterator[Archive]:
    archive = Archive(Settings(data_dir=folder, database_url=None), create=create)
    try:
        yield archive
    finally:
        archive.close()


def _replace_rows(source: Connection, target: Connection) -> None:
    """The audit log and the erasures only ever grow."""
    growing = (tables.audit, tables.erasures)
    for table in reversed(tables.metadata.sorted_tables):
        if table not in growing:
            target.execute(delete(table))
    for table in tables.metadata.sorted_tables:
        few = 1 if table is tables.outline_batches else ROWS_AT_ONCE
        for batch in (
            source.execution_options(yield_per=few).execute(select(table)).mappings().partitions()
        ):
            rows = [dict(row) for row in batch]
            if table is tables.audit:
                rows = _unseen_events(target, rows)
            if rows:
                target.execute(inserting(target, table).on_conflict_do_nothing(), rows)
        if target.dialect.name == "postgresql" and "id" in table.c:
            _advance_sequence(target, table)


def _unseen_events(db: Connection, events: list[dict[str, object]]) -> list[dict[str, object]]:
    times = tables.audit.c.at.in_([event["at"] for event in events])
    seen = set(db.scalars(select(tables.audit.c.at).where(times)))
    return [
        {k: v for k, v in event.items() if k != "id"} for event in events if event["at"] not in seen
    ]


def _advance_sequence(db: Connection, table: Table) -> None:
    sequence = func.pg_get_serial_sequence(table.name, "id")
    db.execute(
        select(
            func.setval(
                sequence,
                func.greatest(
                    select(func.max(table.c.id)).scalar_subquery(), func.nextval(sequence)
                ),
            )
        )
    )


def _copy_files(source: Path, target: Path) -> None:
    files = [
        file for name in FOLDERS for file in (source / name).rglob("*.*") if file.suffix != ".part"
    ]
    for file in [*source.glob("secret.key"), *files]:
        copy = target / file.relative_to(source)
        if not copy.exists():
            copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # It was filed or erased meanwhile.
                Path(shutil.copy2(file, copy.with_suffix(".part"))).replace(copy)
