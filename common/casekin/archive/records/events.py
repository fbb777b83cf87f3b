"""A survival curve's event and its date are taken together, or one visit would date another."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from casekin.api.outcomes import Endpoint
from casekin.archive.outcomes.ledger import UNSAID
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

    def lone(
        self, stored: Mapping[str, str], given: Mapping[str, str], emptied: Collection[str] = ()
    ) -> dict[str, str]:
        """The fields of a study's row that would be paired with another visit's, each with why."""
        found = {}
        for event, day in self.paired:
            if day not in stored or day in emptied:
                continue
            if not _holds(event, stored) and _holds(event, given) and day not in given:
                found[event.field] = (
                    f"its {event.field} has no {day}, and the stored one is from before."
                )
            is_redated = given.get(day, stored[day]) != stored[day]
            if _holds(event, stored) and is_redated and event.field not in {*given, *emptied}:
                found[day] = f"its {day} would become that of the stored {event.field}."
        return {name: f"{why} Give both." for name, why in found.items()}

    def dates_of(self, fields: Collection[str]) -> set[str]:
        own = (one for event, one in self._each if event.field in fields)
        return {name for one in own for name in (one.event_date, one.last_date)}


def _holds(event: Condition, values: Mapping[str, str]) -> bool:
    with suppress(InputError):  # The curve reports a value that cannot be judged.
        value = values.get(event.field, "")
        return value.lower() not in UNSAID and bool(event.holds(value))
    return False
