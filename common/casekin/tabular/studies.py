"""Read the tables of an import: a row for each study, and a row for each lesion."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import NamedTuple

from casekin.anatomy.sites import SITES
from casekin.api.findings import MASK_LEFT_OUT, MAX_LISTED_LESIONS
from casekin.errors import InputError
from casekin.patients import PatientKey
from casekin.tabular.cells import is_empty, ungrouped, unguarded
from casekin.tabular.dates import DateOrder, read_dates
from casekin.tabular.identifiers import ACCESSION, ISSUER, PATIENT_ID, identifier_in
from casekin.tabular.sheets import read_sheet

MAX_STUDIES = 5000
LONGEST_ID = 256
ASSESSMENTS = ("automatic", "begun", "reviewer")
MEASURED = "casekin_"  # Begins the columns that an export adds.
RENAMED = "record_"  # Begins an export's record fields whose own names are reserved.
KEYS = ("accession", "patient_id", "issuer", "study_date", "tracer", "sex", "age")
MASKS = ("organ_mask", "lesion_mask")
FILE_COLUMNS = ("suv", "ct", *MASKS)
SEXES = {"f": "F", "female": "F", "m": "M", "male": "M", "o": "O", "other": "O", "": ""}
PLACE = (-1e5, 1e5)
UPTAKE = (0, 1e5)
NEEDED = {"x_mm": PLACE, "y_mm": PLACE, "z_mm": PLACE, "volume_ml": (1e-4, 1e5), "suv_max": UPTAKE}
OPTIONAL = {"suv_mean": UPTAKE, "suv_peak": UPTAKE}
NO_VALUE = re.compile(r"|none|-", re.IGNORECASE)  # Where a number or a sex is due.
UNITS = {"age": "y|yrs?|years?", "volume_ml": "ml|cc|cm3|cm³"} | dict.fromkeys(
    ("x_mm", "y_mm", "z_mm"), "mm"
)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Sealed(NamedTuple):
    """The archive that exported a row, and a hash of its study's records at that time."""

    archive: str = ""
    seal: str = ""

    @classmethod
    def among(cls, cells: dict[str, str]) -> Sealed:
        return cls(*(cells.get(name, "") for name in SEALING))


SEALING = [MEASURED + name for name in Sealed._fields]


@dataclass
class StudyRow:
    row: int
    accession: str
    patient: PatientKey
    tracer: str
    sex: str
    age_years: float | None
    files: dict[str, str]  # By column, as the table spells them.
    fields: dict[str, str]
    assessment: str  # An export says who has found its lesions.
    only_seen: list[str] | None  # And what a partial scan shows.
    omits_mask: bool
    sealed: Sealed
    study_date: date | None = None
    day_text: str = ""  # As the table spells that.
    lesions: list[dict[str, float]] = field(default_factory=list)


def holds_studies(names: list[str]) -> bool:
    return {ACCESSION, PATIENT_ID} <= set(map(identifier_in, names)) and not holds_lesions(names)


def holds_lesions(names: list[str]) -> bool:
    return ACCESSION in map(identifier_in, names) and bool({"x_mm", "y_mm", "z_mm"} & set(names))


def is_reserved(name: str) -> bool:
    name = name.removeprefix(RENAMED)  # Or it would be taken for a field that was renamed.
    return bool(identifier_in(name)) or name.startswith(MEASURED) or name in (*KEYS, *FILE_COLUMNS)


def field_named(heading: str) -> str:
    """The record field that an export's column holds, if any."""
    if heading.startswith(RENAMED) and is_reserved(own := heading.removeprefix(RENAMED)):
        return own
    is_ours = heading.startswith(MEASURED) or heading in (*KEYS, *MASKS)
    return "" if is_ours else heading


def check_fields_differ(columns: list[str]) -> None:
    """A column that is added to an export must not overwrite one that the export renamed."""
    for name in columns:
        if RENAMED + name in columns and field_named(RENAMED + name) == field_named(name):
            raise InputError(f"The table has both {RENAMED}{name} and {name}. Rename {name}.")


def refuse_a_search(columns: list[str], table: str) -> None:
    """It has no seal, so nothing would show that its records are out of date."""
    if {"closer_than", "likeness"} <= {*columns}:
        raise InputError(
            f"{table} is a search's spreadsheet, whose records may be out of date. "
            "Keep only its accession, patient_id, study_date and your own columns."
        )


def read_studies(path: Path, order: DateOrder | None = None) -> dict[str, StudyRow]:
    """By accession."""
    sheet = read_sheet(path, holds_studies, "accession and patient_id", is_reserved)
    refuse_a_search(sheet.columns, "The table of studies")
    found, dates = dict[str, StudyRow](), dict[int, str]()
    for number, cells in _rows(sheet.columns, sheet.rows):
        if len(found) == MAX_STUDIES:
            raise InputError(f"An import is limited to {MAX_STUDIES:,} studies. Split the table.")
        if day := cells.pop("study_date", ""):
            dates[number] = day
        with_row = f"Row {number} of the studies"
        study = _study(number, cells, with_row)
        if (first := found.setdefault(study.accession, study)) is not study:
            raise InputError(f"{with_row} has the accession of row {first.row}.")
    if not found:
        raise InputError("The table of studies has no rows.")
    days = read_dates(dates, "study_date", order)
    for study in found.values():
        study.study_date, study.day_text = days.get(study.row), dates.get(study.row, "")
    return found


