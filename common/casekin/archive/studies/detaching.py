"""What leaves a study when it passes to another patient."""

from sqlalchemy import Connection, delete, select, update

from casekin.archive.collections import batches
from casekin.archive.collections.pictures import Source
from casekin.archive.db.database import AnyRow, inserting
from casekin.archive.db.tables import (
    corrections,
    examples,
    identities,
    listed_cases,
    outline_batches,
    record_versions,
    records,
    studies,
)
from casekin.archive.profiles.judgements import forget_judgements, naming
from casekin.archive.records.fields import touch_records
from casekin.patients import PatientKey


def drop_additions(db: Connection, study: int) -> None:
    """All that people said of a scan, once another patient's scan has taken its place."""
    db.execute(update(studies).filter_by(id=study).values(entries={}, label_map=None, legend=""))
    for table in (corrections, listed_cases):
        db.execute(delete(table).filter_by(study_id=study))
    forget_judgements(db, naming([study]))


def hand_over_outlines(db: Connection, study: int, before: PatientKey, after: PatientKey) -> None:
    """Those that were fitted to its images follow them to their corrected id."""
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
