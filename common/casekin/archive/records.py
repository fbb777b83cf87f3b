"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select

from casekin.archive.database import Archive, put
from casekin.archive.fields import touch_records
from casekin.archive.matching import UNDATED, Known, Matcher
from casekin.archive.tables import records, studies
from casekin.errors import InputError
from casekin.tabular.dates import DateOrder
from casekin.tabular.records import Record, read_records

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


class Claim(NamedTuple):
    study: Known
    days_apart: int
    record: Record


Claims = dict[tuple[int, str], Claim]  # By study and field.
Reasons = dict[int, str]  # Why a row, or a part of it, was not used.


def import_records(
    archive: Archive,
    path: Path,
    date_column: str | None = None,
    order: DateOrder | None = None,
    within_days: int = WITHIN_DAYS,
) -> Outcome:
    """An empty cell changes nothing. Any fault in the file leaves the archive as it was."""
    rows, reasons = read_records(path, date_column, order), Reasons()
    claims = _nearest(_matched(rows, Matcher(archive, within_days), reasons), reasons)
    with archive.writing() as db:
        _yield_to_stored(db, claims, reasons)
        unmatched = [Unmatched(*pair) for pair in sorted(reasons.items())]
        if not claims:
            first = f" Row {unmatched[0].row}: {unmatched[0].reason}" if unmatched else ""
            raise InputError(f"No row of {path.name} gives a value to a study.{first}")
        _store(db, claims)
    fields = list(dict.fromkeys(field for _, field in claims))
    return Outcome(len(rows), len({study for study, _ in claims}), fields, unmatched)


def _matched(rows: list[Record], matcher: Matcher, reasons: Reasons) -> list[Claim]:
    claims = []
    for record in rows:
        try:
            claims.append(Claim(*matcher.match(record), record))
        except LookupError as error:
            reasons[record.row] = str(error)
    return claims


def _nearest(claims: list[Claim], reasons: Reasons) -> Claims:
    """Each field of a study comes from the row that is nearest to its date."""
    nearest: Claims = {}
    for claim in sorted(claims, key=lambda one: one.days_apart):
        for field, value in claim.record.fields.items():
            first = nearest.setdefault((claim.study.id, field), claim)
            if first.record.fields[field] == value:
                continue
            if first.days_apart == claim.days_apart:
                raise InputError(
                    f"Rows {first.record.row} and {claim.record.row} give one study different "
                    f"values of {field}. Add a date or accession column, or remove one row."
                )
            reasons[claim.record.row] = f"another row's {field} is nearer to the study's date."
    return nearest


def _yield_to_stored(db: Connection, claims: Claims, reasons: Reasons) -> None:
    """Drop the claims on values that an earlier import had from a nearer row."""
    if not claims:
        return
    farthest = max(claim.days_apart for claim in claims.values())
    rivals = select(*records.c["study_id", "field", "days_apart"]).where(
        records.c.field.in_({field for _, field in claims}), records.c.days_apart < farthest
    )
    for study, field, days_apart in db.execute(rivals):
        if (claim := claims.get((study, field))) and days_apart < claim.days_apart:
            reasons[claim.record.row] = f"the stored {field} is nearer to the study's date."
            del claims[study, field]


def _store(db: Connection, claims: Claims) -> None:
    # An undated value leaves what was the patient's first study, if an earlier one has arrived.
    moving = [
        {"whose": claim.study.patient, "name": field}
        for (_, field), claim in claims.items()
        if claim.days_apart == UNDATED
    ]
    if moving:
        theirs = select(studies.c.id).where(studies.c.patient == bindparam("whose"))
        undated = records.c.field == bindparam("name"), records.c.days_apart == UNDATED
        db.execute(delete(records).where(*undated, records.c.study_id.in_(theirs)), moving)
    rows = [
        {"study_id": study, "field": field, "value": record.fields[field], "days_apart": days}
        for (study, field), (_, days, record) in claims.items()
    ]
    put(db, records, rows)
    touch_records(db)
