"""The rows of an import that are studies here already, and so give only their fields."""

import re
from collections import defaultdict

from sqlalchemy import Connection, select

from casekin.archive.db.database import AnyRow
from casekin.archive.db.tables import identities, patients, studies
from casekin.archive.records.seals import Seals
from casekin.archive.studies.twins import why_doubled
from casekin.errors import InputError
from casekin.keys import erasures_key, export_issuer, substitute_accession
from casekin.patients import PatientKey
from casekin.settings import Settings
from casekin.status import Status
from casekin.tabular.studies import StudyRow

SUBSTITUTE = re.compile(r"CK-S(\d{1,9})-")
_STUDIES = select(
    *studies.c["id", "study_uid", "accession", "study_date", "imported", "status", "patient"],
    *patients.c["patient_id", "issuer"],
).join_from(studies, patients)


def fuller_studies(db: Connection, rows: dict[str, StudyRow], settings: Settings) -> dict[str, int]:
    """By accession, those that a row would double or leave without images."""
    archive, key, found = export_issuer(settings), erasures_key(settings), {}
    seals = Seals(settings)
    numbers = [int(match[1]) for match in map(SUBSTITUTE.match, rows) if match]
    named, known = studies.c.accession.in_(rows) | studies.c.id.in_(numbers), defaultdict(list)
    for study in db.execute(_STUDIES.where(named)):
        known[study.accession].append(study)
        known[substitute_accession(key, study.id, study.study_uid)].append(study)
    for accession, row in rows.items():
        is_ours = archive in (row.sealed.archive, row.patient.issuer)
        is_ours |= any(study.accession != accession for study in known[accession])
        theirs = [study for study in known[accession] if _is_theirs(study, row, archive)]
        if len(theirs) > 1:  # Records go to the twin that is in the search.
            theirs = [study for study in theirs if not why_doubled(db, study.id)] or theirs
        if not theirs and (is_ours or any(_was_theirs(db, one, row) for one in known[accession])):
            raise InputError(
                f"Row {row.row} of the studies is a study of this archive that has been erased, "
                "or has another patient or accession now. Remove the row."
            )
        if same := [study for study in theirs if _is_fuller(study, row)] or theirs * is_ours:
            found[accession] = number = _only_one(row, same).id
            if "suv" in row.files:
                raise InputError(f"Row {row.row} of the studies is study {number}. Give it no suv.")
            if not is_ours:
                _check_no_misdated_import(row, number, theirs)
            seals.check(db, f"Row {row.row} of the studies", number, row.sealed, row.fields)
    return found


def _check_no_misdated_import(row: StudyRow, number: int, theirs: list[AnyRow]) -> None:
    """The row would not correct it, and its wrong date keeps it from being known as a twin."""
    for study in theirs if row.study_date else ():
        if study.imported and study.id != number and study.study_date != row.study_date:
            raise InputError(
                f"Row {row.row} of the studies is study {number}, but was imported before as "
                f"study {study.id}, with another date. If they are one scan, erase the import, "
                "and then import its records again."
            )


def _is_theirs(study: AnyRow, row: StudyRow, archive: str) -> bool:
    keys = PatientKey.of(study.patient_id, study.issuer), PatientKey(f"CK-{study.patient}", archive)
    return any(map(row.patient.may_be, keys))


def _was_theirs(db: Connection, study: AnyRow, row: StudyRow) -> bool:
    borne = select(*identities.c["patient_id", "issuer"]).filter_by(study_id=study.id)
    former = borne.where(identities.c.patient_id != study.patient_id)
    return any(row.patient.may_be(PatientKey.of(*key)) for key in db.execute(former))


def _is_fuller(study: AnyRow, row: StudyRow) -> bool:
    if source := study.imported:
        return "suv" in source["files"].keys() - row.files.keys()
    return bool(study.status != Status.STORED)  # Which has no PET.


def _only_one(row: StudyRow, same: list[AnyRow]) -> AnyRow:
    if len(same) > 1:
        same = [study for study in same if row.study_date and study.study_date == row.study_date]
    if len(same) != 1:
        raise InputError(
            f"Row {row.row} of the studies: several studies have its patient and accession, "
            "and no study_date tells them apart."
        )
    return same[0]
