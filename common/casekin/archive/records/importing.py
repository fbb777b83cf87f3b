"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, groupby
from pathlib import Path
from typing import NamedTuple

from casekin.api.outcomes import Endpoint
from casekin.api.records import WITHIN_DAYS, RecordsImported, Unmatched
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.records.matching import UNDATED, Known, Matcher
from casekin.archive.records.seals import Seals
from casekin.archive.records.versions import CELL_LENGTH, CELLS_AT_ONCE, Revision, Value, revising
from casekin.errors import InputError
from casekin.tabular.conditions import Condition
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
    curves = read_settings(archive)
    with (
        revising(archive) as revision,
        read_records(path, date_column, order, curves.date_fields) as file,
    ):
        orders = Orders(order, order_of_file(order, file.days, curves.orders_for(file.fields)))
        attachments = sorted(_matched(archive, file.records, within_days, reasons), key=_nearness)
        homes: Homes = {(a.study.patient, a.day): a.study.id for a in attachments if a.day}
        _check_seals(archive, file, attachments)
        cleared = _clear(archive, revision, file) if replace else 0
        for batch in _batches(_offers(file, attachments, reasons)):
            for curve in () if replace else curves.endpoints:
                if curve.event_date == curve.last_date and curve.last_date in file.fields:
                    _hold_undated_events(revision, batch, curve, reasons)
            for offer in _store(revision, batch, homes, reasons, orders, replace):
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
    file: RecordFile, attachments: list[Attachment], reasons: Reasons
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


def _hold_undated_events(
    revision: Revision, batch: dict[Known, Offer], curve: Endpoint, reasons: Reasons
) -> None:
    """The stored day of a visit would become that of the death."""
    event = Condition.parse(curve.event)
    undated = [s for s, own in batch.items() if event.field in own and curve.last_date not in own]
    stored = revision.stored({study.patient for study in undated})
    for study in undated:
        value, one = batch[study][event.field]
        before = stored[study.patient, event.field].get(study.id)
        if before and study.id in stored[study.patient, curve.last_date]:
            with suppress(InputError):  # The curve reports a value that cannot be judged.
                if event.holds(value) and not event.holds(before.text):
                    del batch[study][event.field]
                    reasons[one.record.row] = (
                        f"its {event.field} has no {curve.last_date}, and the stored one is from "
                        "before that event. Give the date, or import with --replace."
                    )


def _store(
    revision: Revision,
    batch: dict[Known, Offer],
    homes: Homes,
    reasons: Reasons,
    orders: Orders,
    replace: bool,
) -> list[Offer]:
    """Returns what was not outranked by a value that an earlier import had from a nearer row."""
    added, dropped = dict[tuple[int, str], Value](), set[tuple[int, str]]()
    outranked = defaultdict[int, list[str]](list)  # Fields, by row.
    stored = {} if replace else revision.stored({study.patient for study in batch})
    for study, offer in batch.items():
        for field, (value, one) in list(offer.items()):
            earlier = stored.get((study.patient, field), {})
            own = earlier.get(study.id)
            given, is_exported = Written.in_file(value, orders.evident), bool(one.record.sealed)
            same = own and Written(own.text, own.date_order)
            if same and orders.repeats(value, same, is_exported=is_exported):
                if is_exported:
                    continue  # It must not come to outrank a later import.
                given = same
            # A scan that came since may be nearer to a value's row than the one that has it.
            belongs = {s: _homes_of(v, study.patient, homes) or {s} for s, v in earlier.items()}
            new = Value(value, one.days_apart, one.day, given.order, study.study_date)
            if own and study.id in belongs[study.id] and own.days_apart < one.days_apart:
                outranked[one.record.row].append(field)
                del offer[field]
            elif own != new:
                added[study.id, field] = new
                dropped.update([(study.id, field)] if own else [])
            for other, old in earlier.items():
                # An undated value leaves what was the patient's first study.
                is_undated = field in offer and old.days_apart == one.days_apart == UNDATED
                if other != study.id and (is_undated or belongs[other] == {study.id}):
                    dropped.add((other, field))
    for row, fields in outranked.items():
        reasons[row] = f"the stored {', '.join(fields)} is nearer to the study's date."
    moved = revision.write({study.id: study.patient for study in batch}, added, dropped)
    for study in (study for study in batch if study.id in moved):
        for _, one in batch[study].values():
            reasons[one.record.row] = "its study changed during the import. Import it again."
    return [offer for study, offer in batch.items() if offer and study.id not in moved]


def _homes_of(value: Value, patient: int, homes: Homes) -> set[int]:
    return {homes[patient, day] for day in value.possible_days if (patient, day) in homes}
