"""Collections of outlines: who may see them, and how they grow."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Connection, delete, insert, select, update

from casekin.archive import tasks
from casekin.archive.database import AnyRow, Archive
from casekin.archive.tables import collections, judgements, outline_batches, profiles
from casekin.errors import ForbiddenError, InputError, NotFoundError
from casekin.roles import Actor, Role
from casekin.shapes.catalogue import Catalogue, part_weights
from casekin.shapes.conforming import Form, conformed
from casekin.shapes.distortion import Distortion
from casekin.shapes.outlines import SUBJECT, Fields, Outlines

Audience = Literal["owner", "reviewers", "everyone"]
NAME = r"\w[\w .-]{0,63}"
MEASURED_FROM = 1000  # Below this, each import changes the mean enough to refit it.


class Collection(BaseModel):
    """It is searchable once `mean_version` is above zero."""

    id: int
    name: str
    owner: str
    audience: Audience
    shared_with: list[str]
    closed: bool
    resampled: bool
    points: int
    size: int
    parts: dict[str, str]
    revision: int
    mean_version: int
    distortion: Distortion | None

    @classmethod
    def of(cls, row: AnyRow) -> "Collection":
        return cls(**dict(zip(row._fields, row, strict=True)), points=len(row.mean) // 16)

    def is_owned_by(self, actor: Actor) -> bool:
        return actor.may(Role.ADMIN) or actor.name == self.owner

    def is_visible_to(self, actor: Actor) -> bool:
        is_invited = self.audience == "everyone" or actor.name in self.shared_with
        return (
            is_invited
            or self.is_owned_by(actor)
            or (self.audience == "reviewers" and actor.may(Role.REVIEWER))
        )


@dataclass(frozen=True)
class Imported:
    collection: str
    added: int
    replaced: int
    mirrored: int  # To match the collection's handedness.
    unmatched_fields: int  # Rows of fields for outlines that it does not have.
    task: int | None  # The refit that must end before a new collection is searchable.


def list_collections(archive: Archive, actor: Actor) -> list[Collection]:
    with archive.reading() as db:
        found = map(Collection.of, db.execute(select(collections).order_by(collections.c.name)))
        return [collection for collection in found if collection.is_visible_to(actor)]


def find_collection(
    archive: Archive, name: str, actor: Actor, *, to_change: bool = False
) -> Collection:
    with archive.reading() as db:
        return _checked(_row(db, name), name, actor, to_change)


def import_outlines(
    archive: Archive,
    name: str,
    outlines: Outlines,
    actor: Actor,
    *,
    audience: Audience = "owner",
    closed: bool | None = None,
    resample: int | None = None,
    replace: bool = False,
    study: int | None = None,
) -> Imported:
    """Add outlines, or fields for those that are there, wholly or not at all."""
    if not re.fullmatch(NAME, name):
        raise InputError(
            "A collection's name is up to 64 letters, digits, spaces, dots and dashes."
        )
    with archive.reading() as db:
        if row := _row(db, name):
            _checked(row, name, actor, to_change=True)
    form = form_of(row) if row else None
    fitted = conformed(outlines, form, closed, resample) if outlines.names or not row else None
    batch: dict[str, Any] = {"names": outlines.names, "study_id": study, "points": b""}
    if fitted:
        batch["points"] = fitted.catalogue.points.tobytes()
        if fitted.form.resampled:
            batch["drawn_lengths"] = [len(points) for points in outlines.points]
            batch["drawn_points"] = np.concatenate(outlines.points).tobytes()

    with archive.writing() as db:
        current = _row(db, name, lock=True)
        if (current and current.id) != (row and row.id):
            raise InputError(f'"{name}" was created or deleted meanwhile. Import again.')
        if current is None:
            assert fitted
            shared = {
                "closed": fitted.form.closed,
                "resampled": fitted.form.resampled,
                "mean": fitted.form.mean.tobytes(),
            }
            values = shared | {"name": name, "owner": actor.name, "audience": audience}
            current = db.execute(insert(collections).returning(collections), values).one()
        stored = select(outline_batches.c.names).where(outline_batches.c.collection == current.id)
        known = set[str]().union(*db.scalars(stored))
        if (again := [n for n in outlines.names if n in known]) and not replace:
            raise InputError(
                f'{len(again)} of these outlines are there already, such as "{again[0]}". '
                "Add --replace to replace them."
            )
        known.update(outlines.names)
        unmatched = set[str]().union(*outlines.fields.values()) - known
        batch["fields"] = _columns(outlines.fields, unmatched)
        db.execute(insert(outline_batches), batch | {"collection": current.id})
        _change(db, current.id, size=len(known))
        is_due = current.fitted_size < MEASURED_FROM or len(known) >= 2 * current.fitted_size
        task = (
            tasks.request(db, tasks.Kind.FIT_COLLECTION, owner=actor.name, collection=current.id)
            if fitted and is_due
            else None
        )
    added = len(outlines.names) - len(again)
    return Imported(name, added, len(again), fitted.mirrored if fitted else 0, len(unmatched), task)


def load_catalogue(archive: Archive, collection: int) -> tuple[Catalogue, AnyRow]:
    """The outlines, and the collection's row as it was no later than them."""
    batches = (
        select(outline_batches)
        .where(outline_batches.c.collection == collection)
        .order_by(outline_batches.c.id)
    )
    with archive.reading() as db:
        if (
            row := db.execute(select(collections).where(collections.c.id == collection)).first()
        ) is None:
            raise NotFoundError("The collection has been deleted.")
        rows = db.execute(batches).all()
    fields: Fields = {}
    for batch in rows:
        for field, (names, values) in batch.fields.items():
            fields.setdefault(field, {}).update(zip(names, values, strict=True))
    latest = {name: i for i, name in enumerate(name for batch in rows for name in batch.names)}
    points = np.frombuffer(bytearray().join(batch.points for batch in rows), np.complex128).reshape(
        -1, len(row.mean) // 16
    )
    points = points if len(latest) == len(points) else points[list(latest.values())]
    return Catalogue(list(latest), points, fields, row.closed, row.resampled), row


