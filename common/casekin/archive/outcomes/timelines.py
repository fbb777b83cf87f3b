"""Who had a curve's event, and when each patient's follow-up ended."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property

import numpy as np

from casekin.api.outcomes import Endpoint
from casekin.archive.outcomes.values import RowKey, Value, verdicts_on
from casekin.archive.records.statements import EDIT, NO_DAY
from casekin.arrays import Floats, Mask
from casekin.errors import InputError
from casekin.tabular.cells import is_empty
from casekin.tabular.conditions import Condition, folded
from casekin.tabular.dates import Written, evident_order, latest_day, order_of, read_dates

DEATH = re.compile(r"\b(dead|died|death|deceased|expired|dod)\b", re.IGNORECASE)
DEATHS_FIELD = re.compile(r"(is_)?(os|vital|survival|dead|died|death|deceased)(_status|_event)?")


@dataclass(frozen=True)
class Timeline:
    """By patient, with one more for later patients: who had the event, and their last day."""

    had_event: Mask
    end_day: Floats  # NaN is unknown.
    latest_day: Floats  # A scan up to this day could have been followed. NaN is unknown.
    withheld: str | None = None  # Why everybody is unknown.

    @cached_property
    def has_only_events(self) -> bool:
        """As a registry of deaths has."""
        return bool(self.had_event[~np.isnan(self.latest_day)].all())


def timeline_of(
    read: Callable[[str], list[Value]], endpoint: Endpoint, problems: list[str]
) -> Timeline:
    """An event in any of a patient's records holds. Otherwise their latest known day does."""
    condition = Condition.parse(endpoint.event)
    says_nothing = cache(is_empty)  # Release 0.1.0 stored NA. Most values repeat.
    said, event_dates, last_dates = (
        [one for one in read(name) if not says_nothing(one.value)]
        for name in (condition.field, endpoint.event_date, endpoint.last_date)
    )
    verdicts = verdicts_on(condition, {one.value for one in said}, problems)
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
        if parted := _parted(said, last_dates, with_event):  # Leaving them out would flatter it.
            problems.append(why := _why_parted(endpoint, parted))
            return Timeline(had_event, unknown := np.full(size, np.nan), unknown, why)
        # A visit that does not say how the patient was extends no follow-up.
        judged = {one.row: one.value in verdicts for one in said}
        seen = {one.patient for one in last_dates if judged.get(one.row)}
        last_dates = [one for one in last_dates if judged.get(one.row, one.patient not in seen)]
    first, last = np.full((2, size), np.nan)
    for pick, ends, rows in ((np.fmin, first, event_dates), (np.fmax, last, last_dates)):
        pick.at(
            ends,
            np.array([one.patient for one in rows], int),
            [days.get(one.written, np.nan) for one in rows],
        )
    latest = cache(latest_day)
    for one in (one for one in last_dates if one.written not in days):
        if latest(one.value) > last[one.patient]:  # Ending at an earlier visit would cut it short.
            last[one.patient] = np.nan
    row_days = {one.row: days.get(one.written) for one in event_dates}
    for one in _undated(condition.field, said, verdicts, row_days):
        if NO_DAY <= one.day < first[one.patient]:
            first[one.patient] = np.nan
    end_day = np.where(had_event, first, np.where(is_known, last, np.nan))
    at_latest = np.where(is_known, np.inf, np.nan)
    events = () if DEATHS_FIELD.fullmatch(condition.field) else filter(verdicts.get, verdicts)
    survivable = {value for value in events if not DEATH.search(value)}  # It may precede a scan.
    survivors = {one.patient for one in said if one.value in survivable}
    for one in (one for one in event_dates if one.patient in survivors):
        day = days.get(one.written) or latest(one.value) or np.inf
        at_latest[one.patient] = min(day, at_latest[one.patient])
    return Timeline(had_event, end_day, at_latest)


def _undated(
    field: str, said: list[Value], verdicts: dict[str, bool], days: dict[RowKey, int | None]
) -> Iterator[Value]:
    """Events without a clear date that may be earlier than the patient's dated ones.

    A death never is. Nor is a final status that a table of scans repeats on each scan's day.
    """
    dated, undated, last_free = defaultdict(list), list[Value](), dict[int, int]()
    kinds = {folded(value) for value, holds in verdicts.items() if holds}
    for one in () if len(kinds) == 1 and DEATHS_FIELD.fullmatch(field) else said:
        if (verdict := verdicts.get(one.value)) and (day := days.get(one.row)):
            dated[one.patient].append((folded(one.value), one.day >= day))
        elif verdict:
            undated.append(one)
        elif verdict is not None:
            last_free[one.patient] = max(one.day, last_free.get(one.patient, NO_DAY))
    for one in (one for one in undated if one.patient in dated and not DEATH.search(one.value)):
        alike = [is_visit for value, is_visit in dated[one.patient] if value == folded(one.value)]
        is_news = NO_DAY < last_free.get(one.patient, NO_DAY) < one.day
        is_dated = one.day > NO_DAY and not one.is_scans_day
        is_visit = is_news or one.row in days or (any(alike) and is_dated)
        if is_visit or not alike:
            yield one


def _parted(said: list[Value], dates: list[Value], with_event: set[RowKey]) -> set[RowKey]:
    """Rows in which an event and its date did not come together, or one was edited alone."""
    layouts = {one.row: one.layouts for one in said if one.row in with_event}
    found = {
        one.row
        for one in dates
        if one.row in layouts and {*one.layouts.split()} & {*layouts[one.row].split()} <= {EDIT}
    }
    # One of the two may have passed to a scan that came later.
    dated, anywhere = {one.row for one in dates}, {(one.patient, one.row[1]) for one in dates}
    undated = (one for one in said if one.row in with_event and one.row not in dated)
    found |= {one.row for one in undated if (one.patient, one.row[1]) in anywhere}
    for own, partners in ((said, dates), (dates, said)):
        if edits := [one for one in own if EDIT in one.layouts]:
            rows, patients = {one.row for one in partners}, {one.patient for one in partners}
            found |= {one.row for one in edits if one.row not in rows and one.patient in patients}
    return found


def _why_parted(endpoint: Endpoint, rows: set[RowKey]) -> str:
    first, *others = sorted({study for study, _ in rows})
    return (
        f"The event of {endpoint.name} and its {endpoint.last_date} did not come in one row "
        f"for study {first}{f' and {len(others)} more' * bool(others)}. "
        'Import one file with all their rows and the option "replace".'
    )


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
    # Some systems write 1900-01-01, 1970-01-01 or 9999-12-31 for none.
    first, last = date(1970, 1, 2).toordinal(), date.today().toordinal() + 1
    return {written: day for written, day in days.items() if first <= day <= last}
