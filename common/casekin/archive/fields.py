"""Look studies up by their record fields."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, func, select, update

from casekin.archive.database import Archive, inserting
from casekin.archive.tables import records, shared_fields, state
from casekin.errors import InputError
from casekin.tabular.conditions import Condition, words_of
from casekin.tabular.sheets import column_name

MOST_LABEL_VALUES = 12  # A field with more values than this is no label.


def touch_records(db: Connection) -> None:
    """Tell those who cache records that they have changed."""
    db.execute(update(state).values(records_revision=state.c.records_revision + 1))


def check_known(db: Connection, field: str) -> None:
    if not db.scalar(select(records.c.field).where(records.c.field == field).limit(1)):
        known = ", ".join(sorted(db.scalars(select(records.c.field).distinct()))) or "none yet"
        raise InputError(f'No record has "{field}". The fields are: {known}.')


def studies_passing(archive: Archive, condition: Condition) -> list[int]:
    rows = select(records.c.study_id, records.c.value).where(records.c.field == condition.field)
    # The database narrows a text search. Words that case folding could create are left to Python.
    for word in words_of(condition.wanted) if condition.relation == "~" else ():
        if word.isascii() and not any(pair in word for pair in ("ss", "ff", "fi", "fl", "st")):
            rows = rows.where(records.c.value.icontains(word, autoescape=True))
    with archive.reading() as db:
        check_known(db, condition.field)
        return [study for study, value in db.execute(rows) if condition.holds(value)]


def label_shares(archive: Archive) -> dict[str, dict[str, float]]:
    """For each field with few values, how common each is."""
    shares = {}
    with archive.reading() as db:
        for field in db.scalars(select(records.c.field).distinct()).all():
            values = select(records.c.value).where(records.c.field == field)
            different = db.scalars(values.distinct().limit(MOST_LABEL_VALUES + 1)).all()
            if len(different) <= MOST_LABEL_VALUES:
                counted = values.add_columns(func.count()).group_by(records.c.value)
                counts = db.execute(counted).all()
                total = sum(count for _, count in counts)
                shares[field] = {value: count / total for value, count in counts}
    return shares


def fields_shared(archive: Archive) -> set[str]:
    with archive.reading() as db:
        return set(db.scalars(select(shared_fields.c.field)))


def share_fields(archive: Archive, fields: Iterable[str]) -> None:
    """Say which fields readers may see. Any field could identify a patient, so none is at first."""
    with archive.writing() as db:
        db.execute(delete(shared_fields))
        for field in map(column_name, fields):
            check_known(db, field)
            db.execute(inserting(db, shared_fields).on_conflict_do_nothing(), {"field": field})
        touch_records(db)
