"""A survival curve's event and its date are taken together, or one visit would date another."""

from collections import defaultdict
from collections.abc import Collection, Set
from contextlib import suppress

from casekin.api.outcomes import Endpoint, OutcomeSettings
from casekin.errors import InputError
from casekin.tabular.conditions import Condition
from casekin.wording import listed


class Curves:
    def __init__(self, endpoints: Collection[Endpoint]):
        self._events = [Condition.parse(one.event) for one in endpoints]
        self.fields, by_day = set[str](), defaultdict[str, set[str]](set)
        for one, event in zip(endpoints, self._events, strict=True):
            self.fields |= (own := {event.field, one.event_date, one.last_date})
            # Where one field dates both the event and the last visit, it means nothing by itself.
            if one.event_date == one.last_date:
                by_day[one.last_date] |= own
        self.groups = [*by_day.values()]

    def tells_of(self, field: str, value: str) -> bool:
        """Of some curve's event."""
        with suppress(InputError):  # The curve reports a value that cannot be judged.
            return any(event.field == field and event.holds(value) for event in self._events)
        return False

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
