"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, groupby
from pathlib import Path
from typing import NamedTuple

from casekin.api.records import WITHIN_DAYS, RecordsImported, Unmatched
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.records.events import Curves
from casekin.archive.records.matching import UNDATED, Known, Matcher
from casekin.archive.records.seals import Seals
from casekin.archive.records.versions import (
    CELL_LENGTH,
    CELLS_AT_ONCE,
    Cell,
    Revision,
    Value,
    revising,
)
from casekin.errors import InputError
from casekin.tabular.dates import DateOrder, Orders, Written, order_of_file
from casekin.tabular.records import Record, RecordFile, read_records

ROWS_AT_ONCE = 2000


class Attachment(NamedTuple):
    study: Known
    days_apart: int
    record: Record

    @property
    def day(self) -> int | None:
        """The row's, if that chose the study."""
        is_dated = self.days_apart != UNDATED and not self.record.accession
        return self.record.day.toordinal() if self.record.day and is_dated else None


Offer = dict[str, tuple[str, Attachment]]  # For one study: by field, a value and its row.
Homes = dict[tuple[int, int | None], int]  # By patient and day, the study that is nearest now.
Reasons = dict[int, str]  # Why a row, or a part of it, was not used.


def import_records(
    archive: Archive,
    path: Path,
    date_column: str | None = None,
    order: DateOrder | None = None,
    within_days: int = WITHIN_DAYS,
    replace: bool = False,
) -> RecordsImported:
    """An empty cell changes nothing. Any fault leaves the archive as it was."""
    reasons, fields, count = Reasons(), dict[str, None](), 0
    chosen = read_settings(archive)
    with (
        revising(archive) as revision,
        read_records(path, date_column, order, chosen.date_fields) as file,
    ):
        orders = Orders(order, order_of_file(order, file.days, chosen.orders_for(file.fields)))
        attachments = sorted(_matched(archive, file.records, within_days, reasons), key=_nearness)
        homes: Homes = {(a.study.patient, a.day): a.study.id for a in attachments if a.day}
        _check_seals(archive, file, attachments)
        cleared = _clear(archive, revision, file) if replace else 0
        curves = Curves(chosen.endpoints)
        for batch in _batches(_offers(file, attachments, curves, reasons)):
            for offer in _store(revision, batch, homes, reasons, curves, orders, replace):
                fields, count = fields | dict.fromkeys(offer), count + 1
        unmatched = [Unmatched(*pair) for pair in sorted(reasons.items())]
        if not (count or cleared):
            first = f" Row {unmatched[0].row}: {unmatched[0].reason}" if unmatched else ""
            raise InputError(f"No row of {path.name} gives a value to a study.{first}")
    return RecordsImported(len(file.records), count, list(fields), unmatched, cleared)


def _matched(
    archive: Archive, records: list[Record], within_days: int, reasons: Reasons
) -> Iterator[Attachment]:
    for start in range(0, len(records), ROWS_AT_ONCE):
        some = records[start : start + ROWS_AT_ONCE]
        matcher = Matcher(archive, some, within_days)
        for record in some:
            try:
                yield Attachment(*matcher.match(record), record)
            except LookupError as error:
                reasons[record.row] = str(error)


def _clear(archive: Archive, revision: Revision, file: RecordFile) -> int:
    """The file's fields, of every patient that it names. Returns how many had a value."""
    if any(record.sealed for record in file.records):
        raise InputError("An export may be older than the records, so it cannot replace them all.")
    cleared = set[tuple[int, str]]()
    for some in batched(file.records, ROWS_AT_ONCE, strict=False):
        matcher, patients = Matcher(archive, some, 0), set()
        for record in some:
            with suppress(LookupError):
                patients.add(matcher.patient_of(record))
        cells = {
            (study, field): patient
            for (patient, field), own in revision.stored(patients).items()
            for study in own
            if field in file.fields
        }
        revision.write({study: patient for (study, _), patient in cells.items()}, {}, cells)
        cleared.update(cells)
    return len(cleared)


def _check_seals(archive: Archive, file: RecordFile, attachments: list[Attachment]) -> None:
    seals = Seals(archive.settings)
    with archive.reading() as db:
        for study, _, record in attachments:
            if record.sealed:
                seals.check(
                    db, f"Row {record.row}", study.id, record.sealed, file.fields_of(record)
                )


def _nearness(attachment: Attachment) -> tuple[int, int]:
    return attachment.study.id, attachment.days_apart


