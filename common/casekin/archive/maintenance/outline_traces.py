"""Find and remove what collections of outlines hold of a patient."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from casekin.api.system import Kind
from casekin.archive.collections import batches, teaching
from casekin.archive.collections.sources import COLUMNS, Source
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import erasures, examples, outline_batches
from casekin.archive.jobs import queueing
from casekin.archive.maintenance.mentions import overwritten
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.profiles.judgements import forget_outline_judgements
from casekin.errors import InputError, NotFoundError
from casekin.outlines.outlines import Fields, patients_in
from casekin.patients import PatientKey
from casekin.tabular.identifiers import (
    PERSONAL,
    holds_accessions,
    holds_study_uids,
    identifier_in,
)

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


def outline_accessions(db: Connection) -> set[str]:
    fields = map(batches.fields_of, db.execute(_BATCHES))
    return {accession for own in fields for _, accession in _accessions_in(own)}


def outline_traces(
    db: Connection,
    keys: set[PatientKey],
    accessions: set[str],
    is_theirs: Callable[[Source], bool],
    aliases: Collection[str] = (),
) -> OutlineTraces:
    ids = {key.patient_id for key in keys}, {*accessions, *aliases}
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
            stale = _stale_cells(fields, keys, accessions, theirs)
            for heading, names in overwritten(fields, merged, *ids).items():
                stale[heading] = stale.get(heading, set()) | names
            if stale:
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
        erase_outlines(db, OutlineTraces(theirs={collection: {name}}))
        Tombstones(archive).leave(db, (), is_being_sent=False)  # So that a restore knows.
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
    """A study's UID names it as an accession does."""
    for heading, values in fields.items():
        if holds_accessions(heading) or holds_study_uids(heading):
            yield from values.items()
