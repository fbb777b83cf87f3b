"""Find and remove what collections of outlines hold of a patient."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from casekin.api.system import Kind
from casekin.archive.collections import batches, teaching
from casekin.archive.collections.sources import COLUMNS, Source
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import collections, erasures, examples, outline_batches
from casekin.archive.jobs import queueing
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.profiles.judgements import forget_outline_judgements
from casekin.errors import InputError, NotFoundError
from casekin.outlines.outlines import Fields, patients_in
from casekin.patients import PatientKey
from casekin.tabular.identifiers import (
    PATIENT_ID,
    PERSONAL,
    SUBJECT_ID,
    holds_accessions,
    identifier_in,
)

DISTINCT_LENGTH = 5  # A shorter id is in many a text by chance.
_TITLES = select(collections.c.id, collections.c.name)
_BATCHES = select(*outline_batches.c["id", "collection", "names", "fields", *COLUMNS]).order_by(
    outline_batches.c.id
)


@dataclass
class OutlineTraces:
    """A later import may have made an outline another patient's. Only its past is erased then."""

    theirs: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))  # By collection.
    stale_points: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))  # By batch.
    stale_ids: dict[int, dict[str, set[str]]] = field(default_factory=dict)  # And then by field.
    examples: set[int] = field(default_factory=set)  # From their images, whoever's the outline is.

    @property
    def count(self) -> int:
        return sum(map(len, self.theirs.values()))

    def __bool__(self) -> bool:
        return bool(self.theirs or self.stale_points or self.stale_ids or self.examples)


def outline_patients(db: Connection) -> set[PatientKey]:
    keys = {PatientKey.of(*row) for row in db.execute(select(*examples.c["patient_id", "issuer"]))}
    for batch in db.execute(_BATCHES):
        keys.add(PatientKey.of(batch.patient_id, batch.issuer))
        keys.update(key for own in patients_in(batches.fields_of(batch)) for key in own.values())
    return keys


def namesakes(db: Connection, patient_id: str, found: OutlineTraces) -> list[str]:
    """Where other outlines have the id.

    It may be a researcher's own number there, or a measurement, so only a person can tell.
    """
    places, holds_id = [], _finder(patient_id)
    for number, title in db.execute(_TITLES).all():
        fields, theirs = batches.stored_fields(db, number), found.theirs.get(number, set())
        names = {name: name for name in batches.stored_names(db, number)}
        for heading, cells in [("shape_id", names), *fields.items()]:
            texts = {text for name, text in cells.items() if name not in theirs}
            if identifier_in(heading) in (PATIENT_ID, SUBJECT_ID):
                texts.discard(patient_id)  # It is another issuer's.
            if any(map(holds_id, texts)):
                places.append(f'{heading} in "{title}"')
    return places


def _finder(patient_id: str) -> Callable[[str], object]:
    """As a spreadsheet or pandas may have saved it or, unless it is short, in a file's name."""
    bare = patient_id.lstrip("0") if patient_id.isdecimal() else ""
    spelt = rf"0*{bare}(\.0)?" if bare else re.escape(patient_id)
    if len(bare or patient_id) < DISTINCT_LENGTH:
        return re.compile(spelt).fullmatch
    return re.compile(rf"(?<!\d){spelt}(?!\d)").search


def outline_digests(db: Connection, tombstones: Tombstones, found: OutlineTraces) -> set[str]:
    return {
        digest
        for number, names in found.theirs.items()
        for _, digest in _digests(db, tombstones, number, names.__contains__)
    }


def entombed(
    now: Connection, then: Connection, tombstones: Tombstones, digests: Collection[str]
) -> OutlineTraces:
    """Those of a copy that have since been erased, and not imported again."""
    found = OutlineTraces()
    for number in then.scalars(select(collections.c.id)).all():
        saved = {one for one in _digests(then, tombstones, number) if one[1] in digests}
        names = {name for name, _ in saved}
        for name, _ in saved - {*_digests(now, tombstones, number, names.__contains__)}:
            found.theirs[number].add(name)
    return found


def _digests(
    db: Connection, tombstones: Tombstones, collection: int, is_wanted: Callable[[str], bool] = bool
) -> Iterator[tuple[str, str]]:
    """Of each version of an outline. Its name alone may since have passed to another patient's."""
    own = select(collections.c.name, *outline_batches.c["names", "points"])
    own = own.join_from(collections, outline_batches).where(collections.c.id == collection)
    for title, names, points in db.execute(own).all():
        size = len(points) // max(1, len(names))
        for row, name in enumerate(names):
            if is_wanted(name):
                yield (
                    name,
                    tombstones.of_outline(title, name, points[row * size : (row + 1) * size]),
                )


def outline_accessions(db: Connection) -> set[str]:
    fields = map(batches.fields_of, db.execute(_BATCHES))
    return {accession for own in fields for _, accession in _accessions_in(own)}


