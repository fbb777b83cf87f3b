"""A collection's outlines, stored as one row for each import. Later rows override earlier."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select, update

from casekin.archive.collections.sources import COLUMNS, Source
from casekin.archive.db.database import AnyRow
from casekin.archive.db.tables import collections, outline_batches
from casekin.arrays import Complex
from casekin.outlines.catalogue import Catalogue
from casekin.outlines.outlines import Fields
from casekin.patients import PatientKey


def stored_names(db: Connection, collection: int) -> set[str]:
    names = select(outline_batches.c.names).where(outline_batches.c.collection == collection)
    return set[str]().union(*db.scalars(names))


def stored_fields(db: Connection, collection: int) -> Fields:
    return merged_fields(
        db.execute(_batches_of(collection).with_only_columns(outline_batches.c.fields))
    )


def as_drawn(db: Connection, collection: int) -> dict[str, Complex]:
    """Each resampled outline's own points."""
    columns, drawn = (
        outline_batches.c["names", "drawn_lengths", "drawn_points"],
        dict[str, Complex](),
    )
    for names, lengths, points in db.execute(_batches_of(collection).with_only_columns(*columns)):
        if lengths:
            pieces = np.split(np.frombuffer(points, np.complex128), np.cumsum(lengths)[:-1])
            drawn |= dict(zip(names, pieces, strict=True))
    return drawn


def lock(db: Connection, collection: int) -> None:
    db.execute(select(collections.c.id).filter_by(id=collection).with_for_update())


def ids_of(db: Connection, collection: int) -> list[int]:
    return [*db.scalars(select(outline_batches.c.id).filter_by(collection=collection))]


def sources_of(db: Connection, collection: int, names: set[str]) -> dict[str, Source]:
    """Of those that were fitted to an image."""
    columns, found = outline_batches.c["names", *COLUMNS], dict[str, Source]()
    for batch in db.execute(_batches_of(collection).with_only_columns(*columns)) if names else ():
        found |= dict.fromkeys(names.intersection(batch.names), Source.of_row(batch))
    return {name: source for name, source in found.items() if source != Source()}


def add_batches(
    db: Connection,
    collection: int,
    source: Source,
    earlier: dict[str, Source],
    fields: Fields,
    fitted: Catalogue | None,
    drawn: list[Complex] | None,
) -> None:
    """One for each source, which may be an `earlier` one. `drawn` is from before resampling."""
    rows: dict[Source, list[int]] = {source: []}
    for row, name in enumerate(fitted.names if fitted else ()):
        rows.setdefault(earlier.get(name, source), []).append(row)
    for one, own in rows.items():
        names = [fitted.names[row] for row in own] if fitted else []
        points = fitted.points if fitted else np.empty(0, np.complex128)
        points = points[own] if earlier else points  # A whole import is too large to copy.
        values: dict[str, Any] = {
            "names": names,
            "fields": _columns(fields if one is source else {}),
            "points": points.ravel().view(np.uint8).data,
            "mirrored": fitted and sorted(fitted.mirrored.intersection(names)),
            "drawn_lengths": drawn and [len(drawn[row]) for row in own],
            "drawn_points": np.concatenate([drawn[row] for row in own]).tobytes()
            if drawn and own
            else None,
        }
        db.execute(insert(outline_batches), {"collection": collection, **one.columns, **values})


def read_batches(db: Connection, collection: AnyRow) -> Catalogue:
    batches = db.execute(_batches_of(collection.id)).all()
    fields = merged_fields(batches)
    names = [name for batch in batches for name in batch.names]
    latest = dict(zip(names, range(len(names)), strict=True))
    joined = np.frombuffer(b"".join(batch.points for batch in batches), np.complex128)
    points = joined.reshape(-1, len(np.frombuffer(collection.mean, np.complex128)))
    points = points if len(latest) == len(points) else points[list(latest.values())]
    mirrored, pictured = set[str](), dict[str, PatientKey]()
    for batch in batches:
        mirrored.difference_update(batch.names)
        mirrored.update(batch.mirrored or ())
        for name in batch.names if pictured else ():
            pictured.pop(name, None)
        if batch.study_id or batch.patient_id:
            pictured |= dict.fromkeys(batch.names, PatientKey.of(batch.patient_id, batch.issuer))
    form = collection.closed, collection.resampled, collection.as_drawn
    return Catalogue(list(latest), points, fields, *form, frozenset(mirrored), pictured)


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


def thin(db: Connection, batch_id: int, gone: set[str], cleared: Callable[[str], set[str]]) -> None:
    """Remove some outlines from a batch, and each field from the outlines `cleared` of it."""
    batch = db.execute(select(outline_batches).filter_by(id=batch_id)).one()
    kept = np.array([name not in gone for name in batch.names], np.bool_)
    points = np.frombuffer(batch.points, np.complex128)
    fields: Fields = {}
    for field, own in fields_of(batch).items():
        fields |= without({field: own}, gone | cleared(field))
    values = {
        "names": [name for name in batch.names if name not in gone],
        "mirrored": [name for name in batch.mirrored or () if name not in gone],
        "fields": _columns(fields),
        "points": points[kept.repeat(len(points) // max(1, len(kept)))].tobytes(),
    }
    if batch.drawn_lengths:
        drawn = np.frombuffer(batch.drawn_points, np.complex128)
        values["drawn_lengths"] = np.array(batch.drawn_lengths)[kept].tolist()
        values["drawn_points"] = drawn[kept.repeat(batch.drawn_lengths)].tobytes()
    if values["names"] or values["fields"]:
        db.execute(update(outline_batches).filter_by(id=batch_id).values(values))
    else:
        db.execute(delete(outline_batches).filter_by(id=batch_id))


def merged_fields(batches: Iterable[AnyRow]) -> Fields:
    fields: Fields = {}
    for batch in batches:
        for field, values in fields_of(batch).items():
            fields.setdefault(field, {}).update(values)
    return fields


def _batches_of(collection: int) -> Any:
    own = outline_batches.c.collection == collection
    return select(outline_batches).where(own).order_by(outline_batches.c.id)


def _columns(fields: Fields) -> dict[str, tuple[list[str], list[str]]]:
    """As names and values side by side, which JSON reads faster than a mapping."""
    return {field: (list(own), list(own.values())) for field, own in fields.items() if own}


def fields_of(batch: AnyRow) -> Fields:
    return {field: dict(zip(*pair, strict=True)) for field, pair in batch.fields.items()}
