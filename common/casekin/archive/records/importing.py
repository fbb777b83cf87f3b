"""Labels, clinical fields and reports, each attached to the one study that it describes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import batched, groupby
from pathlib import Path
from typing import NamedTuple

from casekin.api.records import WITHIN_DAYS, RecordsImported, Unmatched
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.records.curves import Curves
from casekin.archive.records.entries import Entries, Joined, Reasons, entries_of
from casekin.archive.records.matching import Matcher, OtherColumnError
from casekin.archive.records.passing import clear_waiting
from casekin.archive.records.seals import Seals
from casekin.archive.records.statements import TOO_LATE, History, Provenance, Statement
from casekin.archive.records.versions import CELL_LENGTH, CELLS_AT_ONCE, Revision, revising
from casekin.errors import InputError
from casekin.tabular.dates import DateOrder, Orders, order_of_file
from casekin.tabular.records import Record, RecordFile, read_records
from casekin.wording import listed

ROWS_AT_ONCE = 2000
FOR_OUTCOMES = "It counts only towards outcomes."


class Attachment(NamedTuple):
    patient: int
    source: Provenance
    record: Record


def import_records(
    archive: Archive,
    path: Path,
    date_column: str | None = None,
    order: DateOrder | None = None,
    within_days: int = WITHIN_DAYS,
    replace: bool = False,
) -> RecordsImported:
    """An empty cell changes nothing. Any fault leaves the archive as it was."""
    reasons, fields, studies = Reasons(), dict[str, None](), set[int]()
    chosen = read_settings(archive)
    curves, seals = Curves(chosen.endpoints), Seals(archive.settings)
    with (
        revising(archive) as revision,
        read_records(path, date_column, order, chosen.date_fields, curves.fields) as file,
    ):
        orders = Orders(order, order_of_file(order, file.days, chosen.orders_for(file.fields)))
        matched = _matched(archive, file.records, within_days, reasons, replace)
        attachments = sorted(matched, key=lambda one: (one.patient, one.source))
        _check_seals(archive, seals, file, attachments)
        cleared = _clear(archive, revision, file, curves) if replace else 0
        for batch in _batches(file, attachments, seals, curves, reasons):
            for study, names in _store(revision, batch, reasons, curves, orders):
                fields |= dict.fromkeys(names)
                studies.add(study)
        unmatched = [Unmatched(*pair) for pair in sorted(reasons.items())]
        if not (studies or cleared):
            first = f" Row {unmatched[0].row}: {unmatched[0].reason}" if unmatched else ""
            raise InputError(f"No row of {path.name} gives a value to a study.{first}")
    return RecordsImported(len(file.records), len(studies), list(fields), unmatched, cleared)


def _matched(
    archive: Archive, records: list[Record], within_days: int, reasons: Reasons, replace: bool
) -> Iterator[Attachment]:
    for some in batched(records, ROWS_AT_ONCE, strict=False):
        matcher = Matcher(archive, some, within_days)
        for record in some:
            try:
                patient, source = matcher.match(record)
            except LookupError as error:
                if replace and isinstance(error, OtherColumnError):  # It would only clear.
                    raise InputError(f"Row {record.row}: {error}") from None
                reasons[record.row] = str(error)
                continue
            if source.days_apart == TOO_LATE:
                reasons[record.row] = f"{matcher.too_far} {FOR_OUTCOMES}"
            yield Attachment(patient, source, record)


def _clear(archive: Archive, revision: Revision, file: RecordFile, curves: Curves) -> int:
    """The file's fields, of every patient that it names. Returns how many values they had."""
    if any(record.sealed for record in file.records):
        raise InputError("An export may be older than the records, so it cannot replace them all.")
    for group in curves.groups:
        if group & file.fields and group - file.fields:
            raise InputError(
                f"A survival curve's {listed(sorted(group))} can only be replaced together."
            )
    cleared, named = 0, set[int]()
    revision.last_steps.append(partial(clear_waiting, whose=named, fields=file.fields))
    for some in batched(file.records, ROWS_AT_ONCE, strict=False):
        matcher, patients = Matcher(archive, some, 0), set()
        for record in some:
            with suppress(LookupError):
                patients.add((study := matcher.a_study_of(record)).patient)
                if study.lacks_issuer:
                    raise InputError(
                        f"Row {record.row} names study {study.id}, which is held. Say whose it is "
                        "before you replace its patient's records."
                    )
        named |= patients
        stored, _ = revision.stored(patients, file.fields)
        whose = {one.study_id: patient for patient, own in stored.items() for one in own}
        revision.write(whose, (), dropped := set[Statement]().union(*stored.values()))
        cleared += len(dropped)
    return cleared


