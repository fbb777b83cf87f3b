"""What becomes of a patient's rows when a scan leaves them, or comes back."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, select

from casekin.archive.db.tables import patients, statements, studies
from casekin.archive.records.curves import outcome_fields
from casekin.archive.records.fields import outcomes_chosen, statements_of
from casekin.archive.records.matching import HAS_PET
from casekin.archive.records.statements import TOO_LATE, Statement
from casekin.archive.records.versions import add_statements, drop_statements
from casekin.patients import PatientKey


def leave_outcomes(db: Connection, study: int, going: Collection[int] = ()) -> None:
    """With another scan of its patient: the rows that tell of them, and not of this one."""
    patient = select(studies.c.patient).filter_by(id=study).scalar_subquery()
    staying = select(studies.c.id).where(
        studies.c.patient == patient, studies.c.id.not_in([study, *going]), ~studies.c.lacks_issuer
    )
    if heir := db.scalar(staying.where(HAS_PET).order_by(studies.c.id).limit(1)):
        fields = outcome_fields(outcomes_chosen(db))
        kept = _rows(db, studies.c.patient == patient, studies.c.id != study)
        left = [
            one._replace(study_id=heir, days_apart=TOO_LATE, is_shown=False)
            for one in statements_of(db, study)
            if one.day and (one.days_apart == TOO_LATE or one.field in fields)
        ]
        add_lacking(db, heir, [one for one in left if (one.day, one.field) not in kept])


def bring_back(db: Connection, study: int, key: PatientKey, waiting: list[Statement]) -> None:
    """A row that the patient has had again meanwhile is the newer one."""
    named = select(patients).filter_by(patient_id=key.patient_id)
    ids = [
        one.id for one in db.execute(named) if key.may_be(PatientKey.of(one.patient_id, one.issuer))
    ]
    kept = _rows(db, studies.c.patient.in_(ids), studies.c.id != study)
    returning, copies = [], []
    for one in waiting:
        if not (other := kept.get((one.day, one.field))):
            returning.append(one)
        elif other.value == one.value and not other.is_shown:
            returning.append(one._replace(is_corrected=other.is_corrected))
            copies.append(other)
    drop_statements(db, copies)
    add_lacking(db, study, returning)


def add_newer(db: Connection, study: int, newer: Collection[Statement]) -> None:
    """To a study that has none. They replace the same rows on its patient's other scans."""
    patient = select(studies.c.patient).filter_by(id=study).scalar_subquery()
    kept = _rows(db, studies.c.patient == patient)
    drop_statements(db, [old for one in newer if (old := kept.get((one.day, one.field)))])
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
    found = map(Statement._make, db.execute(own.where(statements.c.day > 0, *where)))
    return {(one.day, one.field): one for one in found}