def form_of(row: AnyRow) -> Form:
    return Form(np.frombuffer(row.mean, np.complex128).copy(), row.closed, row.resampled)


def store_fit(
    archive: Archive, collection: int, mean: bytes, distortion: Distortion, size: int
) -> None:
    with archive.writing() as db:
        _change(
            db,
            collection,
            mean=mean,
            mean_version=collections.c.mean_version + 1,
            distortion=asdict(distortion),
            fitted_size=size,
        )


def configure(
    archive: Archive,
    collection: Collection,
    audience: Audience | None = None,
    shared_with: Sequence[str] | None = None,
    parts: dict[str, str] | None = None,
) -> None:
    """Parts are added to those there are. One without points is removed."""
    named = {name: points for name, points in (collection.parts | (parts or {})).items() if points}
    for points in named.values():
        part_weights(points, {}, collection.points)
    people = (
        collection.shared_with if shared_with is None else [n.strip().lower() for n in shared_with]
    )
    values = {"audience": audience or collection.audience, "shared_with": people, "parts": named}
    with archive.writing() as db:
        db.execute(update(collections).where(collections.c.id == collection.id).values(values))


def delete_collection(archive: Archive, collection: Collection) -> None:
    with archive.writing() as db:
        db.execute(delete(profiles).where(profiles.c.scope == collection.id))
        db.execute(delete(collections).where(collections.c.id == collection.id))


def erase_outlines(db: Connection, studies: Sequence[int], subject: str | None) -> bool:
    """Remove the outlines that came from some studies, or are of one subject. Were there any?"""
    doomed: dict[int, set[str]] = defaultdict(set)
    summary = select(*outline_batches.c["collection", "study_id", "names", "fields"])
    for batch in db.execute(summary):
        subjects = zip(*batch.fields.get(SUBJECT, ((), ())), strict=True)
        doomed[batch.collection].update(
            batch.names
            if batch.study_id in studies
            else (name for name, own in subjects if own == subject)
        )
    for collection, names in doomed.items():
        if not names:
            continue
        left: set[str] = set()
        for batch in db.execute(
            select(outline_batches).where(outline_batches.c.collection == collection)
        ).all():
            left.update(set(batch.names) - names)
            db.execute(
                update(outline_batches)
                .where(outline_batches.c.id == batch.id)
                .values(_without(batch, names))
            )
        own = judgements.c.profile.in_(select(profiles.c.id).where(profiles.c.scope == collection))
        asked = [
            query
            for query in db.scalars(select(judgements.c.query).where(own).distinct())
            if json.loads(query).get("outline") in names
        ]
        db.execute(
            delete(judgements).where(
                own, judgements.c.item.in_(names) | judgements.c.query.in_(asked)
            )
        )
        _change(db, collection, size=len(left))
        tasks.request(db, tasks.Kind.FIT_COLLECTION, collection=collection)
    return any(doomed.values())


def _without(batch: AnyRow, names: set[str]) -> dict[str, Any]:
    kept = np.array([name not in names for name in batch.names], np.bool_)
    points = np.frombuffer(batch.points, np.complex128)
    values = {
        "names": [name for name in batch.names if name not in names],
        "fields": _columns(
            {key: dict(zip(*pairs, strict=True)) for key, pairs in batch.fields.items()}, names
        ),
        "points": points[kept.repeat(len(points) // max(1, len(kept)))].tobytes(),
    }
    if batch.drawn_lengths:
        values["drawn_lengths"] = np.array(batch.drawn_lengths)[kept].tolist()
        values["drawn_points"] = np.frombuffer(batch.drawn_points, np.complex128)[
            kept.repeat(batch.drawn_lengths)
        ].tobytes()
    return values


def _change(db: Connection, collection: int, **values: Any) -> None:
    db.execute(
        update(collections)
        .where(collections.c.id == collection)
        .values(revision=collections.c.revision + 1, **values)
    )


def _columns(fields: Fields, left_out: set[str]) -> dict[str, tuple[list[str], list[str]]]:
    kept = (
        {
            key: {n: v for n, v in values.items() if n not in left_out}
            for key, values in fields.items()
        }
        if left_out
        else fields
    )
    return {key: (list(values), list(values.values())) for key, values in kept.items() if values}


def _row(db: Connection, name: str, *, lock: bool = False) -> AnyRow | None:
    named = select(collections).where(collections.c.name == name)
    return (
        db.execute(named.with_for_update() if lock else named).first()
        if re.fullmatch(NAME, name)
        else None
    )


def _checked(row: AnyRow | None, name: str, actor: Actor, to_change: bool) -> Collection:
    if row is None or not (collection := Collection.of(row)).is_visible_to(actor):
        raise NotFoundError(f'There is no collection "{name}" that you can see.')
    if to_change and not collection.is_owned_by(actor):
        raise ForbiddenError(f'Only its owner or an admin can change "{name}".')
    return collection
