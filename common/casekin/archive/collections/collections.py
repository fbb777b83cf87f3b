"""Collections of outlines: who may see them, and how they grow."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select, union, update

from casekin.api.base import NAME
from casekin.api.outlines import Audience, Collection, Distortion, Imported
from casekin.api.system import Kind
from casekin.archive.collections import batches, teaching
from casekin.archive.collections.sources import source_of, source_of_file
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import (
    collections,
    invitations,
    profiles,
    tokens,
    users,
)
from casekin.archive.jobs import queueing
from casekin.archive.profiles.judgements import forget_outline_judgements
from casekin.arrays import Complex
from casekin.errors import ForbiddenError, InputError, NotFoundError
from casekin.outlines.catalogue import Catalogue, part_weights
from casekin.outlines.conforming import check_room, conformed
from casekin.outlines.correspondence import Form
from casekin.outlines.outlines import (
    LABEL,
    Outlines,
    check_no_centres,
    check_synonyms,
    id_kind,
    remarks_on,
)
from casekin.outlines.replacing import given_to_others, left_alone
from casekin.roles import Actor
from casekin.tabular.cells import column_name
from casekin.tabular.identifiers import identifier_in

if TYPE_CHECKING:
    from casekin.outlines.space import OutlineSpace

MEASURED_FROM = 1000  # Below this, each import changes the mean enough to refit it.
_NAMED = select(collections).where(collections.c.name == bindparam("name"))


@dataclass(frozen=True)
class Loaded:
    """A collection with its outlines."""

    collection: Collection
    catalogue: Catalogue
    mean: Complex

    @cached_property
    def space(self) -> OutlineSpace:
        from casekin.outlines.space import OutlineSpace  # Numba is slow to import.

        return OutlineSpace(self.catalogue.points, self.mean)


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
    image: str | None = None,
    example: bytes | None = None,
    afresh: bool = False,
) -> Imported:
    """Add outlines, or fields for those that are there, wholly or not at all.

    Outlines that were fitted to an `image` are erased with its patient. So is its `example`.
    Those that are replaced lose the fields that are blank, or all of them if they are replaced
    `afresh` or by another patient's.
    """
    if not re.fullmatch(NAME, name):
        raise InputError(
            "A collection's name is up to 64 letters, digits, spaces, dots and dashes."
        )
    with archive.reading() as db:
        name = name if _row(db, name) else " ".join(name.split())
        if before := _row(db, name):
            _checked(before, name, actor, to_change=True)
        given, reassigned, blanks = len(outlines.names), set[str](), {}
        has_ids = not afresh and any(id_kind(one) or one == "image" for one in outlines.fields)
        names_people = not afresh and any(map(identifier_in, outlines.fields))
        stored_fields = (
            batches.stored_fields(db, before.id) if before and (has_ids or names_people) else {}
        )
        if before and has_ids:
            check_synonyms(stored_fields, outlines.fields)
            _check_same_images(stored_fields, outlines)
        if names_people:
            check_no_centres(
                left_alone(stored_fields, outlines) if replace else stored_fields, outlines.fields
            )
        if before and replace:
            stored = batches.read_batches(db, before)
            # Those that are unchanged keep their image, and its example.
            outlines = (
                outlines
                if afresh
                else stored.without_unchanged(outlines, batches.as_drawn(db, before.id))
            )
            reassigned = given_to_others(
                stored, outlines, source_of(archive, image).patient if image else None, afresh
            )
            blanks = {
                k: own & stored.fields.get(k, {}).keys() for k, own in outlines.blanks.items()
            }
    fitted = None
    if outlines.names or not before:
        fitted = conformed(outlines, _form(before) if before else None, closed, resample)
    with holding(archive, Lock.RESULTS, shared=True), archive.writing() as db:
        source = source_of(archive, image)
        row = _row(db, name, lock=True)
        if (row and row.id) != (before and before.id):
            raise InputError(f'"{name}" was created or deleted meanwhile. Import again.')
        if row is None:
            assert fitted
            row = _create(db, fitted.form, name=name, owner=actor.name, audience=audience)
        known = batches.stored_names(db, row.id)
        if (again := known.intersection(outlines.names)) and not replace:
            raise InputError(
                f'{len(again)} of these outlines are there already, such as "{min(again)}". '
                'Set the option "replace" to replace them.'
            )
        gone = again if afresh else reassigned
        earlier = batches.sources_of(db, row.id, set() if image else again - reassigned)
        for batch in batches.ids_of(db, row.id) if gone or any(blanks.values()) else ():
            batches.thin(db, batch, gone, lambda field: blanks.get(field, set()))
        if gone or any(blanks.values()):
            queueing.request(db, Kind.SCRUB)
        if reassigned:
            forget_outline_judgements(db, row.id, reassigned)
        known.update(outlines.names)
        if len(again) < len(outlines.names):
            check_room(len(known), len(_form(row).mean))
        unmatched = set[str]().union(*outlines.fields.values()) - known
        fields = batches.without(outlines.fields, unmatched)
        drawn = outlines.points if fitted and row.resampled else None
        batches.add_batches(
            db, row.id, source, earlier, fields, fitted.catalogue if fitted else None, drawn
        )
        batches.revise(db, row.id, size=len(known))
        teaching.forget_outlines(db, row.id, again)
        if example:
            teaching.add_examples(db, row.id, {outlines.names[0]: (source, example)}, actor.name)
        task = None
        if fitted and (row.fitted_size < MEASURED_FROM or len(known) >= 2 * row.fitted_size):
            task = queueing.request(db, Kind.FIT_COLLECTION, owner=actor.name, collection=row.id)
    return Imported(
        id=row.id,
        collection=name,
        size=len(known),
        points=len(_form(row).mean),
        added=len(outlines.names) - len(again),
        replaced=len(again) + given - len(outlines.names),
        mirrored=fitted.mirrored if fitted else 0,
        unmatched_fields=len(unmatched),
        task=task,
        remarks=outlines.remarks + remarks_on(outlines.fields),
    )


def add_examples(
    archive: Archive, collection: int, given: Mapping[str, tuple[Path, bytes]], actor: Actor
) -> int:
    """For outlines that are there: each one's image, and the example that was made of it."""
    with holding(archive, Lock.RESULTS, shared=True), archive.writing() as db:
        present = given.keys() & batches.stored_names(db, collection)
        own = {
            name: (source_of_file(archive, given[name][0]), given[name][1])
            for name in sorted(present)
        }
        return teaching.add_examples(db, collection, own, actor.name)


