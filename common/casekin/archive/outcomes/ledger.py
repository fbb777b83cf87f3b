"""Every patient's outcomes, in arrays that are indexed by the patient's number."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import Connection, select

from casekin.api.outcomes import Endpoint, OutcomeSettings
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import records, studies
from casekin.arrays import Floats, Integers, Mask
from casekin.errors import InputError
from casekin.tabular.conditions import Condition
from casekin.tabular.dates import NUMERIC, order_of, read_dates

UNSAID = ("unknown", "not known", "missing", "?")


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
    def read(cls, db: Connection, name: str) -> Column:
        """The record of a patient's latest study wins."""
        own = select(studies.c.patient, records.c.value).where(
            records.c.study_id == studies.c.id, records.c.field == name
        )
        latest: dict[int, str] = dict(
            db.execute(own.order_by(studies.c.study_date.nulls_first(), studies.c.id)).all()
        )
        places = {value: place for place, value in enumerate(dict.fromkeys(latest.values()))}
        codes = np.full(max(latest, default=0) + 2, -1)
        codes[[*latest]] = [places[value] for value in latest.values()]
        return cls([*places], codes)

    def of(self, patients: Integers) -> Integers:
        return self.codes.take(patients, mode="clip")


@dataclass(frozen=True)
class Timeline:
    """An endpoint's three fields. Each array has a number for each value, and NaN for none."""

    event: tuple[Column, Floats]
    event_day: tuple[Column, Floats]
    last_day: tuple[Column, Floats]

    def follow_up(self, scans: Scans) -> tuple[Floats, Mask]:
        """Days, and whether they ended in the event. What ended before the scan is unknown too."""
        event, event_day, last_day = (
            numbers[column.of(scans.patients)]
            for column, numbers in (self.event, self.event_day, self.last_day)
        )
        days = np.where(event == 1, event_day, last_day) - scans.days
        return np.where((days >= 0) & ~np.isnan(event), days, np.nan), event == 1


@dataclass(frozen=True)
class Ledger:
    settings: OutcomeSettings
    columns: dict[str, Column]
    timelines: dict[str, Timeline]
    problems: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, archive: Archive, settings: OutcomeSettings) -> Ledger:
        problems: list[str] = []
        with archive.snapshot() as db:
            columns = {name: Column.read(db, name) for name in settings.fields}
            timelines = {one.name: _timeline(db, one, problems) for one in settings.endpoints}
        return cls(settings, columns, timelines, problems)

    def only(self, fields: Collection[str]) -> Ledger:
        """A curve goes with its event's field."""
        allowed = [
            one.name
            for one in self.settings.endpoints
            if Condition.parse(one.event).field in fields
        ]
        columns = {name: column for name, column in self.columns.items() if name in fields}
        return replace(
            self, columns=columns, timelines={name: self.timelines[name] for name in allowed}
        )


def _timeline(db: Connection, endpoint: Endpoint, problems: list[str]) -> Timeline:
    condition = Condition.parse(endpoint.event)
    events = Column.read(db, condition.field)
    holds = [
        np.nan if value.lower() in UNSAID else float(verdict)
        for value, verdict in zip(events.values, condition.passing(events.values), strict=True)
    ]
    dated = [Column.read(db, name) for name in (endpoint.event_date, endpoint.last_date)]
    texts = {
        row: text
        for row, text in enumerate(dated[0].values + dated[1].values)
        if any(map(str.isdigit, text))
    }
    # One unmistakable date settles the order of day and month for both fields.
    if (order := endpoint.dates or order_of(texts.values())) is None:
        problems.append(
            f"The dates of {endpoint.name} could have the day or the month first. Say which."
        )
    days = np.full(len(dated[0].values) + len(dated[1].values), np.nan)
    for row, text in texts.items():
        with suppress(InputError):  # Such a patient is counted as unknown.
            if order or not NUMERIC.match(text):
                days[row] = read_dates({0: text}, "", order)[0].toordinal()
    event_days, last_days = (
        np.append(part, np.nan) for part in np.split(days, [len(dated[0].values)])
    )
    return Timeline(
        (events, np.array([*holds, np.nan])), (dated[0], event_days), (dated[1], last_days)
    )
