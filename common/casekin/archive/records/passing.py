"""What becomes of a patient's rows when a scan leaves them, or comes back."""

from collections import Counter
from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Connection, ScalarSelect, exists, func, select, update

from casekin.archive.db.tables import identities, patients, statements, studies
from casekin.archive.records.curves import outcome_fields
from casekin.archive.records.fields import outcomes_chosen, statements_of
from casekin.archive.records.matching import HAS_PET
from casekin.archive.records.statements import NO_DAY, TOO_LATE, Statement, with_shown
from casekin.archive.records.versions import add_statements, replace_statements
from casekin.patients import PatientKey


def leave_rows(
    db: Connection, study: int, *where: ColumnElement[bool], is_erased: bool = False
) -> int | None:
    """With another scan of its patient, the rows that named them. An erasure leaves outcomes."""
    heir = _heir(db, study, HAS_PET, *where)
    if heir := heir or (None if is_erased else _heir(db, study, *where)):  # Its PET may yet come.
        kept = _rows(db, studies.c.patient == patient_of(study), studies.c.id != study)
        own = statements_of(db, study)
        add_lacking(db, heir, _as_outcomes(_outcomes(db, own) if is_erased else own, kept))
    return heir


def take_waiting(db: Connection, study: int, key: PatientKey) -> None:
    """Those that left with a patient's only scan. They pass once, as copies would grow stale."""
    same = identities.c.patient_id == key.patient_id
    waiting = db.execute(select(identities).where(same, identities.c.awaits_heir)).all()
    if not waiting:
        return
    is_alone = len({*db.scalars(select(identities.c.issuer).where(same)), key.issuer} - {""}) < 2
    kept = _rows(db, studies.c.patient.in_(_patients_who_may_be(db, key)))
    for row in (row for row in waiting if is_alone or (key.issuer and row.issuer == key.issuer)):
        own = (Statement(**one) for one in row.records)
        add_lacking(db, study, _as_outcomes(own, kept))
        db.execute(update(identities).filter_by(id=row.id).values(awaits_heir=False))


def _as_outcomes(own: Iterable[Statement], kept: Collection[tuple[int, str]]) -> list[Statement]:
    """Those that named the patient, and that no scan of theirs has."""
    return [
        one._replace(days_apart=TOO_LATE, is_shown=False)
        for one in own
        if one.day >= NO_DAY and (one.day, one.field) not in kept
    ]


def _patients_who_may_be(db: Connection, key: PatientKey) -> list[int]:
    named = db.execute(select(patients).filter_by(patient_id=key.patient_id))
    return [one.id for one in named if key.may_be(PatientKey.of(one.patient_id, one.issuer))]


def fields_lost(db: Connection, study: int, going: Collection[int]) -> set[str]:
    """To a patient who has another scan, if this one is erased."""
    own = (
        statements_of(db, study) if _heir(db, study, HAS_PET, studies.c.id.not_in(going)) else set()
    )
    return {one.field for one in own - _outcomes(db, own)} if own else set()


def _heir(db: Connection, study: int, *where: ColumnElement[bool]) -> int | None:
    staying = select(studies.c.id).filter_by(patient=patient_of(study), lacks_issuer=False)
    staying = staying.where(studies.c.id != study, *where)
    return min(db.scalars(staying), default=None)


def _outcomes(db: Connection, own: set[Statement]) -> set[Statement]:
    fields = outcome_fields(outcomes_chosen(db))
    return {
        one
        for one in own
        if one.day >= NO_DAY and (one.days_apart == TOO_LATE or one.field in fields)
    }


def patient_of(study: int) -> ScalarSelect[int]:
    return select(studies.c.patient).filter_by(id=study).correlate(None).scalar_subquery()


def bring_back(db: Connection, study: int, key: PatientKey, waiting: list[Statement]) -> None:
    """A row that the patient has had again meanwhile is the newer one."""
    kept = _rows(db, studies.c.patient.in_(_patients_who_may_be(db, key)), studies.c.id != study)
    places = {one.day: one.days_apart for one in waiting if one.day >= NO_DAY}
    again = [kept[row] for one in waiting if (row := (one.day, one.field)) in kept]
    shown_elsewhere = {one.day for one in again if one.is_shown}
    copies = {one for one in again if one.day not in shown_elsewhere}
    replace_statements(db, copies, set())
    returning = [one for one in waiting if (one.day, one.field) not in kept]
    returning += [one._replace(days_apart=places[one.day]) for one in copies]
    add_lacking(db, study, with_shown(one._replace(study_id=study) for one in returning))


def clear_waiting(db: Connection, whose: Collection[int], fields: Collection[str]) -> None:
    """Some patients' fields, from the rows that would come back with a scan that has left them."""
    waiting = (
        select(identities, patients.c.id.label("patient"), patients.c.issuer.label("own_issuer"))
        .join(patients, patients.c.patient_id == identities.c.patient_id)
        .where(func.json_array_length(identities.c.records) > 0)
        .where(exists().where(studies.c.patient == patients.c.id, ~studies.c.lacks_issuer))
    )
    rows = db.execute(waiting).all()
    bearers = Counter(row.id for row in rows)
    for row in (row for row in rows if row.patient in whose):
        key, own = (PatientKey(row.patient_id, issuer) for issuer in (row.issuer, row.own_issuer))
        if key == own or (key.may_be(own) and bearers[row.id] == 1):
            left = [one for one in row.records if one["field"] not in fields]
            db.execute(update(identities).filter_by(id=row.id).values(records=left))


def add_newer(db: Connection, study: int, newer: Collection[Statement]) -> None:
    """To a study that has none. They replace the same rows on its patient's other scans."""
    kept = _rows(db, studies.c.patient == patient_of(study))
    older = {old for one in newer if (old := kept.get((one.day, one.field)))}
    for other in {one.study_id for one in older}:
        before = statements_of(db, other)
        replace_statements(db, before, with_shown(before - older))
    add_lacking(db, study, newer)


def add_lacking(db: Connection, study: int, offered: Collection[Statement]) -> None:
    """What the study shows stays, and so does each row that it has."""
    own = statements_of(db, study)
    rows, shown = (
        {(one.source.row, one.field) for one in own},
        {one.field for one in own if one.is_shown},
    )
    moved = (
        one._replace(study_id=study, is_shown=one.is_shown and one.field not in shown)
        for one in offered
    )
    lacking = {(one.source.row, one.field): one for one in moved}
    add_statements(db, [one for row, one in lacking.items() if row not in rows])


def _rows(db: Connection, *where: ColumnElement[bool]) -> dict[tuple[int, str], Statement]:
    """Of one patient's studies, by day and field. Those that came by accession are left out."""
    own = select(*statements.c[Statement._fields]).join(
        studies, studies.c.id == statements.c.study_id
    )
    found = map(Statement._make, db.execute(own.where(statements.c.day >= NO_DAY, *where)))
    return {(one.day, one.field): one for one in found}
