"""A survival curve's event and its date are taken together, or one visit would date another."""

import re
from collections import defaultdict
from collections.abc import Collection, Set
from contextlib import suppress

from casekin.api.outcomes import Endpoint, OutcomeSettings
from casekin.errors import InputError
from casekin.tabular.conditions import Condition
from casekin.wording import listed

ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Curves:
    def __init__(self, endpoints: Collection[Endpoint]):
        self._events = [Condition.parse(one.event) for one in endpoints]
        both = [*zip(endpoints, self._events, strict=True)]
        self.fields = {name for one, e in both for name in (e.field, one.event_date, one.last_date)}
        # Where one field dates both the event and the last visit, it means nothing by itself.
        self.pairs = [
            (e.field, one.last_date) for one, e in both if one.event_date == one.last_date
        ]
        by_day = defaultdict[str, set[str]](set)
        for event, day in self.pairs:
            by_day[day] |= {event, day}
        self._last_dates = {one.last_date for one in endpoints}
        self.groups = [*by_day.values()]

    def events_in(self, field: str, value: str) -> int:
        """How many curves' events it tells of."""
        with suppress(InputError):  # The curve reports a value that cannot be judged.
            return sum(bool(one.field == field and one.holds(value)) for one in self._events)
        return 0

    def outlasts(self, field: str, old: str, new: str) -> bool:
        """Whether a curve may go on using a value that was corrected."""
        if field in self._last_dates:
            return not (ISO_DAY.match(old) and ISO_DAY.match(new) and new >= old)
        return self.events_in(field, old) > self.events_in(field, new)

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


def outcome_fields(chosen: OutcomeSettings) -> set[str]:
    return {*chosen.fields, *Curves(chosen.endpoints).fields}