def load_collection(archive: Archive, collection: int) -> Loaded:
    with archive.snapshot() as db:
        row = db.execute(select(collections).where(collections.c.id == collection)).first()
        if row is None:
            raise NotFoundError("The collection has been deleted.")
        return Loaded(Collection.of(row), batches.read_batches(db, row), _form(row).mean)


def store_fit(
    archive: Archive, collection: int, mean: Complex, distortion: Distortion, size: int
) -> None:
    fit = {"mean": mean.tobytes(), "distortion": asdict(distortion), "fitted_size": size}
    with archive.writing() as db:
        batches.revise(db, collection, **fit, mean_version=collections.c.mean_version + 1)


def configure(
    archive: Archive,
    collection: Collection,
    audience: Audience | None = None,
    shared_with: Sequence[str] | None = None,
    shared_fields: Sequence[str] | None = None,
    parts: dict[str, str] | None = None,
) -> None:
    """Parts are added to those there are. One without points is removed."""
    named = {name: points for name, points in (collection.parts | (parts or {})).items() if points}
    for points in named.values():
        part_weights(points, {}, collection.points)
    values: dict[str, object] = {"parts": named} | ({"audience": audience} if audience else {})
    if shared_fields is not None:
        values["shared_fields"] = _fit_to_share(archive, collection, shared_fields)
    if shared_with is not None:
        values["shared_with"] = [name.strip().lower() for name in shared_with]
    with archive.writing() as db:
        named_people = union(
            select(users.c.name), select("token:" + tokens.c.name), select(invitations.c.user_name)
        )
        wanted = {name.strip().lower() for name in shared_with or ()} - {*collection.shared_with}
        if strangers := wanted - set(db.scalars(named_people)):
            raise InputError(f'Nobody here is called "{min(strangers)}".')
        db.execute(update(collections).where(collections.c.id == collection.id).values(values))


def _fit_to_share(archive: Archive, collection: Collection, headings: Sequence[str]) -> list[str]:
    names = sorted({*map(column_name, headings)} - {LABEL})
    with archive.reading() as db:
        known = {*batches.stored_fields(db, collection.id), *collection.shared_fields}
    for name in names:
        if identifier_in(name):
            raise InputError(f"{name} may identify a patient, so readers cannot be shown it.")
        if name not in known:
            raise InputError(f'"{collection.name}" has no field "{name}".')
    return names


def delete_collection(archive: Archive, collection: Collection) -> None:
    with archive.writing() as db:
        db.execute(delete(profiles).where(profiles.c.scope == collection.id))
        db.execute(delete(collections).where(collections.c.id == collection.id))
        queueing.request(db, Kind.SCRUB)


def _create(db: Connection, form: Form, **about: str) -> AnyRow:
    shared = vars(form) | {"mean": form.mean.tobytes()}
    return db.execute(insert(collections).returning(collections), about | shared).one()


def _form(row: AnyRow) -> Form:
    return Form(
        np.frombuffer(row.mean, np.complex128).copy(), row.closed, row.resampled, row.as_drawn
    )


def _row(db: Connection, name: str, *, lock: bool = False) -> AnyRow | None:
    if not re.fullmatch(NAME, name):
        return None
    return db.execute(_NAMED.with_for_update() if lock else _NAMED, {"name": name}).first()


def _checked(row: AnyRow | None, name: str, actor: Actor, to_change: bool) -> Collection:
    if row is None or not (collection := Collection.of(row)).is_visible_to(actor):
        raise NotFoundError(f'There is no collection "{name}" that you can see.')
    if to_change and not collection.is_owned_by(actor):
        raise ForbiddenError(f'Only its owner or an admin can change "{name}".')
    return collection


def _check_same_images(stored: dict[str, dict[str, str]], outlines: Outlines) -> None:
    """Each TPS file numbers its specimens afresh, so one id may mean another specimen."""
    before, given = stored.get("image", {}), outlines.fields.get("image", {})
    known_as = {image: name for name, image in before.items() if name not in given}
    for name in given.keys() & {*outlines.names}:
        other = known_as.get(given[name])
        if other and name not in before and PureWindowsPath(given[name]).stem in (name, other):
            raise InputError(f'The outline of {given[name]} is "{other}" here. Give it that id.')
        if before.get(name, given[name]) != given[name]:
            raise InputError(
                f'"{name}" is the outline of {before[name]} here, and of {given[name]} in the '
                "file. Give it an id of its own."
            )
