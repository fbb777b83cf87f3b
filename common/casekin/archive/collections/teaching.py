"""The images that teach a collection's template, and what it has learned from them."""

from collections.abc import Collection, Mapping

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from casekin.api.system import Kind
from casekin.archive.collections import batches
from casekin.archive.collections.sources import Source
from casekin.archive.db.database import Archive, put
from casekin.archive.db.tables import appearances, examples
from casekin.archive.jobs import queueing

MOST_EXAMPLES = 700  # The newest are learned from.


def add_examples(
    db: Connection, collection: int, given: Mapping[str, tuple[Source, bytes]], owner: str
) -> int:
    """By their outlines' names. Returns the task that will learn from them."""
    _drop(db, (examples.c.collection == collection) & examples.c.name.in_(given))
    for name, (source, arrays) in given.items():
        db.execute(
            insert(examples),
            {"collection": collection, "name": name, "arrays": arrays} | source.columns,
        )
    return queueing.request(db, Kind.TEACH_TEMPLATE, owner=owner, collection=collection)


def forget(db: Connection, which: ColumnElement[bool]) -> None:
    """The rest teach their templates again."""
    for collection in _drop(db, which):
        queueing.request(db, Kind.TEACH_TEMPLATE, collection=collection)


def _drop(db: Connection, which: ColumnElement[bool]) -> set[int]:
    """What was learned from them goes at once. Returns their collections."""
    touched = set(db.scalars(delete(examples).where(which).returning(examples.c.collection)))
    for collection in touched:
        batches.lock(db, collection)
        db.execute(delete(appearances).filter_by(collection=collection))
    return touched


def forget_outlines(db: Connection, collection: int, names: Collection[str]) -> None:
    own = db.execute(select(*examples.c["id", "name"]).filter_by(collection=collection))
    forget(db, examples.c.id.in_([number for number, name in own.all() if name in names]))


def stored_examples(archive: Archive, collection: int) -> dict[int, bytes]:
    own = select(*examples.c["id", "arrays"]).filter_by(collection=collection)
    with archive.reading() as db:
        return dict(db.execute(own.order_by(examples.c.id.desc()).limit(MOST_EXAMPLES)).all())


def store_appearance(
    archive: Archive, collection: int, arrays: bytes, used: Collection[int]
) -> None:
    """Unless one of the examples that it `used` has been erased meanwhile."""
    with archive.writing() as db:
        batches.lock(db, collection)
        if {*used} <= set(db.scalars(select(examples.c.id).filter_by(collection=collection))):
            put(db, appearances, [{"collection": collection, "arrays": arrays}])


def stored_appearance(archive: Archive, collection: int) -> bytes | None:
    with archive.reading() as db:
        arrays: bytes | None = db.scalar(
            select(appearances.c.arrays).filter_by(collection=collection)
        )
    return arrays
