"""The rows of an import that are studies here already, and so give only their fields."""

from collections import defaultdict

from sqlalchemy import Connection, select

from casekin.archive.db.database import AnyRow
from casekin.archive.db.tables import patients, studies
from casekin.errors import InputError
from casekin.patients import PatientKey
from casekin.status import Status
from casekin.tabular.studies import StudyRow

_STUDIES = select(
    *studies.c["id", "accession", "study_date", "imported", "status", "patient"],
    *patients.c["patient_id", "issuer"],
).join_from(studies, patients)


def fuller_studies(db: Connection, rows: dict[str, StudyRow], archive: str) -> dict[str, int]:
    """By accession, those that a row would double or leave without images."""
    numbers = {key: number for key, row in rows.items() if (number := _number_in(archive, row))}
    named = studies.c.accession.in_(rows) | studies.c.id.in_(numbers.values())
    by_id, by_accession, found = {}, defaultdict(list), {}
    for study in db.execute(_STUDIES.where(named)):
        by_id[study.id] = study
        by_accession[study.accession].append(study)
    for key, row in rows.items():
        if exported := by_id.get(numbers.get(key)):
            _check_unchanged(row, exported, archive)
            found[key] = exported.id
        elif key in numbers:
            raise InputError(
                f"Row {row.row} of the studies was exported from a study that this archive no "
                "longer holds. It may have been erased, so remove the row."
            )
        elif same := [one for one in by_accession[key] if _is_fuller(one, row, archive)]:
            found[key] = _only_one(row, same).id
        if key in found and "suv" in row.files:
            raise InputError(f"Row {row.row} of the studies is study {found[key]}. Give it no suv.")
    return found


def _number_in(archive: str, row: StudyRow) -> int | None:
    tag, number = row.origin
    if not number and row.patient.issuer == archive:  # Its other columns have been left out.
        tag, number = archive, row.accession.removeprefix("CK-S")
    return int(number) if tag == archive and number.isdecimal() and len(number) < 10 else None


def _check_unchanged(row: StudyRow, study: AnyRow, archive: str) -> None:
    if not (
        _is_theirs(study, row, archive) and row.accession in (study.accession, f"CK-S{study.id}")
    ):
        raise InputError(
            f"Row {row.row} of the studies was exported from study {study.id}, which has another "
            "patient or accession now. Export it again or, for a new study, clear its casekin_id."
        )


def _is_theirs(study: AnyRow, row: StudyRow, archive: str) -> bool:
    by_pseudonym = row.patient == (f"CK-{study.patient}", archive)
    return by_pseudonym or row.patient.may_be(PatientKey.of(study.patient_id, study.issuer))


def _is_fuller(study: AnyRow, row: StudyRow, archive: str) -> bool:
    if source := study.imported:
        has_more = "suv" in source["files"].keys() - row.files.keys()
    else:
        has_more = study.status != Status.STORED  # Which has no PET.
    return has_more and _is_theirs(study, row, archive)


def _only_one(row: StudyRow, same: list[AnyRow]) -> AnyRow:
    if len(same) > 1:
        same = [study for study in same if row.study_date and study.study_date == row.study_date]
    if len(same) != 1:
        raise InputError(
            f"Row {row.row} of the studies: several studies have its patient and accession, "
            "and no study_date tells them apart."
        )
    return same[0]
