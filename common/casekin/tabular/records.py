"""Read a file of clinical records: whom each row is about, when, and what it says."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from casekin.errors import InputError
from casekin.tabular.dates import DateOrder, read_dates
from casekin.tabular.sheets import column_name, read_sheet

KEYS = {
    "patient_id": "patient_id", "patientid": "patient_id", "mrn": "patient_id",
    "accession": "accession", "accession_number": "accession", "accessionnumber": "accession",
    "accession_no": "accession", "issuer": "issuer", "issuer_of_patient_id": "issuer",
}  # fmt: skip
EVENTS = ("study", "scan", "exam", "examination", "imaging", "pet", "pet_ct")
DATE_COLUMNS = (
    *(form.format(event) for event in EVENTS for form in ("{}_date", "{}date", "date_of_{}")),
    "date",
)
OTHER_DATE = re.compile(r"(?!.*(birth|death))(.*_)?date(_.*)?")
FORMULA_ERROR = re.compile(r"#(N/A|(DIV/0|VALUE|REF|NUM|NULL)!|NAME\?)")


@dataclass(frozen=True)
class Record:
    row: int
    keys: dict[str, str]
    day: date | None
    fields: dict[str, str]

    @property
    def other_date(self) -> str | None:
        """A field that may say when the row applies, although nobody has said so."""
        return next(filter(OTHER_DATE.fullmatch, self.fields), None)


def read_records(path: Path, date_column: str | None, order: DateOrder | None) -> list[Record]:
    sheet = read_sheet(path, _is_header, "a patient_id or accession column and a field")
    keys = _key_columns(sheet.columns, path.name)
    options = [column_name(date_column)] if date_column else DATE_COLUMNS
    dated = next((name for name in options if name in sheet.columns), "")
    if date_column and not dated:
        raise InputError(f'{path.name} has no column "{date_column}".')
    rows = {number: _filled(sheet.columns, cells) for number, cells in sheet.rows}
    days = read_dates({n: row.pop(dated) for n, row in rows.items() if dated in row}, order)
    return [
        Record(n, {key: row.pop(name) for key, name in keys if name in row}, days.get(n), row)
        for n, row in rows.items()
    ]


def _is_header(names: list[str]) -> bool:
    return sum(map(bool, names)) > 1 and any(KEYS.get(n, "issuer") != "issuer" for n in names)


def _key_columns(names: list[str], file: str) -> list[tuple[str, str]]:
    columns: dict[str, str] = {}
    for name in filter(KEYS.__contains__, names):
        if (first := columns.setdefault(KEYS[name], name)) != name:
            raise InputError(f"{file} has both {first} and {name}. Keep the one that DICOM has.")
    return list(columns.items())


def _filled(names: list[str], cells: list[str]) -> dict[str, str]:
    pairs = zip(names, cells, strict=True)
    return {n: cell for n, cell in pairs if n and cell and not FORMULA_ERROR.fullmatch(cell)}
