"""A field's value in each of every patient's rows."""

from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

from sqlalchemy import Connection, select

from casekin.archive.db.tables import statements, studies
from casekin.archive.records.statements import FOREIGN, NO_DAY, TOO_LATE, Provenance, Row
from casekin.errors import InputError
from casekin.tabular.cells import is_empty
from casekin.tabular.conditions import Condition
from casekin.tabular.dates import Written

_VALUES = select(
    *studies.c["patient", "study_date"],
    *statements.c["study_id", "days_apart", "day", "value", "date_order", "layouts"],
).where(statements.c.study_id == studies.c.id, statements.c.layouts != FOREIGN)


RowKey = tuple[int, Row]  # With its study, since two patients may have become one.


class Value(NamedTuple):
    patient: int
    row: RowKey
    day: int  # Its scan's, if it came by accession.
    is_scans_day: bool
    order: tuple[int, ...]
    value: str
    written: Written
    layouts: str


@lru_cache(4096)
def is_unsaid(value: str) -> bool:
    """Release 0.1.0 stored such cells as NA too."""
    return value.lower() in ("unknown", "not known", "missing", "?") or is_empty(value)


def values_of(db: Connection, name: str) -> list[Value]:
    found, written = [], cache(Written)
    rows = db.execute(_VALUES.where(statements.c.field == name)).all()
    near = sorted((row.day, row.study_id) for row in rows if row.days_apart < TOO_LATE)
    last_near = {study: day for day, study in near}
    scans = defaultdict[int, set[int]](set)
    for row in (row for row in rows if row.days_apart < TOO_LATE and row.study_date):
        scans[row.patient].add(row.study_date.toordinal())
    for patient, scanned, study, apart, day, value, date_order, layouts in rows:
        source, when = Provenance(study, apart, day), day
        if day < NO_DAY:  # Among the rows near one scan, that with its accession has the last word.
            when = scanned.toordinal() if scanned else NO_DAY
            if scanned and not apart and last_near[study] > when:  # Unless a later scan is between.
                when = min([last_near[study], *(one - 1 for one in scans[patient] if one > when)])
        order = when, study, source.is_by_accession, -apart
        if scanned and source.is_by_accession:
            day = scanned.toordinal()
        key, own = (study, source.row), written(value, date_order)
        found.append(Value(patient, key, day, not apart, order, value, own, layouts))
    return found


def verdicts_on(condition: Condition, values: set[str], problems: list[str]) -> dict[str, bool]:
    """A value that cannot be judged is left out, and its patient is unknown."""
    said = sorted(value for value in values if not is_unsaid(value))
    verdicts, faults = {}, []
    try:
        condition.check(said)
    except InputError as error:
        faults.append(str(error))
    for value in said:
        try:
            if (verdict := condition.holds(value)) is not None:
                condition.check([value])  # Its unit may differ from the condition's.
                verdicts[value] = verdict
        except InputError as error:
            faults.append(str(error))
    problems += faults[:1]
    return verdicts
