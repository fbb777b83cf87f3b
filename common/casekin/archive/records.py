"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from casekin.archive.database import Archive, put
from casekin.archive.fields import touch_records
from casekin.archive.tables import patients, records, studies
from casekin.errors import InputError
from casekin.tabular.dates import DateOrder, read_dates
from casekin.tabular.sheets import column_name, read_sheet

KEYS = {
    "patient_id": "patient_id", "patientid": "patient_id", "mrn": "patient_id",
    "accession": "accession", "accession_number": "accession", "accessionnumber": "accession",
    "accession_no": "accession", "issuer": "issuer", "issuer_of_patient_id": "issuer",
}  # fmt: skip
DATE_COLUMNS = ("study_date", "studydate", "scan_date", "exam_date", "date")
WITHIN_DAYS = 60


@dataclass(frozen=True)
class Unmatched:
    row: int
    reason: str


@dataclass(frozen=True)
class Outcome:
    rows: int
    studies: int
    fields: list[str]
    unmatched: list[Unmatched]


@dataclass(frozen=True)
class Record:
    row: int
    keys: dict[str, str]
    day: date | None
    fields: dict[str, str]


class Known(NamedTuple):
    """What a row can be matched to a study by."""

    id: int
    accession: str
    study_date: date | None
    patient: int
    issuer: str
    patient_id: str


ByKey = dict[tuple[str, str], list[Known]]


def import_records(
    archive: Archive,
    path: Path,
    date_column: str | None = None,
    order: DateOrder | None = None,
    within_days: int = WITHIN_DAYS,
) -> Outcome:
    """An empty cell changes nothing. Any fault in the file leaves the archive as it was."""
    rows = _read(path, date_column, order)
    claims, unmatched = _claims(rows, _studies_by_key(archive), within_days)
    values = _agreed(claims)
    if not values:
        first = f" Row {unmatched[0].row}: {unmatched[0].reason}" if unmatched else ""
        raise InputError(f"No row of {path.name} has a value for a study in the archive.{first}")
    stored = [
        {
            "study_id": study,
            "field": field,
            "value": record.fields[field],
            "recorded_on": record.day,
        }
        for (study, field), record in values.items()
    ]
    with archive.writing() as db:
        put(db, records, stored)
        touch_records(db)
    fields = list(dict.fromkeys(field for _, field in values))
    return Outcome(len(rows), len({study for study, _ in values}), fields, unmatched)


def _read(path: Path, date_column: str | None, order: DateOrder | None) -> list[Record]:
    def is_header(names: list[str]) -> bool:
        return sum(map(bool, names)) > 1 and any(KEYS.get(n, "issuer") != "issuer" for n in names)

    sheet = read_sheet(path, is_header, "a patient_id or accession column and a field")
    options = [column_name(date_column)] if date_column else DATE_COLUMNS
    dated = next((name for name in options if name in sheet.columns), None)
    if date_column and not dated:
        raise InputError(f'{path.name} has no column "{date_column}".')
    rows = {
        number: {
            name: cell for name, cell in zip(sheet.columns, cells, strict=True) if name and cell
        }
        for number, cells in sheet.rows
    }
    days = read_dates(
        {n: row.pop(dated) for n, row in rows.items() if dated and dated in row}, order
    )
    keys = [name for name in sheet.columns if name in KEYS]
    return [
        Record(
            number, {KEYS[key]: row.pop(key) for key in keys if key in row}, days.get(number), row
        )
        for number, row in rows.items()
    ]


def _studies_by_key(archive: Archive) -> ByKey:
    columns = (
        *studies.c["id", "accession", "study_date", "patient"],
        *patients.c["issuer", "patient_id"],
    )
    by_key: ByKey = defaultdict(list)
    with archive.reading() as db:
        for study in map(
            Known._make, db.execute(select(*columns).join_from(studies, patients)).all()
        ):
            by_key["accession", study.accession].append(study)
            by_key["patient_id", study.patient_id].append(study)
    return by_key


def _claims(
    rows: list[Record], by_key: ByKey, within_days: int
) -> tuple[list[tuple[int, Record]], list[Unmatched]]:
    """Each study with the rows that are nearest to its date, and the rows that are left."""
    matched, unmatched = [], []
    nearest: dict[int, int] = {}
    for record in rows:
        try:
            study, days = _match(record, by_key, within_days)
        except LookupError as error:
            unmatched.append(Unmatched(record.row, str(error)))
        else:
            matched.append((study, days, record))
            nearest[study] = min(days, nearest.get(study, days))
    unmatched += [
        Unmatched(record.row, "another row is nearer to the study's date.")
        for study, days, record in matched
        if days > nearest[study]
    ]
    claims = [(study, record) for study, days, record in matched if days == nearest[study]]
    return claims, sorted(unmatched, key=lambda one: one.row)


def _agreed(claims: list[tuple[int, Record]]) -> dict[tuple[int, str], Record]:
    """The row that gives each field of each study."""
    values: dict[tuple[int, str], Record] = {}
    for study, record in claims:
        for field, value in record.fields.items():
            if (first := values.setdefault((study, field), record)).fields[field] != value:
                raise InputError(
                    f"Rows {first.row} and {record.row} give one study different values of "
                    f"{field}. Add a date or accession column, or remove one row."
                )
    return values


def _match(record: Record, by_key: ByKey, within_days: int) -> tuple[int, int]:
    """Return the study that a row describes, and how many days lie between them.

    An undated row describes the patient's first study, so that a baseline stage is never taken
    for a follow-up's.
    """
    key = "accession" if "accession" in record.keys else "patient_id"
    if key not in record.keys:
        raise LookupError("it has no patient id or accession.")
    found = [
        study
        for study in by_key.get((key, record.keys[key]), [])
        if all(getattr(study, name) == value for name, value in record.keys.items())
    ]
    if not found:
        hint = " Were leading zeros lost?" if record.keys[key].isdecimal() else ""
        raise LookupError(f"no study has its {' and '.join(record.keys)}.{hint}")
    if len({study.patient for study in found}) > 1:
        raise LookupError(f"several patients have its {key}. Add an issuer or patient_id column.")
    if key == "accession" and len(found) == 1:
        return found[0].id, 0
    if record.day is None:
        return min(found, key=lambda study: (study.study_date or date.max, study.id)).id, 0
    gaps = [(abs((s.study_date - record.day).days), s.id) for s in found if s.study_date]
    if not gaps or min(gaps)[0] > within_days:
        raise LookupError(f"the patient has no study within {within_days} days of its date.")
    return min(gaps)[1], min(gaps)[0]
