"""What happened to some patients. It describes them, and predicts nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from casekin.api.base import MAX_RESULTS, Contract, Model, Text
from casekin.api.review import Category
from casekin.api.search import SearchRequest

FEWEST_FOR_A_CURVE = 10


class Endpoint(Contract):
    """A patient whose record lacks the `event`'s field is unknown, and never counted as well."""

    name: Text = Field(description='Such as "Survival".')
    event: Text = Field(description='A condition, such as "vital_status=dead".')
    event_date: Text
    last_date: Text = Field(description="The field with the last date known without the event.")
    dates: Literal["day-first", "month-first"] | None = None


class OutcomeSettings(Contract):
    fields: list[Text] = Field([], max_length=20, description="In the order to show them.")
    endpoints: list[Endpoint] = Field([], max_length=5)

    def orders_for(
        self, fields: Collection[str]
    ) -> set[Literal["day-first", "month-first"] | None]:
        """Of the curves that take their dates from any of these fields."""
        return {one.dates for one in self.endpoints if {one.event_date, one.last_date} & {*fields}}

    @property
    def date_fields(self) -> set[str]:
        return {name for one in self.endpoints for name in (one.event_date, one.last_date)}


class OutcomeRequest(SearchRequest):
    patients: int = Field(30, ge=1, le=MAX_RESULTS, description="The nearest, to sum up.")


@dataclass(frozen=True)
class FollowUp:
    days: int  # From the scan. For a reader they are rounded to months, as all days here are.
    had_event: bool


@dataclass(frozen=True)
class NextScan:
    """With the same tracer."""

    id: int
    days_later: int
    findings: str
    response: Category | None  # If a reviewer has confirmed one.


class Course(Model):
    """A patient's, from one scan on."""

    values: dict[str, str]
    follow_up: dict[str, FollowUp]  # By endpoint, where it is known.
    next_scan: NextScan | None


@dataclass(frozen=True)
class Share:
    value: str
    count: int
    archive_rate: float  # Among those with any value.


@dataclass(frozen=True)
class FieldShares:
    field: str
    known: int
    unknown: int
    shares: list[Share]


@dataclass(frozen=True)
class CurvePoint:
    days: int
    estimate: float
    low: float | None  # Of the 95% interval.
    high: float | None


@dataclass(frozen=True)
class Curve:
    """Kaplan-Meier's. It has no steps if fewer than ten were followed, or it is withheld."""

    followed: int
    unknown: int
    events: int
    steps: list[CurvePoint]
    at_risk: list[int]  # At the start of each year.
    undated: int = 0  # Of the unknown, those who had the event on no clear date.


@dataclass(frozen=True)
class Survival:
    endpoint: str
    these: Curve
    archive: Curve
    withheld: str | None = None  # Why the records allow no curve.


class Outcomes(Model):
    """The archive's figures are of each patient's first study that passes the same filters."""

    patients: int
    archive_patients: int
    fields: list[str]
    shares: list[FieldShares]
    survival: list[Survival]
    courses: dict[int, Course] = {}  # By study.


class CohortSummary(Model):
    """Its outcomes stand beside those of all searchable studies of its tracer."""

    studies: int
    outcomes: Outcomes
