"""Imports of labels, clinical fields and reports."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from casekin.api.base import Contract, Encoding, Text

WITHIN_DAYS = 60


@dataclass(frozen=True, slots=True)
class Unmatched:
    row: int
    reason: str


@dataclass(frozen=True)
class RecordsImported:
    rows: int
    studies: int
    fields: list[str]
    unmatched: list[Unmatched]
    cleared: int = 0  # The values that `replace` removed first.


@dataclass(frozen=True)
class RecordField:
    name: str
    studies: int
    example: str
    is_shared: bool


class Dating(Contract):
    date_column: Text | None = Field(None, description='Or "none", if no date picks the study.')
    order: Literal["day-first", "month-first"] | None = Field(
        None, description='What messages call the option "dates".'
    )
    within_days: int = Field(WITHIN_DAYS, ge=0, le=36_500)
    replace: bool = Field(False, description="First clear these fields from the patients' studies.")
    encoding: Encoding = None


class SharedFields(Contract):
    fields: list[Text] = Field(max_length=200)
