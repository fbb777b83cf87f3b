"""Find the one study that a row of records describes."""

from collections import defaultdict
from datetime import date
from typing import NamedTuple

from sqlalchemy import select

from casekin.archive.database import Archive
from casekin.archive.tables import patients, studies
from casekin.status import Status
from casekin.tabular.records import Record

UNDATED = 2**31 - 1  # Days apart, so that any dated row is nearer.


class Known(NamedTuple):
    id: int
    accession: str
    study_date: date | None
    patient: int
    status: str
    issuer: str
    patient_id: str


class Matcher:
    def __init__(self, archive: Archive, within_days: int):
        self._within_days = within_days
        self._by_key: dict[tuple[str, str], list[Known]] = defaultdict(list)
        own = studies.c["id", "accession", "study_date", "patient", "status"]
        every = select(*own, *patients.c["issuer", "patient_id"]).join_from(studies, patients)
        with archive.reading() as db:
            for study in map(Known._make, db.execute(every).all()):
                self._by_key["accession", study.accession].append(study)
                if study.status != Status.STORED:  # A patient's rows are about their PET.
                    self._by_key["patient_id", study.patient_id].append(study)

    def match(self, record: Record) -> tuple[Known, int]:
        """The study, and how many days lie between the two. LookupError says why there is none.

        An undated row describes the patient's first study, so that a baseline stage is never taken
        for a follow-up's.
        """
        found = self._named_by(record)
        if "accession" in record.keys and len(found) == 1:
            return found[0], 0
        if record.day is None:
            if len(found) > 1 and (field := record.other_date):
                raise LookupError(
                    f"the patient has several studies. If {field} says which, add "
                    f"--date-column {field}. If not, add a study_date column."
                )
            return min(found, key=lambda one: (one.study_date or date.max, one.id)), UNDATED
        gaps = [(abs((one.study_date - record.day).days), one) for one in found if one.study_date]
        if not gaps or min(gaps)[0] > self._within_days:
            raise LookupError(f"the patient has no study within {self._within_days} days of it.")
        days, study = min(gaps)
        return study, days

    def _named_by(self, record: Record) -> list[Known]:
        key = "accession" if "accession" in record.keys else "patient_id"
        if key not in record.keys:
            raise LookupError("it has no patient id or accession.")
        found = [
            study
            for study in self._by_key.get((key, record.keys[key]), [])
            if all(getattr(study, name) == value for name, value in record.keys.items())
        ]
        if not found:
            hint = " Were leading zeros lost?" if record.keys[key].isdecimal() else ""
            raise LookupError(f"no PET study has its {' and '.join(record.keys)}.{hint}")
        if len({study.patient for study in found}) > 1:
            raise LookupError(f"several patients have its {key}. Add an issuer or patient_id.")
        return found
