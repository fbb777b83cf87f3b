"""A collection's outlines, stored as one row for each import. Later rows override earlier."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select, update

from casekin.archive import tasks
from casekin.archive.database import AnyRow
from casekin.archive.tables import collections, judgements, outline_batches, profiles
from casekin.arrays import Complex
from casekin.shapes.catalogue import Catalogue
from casekin.shapes.outlines import SUBJECT, Fields


def stored_names(db: Connection, collection: int) -> set[str]:
    names = select(outline_batches.c.names).where(outline_batches.c.collection == collection)
    return set[str]().union(*db.scalars(names))


def add_batch(
    db: Connection,
    collection: int,
    study: int | None,
    names: list[str],
    fields: Fields,
    points: Complex | None,
    drawn: list[Complex] | None,
) -> None:
    """`drawn` are the points as they were before resampling."""
    row: dict[str, Any] = {
        "collection": collection,
        "study_id": study,
        "names": names,
        "fields": _columns(fields),
        "points": b"" if points is None else np.ascontiguousarray(points).data.cast("B"),
        "drawn_lengths": drawn and [len(outline) for outline in drawn],
        "drawn_points": drawn and np.concatenate(drawn).tobytes(),
    }
    db.execute(insert(outline_batches), row)


def read_batches(db: Connection, collection: AnyRow) -> Catalogue:
    batches = db.execute(_batches_of(collection.id)).all()
    fields: Fields = {}
    for batch in batches:
        for field, values in _fields(batch).items():
            fields[field] = fields.get(field, {}) | values
    names = [name for batch in batches for name in batch.names]
    latest = dict(zip(names, range(len(names)), strict=True))
    joined = np.frombuffer(b"".join(batch.points for batch in batches), np.complex128)
    points = joined.reshape(-1, len(np.frombuffer(collection.mean, np.complex128)))
    points = points if len(latest) == len(points) else points[list(latest.values())]
    return Catalogue(list(latest), points, fields, collection.closed, collection.resampled)


def revise(db: Connection, collection: int, **values: Any) -> None:
    """Change a collection, and so tell the index to load it again."""
    revised = values | {"revision": collections.c.revision + 1}
    db.execute(update(collections).where(collections.c.id == collection).values(revised))


def without(fields: Fields, names: Collection[str]) -> Fields:
    if not names:
        return fields
    return {
        field: {name: value for name, value in values.items() if name not in names}
        for field, values in fields.items()
    }


def erase_outlines(
    db: Connection, studies: Collection[int], is_erased: Callable[[str], bool]
) -> bool:
    """Remove the outlines from some studies, and those of erased subjects. Were there any?"""
    doomed: dict[int, set[str]] = defaultdict(set)
    for batch in db.execute(
        select(*outline_batches.c["collection", "study_id", "names", "fields"])
    ):
        subjects = _fields(batch).get(SUBJECT, {})
        erased = set(filter(is_erased, set(subjects.values())))
        names = [name for name, subject in subjects.items() if subject in erased]
        if names := names + (batch.names if batch.study_id in studies else []):
            doomed[batch.collection].update(names)
    for collection, gone in doomed.items():
        for batch in db.execute(_batches_of(collection)).all():
            it = outline_batches.c.id == batch.id
            db.execute(update(outline_batches).where(it).values(_thinned(batch, gone)))
        _erase_judgements(db, collection, gone)
        revise(db, collection, size=len(stored_names(db, collection)))
        tasks.request(db, tasks.Kind.FIT_COLLECTION, collection=collection)
    return bool(doomed)


def _erase_judgements(db: Connection, collection: int, names: set[str]) -> None:
    own = judgements.c.profile.in_(select(profiles.c.id).where(profiles.c.scope == collection))
    queries = db.scalars(select(judgements.c.query).where(own).distinct())
    asked = [query for query in queries if json.loads(query).get("outline") in names]
    db.execute(
        delete(judgements).where(own, judgements.c.item.in_(names) | judgements.c.query.in_(asked))
    )


def _thinned(batch: AnyRow, names: set[str]) -> dict[str, Any]:
    kept = np.array([name not in names for name in batch.names], np.bool_)
    points = np.frombuffer(batch.points, np.complex128)
    values = {
        "names": [name for name in batch.names if name not in names],
        "fields": _columns(without(_fields(batch), names)),
        "points": points[kept.repeat(len(points) // max(1, len(kept)))].tobytes(),
    }
    if batch.drawn_lengths:
        drawn = np.frombuffer(batch.drawn_points, np.complex128)
        values["drawn_lengths"] = np.array(batch.drawn_lengths)[kept].tolist()
        values["drawn_points"] = drawn[kept.repeat(batch.drawn_lengths)].tobytes()
    return values


def _batches_of(collection: int) -> Any:
    own = outline_batches.c.collection == collection
    return select(outline_batches).where(own).order_by(outline_batches.c.id)


def _columns(fields: Fields) -> dict[str, tuple[list[str], list[str]]]:
    """As names and values side by side, which JSON reads faster than a mapping."""
    return {field: (list(own), list(own.values())) for field, own in fields.items() if own}


def _fields(batch: AnyRow) -> Fields:
    return {field: dict(zip(*pair, strict=True)) for field, pair in batch.fields.items()}