def _offers(
    file: RecordFile, attachments: list[Attachment], curves: Curves, reasons: Reasons
) -> Iterator[tuple[Known, Offer]]:
    """Each field of a study comes from the row that is nearest to its date."""
    for study, own in groupby(attachments, lambda one: one.study):
        offer: Offer = {}
        for one in own:
            for field, value in file.fields_of(one.record).items():
                taken, first = offer.setdefault(field, (value, one))
                if taken == value:
                    continue
                if first.days_apart == one.days_apart:
                    raise InputError(
                        f"Rows {first.record.row} and {one.record.row} give one study different "
                        f"values of {field}. Add a date or accession column, or remove one row."
                    )
                reasons[one.record.row] = f"another row's {field} is nearer to the study's date."
        for event, day in curves.paired:
            if {event.field, day} <= offer.keys() and (told := offer[event.field][1]) != offer[day][
                1
            ]:
                nearer, row = offer.pop(day)
                if own_day := file.fields_of(told.record).get(day):
                    offer[day] = own_day, told
                if own_day != nearer:
                    reasons[row.record.row] = f"its {day} is not that of the {event.field}'s row."
        yield study, offer


def _batches(offers: Iterator[tuple[Known, Offer]]) -> Iterator[dict[Known, Offer]]:
    batch, cells = dict[Known, Offer](), 0
    for study, offer in offers:
        batch[study] = offer
        cells += 1 + len(offer) + sum(len(value) for value, _ in offer.values()) // CELL_LENGTH
        if cells >= CELLS_AT_ONCE:
            yield batch
            batch, cells = {}, 0
    yield batch


def _store(
    revision: Revision,
    batch: dict[Known, Offer],
    homes: Homes,
    reasons: Reasons,
    curves: Curves,
    orders: Orders,
    replace: bool,
) -> list[Offer]:
    """Returns what was not outranked by a value that an earlier import had from a nearer row."""
    added, dropped = dict[Cell, Value](), set[Cell]()
    stored = {} if replace else revision.stored({study.patient for study in batch})
    for study, offer in batch.items():
        earlier = {
            field: stored.get((study.patient, field), {}) for field in {*offer, *curves.fields}
        }
        own = {field: values[study.id] for field, values in earlier.items() if study.id in values}
        offered = [*offer]
        _hold_back(study, offer, own, homes, curves, reasons)
        for field in offered:
            is_undated = False
            if field in offer:
                if (new := _value(study, *offer[field], own.get(field), orders)) is None:
                    continue
                if new != own.get(field):
                    added[study.id, field] = new
                    dropped.update([(study.id, field)] if field in own else [])
                is_undated = new.days_apart == UNDATED
            for other, old in earlier[field].items():
                # An undated value leaves what was the patient's first study.
                has_left = is_undated and old.days_apart == UNDATED
                has_moved = _homes_of(old, study.patient, homes) == {study.id}
                if other != study.id and (has_left or has_moved):
                    dropped.add((other, field))
    moved = revision.write({study.id: study.patient for study in batch}, added, dropped)
    for study in (study for study in batch if study.id in moved):
        for _, one in batch[study].values():
            reasons[one.record.row] = "its study changed during the import. Import it again."
    return [offer for study, offer in batch.items() if offer and study.id not in moved]


def _hold_back(
    study: Known,
    offer: Offer,
    own: dict[str, Value],
    homes: Homes,
    curves: Curves,
    reasons: Reasons,
) -> None:
    """Take from an offer what the study has from a nearer row, and what cannot stand alone."""
    outranked = {
        field: offer[field][0] != old.text
        for field, old in own.items()
        if field in offer and old.days_apart < offer[field][1].days_apart
        if study.id in (_homes_of(old, study.patient, homes) or {study.id})
    }
    dates = curves.dates_of([field for field, differs in outranked.items() if differs])
    why = f"the stored {', '.join(sorted(outranked))} is nearer to the study's date."
    for field in offer.keys() & {*outranked, *dates}:
        reasons[offer.pop(field)[1].record.row] = why
    stored = {field: old.text for field, old in own.items()}
    agreed = {field: stored[field] for field, differs in outranked.items() if not differs}
    given = agreed | {field: value for field, (value, _) in offer.items()}
    for field, why in curves.undated(stored, given).items():
        reasons[offer.pop(field)[1].record.row] = f"{why} Give the date, or import with --replace."


def _value(
    study: Known, text: str, row: Attachment, own: Value | None, orders: Orders
) -> Value | None:
    """None for what an export merely repeats, which must not come to outrank a later import."""
    given, is_exported = Written.in_file(text, orders.evident), bool(row.record.sealed)
    same = own and Written(own.text, own.date_order)
    if same and orders.repeats(text, same, is_exported=is_exported):
        if is_exported:
            return None
        given = same
    return Value(text, row.days_apart, row.day, given.order, study.study_date)


def _homes_of(value: Value, patient: int, homes: Homes) -> set[int]:
    """A scan that came since may be nearer to a value's row than the one that has it."""
    return {homes[patient, day] for day in value.possible_days if (patient, day) in homes}
