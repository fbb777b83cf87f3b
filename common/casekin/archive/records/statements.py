"""Every row of a patient's records is kept. A scan shows the nearest, and outcomes use them all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple
from zlib import crc32

from casekin.archive.records.curves import Curves
from casekin.tabular.cells import is_empty
from casekin.tabular.dates import DateOrder, Orders, Written

UNDATED = 2**31 - 1  # Days apart, so that any dated row is nearer.
TOO_LATE = UNDATED - 1  # For a scan to show it.
NO_DAY = 1  # An undated row's, which comes before every other.
LOST_DAY = -1  # Release 0.1.0 kept only how far apart a row and its scan were.
EDIT = "*"  # The layout of an export's cell, when the cells beside it were not taken.
FOREIGN = "!"  # That of another archive's export. It lacks later rows, so it is no outcome.
UPGRADED = "_"  # Begins the layout of what 0.1.0 stored.
Exporter = Literal["this", "another"]  # Which archive a row was exported from.
Row = tuple[int, int]  # What a patient's row is known by when it comes again.


class Provenance(NamedTuple):
    """Where a row lies."""

    study_id: int
    days_apart: int = 0
    day: int = 0  # As `date.toordinal` counts it, if the row names a patient and no accession.

    @property
    def is_by_accession(self) -> bool:
        return not self.days_apart and self.day < NO_DAY

    @property
    def row(self) -> Row:
        """A patient's row passes to a nearer scan that comes later."""
        return (0, self.day) if self.day >= NO_DAY else (self.study_id, self.days_apart)


class Statement(NamedTuple):
    study_id: int
    days_apart: int
    day: int
    field: str
    value: str
    date_order: DateOrder | None
    is_shown: bool = False
    # A hash for each set of fields that it came with. Two values share one only if they came
    # together, which a curve that is defined later must know of an event and its date.
    layouts: str = ""

    @property
    def source(self) -> Provenance:
        return Provenance(self.study_id, self.days_apart, self.day)

    @property
    def key(self) -> tuple[int, int, int, str]:
        return self.study_id, self.days_apart, self.day, self.field

    @property
    def written(self) -> Written:
        return Written(self.value, self.date_order)


def date_of(day: int) -> date | None:
    return date.fromordinal(day) if day > NO_DAY else None


def _remoteness(one: Statement) -> tuple[bool, int]:
    """Release 0.1.0 stored such cells as NA, which must hide no value."""
    return one.layouts.startswith(UPGRADED) and is_empty(one.value), one.days_apart


def with_shown(old: Iterable[Statement], new: Iterable[Statement] = ()) -> set[Statement]:
    """Of equally near rows, a scan shows the one that was imported last."""
    ranked = [*new, *sorted(old, key=lambda one: (not one.is_shown, one.key))]
    every, nearest = set(), set[tuple[int, str]]()
    for one in sorted(ranked, key=_remoteness):
        is_shown = one.days_apart != TOO_LATE and (one.study_id, one.field) not in nearest
        every.add(one if one.is_shown == is_shown else one._replace(is_shown=is_shown))
        if is_shown:
            nearest.add((one.study_id, one.field))
    return every


def _why_it_counts(field: str, source: Provenance) -> str:
    row = "undated row" if source.day == NO_DAY else f"row for study {source.study_id}"
    row = f"row of {day}" if (day := date_of(source.day)) else row
    return (
        f"the {field} in the patient's stored {row} still counts for curves. "
        "To change it, correct that row and import it again."
    )


