"""Which row's value a study takes, among a file's and those that it has."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from casekin.api.outcomes import Endpoint
from casekin.archive.records.events import Curves
from casekin.archive.records.matching import UNDATED, Known
from casekin.archive.records.versions import Value
from casekin.errors import InputError
from casekin.tabular.records import Record, RecordFile


class Attachment(NamedTuple):
    study: Known
    days_apart: int
    record: Record

    @property
    def day(self) -> int | None:
        """The row's, if that chose the study."""
        is_dated = self.days_apart != UNDATED and not self.record.accession
        return self.record.day.toordinal() if self.record.day and is_dated else None


Offer = dict[str, tuple[str, Attachment]]  # For one study: by field, a value and its row.
Homes = dict[tuple[int, int | None], int]  # By patient and day, the study that is nearest now.
Reasons = dict[int, str]  # Why a row, or a part of it, was not used.


def texts_of(offer: Offer) -> dict[str, str]:
    return {name: text for name, (text, _) in offer.items()}


def offers(
    file: RecordFile, attachments: list[Attachment], curves: Curves, reasons: Reasons
) -> Iterator[tuple[Known, Offer]]:
    """Each field comes from the row that is nearest to the study's date, or that has its event."""
    for study, own in groupby(attachments, lambda one: one.study):
        offer, met = Offer(), set[Endpoint]()
        for one in own:
            given = file.fields_of(one.record)
            events = curves.events_of(new := curves.met_in(given) - met)
            winning = (events | curves.dates_of(events)) - {curve.event_date for curve in met}
            for field, value in given.items():
                taken, first = offer.setdefault(field, (value, one))
                if taken == value:
                    continue
                if first.days_apart == one.days_apart:
                    raise InputError(
                        f"Rows {first.record.row} and {one.record.row} give one study different "
                        f"values of {field}. Add a date or accession column, or remove one row."
                    )
                if field in winning:
                    offer[field] = value, one
                    reasons[first.record.row] = f"another row's {field} belongs to an event."
                else:
                    reasons[one.record.row] = (
                        f"another row's {field} is nearer to the study's date."
                    )
            met |= new
        had = curves.events_of(met)  # Which have the last word on a date that curves share.
        for event, day in sorted(curves.pairs, key=lambda pair: pair[0] in had):
            if {event, day} <= offer.keys():
                _pair(file, offer, event, day, reasons)
        yield study, offer


def _pair(file: RecordFile, offer: Offer, event: str, day: str, reasons: Reasons) -> None:
    """The date must come from a row that says the same of the event."""
    (said, told), (date, dated) = offer[event], offer[day]
    if told is dated or file.fields_of(dated.record).get(event) == said:
        return
    del offer[day]
    if own := file.fields_of(told.record).get(day):
        offer[day] = own, told
    if own != date:
        reasons[dated.record.row] = f"its {day} is not that of the {event}'s row."


def outranked(
    study: Known, offer: Offer, own: dict[str, Value], homes: Homes, curves: Curves
) -> set[str]:
    """The fields that the study has from a nearer row, or that tell of an event which must stay.

    A visit beside the scan neither hides a death nor undoes it. A curve's dates go with its event.
    """
    new = texts_of(offer)
    old = {name: one.text for name, one in own.items()}
    both = own.keys() & offer.keys()
    gaps = {name: offer[name][1].days_apart - own[name].days_apart for name in both}
    farther = {
        name
        for name in both
        if gaps[name] > 0 and study.id in (_homes_of(own[name], study.patient, homes) or {study.id})
    }
    now, before = curves.met_in(new), curves.met_in(old)
    new_events = curves.events_of(now - before)
    arising = {name for name in both & new_events if own[name].day}
    undoing = {
        name
        for name in both & curves.events_of(before - now)
        if gaps[name] < 0 and offer[name][1].day
    }
    held = (farther - arising - curves.dates_of(arising)) | undoing
    bound = curves.dates_of({name for name in held if new[name] != old[name]}) & offer.keys()
    corrected = {name for name in both if not own[name].days_apart and not own[name].day}
    following = {
        day
        for event, day in curves.pairs
        if event in offer.keys() - held and (day not in corrected or new[event] != old.get(event))
    }
    of_new_events = {day for event, day in curves.pairs if event in new_events - held}
    return (held - following) | (bound - of_new_events)


def leaves_for(study: Known, old: Value, row: Attachment, homes: Homes) -> bool:
    """Whether another scan's value passes to this one. An undated one goes with the first scan."""
    is_undated = old.days_apart == row.days_apart == UNDATED
    return is_undated or _homes_of(old, study.patient, homes) == {study.id}


def _homes_of(value: Value, patient: int, homes: Homes) -> set[int]:
    """A scan that came since may be nearer to a value's row than the one that has it."""
    return {homes[patient, day] for day in value.possible_days if (patient, day) in homes}
