"""A survival curve's event and its date are taken together, or one visit would date another."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress

from casekin.api.outcomes import Endpoint
from casekin.archive.outcomes.ledger import UNSAID
from casekin.errors import InputError
from casekin.tabular.conditions import Condition
from casekin.wording import listed


class Curves:
    def __init__(self, endpoints: Collection[Endpoint]):
        self._tests = {one: Condition.parse(one.event) for one in endpoints}
        events = self.events_of(endpoints)
        self.fields = events | self.dates_of(events)
        # Where one field dates both the event and the last visit, it means nothing by itself.
        self.pairs = [
            (test.field, one.last_date)
            for one, test in self._tests.items()
            if one.event_date == one.last_date
        ]
        by_day = defaultdict[str, set[str]](set)
        for event, day in self.pairs:
            by_day[day] |= {event, day}
        self.groups = [*by_day.values()]

    def incomplete(self, stored: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
        """The fields that a row gives without their stored partners, and why each matters.

        There is no reason where the row merely repeats them.
        """
        found = dict[str, str]()
        for group in self.groups:
            told = sorted(group & given.keys())
            if told and (lacking := sorted(group & stored.keys() - given.keys())):
                why = f"its {listed(told)} would go with the stored {listed(lacking)}. Add that."
                is_news = any(stored.get(name) != given[name] for name in told)
                found |= dict.fromkeys(told, why * is_news)
        return found

    def met_in(self, values: Mapping[str, str]) -> set[Endpoint]:
        """The curves whose event they tell of."""
        met = set()
        for one, test in self._tests.items():
            value = values.get(test.field, "")
            with suppress(InputError):  # The curve reports a value that cannot be judged.
                if value.lower() not in UNSAID and test.holds(value):
                    met.add(one)
        return met

    def events_of(self, some: Collection[Endpoint]) -> set[str]:
        return {self._tests[one].field for one in some}

    def dates_of(self, fields: Collection[str]) -> set[str]:
        own = (one for one, test in self._tests.items() if test.field in fields)
        return {name for one in own for name in (one.event_date, one.last_date)}
