"""What a reviewer says of a study."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from annotated_types import Interval, MaxLen
from pydantic import Field

from casekin.anatomy.sites import SITES
from casekin.api.base import Contract, Model, RowId

MAX_CORRECTIONS = 1000
Millimetres = Annotated[float, Interval(ge=-1e5, le=1e5)]
Place = tuple[Millimetres, Millimetres, Millimetres]
Places = Annotated[tuple[Place, ...], MaxLen(2000)]
Category = Literal["complete", "partial", "stable", "progressive"]
# Each action, and what it needs.
NEEDS = {
    **dict.fromkeys(("remove", "confirm", "add", "threshold", "primary", "split"), ("point_mm",)),
    **dict.fromkeys(("liver", "blood_pool"), ("point_mm",)),
    "site": ("point_mm", "site"),
    "finish": (),
    "pair": ("point_mm", "earlier"),
    "response": ("earlier", "response"),
}


@dataclass(frozen=True)
class Correction:
    """It names a place in the patient, not a lesion's number, so it survives reprocessing.

    `liver` and `blood_pool` move those spheres. `finish` says that the whole study has been read.
    `pair` and `response` are about the change since an `earlier` scan.
    """

    action: Literal[
        "remove", "confirm", "add", "threshold", "site", "primary", "split", "liver", "blood_pool",
        "finish", "pair", "response",
    ]  # fmt: skip
    point_mm: Place | None = None
    fraction: Annotated[float, Interval(ge=0.1, le=0.95)] | None = None
    suv: Annotated[float, Interval(ge=0.5, le=200)] | None = None  # In place of a fraction.
    site: str | None = None
    exact: bool = False  # The point is a focus's `peak_mm`, so no other focus near it will do.
    earlier: RowId | None = None
    earlier_point_mm: Place | None = None  # Of the same lesion. Without it, the lesion is new.
    response: Category | None = None
    # For `finish`, the `peak_mm` of the foci that were seen. By default, those of `seen`.
    # An exact `remove` has the `lesions_mm` too, and takes no focus that has since joined another.
    lesions_mm: Places | None = None
    candidates_mm: Places | None = None
    # Set on a `remove` of a focus that no mask drew, so that it spares what one draws later.
    is_undrawn: bool = False
    peaks_mm: Places | None = None  # Set on a `split`: those that it parts, the hotter first.

    def __post_init__(self) -> None:
        if missing := [name for name in NEEDS[self.action] if getattr(self, name) is None]:
            raise ValueError(f'"{self.action}" needs {" and ".join(missing)}')
        if self.site is not None and self.site not in SITES:
            raise ValueError(f'"{self.site[:40]}" is no site, such as left_neck or liver')


class Batch(Contract):
    """Made together, and undone together."""

    corrections: list[Correction] = Field(min_length=1, max_length=MAX_CORRECTIONS)


class Sight(Contract):
    seen: RowId | None = Field(
        None, description="The study's `revision`. If its images have changed since, it is refused."
    )
    basis: str | None = Field(
        None, description="The comparison's. If it has changed since, a response is refused."
    )


class Step(Model):
    """A correction or a batch. `id` undoes it, and while `is_pending` the findings lack it."""

    id: int
    author: str | None
    made_at: datetime | None
    corrections: list[Correction]
    is_pending: bool
