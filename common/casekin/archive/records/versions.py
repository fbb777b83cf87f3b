"""Change many records at one moment, in transactions so short that no search waits for them.

New values are written beside the old, and count only once the whole revision is complete.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select, update

from casekin.archive.db.database import Archive
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import record_versions, records, state, studies
from casekin.archive.records.fields import touch_records
from casekin.tabular.dates import DateOrder

CELLS_AT_ONCE = 4000
CELL_LENGTH = 250  # A longer text counts as several cells.
Cell = tuple[int, str]  # A study and a field.


class Value(NamedTuple):
    text: str
    days_apart: int
    day: int | None  # Of the row, if that chose the study.
    date_order: DateOrder | None
    scanned: date | None

    @property
    def possible_days(self) -> list[int]:
        """Release 0.1.0 kept only how far apart the two were."""
        if self.day or not (self.scanned and self.days_apart):
            return [self.day] if self.day else []
        return [self.scanned.toordinal() + sign * self.days_apart for sign in (-1, 1)]


class Revision:
    def __init__(self, archive: Archive, number: int):
        self._archive, self._number = archive, number

    def stored(self, patients: Collection[int]) -> dict[Cell, dict[int, Value]]:
        """By patient and field, and then by study."""
        own = select(studies.c.patient, records, studies.c.study_date)
        own = own.join_from(studies, records, records.c.study_id == studies.c.id)
        found: dict[Cell, dict[int, Value]] = defaultdict(dict)
        with self._archive.reading() as db:
            for patient, study, field, *value in db.execute(
                own.where(studies.c.patient.in_(patients))
            ):
                found[patient, field][study] = Value(*value)
        return found

    def write(
        self, patient_of: dict[int, int], added: dict[Cell, Value], dropped: Collection[Cell]
    ) -> set[int]:
        """Returns the studies that have been erased or are another patient's, and so are left."""
        whose = select(studies.c.id, studies.c.patient).where(studies.c.id.in_(patient_of))
        earlier = update(record_versions).where(
            record_versions.c.study_id == bindparam("study"),
            record_versions.c.field == bindparam("name"),
            record_versions.c.added_by < self._number,
        )
        with self._archive.writing() as db:
            now = dict(db.execute(whose.with_for_update(read=True)).all())
            moved = {study for study, patient in patient_of.items() if now.get(study) != patient}
            if old := [{"study": s, "name": field} for s, field in dropped if s not in moved]:
                db.execute(earlier.values(replaced_by=self._number), old)
            if new := [
                {"study_id": s, "field": field, "value": text, "days_apart": apart, "day": day}
                | {"date_order": order}
                for (s, field), (text, apart, day, order, _) in added.items()
                if s not in moved
            ]:
                db.execute(insert(record_versions).values(added_by=self._number), new)
        return moved


@contextmanager
def revising(archive: Archive) -> Iterator[Revision]:
    """If the block fails, or the process dies, nothing that it wrote is ever seen."""
    with holding(archive, Lock.RECORDS):
        number = _tidy(archive) + 1
        try:
            yield Revision(archive, number)
            with archive.writing() as db:
                db.execute(update(state).values(records_import=number))
                touch_records(db)
        finally:
            _tidy(archive)


def _tidy(archive: Archive) -> int:
    """Delete replaced values, and undo what was never completed. Returns the last revision."""
    versions = record_versions.c
    with archive.reading() as db:
        last: int = db.scalars(select(state.c.records_import)).one()
        untidy = (versions.added_by > last) | versions.replaced_by.is_not(None)
        size = func.count() + func.sum(func.length(versions.value)) // CELL_LENGTH
        counts = select(versions.study_id, size).where(untidy).group_by(versions.study_id)
        batches, cells = defaultdict(list), 0
        for study, count in db.execute(counts):
            batches[(cells := cells + count) // CELLS_AT_ONCE].append(study)
    for batch in batches.values():
        own = versions.study_id.in_(batch)
        with archive.writing() as db:
            is_void = (versions.added_by > last) | (versions.replaced_by <= last)
            db.execute(delete(record_versions).where(own, is_void))
            db.execute(update(record_versions).where(own, untidy).values(replaced_by=None))
    return last
