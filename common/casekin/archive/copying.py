"""Copy an archive's rows from one database to another, of either kind."""

from collections.abc import Collection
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
)

from casekin.archive import tables
from casekin.archive.database import inserting

ROWS_AT_ONCE = 2000
GROWING = (tables.audit, tables.erasures)  # These are only added to.


def replace_rows(source: Connection, target: Connection, keeping: Collection[Table] = ()) -> None:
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
