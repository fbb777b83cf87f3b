"""Change many records at one moment, in transactions so short that no search waits for them.

New values are written beside the old, and count only once the whole revision is complete.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date

from sqlalchemy import Connection, bindparam, delete, func, select, update

from casekin.archive.db.database import Archive, insert_plain
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import record_versions, state, studies
from casekin.archive.records.fields import touch_records
from casekin.archive.records.statements import Statement

CELLS_AT_ONCE = 4000
CELL_LENGTH = 250  # A longer text counts as several cells.
_KEY = ("study_id", "days_apart", "day", "field")
_IS_THE_ONE = [record_versions.c[name] == bindparam(f"its_{name}") for name in _KEY]


class Revision:
    def __init__(self, archive: Archive, number: int):
        self._archive, self._number = archive, number
        self.last_steps = list[Callable[[Connection], None]]()  # Taken as it comes to count.

    def stored(
        self, patients: Collection[int], fields: Collection[str]
    ) -> tuple[dict[int, set[Statement]], dict[int, date | None]]:
        """By patient, those that this revision has left so far. Then their studies' dates."""
        versions = record_versions.c
        own = select(studies.c.patient, studies.c.study_date, *versions[Statement._fields])
        own = own.join_from(studies, record_versions).where(
            studies.c.patient.in_(patients),
            (versions.field + "").in_(fields),  # Its index would read every patient's.
            versions.replaced_by.is_(None),
        )
        found, scanned = defaultdict(set), {}
        with self._archive.reading() as db:
            for patient, day, *rest in db.execute(own).all():
                found[patient].add(one := Statement(*rest))
                scanned[one.study_id] = day
        return found, scanned

    def write(
        self,
        patient_of: dict[int, int],
        added: Collection[Statement],
        dropped: Collection[Statement],
    ) -> set[int]:
        """Returns the studies of each patient who has lost one meanwhile. They are left."""
        whose = select(studies.c.id, studies.c.patient).where(studies.c.id.in_(patient_of))
        earlier = update(record_versions).where(*_IS_THE_ONE).values(replaced_by=self._number)
        with self._archive.writing() as db:
            now = dict(db.execute(whose.with_for_update(read=True)).all())
            changed = {
                patient for study, patient in patient_of.items() if now.get(study) != patient
            }
            moved = {study for study, patient in patient_of.items() if patient in changed}
            if old := [_key_of(one) for one in dropped if one.study_id not in moved]:
                db.execute(earlier, old)
            add_statements(db, [one for one in added if one.study_id not in moved], self._number)
        return moved


def add_statements(db: Connection, added: Collection[Statement], revision: int = 0) -> None:
    """Without a revision they count at once."""
    rows = [(*one, revision) for one in sorted(added, key=lambda one: one.key)]
    insert_plain(db, record_versions, (*Statement._fields, "added_by"), rows)


def replace_statements(db: Connection, before: set[Statement], after: set[Statement]) -> None:
    if dropped := before - after:
        db.execute(delete(record_versions).where(*_IS_THE_ONE), [*map(_key_of, dropped)])
    add_statements(db, after - before)


def _key_of(one: Statement) -> dict[str, object]:
    return {f"its_{name}": value for name, value in zip(_KEY, one.key, strict=True)}


@contextmanager
def revising(archive: Archive) -> Iterator[Revision]:
    """If the block fails, or the process dies, nothing that it wrote is ever seen."""
    with holding(archive, Lock.RECORDS):
        number = _tidy(archive) + 1
        try:
            yield (revision := Revision(archive, number))
            with archive.writing() as db:
                for step in revision.last_steps:
                    step(db)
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
