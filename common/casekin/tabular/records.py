"""Read a file of clinical records: whom each row is about, when, and what it says."""

import marshal
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import IO

from casekin.errors import InputError
from casekin.patients import PatientKey
from casekin.tabular.cells import column_name, is_empty, unguarded
from casekin.tabular.dates import DateOrder, evident_order, read_dates, readings, telling
from casekin.tabular.identifiers import ACCESSION, ISSUER, PATIENT_ID, identifier_in
from casekin.tabular.sheets import read_sheet
from casekin.tabular.studies import (
    MEASURED,
    SEALING,
    Sealed,
    check_fields_differ,
    field_named,
    refuse_a_search,
)

MAX_ROWS = 500_000
KEYS = (PATIENT_ID, ISSUER, ACCESSION)
EVENTS = ("study", "scan", "exam", "examination", "imaging", "pet", "pet_ct")
DATE_COLUMNS = (
    *(form.format(event) for event in EVENTS for form in ("{}_date", "{}date", "date_of_{}")),
    "date",
)
# One that may say when a row applies, unlike those of the patient's history.
HISTORY = (
    "birth|dob|death|died|diagnos|recurr|relaps|progress|last|alive|censor|surgery"
    "|(?<!post_)(treatment|therapy)"
)
A_SCAN = rf"(.*_)?({'|'.join(EVENTS[1:])}|petct)(_|$)"
A_PET = re.compile(r"(^|_)(pet|fdg|psma)(?!_therapy|_treatment)(ct|scan|date|\d|_|$)")
A_REVIEW = r"(?!.*last).*(response|review|assessment|restag)"
A_DATE = (
    r"(.*(?<!up)(?<!candi)(?<!vali))?(date|datetime|timestamp)(_.*)?|.*_dt|.*follow_?update|date\d+"
    r"|(.*_)?(performed|acquired|scanned|examined|imaged)_(on|at)|(scan|pet|exam|visit)_day"
)
OTHER_DATE = re.compile(rf"((?={A_SCAN}|.*{A_PET.pattern}|{A_REVIEW})|(?!.*({HISTORY})))({A_DATE})")
OTHER_KEY = re.compile(r"(^|_)acc|accession|exam|study|scan|order|^pet$|(id|no|nr|num|number)$")
NO_DATE_COLUMN = "none"


@dataclass(slots=True)
class Record:
    row: int
    patient: PatientKey
    accession: str
    other_date: str | None  # A field that may say when the row applies, though nobody said so.
    other_keys: tuple[tuple[str, str], ...]  # Likewise, with their values.
    place: tuple[int, int]  # Of its fields, in the scratch file.
    sealed: Sealed | None
    day: date | None = None
    other_days: tuple[date | None, ...] = ()  # What such fields say, if its own date is blank.


@dataclass(frozen=True)
class RecordFile:
    """The fields wait in a nameless scratch file, so that a wide table needs no more memory."""

    records: list[Record]
    _scratch: IO[bytes]
    days: set[str]  # The cells that are surely dates.
    fields: set[str]

    def fields_of(self, record: Record) -> dict[str, str]:
        self._scratch.seek(record.place[0])
        fields: dict[str, str] = marshal.loads(self._scratch.read(record.place[1]))
        return fields


