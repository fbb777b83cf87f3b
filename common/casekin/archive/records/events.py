"""A survival curve's event and its date are taken together, or one visit would date another."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from casekin.api.outcomes import Endpoint
from casekin.errors import InputError
from casekin.tabular.conditions import Condition


class Curves:
    def __init__(self, endpoints: Collection[Endpoint]):
        self._each = [(Condition.parse(one.event), one) for one in endpoints]
        self.fields = {
            name
            for event, one in self._each
            for name in (event.field, one.event_date, one.last_date)
        }
        # Events whose date shares its field with the last visit's, each with that field.
        self.paired = [
            (event, one.last_date) for event, one in self._each if one.event_date == one.last_date
        ]

    def undated(self, stored: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
        """The new events of a study's row that would take a stored date, each with why."""
        return {
            event.field: f"its {event.field} has no {day}, and the stored one is from before."
            for event, day in self.paired
            if day in stored and day not in given
            if _holds(event, given) and not _holds(event, stored)
        }

    def dates_of(self, fields: Collection[str]) -> set[str]:
        own = (one for event, one in self._each if event.field in fields)
        return {name for one in own for name in (one.event_date, one.last_date)}


def _holds(event: Condition, values: Mapping[str, str]) -> bool:
    with suppress(InputError):  # The curve reports a value that cannot be judged.
        return bool(event.holds(values.get(event.field, "")))
    return False
