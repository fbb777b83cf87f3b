"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from sqlalchemy import select

from casekin.archive.database import AnyRow, Archive, put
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


def import_records(
    archive: Archive,
    path: Path,
    date_column: str | None = None,
    order: DateOrder | None = None,
    within_days: int = WITHIN_DAYS,
) -> Outcome:
    """An empty cell changes nothing. Any fault in the file leaves the archive as it was."""
    rows = _read(path, date_column, order)
    known = select(
        studies.c.id,
        studies.c.accession,
        studies.c.study_date,
        patients.c.issuer,
        patients.c.patient_id,
        studies.c.patient,
    ).join_from(studies, patients)
    by_key: dict[tuple[str, str], list[AnyRow]] = defaultdict(list)
    with archive.reading() as db:
        for study in db.execute(known):
            by_key["accession", study.accession].append(study)
            by_key["patient_id", study.patient_id].append(study)

    claims: dict[int, list[tuple[int, Record]]] = defaultdict(list)
    unmatched = []
    for record in rows:
        try:
            study_id, days_apart = _match(record, by_key, within_days)
            claims[study_id].append((days_apart, record))
        except LookupError as error:
            unmatched.append(Unmatched(record.row, str(error)))
    values: dict[tuple[int, str], Record] = {}
    for study_id, rivals in claims.items():
        nearest = min(days_apart for days_apart, _ in rivals)
        for days_apart, record in rivals:
            if days_apart > nearest:
                unmatched.append(
                    Unmatched(record.row, "another row is nearer to the study's date.")
                )
                continue
            for field, value in record.fields.items():
                if (first := values.setdefault((study_id, field), record)).fields[field] != value:
                    raise InputError(
                        f"Rows {first.row} and {record.row} give one study different values of "
                        f"{field}. Add a date or accession column, or remove one row."
                    )
    if not values:
        first_reason = f" Row {unmatched[0].row}: {unmatched[0].reason}" if unmatched else ""
        raise InputError(
            f"No row of {path.name} has a value for a study in the archive.{first_reason}"
        )
    with archive.writing() as db:
        put(
            db,
            records,
            [
                {"study_id": s, "field": f, "value": r.fields[f], "recorded_on": r.day}
                for (s, f), r in values.items()
            ],
        )
        touch_records(db)
    fields = list(dict.fromkeys(field for _, field in values))
    return Outcome(
        len(rows), len({s for s, _ in values}), fields, sorted(unmatched, key=lambda u: u.row)
    )


def _read(path: Path, date_column: str | None, order: DateOrder | None) -> list[Record]:
    def is_header(names: list[str]) -> bool:
        return sum(map(bool, names)) > 1 and any(KEYS.get(n, "issuer") != "issuer" for n in names)

    sheet = read_sheet(path, is_header, "a patient_id or accession column and a field")
    options = [column_name(date_column)] if date_column else DATE_COLUMNS
    dated = next((name for name in options if name in sheet.columns), None)
    if date_column and not dated:
        raise InputError(f'{path.name} has no column "{date_column}".')
    rows = {number: dict(zip(sheet.columns, cells, strict=True)) for number, cells in sheet.rows}
    days = read_dates({n: row[dated] for n, row in rows.items() if dated and row[dated]}, order)
    return [
        Record(
            number,
            {KEYS[name]: value for name, value in row.items() if name in KEYS and value},
            days.get(number),
            {
                name: value
                for name, value in row.items()
                if value and name and name not in KEYS and name != dated
            },
        )
        for number, row in rows.items()
    ]


def _match(
    record: Record, by_key: dict[tuple[str, str], list[AnyRow]], within_days: int
) -> tuple[int, int]:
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
        raise LookupError(
            f"its {key} belongs to several patients. Add an issuer or patient_id column."
        )
    if key == "accession" and len(found) == 1:
        return found[0].id, 0
    if record.day is None:
        return min(found, key=lambda study: (study.study_date or date.max, study.id)).id, 0
    gaps = [(abs((s.study_date - record.day).days), s.id) for s in found if s.study_date]
    if not gaps or min(gaps)[0] > within_days:
        raise LookupError(f"the patient has no study within {within_days} days of its date.")
    return min(gaps)[1], min(gaps)[0]
