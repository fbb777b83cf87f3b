"""Every patient's outcomes, in arrays that are indexed by the patient's number."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from casekin.api.outcomes import Endpoint, OutcomeSettings
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import statements, studies
from casekin.archive.records.statements import EDIT, NO_DAY, TOO_LATE, Provenance, Row
from casekin.arrays import Floats, Integers, Mask
from casekin.errors import InputError
from casekin.tabular.cells import inert
from casekin.tabular.conditions import Condition
from casekin.tabular.dates import Written, evident_order, order_of, read_dates
from casekin.tabular.labels import first_spellings
from casekin.tabular.studies import MEASURED

DAYS_A_MONTH = 30.44
_VALUES = select(
    *studies.c["patient", "study_date"],
    *statements.c["study_id", "days_apart", "day", "value", "date_order", "layouts"],
).where(statements.c.study_id == studies.c.id)
UNSAID = ("unknown", "not known", "missing", "?")


RowKey = tuple[int, Row]  # With its study, since two patients may have become one.


class Value(NamedTuple):
    patient: int
    row: RowKey
    day: int
    is_scans_day: bool
    order: tuple[int, ...]
    value: str
    written: Written
    layouts: str


def values_of(db: Connection, name: str) -> list[Value]:
    found, written = [], cache(Written)
    rows = db.execute(_VALUES.where(statements.c.field == name)).all()
    near = sorted((row.day, row.study_id) for row in rows if row.days_apart < TOO_LATE)
    last_near = {study: day for day, study in near}
    for patient, scanned, study, apart, day, value, date_order, layouts in rows:
        source, when = Provenance(study, apart, day), day
        if day < NO_DAY:  # Among the rows near one scan, that with its accession has the last word.
            when = max((scanned or date.max).toordinal(), 0 if apart else last_near[study])
        order = when, study, source.is_by_accession, -apart
        row, own = (study, source.row), written(value, date_order)
        found.append(Value(patient, row, day, not apart, order, value, own, layouts))
    return found


@dataclass(frozen=True)
class Scans:
    """One for each of some patients."""

    patients: Integers
    days: Floats  # As `date.toordinal` counts them. NaN is unknown.

    @classmethod
    def first_of(cls, patients: Collection[int], days: Collection[float | None]) -> Scans:
        who, when = np.array(patients, np.int64), np.array(days, np.float64)
        order = np.argsort(when, kind="stable")
        firsts = order[np.unique(who[order], return_index=True)[1]]
        return cls(who[firsts], when[firsts])


@dataclass(frozen=True)
class Column:
    values: list[str]
    codes: Integers  # A patient's place in `values`, or -1. So is the last, for later patients.

    @classmethod
    def of_values(
        cls, found: list[Value], name: str, chosen: OutcomeSettings, *, unsaid_too: bool = False
    ) -> Column:
        """The record that tells of most events wins, and then a patient's latest."""
        own = sorted(found, key=attrgetter("order"))
        rows = [row for row in own if unsaid_too or row.value.lower() not in UNSAID]
        ranks = {row.value: -(row.value.lower() in UNSAID) for row in rows}
        events = (Condition.parse(one.event) for one in chosen.endpoints)
        for event in (event for event in events if event.field == name):
            for value, holds in _verdicts(event, {*ranks}, []).items():
                ranks[value] += holds
        ranked = sorted(rows, key=lambda row: ranks[row.value])
        winners = {row.patient: row.written for row in ranked}
        texts = {one: one.exported(is_date=False) for one in set(winners.values())}
        latest = {patient: texts[one] for patient, one in winners.items()}
        spellings = first_spellings(latest.values())
        places = {value: place for place, value in enumerate(dict.fromkeys(spellings.values()))}
        codes = np.full(max(latest, default=0) + 2, -1)
        codes[[*latest]] = [places[spellings[value]] for value in latest.values()]
        return cls([*places], codes)

    def of(self, patients: Integers) -> Integers:
        return self.codes.take(patients, mode="clip")

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many patients have each value."""
        return dict(zip(self.values, np.bincount(self.codes + 1)[1:].tolist(), strict=True))


@dataclass(frozen=True)
class Timeline:
    """By patient, with one more for later patients: who had the event, and their last day."""

    had_event: Mask
    end_day: Floats  # NaN is unknown.


@dataclass(frozen=True)
class Ledger:
    settings: OutcomeSettings
    columns: dict[str, Column]
    timelines: dict[str, Timeline]
    problems: list[str] = field(default_factory=list)
    grain_days: float = 1

    @classmethod
    def read(cls, archive: Archive, settings: OutcomeSettings) -> Ledger:
        problems: list[str] = []
        with archive.snapshot() as db:
            read = cache(partial(values_of, db))
            columns = {
                name: Column.of_values(read(name), name, settings) for name in settings.fields
            }
            timelines = {one.name: _timeline(read, one, problems) for one in settings.endpoints}
        return cls(settings, columns, timelines, problems)

    def follow_up(self, endpoint: str, scans: Scans) -> tuple[Floats, Mask]:
        """Days, and whether they ended in the event. What ended before the scan is unknown too."""
        timeline = self.timelines[endpoint]
        days = timeline.end_day.take(scans.patients, mode="clip") - scans.days
        had_event = timeline.had_event.take(scans.patients, mode="clip")
        return np.where(days >= 0, self.rounded(days), np.nan), had_event

    def table(self, scans: Scans) -> dict[str, list[str]]:
        """By heading, each scan's outcomes as the cells of a spreadsheet."""
        table = {}
        for name, column in self.columns.items():
            values = [*map(inert, column.values), ""]
            table[f"{MEASURED}outcome_{name}"] = [
                values[code] for code in column.of(scans.patients)
            ]
        for name in self.timelines:
            days, events = self.follow_up(name, scans)
            for kind, cells in (("days", days), ("event", events)):
                own = zip(cells.tolist(), (days >= 0).tolist(), strict=True)
                table[f"{MEASURED}{name}_{kind}"] = [
                    f"{one:.0f}" * is_known for one, is_known in own
                ]
        return table

    def rounded(self, days: Floats | int) -> Floats:
        return np.asarray(np.round(np.round(days / self.grain_days) * self.grain_days))

    def for_reader(self, shared: Collection[str]) -> Ledger:
        """A curve goes with its event's field. Exact days would give the scans' dates away."""
        timelines = {
            one.name: self.timelines[one.name]
            for one in self.settings.endpoints
            if Condition.parse(one.event).field in shared
        }
        columns = {name: column for name, column in self.columns.items() if name in shared}
        return Ledger(self.settings, columns, timelines, grain_days=DAYS_A_MONTH)