@contextmanager
def read_records(
    path: Path,
    date_column: str | None,
    order: DateOrder | None,
    date_fields: Collection[str] = (),
    curve_fields: Collection[str] = (),
) -> Iterator[RecordFile]:
    sheet = read_sheet(path, _is_header, "a patient_id or accession column and a field", _is_key)
    keys = _key_columns(sheet.columns, path.name)
    refuse_a_search(sheet.columns, path.name)
    options = [column_name(date_column)] if date_column else DATE_COLUMNS
    dated, *rivals = [name for name in options if name in sheet.columns] or [""]
    if date_column and not dated and options != [NO_DATE_COLUMN]:
        raise InputError(f'{path.name} has no column "{date_column}".')
    others = () if options == [NO_DATE_COLUMN] else filter(OTHER_DATE.fullmatch, sheet.columns)
    other_dates = [name for name in others if name != dated]
    names = sheet.columns
    qualified = [*filter(OTHER_KEY.search, names)]
    if is_export := bool({f"{MEASURED}id", *SEALING} & {*names}):
        kept = dated, *keys.values()  # Its other reserved columns are no records.
        check_fields_differ(names)
        names = [name if name in kept else field_named(name) for name in names]
    rivals += [] if date_column else [name for name in other_dates if _outranks(name, dated)]
    rivals = [] if is_export else [name for name in rivals if name != "date"]
    # A curve may need it as a field too, unless it dates something else, such as a blood test.
    is_curves = date_column or (dated in date_fields and {*curve_fields} & {*names} - {dated})
    both = {dated} - {""} if is_curves and not is_export else set()
    records, dates, stand_ins, days_given = list[Record](), {}, {}, set[str]()
    with tempfile.TemporaryFile() as scratch:
        for number, cells in sheet.rows:
            if len(records) == MAX_ROWS:
                raise InputError(f"{path.name} is over the limit of {MAX_ROWS:,} rows. Split it.")
            fields = _filled(names, cells)
            if dated in fields:
                dates[number] = fields[dated] if dated in both else fields.pop(dated)
            patient_id, issuer, accession = (fields.pop(keys.get(key, ""), "") for key in KEYS)
            for rival in () if accession or number not in dates else rivals:
                if fields.get(rival, dates[number]) != dates[number]:
                    raise InputError(
                        f"Row {number}: its {dated} and its {rival} differ. Set the option "
                        '"date column" to the one that is the PET\'s.'
                    )
            days_given.update(fields[name] for name in fields.keys() & date_fields)
            days_given.update(telling(fields.values()))
            other = next(filter(fields.__contains__, other_dates), None)
            if other and dated and number not in dates:
                stand_ins[number] = [fields[name] for name in other_dates if name in fields]
            place = scratch.tell(), scratch.write(marshal.dumps(fields))
            sealed = Sealed.among(_filled(sheet.columns, cells)) if is_export else None
            patient = PatientKey(patient_id, issuer)
            hints = tuple((name, fields[name]) for name in qualified if name in fields)
            records.append(Record(number, patient, accession, other, hints, place, sealed))
        days = read_dates(dates, dated, order)
        order = order or (evident_order(dates.values()) if stand_ins else None)
        for record in records:
            record.day = days.get(record.row)
            for text in stand_ins.get(record.row, ()):
                record.other_days += (*readings(text, order),) or (None,)
        days_given.update(dates.values())
        del dates, days
        yield RecordFile(
            records, scratch, days_given, {*names} - {"", dated, *keys.values()} | both
        )


def _outranks(name: str, dated: str) -> bool:
    """Whether a column's heading says more plainly than `dated` that it is the PET's date."""
    if A_PET.search(name):
        return not A_PET.search(dated)
    return dated == "date" and bool(re.match(A_SCAN, name))


def _is_header(names: list[str]) -> bool:
    kinds = set(map(identifier_in, names))
    return sum(map(bool, names)) > 1 and bool(kinds & {PATIENT_ID, ACCESSION})


def _is_key(name: str) -> bool:
    return bool(identifier_in(name)) or name in DATE_COLUMNS


def _key_columns(names: list[str], file: str) -> dict[str, str]:
    columns: dict[str, str] = {}
    for name in names:
        if (key := identifier_in(name)) in KEYS and columns.setdefault(key, name) != name:
            raise InputError(
                f"{file} has both {columns[key]} and {name}. Keep the one that DICOM has."
            )
    return columns


def _filled(names: list[str], cells: list[str]) -> dict[str, str]:
    pairs = zip(names, cells, strict=True)
    return {name: unguarded(cell) for name, cell in pairs if name and not is_empty(cell)}
