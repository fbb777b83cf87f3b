"""What a person may enter for a study, in place of its headers."""

from dataclasses import dataclass
from datetime import datetime, time
from typing import Annotated

from annotated_types import Interval, Len


@dataclass(frozen=True)
class Entries:
    """An entered value wins over the header's. The files are never changed."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    weight_kg: Annotated[float, Interval(ge=0.3, le=500)] | None = None
    height_cm: Annotated[float, Interval(ge=20, le=280)] | None = None
    dose_mbq: Annotated[float, Interval(ge=1, le=9999)] | None = None
    injection_time: time | datetime | None = None
    tracer: Annotated[str, Len(1, 64)] | None = None
    pet_series: Annotated[str, Len(1, 64)] | None = None
    ct_series: Annotated[str, Len(1, 64)] | None = None

    def __post_init__(self) -> None:
        if self.injection_time and self.injection_time.tzinfo:
            raise ValueError("give injection_time by the scanner's clock, without a UTC offset")


NO_ENTRIES = Entries()