def outline_traces(
    db: Connection, keys: set[PatientKey], accessions: set[str], is_theirs: Callable[[Source], bool]
) -> OutlineTraces:
    taught = db.execute(select(*examples.c["id", *COLUMNS]))
    found = OutlineTraces(examples={row.id for row in taught if is_theirs(Source.of_row(row))})
    for collection in db.scalars(select(outline_batches.c.collection).distinct()).all():
        own = db.execute(_BATCHES.filter_by(collection=collection)).all()
        is_fitted = {batch.id: is_theirs(Source.of_row(batch)) for batch in own}
        theirs = set(_named(merged := batches.merged_fields(own), keys, accessions))
        if any(is_fitted.values()):
            latest = {name: batch.id for batch in own for name in batch.names}
            theirs |= {name for name, batch in latest.items() if is_fitted[batch]}
        if theirs:
            found.theirs[collection] = theirs
        for batch in own:
            if is_fitted[batch.id]:
                found.stale_points[batch.id] = set(batch.names)
            fields = batches.fields_of(batch)
            stale = _overwritten(fields, merged, keys) if batch is not own[-1] else {}
            if stale := stale | _stale_cells(fields, keys, accessions, theirs):
                found.stale_ids[batch.id] = stale
    return found


def erase_outlines(db: Connection, found: OutlineTraces) -> None:
    touched = outline_batches.c.id.in_(
        {*found.stale_points, *found.stale_ids}
    ) | outline_batches.c.collection.in_(found.theirs)
    changed = set()
    teaching.forget(db, examples.c.id.in_(found.examples))
    for number, collection in db.execute(
        select(*outline_batches.c["id", "collection"]).where(touched)
    ).all():
        gone = found.theirs.get(collection, set()) | found.stale_points.get(number, set())
        batches.thin(
            db, number, gone, defaultdict(set, found.stale_ids.get(number, {})).__getitem__
        )
        changed.add(collection)
    for collection in changed:
        teaching.forget_outlines(db, collection, found.theirs.get(collection, set()))
        forget_outline_judgements(db, collection, found.theirs.get(collection, set()))
        batches.revise(db, collection, size=len(batches.stored_names(db, collection)))
        queueing.request(db, Kind.FIT_COLLECTION, collection=collection)


def delete_outline(archive: Archive, collection: int, name: str) -> None:
    """With its judgements, and what its image has taught."""
    with archive.writing() as db:
        batches.lock(db, collection)
        if name not in batches.stored_names(db, collection):
            raise NotFoundError(f'The collection has no outline "{name}".')
        found, tombstones = OutlineTraces(theirs={collection: {name}}), Tombstones(archive)
        tombstones.leave(db, outline_digests(db, tombstones, found), is_being_sent=False)
        erase_outlines(db, found)
        queueing.request(db, Kind.SCRUB)


def check_not_erased(archive: Archive, fields: Fields) -> None:
    """An old file must not bring them back."""
    with archive.reading() as db:
        erased = set(db.scalars(select(erasures.c.digest)))
    if not erased:
        return
    tombstones = Tombstones(archive)
    keys = {key for own in patients_in(fields) for key in own.values()}
    keys = {key for key in keys if erased & tombstones.naming(key)}
    accessions = {
        one for _, one in _accessions_in(fields) if tombstones.of_accession(one) in erased
    }
    if name := next(_named(fields, keys, accessions), None):
        raise InputError(
            f'"{name}" is of a patient or a study that was erased. Remove it, or set the option '
            '"erased too".'
        )


def _overwritten(fields: Fields, merged: Fields, keys: set[PatientKey]) -> dict[str, set[str]]:
    """Cells under other headings that have the id, and that nobody can see or clear any more."""
    finders, found = [_finder(key.patient_id) for key in keys if key.patient_id], defaultdict(set)
    for heading in (heading for heading in fields if not identifier_in(heading)):
        for name, text in fields[heading].items():
            if merged[heading][name] != text and any(holds_id(text) for holds_id in finders):
                found[heading].add(name)
    return dict(found)


def _stale_cells(
    fields: Fields, keys: set[PatientKey], accessions: set[str], theirs: set[str]
) -> dict[str, set[str]]:
    """Where only an accession named this patient, the other ids may be right."""
    if not (stale := set(_named(fields, keys, accessions)) - theirs):
        return {}
    others = set[str]().union(*patients_in(fields)) - set(_named(fields, keys, set()))
    cells = {heading: stale for heading in fields if identifier_in(heading)}
    for heading in cells:
        if holds_accessions(heading):
            cells[heading] = stale - {
                one for one in others if fields[heading].get(one) not in accessions
            }
        elif identifier_in(heading) != PERSONAL:
            cells[heading] = stale - others
    return cells


def _named(fields: Fields, keys: set[PatientKey], accessions: set[str]) -> Iterator[str]:
    for own in patients_in(fields):
        yield from (name for name, key in own.items() if key in keys)
    yield from (name for name, accession in _accessions_in(fields) if accession in accessions)


def _accessions_in(fields: Fields) -> Iterator[tuple[str, str]]:
    for heading, values in fields.items():
        if holds_accessions(heading):
            yield from values.items()
