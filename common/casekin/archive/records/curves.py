"""A survival curve's event and its date are taken together, or one visit would date another."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from contextlib import suppress

from casekin.api.outcomes import Endpoint, OutcomeSettings
from casekin.errors import InputError
from casekin.tabular.conditions import Condition
from casekin.tabular.dates import Written
from casekin.wording import listed

ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Curves:
    def __init__(self, endpoints: Collection[Endpoint]):
        self._curves = both = [(one, Condition.parse(one.event)) for one in endpoints]
        self.fields = {name for one, e in both for name in (e.field, one.event_date, one.last_date)}
        # Where one field dates both the event and the last visit, it means nothing by itself.
        self.pairs = [
            (e.field, one.last_date) for one, e in both if one.event_date == one.last_date
        ]
        by_day = defaultdict[str, set[str]](set)
        for event, day in self.pairs:
            by_day[day] |= {event, day}
        self.groups = [*by_day.values()]

    def events_in(self, field: str, value: str) -> int:
        """How many curves' events it tells of."""
        own = (event for _, event in self._curves if event.field == field)
        return sum(_meets(event, Written(value, None)) for event in own)

    def has_event(self, row: Mapping[str, Written]) -> bool:
        return any(self.events_in(name, one.text) for name, one in row.items())

    def prevailing(self, old: Mapping[str, Written], new: Mapping[str, Written]) -> set[str]:
        """The fields of one row that a curve may use instead of another row's."""
        found = set[str]()
        for curve, event in self._curves:
            had, has = (_meets(event, row.get(event.field)) for row in (old, new))
            if had and not has and event.field in new:
                found.add(event.field)
                continue
            # A field of its own dates the event, whichever row tells of that.
            is_events = had or (curve.event_date != curve.last_date and curve.event_date in old)
            if (
                name := curve.event_date if is_events else curve.last_date
            ) in old.keys() & new.keys():
                before, now = (row[name].exported(is_date=True) for row in (old, new))
                is_clear = ISO_DAY.match(before) and ISO_DAY.match(now) and had == has
                if not (before == now or has > had or (is_clear and (now < before) == is_events)):
                    found.add(name)
        return found

    def with_partners(self, fields: set[str]) -> set[str]:
        return fields.union(*(group for group in self.groups if group & fields))

    def incomplete(self, stored: Set[str], given: Set[str], changed: Set[str]) -> dict[str, str]:
        """The fields that a row gives without their stored partners, and why each matters.

        There is no reason where the row merely repeats them.
        """
        found = dict[str, str]()
        for group in self.groups:
            told = sorted(group.intersection(given))
            if told and (lacking := sorted(group.intersection(stored).difference(given))):
                why = f"its {listed(told)} would go with the stored {listed(lacking)}. Add that."
                found |= dict.fromkeys(told, "" if changed.isdisjoint(told) else why)
        return found


def _meets(event: Condition, value: Written | None) -> bool:
    with suppress(InputError):  # The curve reports a value that cannot be judged.
        return bool(value and event.holds(value.text))
    return False


def outcome_fields(chosen: OutcomeSettings) -> set[str]:
    return {*chosen.fields, *Curves(chosen.endpoints).fields}