def _timeline(
    read: Callable[[str], list[Value]], endpoint: Endpoint, problems: list[str]
) -> Timeline:
    """An event in any of a patient's records holds. Otherwise their latest known day does."""
    condition = Condition.parse(endpoint.event)
    said, event_dates, last_dates = (
        read(name) for name in (condition.field, endpoint.event_date, endpoint.last_date)
    )
    verdicts = _verdicts(condition, {one.value for one in said}, problems)
    days = _days(endpoint, {one.written for one in (*event_dates, *last_dates)}, problems)
    size = max((one.patient for one in (*said, *event_dates, *last_dates)), default=0) + 2
    is_known, had_event = np.zeros((2, size), np.bool_)
    is_known[[one.patient for one in said if one.value in verdicts]] = True
    had_event[[one.patient for one in said if verdicts.get(one.value)]] = True
    is_one_field = endpoint.event_date == endpoint.last_date
    with_event = {one.row for one in said if verdicts.get(one.value)}
    dated = {one.patient for one in event_dates if one.row in with_event}
    event_dates = [  # Another row's date will do only if it can be nothing but the event's.
        one
        for one in event_dates
        if one.row in with_event or not (is_one_field or one.patient in dated)
    ]
    if is_one_field:
        parted = _parted(said, last_dates, with_event)
        event_dates = [one for one in event_dates if one.row not in parted]
        problems += [_why_parted(endpoint, parted)] if parted else []
        # A visit that does not say how the patient was extends no follow-up.
        judged = {one.row: one.value in verdicts for one in said}
        visited = {one.patient for one in last_dates if judged.get(one.row)}
        last_dates = [one for one in last_dates if judged.get(one.row, one.patient not in visited)]
    first, last = np.full((2, size), np.nan)
    for pick, ends, rows in ((np.fmin, first, event_dates), (np.fmax, last, last_dates)):
        pick.at(
            ends,
            np.array([one.patient for one in rows], int),
            [days.get(one.written, np.nan) for one in rows],
        )
    timed = [one for one in event_dates if one.written in days and one.row in with_event]
    events = [one for one in said if one.row in with_event]
    for one in _undated(events, {one.row: days[one.written] for one in timed}):
        if NO_DAY < one.day < first[one.patient]:
            first[one.patient] = np.nan
    return Timeline(had_event, np.where(had_event, first, np.where(is_known, last, np.nan)))


