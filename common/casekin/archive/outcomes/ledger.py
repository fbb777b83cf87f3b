"""Every patient's outcomes, in arrays that are indexed by the patient's number."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from operator import attrgetter

import numpy as np

from casekin.api.outcomes import OutcomeSettings
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.timelines import Timeline, timeline_of
from casekin.archive.outcomes.values import Value, is_unsaid, values_of, verdicts_on
from casekin.arrays import Floats, Integers, Mask
from casekin.tabular.cells import inert
from casekin.tabular.conditions import Condition
from casekin.tabular.labels import first_spellings
from casekin.tabular.studies import MEASURED

DAYS_A_MONTH = 30.44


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
        rows = [row for row in own if unsaid_too or not is_unsaid(row.value)]
        ranks = {row.value: -is_unsaid(row.value) for row in rows}
        events = (Condition.parse(one.event) for one in chosen.endpoints)
        for event in (event for event in events if event.field == name):
            for value, holds in verdicts_on(event, {*ranks}, []).items():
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
            timelines = {one.name: timeline_of(read, one, problems) for one in settings.endpoints}
        return cls(settings, columns, timelines, problems)

    def follow_up(self, endpoint: str, scans: Scans) -> tuple[Floats, Mask]:
        """Days, and whether they ended in the event. What ended before the scan is unknown too."""
        timeline = self.timelines[endpoint]
        days = timeline.end_day.take(scans.patients, mode="clip") - scans.days
        had_event = timeline.had_event.take(scans.patients, mode="clip")
        return np.where(days >= 0, self.rounded(days), np.nan), had_event

    def undated(self, endpoint: str, scans: Scans, days: Floats) -> Mask:
        """It is known whether they had the event, but no clear day after the scan says when."""
        latest_day = self.timelines[endpoint].latest_day.take(scans.patients, mode="clip")
        return np.isnan(days) & (latest_day >= scans.days)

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
            is_told = (days >= 0) | self.undated(name, scans, days)
            for kind, cells, known in (("days", days, days >= 0), ("event", events, is_told)):
                own = zip(cells.tolist(), known.tolist(), strict=True)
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
