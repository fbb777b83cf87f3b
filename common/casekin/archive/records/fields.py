"""Look studies up by their record fields."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection, delete, exists, func, select, update

from casekin.api.outcomes import OutcomeSettings
from casekin.api.records import RecordField
from casekin.archive.db.database import Archive, inserting
from casekin.archive.db.tables import (
    outcome_settings,
    record_versions,
    records,
    shared_fields,
    state,
    statements,
)
from casekin.archive.records.statements import Statement
from casekin.errors import InputError
from casekin.tabular.cells import column_name
from casekin.tabular.conditions import Condition, words_of
from casekin.tabular.dates import Written
from casekin.tabular.labels import MOST_LABEL_VALUES


def touch_records(db: Connection) -> None:
    """Tell those who cache records that they have changed."""
    db.execute(update(state).values(records_revision=state.c.records_revision + 1))


def written_of(db: Connection, study: int) -> dict[str, Written]:
    own = select(*records.c["field", "value", "date_order"]).filter_by(study_id=study)
    return {field: Written(*rest) for field, *rest in db.execute(own)}


def statements_of(db: Connection, study: int) -> set[Statement]:
    own = select(*statements.c[Statement._fields]).filter_by(study_id=study)
    return set(map(Statement._make, db.execute(own)))


def check_known(db: Connection, field: str) -> None:
    if not db.scalar(select(statements.c.field).filter_by(field=field).limit(1)):
        known = ", ".join(sorted(db.scalars(select(statements.c.field).distinct()))) or "none yet"
        raise InputError(f'No record has "{field}". The fields are: {known}.')


def studies_passing(archive: Archive, condition: Condition) -> list[int]:
    rows = select(records.c.study_id, records.c.value).where(records.c.field == condition.field)
    # The database narrows a text search. Words that case folding could create are left to Python.
    for word in (
        set.intersection(*map(words_of, condition.options)) if condition.relation == "~" else ()
    ):
        if word.isascii() and not any(pair in word for pair in ("ss", "ff", "fi", "fl", "st")):
            rows = rows.where(records.c.value.icontains(word, autoescape=True))
    with archive.reading() as db:
        check_known(db, condition.field)
        found = db.execute(rows).all()
    verdicts = condition.passing([value for _, value in found])
    return [study for (study, _), holds in zip(found, verdicts, strict=True) if holds]


def label_counts(archive: Archive) -> dict[str, dict[str, int]]:
    """For each field with few values, how many studies have each. Free text is not read through."""
    names, own = select(record_versions.c.field).distinct().subquery(), records.alias()
    different = select(own.c.value).where(own.c.field == names.c.field).correlate(names).distinct()
    how_many = select(func.count()).select_from(different.limit(MOST_LABEL_VALUES + 1).subquery())
    labels = select(names.c.field).where(how_many.scalar_subquery() <= MOST_LABEL_VALUES)
    columns, counts = (records.c.field, records.c.value), defaultdict[str, dict[str, int]](dict)
    counted = select(*columns, func.count()).where(records.c.field.in_(labels)).group_by(*columns)
    with archive.reading() as db:
        for field, value, count in db.execute(counted):
            counts[field][value] = count
    return counts


def fields_shared(archive: Archive) -> set[str]:
    """Those that some record has."""
    in_use = exists().where(statements.c.field == shared_fields.c.field)
    with archive.reading() as db:
        return set(db.scalars(select(shared_fields.c.field).where(in_use)))


def outcomes_chosen(db: Connection) -> OutcomeSettings:
    return OutcomeSettings(**db.scalar(select(outcome_settings.c.settings)) or {})


def unshare_dates(db: Connection) -> None:
    """Readers never see the dates that curves are drawn from."""
    dates = outcomes_chosen(db).date_fields
    db.execute(delete(shared_fields).where(shared_fields.c.field.in_(dates)))


def list_fields(archive: Archive) -> list[RecordField]:
    own = statements.c
    counted = select(own.field, func.count().filter(own.is_shown), func.min(own.value))
    shared = fields_shared(archive)
    with archive.reading() as db:
        rows = db.execute(counted.group_by(own.field).order_by(own.field))
        return [RecordField(name, count, value[:60], name in shared) for name, count, value in rows]


def share_fields(archive: Archive, fields: Iterable[str]) -> None:
    """Say which fields readers may see. Any field could identify a patient, so none is at first."""
    with archive.writing() as db:
        db.execute(delete(shared_fields))
        for field in map(column_name, fields):
            check_known(db, field)
            db.execute(inserting(db, shared_fields).on_conflict_do_nothing(), {"field": field})
        unshare_dates(db)
        touch_records(db)
