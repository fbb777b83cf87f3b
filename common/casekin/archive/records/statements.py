"""Every row of a patient's records is kept. A scan shows the nearest, and outcomes use them all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple

from casekin.archive.records.curves import Curves
from casekin.tabular.dates import DateOrder, Orders, Written

UNDATED = 2**31 - 1  # Days apart, so that any dated row is nearer.
TOO_LATE = UNDATED - 1  # For a scan to show it.
Row = tuple[int, int]  # What a patient's row is known by when it comes again.


class Source(NamedTuple):
    """Where a row lies."""

    study_id: int
    days_apart: int = 0
    day: int = 0  # As `date.toordinal` counts it, if the row's date chose the study.

    @property
    def is_by_accession(self) -> bool:
        return not (self.days_apart or self.day)

    @property
    def is_the_patients(self) -> bool:
        """A dated or undated row passes to a nearer scan that comes later."""
        return bool(self.day) or self.days_apart == UNDATED

    @property
    def row(self) -> Row:
        return (0, self.day) if self.is_the_patients else (self.study_id, self.days_apart)


class Statement(NamedTuple):
    study_id: int
    days_apart: int
    day: int
    field: str
    value: str
    date_order: DateOrder | None
    is_shown: bool = False
    is_corrected: bool = False

    @property
    def source(self) -> Source:
        return Source(self.study_id, self.days_apart, self.day)

    @property
    def key(self) -> tuple[int, int, int, str]:
        return self.study_id, self.days_apart, self.day, self.field

    @property
    def written(self) -> Written:
        return Written(self.value, self.date_order)


class History:
    """One patient's statements, as an import changes them. It takes each row once."""

    def __init__(
        self,
        stored: Iterable[Statement],
        scanned: Mapping[int, date | None],
        curves: Curves,
        orders: Orders,
    ):
        self._curves, self._orders = curves, orders
        self._old, self._new = set(stored), list[Statement]()
        self._shown = defaultdict[int, dict[str, Statement]](dict)
        self._by_row = defaultdict[Row, list[Statement]](list)
        self._corrections = dict[tuple[int, str, str], Source]()
        for one in sorted(self._old, key=lambda one: one.key):
            if one.is_shown:
                self._shown[one.study_id][one.field] = one
            for row in _possible_rows(one, scanned.get(one.study_id)):
                self._by_row[row].append(one)

    def take(
        self, source: Source, cells: Mapping[str, str], *, is_exported: bool = False
    ) -> dict[str, str]:
        """Returns the fields that it leaves, each with the reason if one is due."""
        earlier = {one.field: one for one in self._by_row[source.row]}
        shown = self._shown[source.study_id]
        known = earlier | shown if source.is_by_accession else earlier
        given = {
            name: self._written(text, known.get(name), is_exported) for name, text in cells.items()
        }
        changed = {
            name for name in given if name not in known or known[name].written != given[name]
        }
        left = self._curves.incomplete(known.keys(), given.keys(), changed)
        # What an export merely repeats must not come to outrank a later import.
        taken = (self._curves.with_partners(changed) if is_exported else given.keys()) - left.keys()
        is_repeated = changed.isdisjoint(self._curves.fields & given.keys() or given)
        self._old -= {one for one in self._by_row[source.row] if one.field in taken & given.keys()}
        for name in filter(taken.__contains__, given):
            new = Statement(*source, name, *given[name])
            if (old := earlier.get(name)) and source.days_apart:
                new = new._replace(is_corrected=old.is_corrected and is_repeated)
                if source.days_apart == TOO_LATE > old.days_apart:  # Its import looked farther.
                    new = new._replace(study_id=old.study_id, days_apart=old.days_apart)
            if not source.days_apart and name in shown and shown[name].value != new.value:
                self._corrections[source.study_id, name, shown[name].value] = source
            self._new.append(new)
        return left

    def statements(self) -> set[Statement]:
        """Of equally near rows, a scan shows the one that was imported last."""
        old = sorted(self._old, key=lambda one: (not one.is_shown, one.key))
        every, nearest = set(), set[tuple[int, str]]()
        for one in sorted([*self._new, *map(self._checked, old)], key=lambda one: one.days_apart):
            is_shown = one.days_apart != TOO_LATE and (one.study_id, one.field) not in nearest
            every.add(one._replace(is_shown=is_shown))
            if is_shown:
                nearest.add((one.study_id, one.field))
        return every

    def _written(self, text: str, old: Statement | None, is_exported: bool) -> Written:
        if old and self._orders.repeats(text, old.written, is_exported=is_exported):
            return old.written
        return Written.in_file(text, self._orders.evident)

    def _checked(self, one: Statement) -> Statement:
        """An accession corrects what its scan showed, and so does a date that is as near."""
        source = self._corrections.get((one.study_id, one.field, one.value))
        is_corrected = source and (source.is_by_accession or not one.days_apart)
        return one._replace(is_corrected=True) if is_corrected else one


def _possible_rows(one: Statement, scanned: date | None) -> list[Row]:
    """Release 0.1.0 kept only how far apart a row and its scan were."""
    rows = [one.source.row]
    if scanned and not one.day and 0 < one.days_apart < TOO_LATE:
        rows += [(0, scanned.toordinal() + sign * one.days_apart) for sign in (-1, 1)]
    return rows
