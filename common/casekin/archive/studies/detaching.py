"""What leaves a study when it passes to another patient."""

from sqlalchemy import ColumnElement, Connection, delete, select, update

from casekin.api.system import Kind
from casekin.archive.collections import batches
from casekin.archive.collections.pictures import Source
from casekin.archive.db.database import AnyRow, inserting
from casekin.archive.db.tables import (
    analyses,
    corrections,
    examples,
    identities,
    instances,
    listed_cases,
    outline_batches,
    record_versions,
    records,
    studies,
)
from casekin.archive.jobs import queueing
from casekin.archive.profiles.judgements import forget_judgements, naming
from casekin.archive.records.fields import touch_records
from casekin.patients import PatientKey


def settle_additions(db: Connection, study: AnyRow, key: PatientKey) -> list[str] | None:
    """Drop them if a new patient's scan is another one. Returns the study's `former_frames`.

    Images whose id has merely been corrected keep their frame of reference.
    """
    before = PatientKey.of(study.patient_id, study.issuer)
    former: list[str] | None = study.former_frames
    if former is None and before.patient_id and not (study.imported or key.may_be(before)):
        analysed = analyses.c.volumes["frame_of_reference"].as_string()
        kept = db.scalars(select(analysed).where(analyses.c.id == study.analysis))
        former = sorted(_frames(db, study.id, before).union(filter(None, kept)))
    if former is None or not (now := _frames(db, study.id, key, instances.c.is_current)):
        return former
    if now.isdisjoint(former):
        drop_additions(db, study.id)
    return None


def _frames(db: Connection, study: int, key: PatientKey, *where: ColumnElement[bool]) -> set[str]:
    is_scan = instances.c.role.in_(("PT", "CT"))
    return _values_of(db, study, key, instances.c.frame_of_reference, is_scan, *where)


def _values_of(
    db: Connection,
    study: int,
    key: PatientKey,
    column: ColumnElement[str],
    *where: ColumnElement[bool],
) -> set[str]:
    """A column's values among the images that may be this patient's."""
    images = select(column, *identities.c["patient_id", "issuer"]).distinct()
    images = images.join(identities, instances.c.identity == identities.c.id)
    rows = db.execute(images.where(instances.c.study_id == study, *where))
    return {value for value, *whose in rows if key.may_be(PatientKey.of(*whose))}


def drop_additions(db: Connection, study: int) -> None:
    """All that people said of a scan, once another patient's scan has taken its place."""
    db.execute(update(studies).filter_by(id=study).values(entries={}, label_map=None, legend=""))
    for table in (corrections, listed_cases):
        db.execute(delete(table).filter_by(study_id=study))
    forget_judgements(db, naming([study]))
    queueing.request(db, Kind.SCRUB, study=study)


def hand_over_outlines(db: Connection, study: int, before: PatientKey, after: PatientKey) -> None:
    """Those that were fitted to its images follow them to their corrected id."""
    image, is_current = instances.c.instance_uid, instances.c.is_current
    are_resent = _values_of(db, study, before, image) <= _values_of(
        db, study, after, image, is_current
    )
    if not (are_resent or _frames(db, study, before) & _frames(db, study, after, is_current)):
        return  # Those images are still the former patient's.
    for table in (examples, outline_batches):
        own = update(table).filter_by(study_id=study, patient_id=before.patient_id)
        changed = own.values(Source(study, after).columns).returning(table.c.collection)
        for collection in set(db.scalars(changed)):
            batches.revise(db, collection)


def detach_records(db: Connection, study: int, identity: int) -> None:
    """They wait with the id that they were imported for."""
    own = select(*records.c["field", "value", "days_apart", "day"]).filter_by(study_id=study)
    if values := {field: rest for field, *rest in db.execute(own)}:
        db.execute(update(identities).filter_by(id=identity).values(records=values))
        touch_records(db)
    db.execute(delete(record_versions).filter_by(study_id=study))


def attach_records(db: Connection, study: int, identity: AnyRow) -> None:
    """A value that the study has been given since stays."""
    given = set(db.scalars(select(records.c.field).where(records.c.study_id == study)))
    rows = [
        {"study_id": study, "field": field, "value": value, "days_apart": apart, "day": day}
        for field, (value, apart, day) in identity.records.items()
        if field not in given
    ]
    if rows:
        db.execute(inserting(db, record_versions).on_conflict_do_nothing(), rows)
        touch_records(db)
    db.execute(update(identities).filter_by(id=identity.id).values(records={}))