def _undated(events: list[Value], days: dict[RowKey, int]) -> Iterator[Value]:
    """Those without a clear date that may be earlier than the patient's dated ones.

    A table of scans repeats the final status, in rows that are dated long before the event.
    """
    dated = defaultdict[int, list[Value]](list)
    for one in (one for one in events if one.row in days):
        dated[one.patient].append(one)
    for one in (one for one in events if one.row not in days and one.patient in dated):
        same = [other for other in dated[one.patient] if other.value.lower() == one.value.lower()]
        are_visits = not one.is_scans_day and any(other.day >= days[other.row] for other in same)
        if are_visits or not same:
            yield one


def _parted(said: list[Value], dates: list[Value], with_event: set[RowKey]) -> set[RowKey]:
    """Rows in which an event and its date did not come together, or one was edited alone."""
    layouts = {one.row: one.layouts for one in said if one.row in with_event}
    found = {
        one.row
        for one in dates
        if one.row in layouts and {*one.layouts.split()}.isdisjoint(layouts[one.row].split())
    }
    for own, partners in ((said, dates), (dates, said)):
        if edits := [one for one in own if EDIT in one.layouts]:
            rows, patients = {one.row for one in partners}, {one.patient for one in partners}
            found |= {one.row for one in edits if one.row not in rows and one.patient in patients}
    return found


def _why_parted(endpoint: Endpoint, rows: set[RowKey]) -> str:
    first, *others = sorted({study for study, _ in rows})
    return (
        f"The event of {endpoint.name} and its {endpoint.last_date} were not imported together "
        f"for study {first}{f' and {len(others)} more' * bool(others)}. "
        'Import a file with both columns and the option "replace".'
    )


def _verdicts(condition: Condition, values: set[str], problems: list[str]) -> dict[str, bool]:
    """A value that cannot be judged is left out, and its patient is unknown."""
    said = sorted(value for value in values if value.lower() not in UNSAID)
    verdicts, faults = {}, []
    try:
        condition.check(said)
    except InputError as error:
        faults.append(str(error))
    for value in said:
        try:
            if (verdict := condition.holds(value)) is not None:
                condition.check([value])  # Its unit may differ from the condition's.
                verdicts[value] = verdict
        except InputError as error:
            faults.append(str(error))
    problems += faults[:1]
    return verdicts


def _days(endpoint: Endpoint, dates: set[Written], problems: list[str]) -> dict[Written, int]:
    """Where its file's order is not known, one unmistakable date settles it for both fields."""
    unsettled = [text for text, own in dates if not own]
    order = endpoint.dates or evident_order(unsettled) or evident_order([text for text, _ in dates])
    if not (order or order_of(unsettled)):
        problems.append(
            f"The dates of {endpoint.name} could have the day or the month first. Say which."
        )
    days = {}
    for text, own in dates:
        with suppress(InputError):
            days[Written(text, own)] = read_dates({0: text}, "", own or order)[0].toordinal()
    last = date.today().toordinal() + 1  # Some systems write 9999-12-31 for none.
    return {written: day for written, day in days.items() if day <= last}