def _check_seals(
    archive: Archive, seals: Seals, file: RecordFile, attachments: list[Attachment]
) -> None:
    with archive.reading() as db:
        for _, source, record in attachments:
            if record.sealed:
                given = file.fields_of(record)
                seals.check(db, f"Row {record.row}", source.study_id, record.sealed, given)


def _batches(
    file: RecordFile, attachments: list[Attachment], seals: Seals, curves: Curves, reasons: Reasons
) -> Iterator[dict[int, Entries]]:
    """By patient."""
    batch, cells = dict[int, Entries](), 0
    for patient, own in groupby(attachments, lambda one: one.patient):
        batch[patient] = entries_of(file, [one[1:] for one in own], seals, curves, reasons)
        texts = [text for entry in batch[patient].values() for text in entry.cells.values()]
        cells += 1 + len(texts) + sum(map(len, texts)) // CELL_LENGTH
        if cells >= CELLS_AT_ONCE:
            yield batch
            batch, cells = {}, 0
    yield batch


def _store(
    revision: Revision, batch: dict[int, Entries], reasons: Reasons, curves: Curves, orders: Orders
) -> Iterator[tuple[int, list[str]]]:
    """Yields the study of each entry that was taken, with its fields."""
    entries = [(source, entry) for own in batch.values() for source, entry in own.items()]
    names = curves.fields.union(*(entry.cells for _, entry in entries))
    stored, scanned = revision.stored(batch.keys(), names)
    before, after, whose = set[Statement](), set[Statement](), dict[int, int]()
    for patient, own in batch.items():
        history = History(stored[patient], scanned, curves, orders)
        for source, (cells, numbers, exporter, rows) in own.items():
            for name, why in history.take(source, cells, rows, exporter=exporter).items():
                del cells[name]
                reasons.update({numbers[name]: why} if why else {})
        for source, (_, numbers, exporter, _) in own.items():
            for name, why in history.unheeded(source, is_exported=bool(exporter)).items():
                reasons.setdefault(numbers[name], why)
        before |= stored[patient]
        after |= history.statements()
        whose |= {one.study_id: patient for one in stored[patient]}
        whose |= {source.study_id: patient for source in own}
    moved = revision.write(whose, after - before, before - after)
    _remark(entries, after, reasons)
    for source, entry in entries:
        if source.study_id in moved:
            why = "its study changed during the import. Import it again."
            reasons.update(dict.fromkeys(entry.numbers.values(), why))
        elif entry.cells:
            yield source.study_id, [*entry.cells]


def _remark(
    entries: list[tuple[Provenance, Joined]], stored: set[Statement], reasons: Reasons
) -> None:
    """On each value that its scan does not show."""
    shown = {(one.study_id, one.field): one for one in stored if one.is_shown}
    for source, (cells, numbers, *_) in entries:
        for name, text in cells.items():
            other = shown.get((source.study_id, name))
            if other and other.value != text and other.days_apart < source.days_apart:
                why = f"another row's {name} is nearer to the study's date. {FOR_OUTCOMES}"
                reasons.setdefault(numbers[name], why)
