"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import batched
from pathlib import Path

from casekin.api.records import WITHIN_DAYS, RecordsImported, Unmatched
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.records.events import Curves
from casekin.archive.records.matching import Known, Matcher
from casekin.archive.records.offers import (
    Attachment,
    Homes,
    Offer,
    Reasons,
    leaves_for,
    offers,
    outranked,
    texts_of,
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
from casekin.wording import listed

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
        curves = Curves(chosen.endpoints)
        cleared = _clear(archive, revision, file, curves) if replace else 0
        for batch in _batches(offers(file, attachments, curves, reasons)):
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


def _clear(archive: Archive, revision: Revision, file: RecordFile, curves: Curves) -> int:
    """The file's fields, of every patient that it names. Returns how many had a value."""
    if any(record.sealed for record in file.records):
        raise InputError("An export may be older than the records, so it cannot replace them all.")
    for group in curves.groups:
        if group & file.fields and group - file.fields:
            raise InputError(
                f"A survival curve's {listed(sorted(group))} can only be replaced together."
            )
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
    replace: bool,
) -> list[Offer]:
    """Returns what was not outranked by a value that an earlier import had from a nearer row."""
    added, dropped = dict[Cell, Value](), set[Cell]()
    stored = {} if replace else revision.stored({study.patient for study in batch})
    for study, offer in batch.items():
        earlier = {name: stored.get((study.patient, name), {}) for name in {*offer, *curves.fields}}
        own = {name: values[study.id] for name, values in earlier.items() if study.id in values}
        leaving = {
            (other, name)
            for name, (_, row) in offer.items()
            for other, old in earlier[name].items()
            if other != study.id and leaves_for(study, old, row, homes)
        }
        sources = [*(other for other, name in leaving if name in curves.fields), study.id]
        was = {
            name: earlier[name][one].text
            for one in sources
            for name in curves.fields
            if one in earlier[name]
        }
        lone = curves.incomplete(was, texts_of(offer))
        rest = {name: offer[name] for name in offer.keys() - lone.keys()}
        kept = outranked(study, rest, own, homes, curves)
        names = listed(sorted(kept & own.keys()))
        nearer = f"the stored {names} is nearer to the study's date, or tells of an event."
        for name, why in (held := dict.fromkeys(kept, nearer) | lone).items():
            row = offer.pop(name)[1].record.row
            reasons.update({row: why} if why else {})
        staying = held.keys() & curves.fields  # An event holds with whichever scan has it.
        taken = curves.met_in(texts_of(offer))
        days = {name: one.day for name, (_, one) in offer.items()}
        if any(
            curves.met_in({name: old.text}) - taken
            for other, name in leaving
            if (old := earlier[name][other]).day != days.get(name)  # Its own row may take it back.
        ):
            staying |= curves.fields
        for name, (text, one) in offer.items():
            if (new := _value(study, text, one, own.get(name), orders)) is None:
                staying.add(name)
            elif new != own.get(name):
                added[study.id, name] = new
                dropped.update([(study.id, name)] if name in own else [])
        dropped.update(cell for cell in leaving if cell[1] not in staying)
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
