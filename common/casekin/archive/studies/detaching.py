"""What leaves a study when it passes to another patient."""

from sqlalchemy import Connection, delete, select, update

from casekin.archive.db.database import AnyRow, inserting
from casekin.archive.db.tables import (
    corrections,
    identities,
    listed_cases,
    record_versions,
    records,
    studies,
)
from casekin.archive.profiles.judgements import forget_judgements, naming
from casekin.archive.records.fields import touch_records


def drop_additions(db: Connection, study: int) -> None:
    """All that people said of a scan, once another patient's scan has taken its place."""
    db.execute(update(studies).filter_by(id=study).values(entries={}, label_map=None, legend=""))
    for table in (corrections, listed_cases):
        db.execute(delete(table).filter_by(study_id=study))
    forget_judgements(db, naming([study]))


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