def read_lesions(path: Path, studies: dict[str, StudyRow]) -> None:
    """Add each row to its study."""
    sheet = read_sheet(path, holds_lesions, f"accession, {', '.join(NEEDED)}")
    if missing := [name for name in NEEDED if name not in sheet.columns]:
        raise InputError(f"The table of lesions has no column {missing[0]}.")
    unclear, has_comma = "", False
    for number, cells in _rows(sheet.columns, sheet.rows):
        row = f"Row {number} of the lesions"
        if (study := studies.get(cells.get(ACCESSION, ""))) is None:
            raise InputError(f"{row} has an accession that is in no row of the studies.")
        if len(study.lesions) == MAX_LISTED_LESIONS:
            raise InputError(f"{row} is over the limit of {MAX_LISTED_LESIONS:,} for one study.")
        values = {
            name: _number(cells, name, ends, row) for name, ends in (NEEDED | OPTIONAL).items()
        }
        if missing := [name for name in NEEDED if values[name] is None]:
            raise InputError(f"{row} has no {missing[0]}.")
        study.lesions.append({name: value for name, value in values.items() if value is not None})
        for text in (cells[name] for name in study.lesions[-1] if "," in cells[name]):
            if THOUSANDS.fullmatch(text):
                unclear = unclear or f'{row}: "{text}"'
            elif "," in ungrouped(text):
                has_comma = True
        study.lesions[-1] |= _exported(cells, row)
    if unclear and not has_comma:
        raise InputError(f"{unclear} could have a decimal comma or a thousands separator.")


def _exported(cells: dict[str, str], row: str) -> dict[str, float]:
    """A lesion's kind and its share in each site, as "is_primary" and "in_liver"."""
    pairs = cells.get(f"{MEASURED}within", "").split(";")
    shares = {
        f"in_{site}": share
        for site, _, share in (one.partition("=") for one in pairs)
        if site in SITES
    }
    kinds = {
        f"is_{kind}": 1.0 for kind in ("primary", "node") if cells.get("kind", "").lower() == kind
    }
    return kinds | {name: _number(shares, name, (0, 1), row) or 0 for name in shares}


def _rows(
    columns: list[str], rows: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[int, dict[str, str]]]:
    check_fields_differ([name for name in columns if name not in FILE_COLUMNS])
    keys = (ACCESSION, PATIENT_ID, ISSUER)
    names = [str(identifier_in(name)) if identifier_in(name) in keys else name for name in columns]
    if twice := [key for key in keys if names.count(key) > 1]:
        raise InputError(f"A table has two columns for the {twice[0]}. Keep one.")
    for number, cells in rows:
        yield (
            number,
            {
                n: unguarded(cell)
                for n, cell in zip(names, cells, strict=True)
                if n and not is_empty(cell)
            },
        )


def _study(number: int, cells: dict[str, str], row: str) -> StudyRow:
    accession, patient_id, issuer = (cells.pop(key, "") for key in (ACCESSION, PATIENT_ID, ISSUER))
    if not (accession and patient_id):
        raise InputError(f"{row} has no {PATIENT_ID if accession else ACCESSION}.")
    if max(map(len, (accession, patient_id, issuer))) > LONGEST_ID:
        raise InputError(f"{row} has an id of over {LONGEST_ID} characters.")
    said = cells.pop("sex", "")
    if (sex := "" if NO_VALUE.fullmatch(said) else SEXES.get(said.lower())) is None:
        raise InputError(f'{row}: the sex "{said}" is none of F, M and O.')
    age = _number(cells, "age", (0, 150), row)
    cells.pop("age", "")
    files = {name: cells.pop(name) for name in FILE_COLUMNS if name in cells}
    patient, tracer = PatientKey.of(patient_id, issuer), cells.pop("tracer", "")
    fields = {field_named(n) or n: cell for n, cell in cells.items() if not n.startswith(MEASURED)}
    assessment = said if (said := cells.get(f"{MEASURED}assessment", "")) in ASSESSMENTS else "mask"
    seen, quality = (cells.get(MEASURED + name, "").split(";") for name in ("seen", "quality"))
    only_seen = [*filter(str.isalpha, seen)] if "partial" in quality else None
    about = tracer, sex, age, files, fields, assessment, only_seen, MASK_LEFT_OUT in quality
    return StudyRow(number, accession, patient, *about, Sealed.among(cells))


def _number(cells: dict[str, str], name: str, ends: tuple[float, float], row: str) -> float | None:
    if NO_VALUE.fullmatch(text := cells.get(name, "")):
        return None
    try:
        bare = re.sub(rf" *({UNITS.get(name, '')})$", "", text, flags=re.IGNORECASE)
        plain = unicodedata.normalize("NFKC", bare).replace("\N{MINUS SIGN}", "-")
        value = float(ungrouped(plain).replace(",", "."))
    except ValueError:
        value = math.nan
    if not ends[0] <= value <= ends[1]:
        raise InputError(
            f'{row}: the {name} "{text}" is no number from {ends[0]:g} to {ends[1]:g}.'
        )
    return value
