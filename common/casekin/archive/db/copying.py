"""Copy an archive's rows from one database to another, of either kind."""

from collections.abc import Collection
from contextlib import closing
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
    insert,
    select,
)

from casekin.archive.db import tables
from casekin.archive.db.database import SQLITE_FILE, Archive, inserting
from casekin.settings import Settings

ROWS_AT_ONCE = 2000
GROWING = (tables.audit, tables.erasures)  # These are only added to.
_SEQUENCES = TableClause("sqlite_sequence", column("name"), column("seq"))


def copy_database(archive: Archive, folder: Path) -> None:
    """As it is at one moment, into a folder's new SQLite file."""
    if not archive.settings.database_url:
        (folder / SQLITE_FILE).touch(mode=0o600)
        with archive.reading() as db:
            db.exec_driver_sql("VACUUM INTO ?", (str(folder / SQLITE_FILE),))
        return
    copy = Archive(Settings(data_dir=folder, database_url=None), create=True)
    with closing(copy), archive.snapshot() as rows, copy.writing() as db:
        replace_rows(rows, db, only=tables.metadata.sorted_tables)


def replace_rows(source: Connection, target: Connection, only: Collection[Table]) -> None:
    copied = [table for table in tables.metadata.sorted_tables if table in only]
    for table in reversed(copied):
        if table not in GROWING:
            target.execute(delete(table))
    for table in copied:
        _copy_rows(source, target, table)
    keep_numbering(source, target)


def lock_tables(db: Connection) -> None:
    """Keep other writers out until this transaction ends, as SQLite does anyway."""
    if db.dialect.name == "postgresql":
        db.exec_driver_sql(f"LOCK TABLE {', '.join(tables.metadata.tables)} IN EXCLUSIVE MODE")


def highest_id(db: Connection, table: Table) -> int:
    """That the table has ever used."""
    if db.dialect.name == "sqlite":
        counted = select(_SEQUENCES.c.seq).where(_SEQUENCES.c.name == table.name)
    else:
        counted = select(func.pg_sequence_last_value(func.pg_get_serial_sequence(table.name, "id")))
    return max(db.scalar(counted) or 0, db.scalar(select(func.max(table.c.id))) or 0)


def keep_numbering(source: Connection, target: Connection) -> None:
    """No id that either has used is given out again, not even an erased study's."""
    for table in (table for table in tables.metadata.sorted_tables if "id" in table.c):
        if not (highest := max(highest_id(source, table), highest_id(target, table))):
            continue
        if target.dialect.name == "sqlite":
            target.execute(delete(_SEQUENCES).where(_SEQUENCES.c.name == table.name))
            target.execute(insert(_SEQUENCES).values(name=table.name, seq=highest))
        else:
            target.execute(
                select(func.setval(func.pg_get_serial_sequence(table.name, "id"), highest))
            )


def _copy_rows(source: Connection, target: Connection, table: Table) -> None:
    """JSON travels as text. Parsing it would take most of the time."""
    documents = {c.name for c in table.c if isinstance(c.type, JSON)}
    reading = select(*(cast(c, Text).label(c.name) if c.name in documents else c for c in table.c))
    columns = (column(c.name, None if c.name in documents else c.type) for c in table.c)
    writing = inserting(target, TableClause(table.name, *columns)).on_conflict_do_nothing()
    few, names = 1 if table is tables.outline_batches else ROWS_AT_ONCE, table.c.keys()
    for batch in source.execute(reading.execution_options(yield_per=few)).partitions():
        rows = [dict(zip(names, row, strict=True)) for row in batch]
        if rows := _unseen_events(target, rows) if table is tables.audit else rows:
            target.execute(writing, rows)


def _unseen_events(db: Connection, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    times = tables.audit.c.at.in_([event["at"] for event in events])
    seen = set(db.scalars(select(tables.audit.c.at).where(times)))
    unseen = (event for event in events if event["at"] not in seen)
    return [{name: value for name, value in event.items() if name != "id"} for event in unseen]