class History:
    """One patient's statements, as an import changes them. It takes each row once."""

    def __init__(
        self,
        stored: Iterable[Statement],
        scanned: Mapping[int, date | None],
        curves: Curves,
        orders: Orders,
    ):
        self._scanned, self._curves, self._orders = scanned, curves, orders
        self._old, self._new = set(stored), list[Statement]()
        self._taken = dict[Provenance, dict[str, Written]]()
        self._by_row = defaultdict[Row, list[Statement]](list)
        self._shown = defaultdict[int, dict[str, Statement]](dict)
        for one in sorted(self._old, key=lambda one: one.key):
            if one.is_shown:
                self._shown[one.study_id][one.field] = one
            for row in self._possible_rows(one):
                self._by_row[row].append(one)

    def take(
        self,
        source: Provenance,
        cells: Mapping[str, str],
        rows: Iterable[Mapping[str, str]],
        *,
        exporter: Exporter | None,
    ) -> dict[str, str]:
        """Returns the fields that it leaves, each with the reason if one is due.

        The `rows` are those that the cells were joined from.
        """
        olds, is_exported = self._stored_as(source, cells), bool(exporter)
        earlier = {one.field: one for one in olds}
        known = earlier | self._shown[source.study_id] if source.is_by_accession else earlier
        given = {
            name: self._written(text, known.get(name), is_exported) for name, text in cells.items()
        }
        changed = {
            name for name in given if name not in known or known[name].written != given[name]
        }
        if not exporter:
            changed |= {name for name in given.keys() & known if known[name].layouts == FOREIGN}
        left = self._curves.incomplete(known.keys(), given.keys(), changed)
        # What an export merely repeats must not come to outrank a later import.
        taken = self._curves.with_partners(changed) if is_exported else given.keys()
        taken = (taken & given.keys()) - left.keys()
        if exporter == "another":
            own = {name for name, one in earlier.items() if one.layouts != FOREIGN}
            taken -= self._curves.with_partners(own)
        self._old -= {one for one in olds if one.field in taken}
        self._taken[source] = {name: given[name] for name in taken}
        is_edit = is_exported and len(taken) < len(given)
        together = _layouts(rows, {name: cells[name] for name in taken})
        for name in taken:
            layout = together[name] + f" {EDIT}" * (is_edit and name not in self._curves.fields)
            place, layouts = source, FOREIGN if exporter == "another" else layout
            if old := earlier.get(name):
                if old.layouts not in (layout, FOREIGN) and old.written == given[name]:
                    layouts = " ".join(sorted({*old.layouts.split(), *layout.split()}))
                if source.days_apart == TOO_LATE and self._was_sought_farther(old):
                    place = old.source
            self._new.append(Statement(*place, name, *given[name], True, layouts))
        return left

    def unheeded(self, source: Provenance, *, is_exported: bool) -> dict[str, str]:
        """Why a row that was taken, and perhaps meant as a correction, may not change a curve."""
        found, new = dict[str, str](), self._taken[source]
        if source.days_apart or self._curves.fields.isdisjoint(new):
            return found
        rows = defaultdict[Provenance, dict[str, Written]](dict)
        for one in sorted(self._old, key=lambda one: one.key):
            if one.layouts != FOREIGN:
                rows[one.source][one.field] = one.written
        shown = self._shown[source.study_id]
        for other, old in rows.items():
            is_event = self._curves.has_event(old) and not is_exported
            for name in self._curves.prevailing(old, new):
                if is_event or (name in shown and shown[name].written == old[name]):
                    found.setdefault(name, _why_it_counts(name, other))
        return found

    def statements(self) -> set[Statement]:
        return with_shown(self._old, self._new)

    def _stored_as(self, source: Provenance, cells: Mapping[str, str]) -> list[Statement]:
        """A row whose day is guessed may be another scan's, unless some of its values agree.

        One of the scan's own day may be an accession's, so it keeps its event.
        """
        stored = self._by_row[source.row]
        upgraded = (one for one in stored if one.day == LOST_DAY)
        if not (guessed := [one for one in upgraded if one.source.row != source.row]):
            return stored
        agreeing = {one.study_id for one in guessed if cells.get(one.field) == one.value}
        others = {one for one in guessed if one.study_id not in (source.study_id, *agreeing)}
        same_day, events_in = [one for one in guessed if not one.days_apart], self._curves.events_in
        if any(
            events_in(one.field, cells.get(one.field, one.value)) < events_in(one.field, one.value)
            for one in same_day
        ):
            others.update(same_day)
        return [one for one in stored if one not in others]

    def _written(self, text: str, old: Statement | None, is_exported: bool) -> Written:
        if old and self._orders.repeats(text, old.written, is_exported=is_exported):
            return old.written
        return Written.in_file(text, self._orders.evident)

    def _was_sought_farther(self, one: Statement) -> bool:
        """By its own import, and its study's date has not changed since."""
        scanned = self._scanned.get(one.study_id)
        return bool(scanned and abs(one.day - scanned.toordinal()) == one.days_apart)

    def _possible_rows(self, one: Statement) -> set[Row]:
        rows = {one.source.row}
        if one.day == LOST_DAY and (scanned := self._scanned.get(one.study_id)):
            rows |= {(0, scanned.toordinal() + sign * one.days_apart) for sign in (-1, 1)}
        return rows


def _layouts(rows: Iterable[Mapping[str, str]], kept: Mapping[str, str]) -> dict[str, str]:
    """For each kept cell, those of the rows that gave it."""
    found = dict[str, str]()
    for row in rows:
        names = tuple(sorted(name for name, text in row.items() if kept.get(name) == text))
        layout = _layout(names)
        for name in names:
            if layout not in (before := found.get(name, "")):
                found[name] = f"{before} {layout}".lstrip()
    return found


@lru_cache(1024)
def _layout(fields: tuple[str, ...]) -> str:
    return f"{crc32(' '.join(fields).encode()):x}"
