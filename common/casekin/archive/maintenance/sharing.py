"""After a restore, something is shared only if it is today and was in the backup."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from sqlalchemy import Connection, Table, delete, select, update

from casekin.api.outlines import Audience
from casekin.archive.db import tables
from casekin.roles import OPERATOR

UNSHARED: dict[Table, dict[str, object]] = {
    tables.collections: {
        "owner": OPERATOR.name,
        "audience": "owner",
        "shared_with": [],
        "shared_fields": [],
    },
    tables.case_lists: {"owner": OPERATOR.name, "is_shared": False},
}


@contextmanager
def narrowed(db: Connection, then: Connection) -> Iterator[None]:
    """Around the step that puts the backup's rows in place of the archive's."""
    shared_now = {
        table: db.execute(select(*table.c["id", *unshared])).mappings().all()
        for table, unshared in UNSHARED.items()
    }
    yield
    for table, rows in shared_now.items():
        db.execute(update(table).values(UNSHARED[table]))
        for row in rows:
            db.execute(update(table).filter_by(id=row["id"]).values(**row))
    _unshare_what_was_hidden(db, then)


def _unshare_what_was_hidden(db: Connection, then: Connection) -> None:
    """Values go back to the backup's, which may not have been fit to share."""
    field, collections = tables.shared_fields.c.field, tables.collections
    db.execute(delete(tables.shared_fields).where(field.not_in(then.scalars(select(field)).all())))
    lists = tables.case_lists
    private = then.scalars(select(lists.c.id).filter_by(is_shared=False)).all()
    db.execute(update(lists).where(lists.c.id.in_(private)).values(is_shared=False))
    listing = select(*collections.c["id", "audience", "shared_with", "shared_fields"])
    saved = {row.id: row for row in then.execute(listing)}
    for now in db.execute(listing).all():
        old = saved[now.id]
        both = {
            "audience": min(now.audience, old.audience, key=get_args(Audience).index),
            "shared_with": [name for name in now.shared_with if name in old.shared_with],
            "shared_fields": [name for name in now.shared_fields if name in old.shared_fields],
        }
        db.execute(update(collections).filter_by(id=now.id).values(both))
