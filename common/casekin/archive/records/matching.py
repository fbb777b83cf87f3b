"""Find the one study that a row of records describes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import exists, or_, select

from casekin.archive.db.database import Archive
from casekin.archive.db.tables import analyses, patients, studies
from casekin.archive.records.statements import NO_DAY, TOO_LATE, UNDATED, Provenance
from casekin.archive.studies.views import HAS_PET_IMAGES
from casekin.errors import InputError
from casekin.patients import PatientKey
from casekin.status import Status
from casekin.tabular.identifiers import holds_accessions
from casekin.tabular.records import Record

HAS_PET = or_(
    studies.c.imported.is_not(None),
    exists().where(analyses.c.id == studies.c.analysis, analyses.c.summary.is_not(None)),
    HAS_PET_IMAGES,
)


class OtherColumnError(LookupError):
    """A column that is no key may say which study a row describes."""


class Known(NamedTuple):
    id: int
    accession: str
    study_uid: str
    study_date: date | None
    patient: int
    status: str
    lacks_issuer: bool
    has_pet: bool
    patient_id: str | None
    issuer: str

    @property
    def key(self) -> PatientKey:
        return PatientKey.of(self.patient_id, self.issuer)


class Matcher:
    """For some rows of a file."""

    def __init__(self, archive: Archive, records: Sequence[Record], within_days: int):
        self._within_days = within_days
        self.too_far = f"the patient has no study within {within_days} days of it."
        self._by_accession: dict[str, list[Known]] = defaultdict(list)
        self._by_patient: dict[str | None, list[Known]] = defaultdict(list)
        own = studies.c[Known._fields[: Known._fields.index("has_pet")]]
        every = select(*own, HAS_PET.label("has_pet"), *patients.c["patient_id", "issuer"])
        every = every.join_from(studies, patients)
        accessions = {record.accession for record in records} - {""}
        ids = {record.patient.patient_id for record in records if not record.accession}
        with archive.reading() as db:
            for row in db.execute(every.where(studies.c.accession.in_(accessions))):
                self._by_accession[row.accession].append(Known._make(row))
            for row in db.execute(every.where(patients.c.patient_id.in_(ids))):
                self._by_patient[row.patient_id].append(Known._make(row))

    def match(self, record: Record) -> tuple[int, Provenance]:
        """Its patient, and where it lies. LookupError says why it lies nowhere."""
        found = self._named_by(record)
        if record.accession and len({one.study_date for one in found}) == 1:
            return found[0].patient, Provenance(min(found, key=_precedence).id)
        if record.day:
            return found[0].patient, self._nearest(record, record.day, found)
        return found[0].patient, _first(record, found, self._within_days)

    def _nearest(self, record: Record, day: date, found: list[Known]) -> Provenance:
        """What happened long after a scan is still the patient's outcome."""
        ordinal = 0 if record.accession else day.toordinal()
        if len(found) == 1 and not found[0].study_date:
            return Provenance(found[0].id, UNDATED, ordinal)
        gaps = {one: (day - one.study_date).days for one in found if one.study_date}
        nearest = sorted(gaps, key=lambda one: (abs(gaps[one]), _precedence(one)))
        if nearest and (gap := abs(gaps[nearest[0]])) <= self._within_days:
            if ordinal and (field := _naming_another(record, nearest[0], found, surely=not gap)):
                raise _refusal(record, _on_column(field))
            return Provenance(nearest[0].id, gap, ordinal)
        if ordinal and (before := [one for one in nearest if gaps[one] > 0]):
            return Provenance(before[0].id, TOO_LATE, ordinal)
        raise LookupError(self.too_far)

    def a_study_of(self, record: Record) -> Known:
        return self._named_by(record)[0]

    def _named_by(self, record: Record) -> list[Known]:
        patient, key = record.patient, "accession" if record.accession else "patient_id"
        if record.accession:
            found = self._by_accession.get(record.accession, [])
        elif patient.patient_id:
            found = [s for s in self._by_patient.get(patient.patient_id, []) if not s.lacks_issuer]
        else:
            raise LookupError("it has no patient id or accession.")
        found = [s for s in found if s.key.may_be(_completed(patient, s)) or not any(patient)]
        if len({study.patient for study in found}) > 1:
            raise LookupError(f"several patients have its {key}. Add an issuer or patient_id.")
        # Rows are about a PET, which may share its accession with its CT or its contours.
        awaiting = [study for study in found if study.status != Status.STORED]
        with_pet = [study for study in found if study.has_pet]
        if not (found := with_pet or awaiting or found * bool(record.accession)):
            given = zip(
                ("patient_id", "issuer", "accession"), (*patient, record.accession), strict=True
            )
            keys = " and ".join(name for name, value in given if value)
            is_number = (record.accession or patient.patient_id).isdecimal()
            raise LookupError(
                f"no PET study has its {keys}." + " Were leading zeros lost?" * is_number
            )
        return found


def _first(record: Record, found: list[Known], within_days: int) -> Provenance:
    """For an undated row, so that a baseline stage is never taken for a follow-up's."""
    if record.accession:
        raise LookupError("studies of several days have its accession. Add a date.")
    scanned, days = found[0].study_date, record.other_days or (None,)
    is_near = (day and abs((day - (scanned or day)).days) <= within_days for day in days)
    if (field := record.other_date) and (found[1:] or not all(is_near)):
        raise _refusal(
            record,
            f"its {field} may say which study it describes. Fill in its date, or set the "
            f'option "date column" to {field}, or to "none".',
        )
    first = min(found, key=lambda one: (one.study_date or date.max, _precedence(one)))
    if field := _naming_another(record, first, found, surely=False):
        raise OtherColumnError(_on_column(field))
    return Provenance(first.id, UNDATED, NO_DAY)


def _naming_another(record: Record, chosen: Known, found: list[Known], *, surely: bool) -> str:
    """The field, if any. On the scan's own day, an unknown accession may be its CT's."""
    for field, value in record.other_keys:
        is_key = not surely and (holds_accessions(field) or re.search(r"study.*uid$", field))
        named = [one for one in found if value in (one.accession, one.study_uid)]
        if (is_key or named) and chosen not in named:
            return field
    return ""


def _refusal(record: Record, why: str) -> InputError:
    """Of the whole file. Leaving out only this row could lose a death, and keep earlier visits."""
    return InputError(f"Row {record.row}: {why}")


def _on_column(field: str) -> str:
    return (
        f"its {field} may say which study it describes. Give a column headed accession, "
        "or leave that one out."
    )


def _precedence(study: Known) -> tuple[bool, int]:
    """A scan may have been sent again as a new study, because the first could not be used."""
    return study.status == Status.NEEDS_ATTENTION, study.id


def _completed(patient: PatientKey, study: Known) -> PatientKey:
    """Beside an accession, a row may give an issuer alone."""
    return PatientKey(patient.patient_id or study.patient_id or "", patient.issuer)
