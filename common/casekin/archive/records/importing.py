"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import batched
from pathlib import Path

from casekin.api.records import WITHIN_DAYS, RecordsImported, Unmatched
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.records.events import Curves
from casekin.archive.records.matching import UNDATED, Known, Matcher
from casekin.archive.records.offers import (
    Attachment,
    Homes,
    Offer,
    Reasons,
    homes_of,
    offers,
    outranked,
)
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
        curves, emptied = Curves(chosen.endpoints), file.fields if replace else set()
        for batch in _batches(offers(file, attachments, curves, reasons)):
            for offer in _store(revision, batch, homes, reasons, curves, orders, emptied):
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
    emptied: set[str],
) -> list[Offer]:
    """Returns what was not outranked by a value that an earlier import had from a nearer row."""
    added, dropped = dict[Cell, Value](), set[Cell]()
    stored = revision.stored({study.patient for study in batch})
    for study, offer in batch.items():
        before = {name: stored.get((study.patient, name), {}) for name in {*offer, *curves.fields}}
        earlier = {name: {} if name in emptied else values for name, values in before.items()}
        own = {name: values[study.id] for name, values in earlier.items() if study.id in values}
        kept = outranked(study, offer, own, homes, curves)
        was = {name: values[study.id].text for name, values in before.items() if study.id in values}
        given = {
            name: text
            for name, (text, _) in offer.items()
            if name not in kept or was.get(name) == text
        }
        nearer = f"the stored {', '.join(sorted(kept & own.keys()))} is nearer to the study's date."
        for name, why in (dict.fromkeys(kept, nearer) | curves.lone(was, given, emptied)).items():
            reasons[offer.pop(name)[1].record.row] = why
        offered = {*offer, *(kept & own.keys())}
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
                has_moved = homes_of(old, study.patient, homes) == {study.id}
                if other != study.id and (has_left or has_moved):
                    dropped.add((other, field))
    moved = revision.write({study.id: study.patient for study in batch}, added, dropped)
    for study in (study for study in batch if study.id in moved):
        for _, one in batch[study].values():
            reasons[one.record.row] = "its study changed during the import. Import it again."
    return [offer for study, offer in batch.items() if offer and study.id not in moved]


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
