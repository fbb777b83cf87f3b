"""What leaves a study when it passes to another patient."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from casekin.api.system import Kind
from casekin.archive.collections import batches
from casekin.archive.collections.sources import COLUMNS, Source
from casekin.archive.db.database import AnyRow
from casekin.archive.db.tables import (
    analyses,
    corrections,
    examples,
    identities,
    instances,
    judgements,
    listed_cases,
    outline_batches,
    record_versions,
    studies,
)
from casekin.archive.jobs import queueing
from casekin.archive.profiles.judgements import forget_judgements, naming, relink_queries
from casekin.archive.records.fields import statements_of, touch_records
from casekin.archive.records.passing import bring_back
from casekin.archive.records.statements import NO_DAY, Statement
from casekin.patients import PatientKey
from casekin.status import Status


def settle_additions(db: Connection, study: AnyRow, key: PatientKey) -> list[str] | None:
    """Drop them if a new patient's scan is another one. Returns the study's `former_frames`.

    Images whose id has merely been corrected keep their frame of reference.
    """
    former: list[str] | None = study.former_frames
    if former is None and passes_to_another(study, key) and not study.imported:
        analysed = analyses.c.volumes["frame_of_reference"].as_string()
        kept = db.scalars(select(analysed).where(analyses.c.id == study.analysis))
        before = PatientKey.of(study.patient_id, study.issuer)
        former = sorted(_frames(db, study.id, before).union(filter(None, kept)))
    if former is None or not (now := _frames(db, study.id, key, instances.c.is_current)):
        return former
    if now.isdisjoint(former):
        drop_additions(db, study.id)
    return None


def passes_to_another(study: AnyRow, key: PatientKey) -> bool:
    return bool(study.patient_id) and not key.may_be(PatientKey.of(study.patient_id, study.issuer))


def _frames(db: Connection, study: int, key: PatientKey, *where: ColumnElement[bool]) -> set[str]:
    """Of the PET and CT images that may be this patient's."""
    images = (
        select(instances.c.frame_of_reference, *identities.c["patient_id", "issuer"])
        .join(identities, instances.c.identity == identities.c.id)
        .where(instances.c.study_id == study, instances.c.role.in_(("PT", "CT")), *where)
    )
    rows = db.execute(images.distinct())
    return {frame for frame, *whose in rows if key.may_be(PatientKey.of(*whose))}


def drop_additions(db: Connection, study: int) -> None:
    """All that people said of a scan, once another patient's scan has taken its place."""
    db.execute(update(studies).filter_by(id=study).values(entries={}, label_map=None, legend=""))
    for table in (corrections, listed_cases):
        db.execute(delete(table).filter_by(study_id=study))
    forget_judgements(db, naming([study]) & judgements.c.item_study.is_not(None))
    queueing.request(db, Kind.SCRUB, study=study)


def hand_over_outlines(db: Connection, study: int, change: Callable[[Source], Source]) -> None:
    """Give another source to what was fitted to its images: outlines, examples and queries."""
    change, images = cache(change), select(instances.c.instance_uid).filter_by(study_id=study)
    for table in (examples, outline_batches):
        uploaded = table.c.study_id.is_(None) & table.c.image.in_(images)
        fitted = select(*table.c["id", "collection", *COLUMNS])
        for row in db.execute(fitted.where((table.c.study_id == study) | uploaded)).all():
            if (source := change(Source.of_row(row))) != Source.of_row(row):
                db.execute(update(table).filter_by(id=row.id).values(source.columns))
                batches.revise(db, row.collection)
    relink_queries(db, study, change)


def make_heir(
    db: Connection, study: int, spared: Callable[[Source], Source | None], number: int | None = None
) -> int:
    """An empty study, which takes what is `spared` of one that is about to be erased."""
    fresh = {"study_uid": f"after {study}", "status": Status.QUEUED, "changed_at": 0}
    adding = insert(studies).values(fresh | ({"id": number} if number else {}))
    heir: int = db.scalars(adding.returning(studies.c.id)).one()

    def passed_on(source: Source) -> Source:
        kept = source.study and spared(source)
        return replace(kept, study=heir) if kept else source

    hand_over_outlines(db, study, passed_on)
    return heir


def detach_records(db: Connection, study: int, identity: int) -> None:
    """They wait with the id that they were imported for."""
    if own := statements_of(db, study):
        waiting = db.scalars(select(identities.c.records).filter_by(id=identity)).one()
        every = {one.key: one for one in (*(Statement(**one) for one in waiting), *own)}
        _let_wait(db, identity, every.values())
        _renew_waiting(db, identity, own)
    db.execute(delete(record_versions).filter_by(study_id=study))


def attach_records(
    db: Connection, study: int, identity: AnyRow, *, by_accession: bool = False
) -> None:
    """All that wait with an identity, or only those that gave the study's accession."""
    waiting = [Statement(**one) for one in identity.records]
    coming = [one for one in waiting if one.source.is_by_accession or not by_accession]
    bring_back(db, study, PatientKey.of(identity.patient_id, identity.issuer), coming)
    _let_wait(db, identity.id, set(waiting).difference(coming))


def _renew_waiting(db: Connection, identity: int, newer: Iterable[Statement]) -> None:
    """The patient's other scans may have left with earlier versions of these rows."""
    whose = db.execute(select(*identities.c["patient_id", "issuer"]).filter_by(id=identity)).one()
    rows = {(one.day, one.field): one for one in newer if one.day >= NO_DAY}
    for row in db.execute(select(identities).filter_by(**whose._asdict())).all():
        waiting = [Statement(**one) for one in row.records]
        renewed = [
            rows.get((one.day, one.field), one)._replace(
                study_id=one.study_id, days_apart=one.days_apart, is_shown=one.is_shown
            )
            for one in waiting
        ]
        if renewed != waiting:
            _let_wait(db, row.id, renewed)


def _let_wait(db: Connection, identity: int, waiting: Iterable[Statement]) -> None:
    records = [one._asdict() for one in waiting]
    db.execute(update(identities).filter_by(id=identity).values(records=records))
    touch_records(db)
