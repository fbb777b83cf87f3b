"""Keep a study's records with the id that they were imported for, while it is another patient's."""

from sqlalchemy import Connection, delete, select, update

from casekin.archive.db.database import AnyRow, inserting
from casekin.archive.db.tables import identities, record_versions, records
from casekin.archive.records.fields import touch_records


def detach_records(db: Connection, study: int, identity: int) -> None:
    own = select(*records.c["field", "value", "days_apart"]).where(records.c.study_id == study)
    if values := {field: rest for field, *rest in db.execute(own)}:
        db.execute(update(identities).filter_by(id=identity).values(records=values))
        touch_records(db)
    db.execute(delete(record_versions).filter_by(study_id=study))


def attach_records(db: Connection, study: int, identity: AnyRow) -> None:
    """A value that the study has been given since stays."""
    given = set(db.scalars(select(records.c.field).where(records.c.study_id == study)))
    rows = [
        {"study_id": study, "field": field, "value": value, "days_apart": days_apart}
        for field, (value, days_apart) in identity.records.items()
        if field not in given
    ]
    if rows:
        db.execute(inserting(db, record_versions).on_conflict_do_nothing(), rows)
        touch_records(db)
    db.execute(update(identities).filter_by(id=identity.id).values(records={}))
