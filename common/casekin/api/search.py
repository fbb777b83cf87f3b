"""Searches among studies, and judgements of their results."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from casekin.anatomy.sites import SITE_NAMES
from casekin.api.base import (
    MAX_MARKS,
    MAX_RESULTS,
    Conditions,
    Contract,
    LabelShare,
    Model,
    Ranking,
    RowId,
    Text,
    one_of,
)
from casekin.api.findings import MAX_LESIONS, Lesion
from casekin.api.profiles import DEFAULT, WeightsVersion
from casekin.api.sketches import SketchedLesion
from casekin.api.studies import Study

ANY_TRACER = "any"
Method = Literal["pattern", "edit", "prototypes", "fragments"]
Likeness = Literal["close", "partial", "poor"]
Group = Literal["location", "size", "uptake", "texture", "anatomy"]


class Filters(Contract):
    """Bounds are inclusive. A study that lacks a value fails any bound on it."""

    date_from: date | None = None
    date_to: date | None = None
    sex: Literal["F", "M", "O"] | None = None
    age_min: float | None = None
    age_max: float | None = None
    lesions_min: int | None = Field(None, ge=0, le=MAX_LESIONS)
    lesions_max: int | None = Field(None, ge=0, le=MAX_LESIONS)
    suv_min: float | None = Field(None, description="Of the hottest lesion.")
    suv_max: float | None = None
    site: Annotated[str, one_of(SITE_NAMES)] | None = Field(None, description="Has a lesion there.")
    first_scan: bool = Field(False, description="Is the patient's earliest searchable study.")
    scan: Literal["first", "follow_up", "any"] | None = Field(
        None, description="By default the query's kind, so that no treated scan answers a baseline."
    )
    tracer: str | None = Field(
        None, max_length=64, description='Or "any". By default the query\'s, or FDG for a sketch.'
    )
    where: Conditions = ()


class StudyQuery(Contract):
    study: RowId | None = None
    sketch: Text | Annotated[list[SketchedLesion], Field(max_length=MAX_LESIONS)] | None = None

    @model_validator(mode="after")
    def _has_one_query(self) -> Self:
        if (self.study is None) == (self.sketch is None):
            raise ValueError("give either a study or a sketch")
        return self


class SearchRequest(StudyQuery, Ranking):
    """Marks refine this search alone. Results marked not relevant are left out."""

    method: Method = "pattern"
    filters: Filters = Filters()
    weights: dict[Group, Annotated[float, Field(ge=0, le=100)]] = Field(
        {}, description="Factors on the profile's weights."
    )
    among: list[RowId] | None = Field(None, max_length=MAX_RESULTS, description="Only these.")
    relevant: list[RowId] = Field([], max_length=MAX_MARKS)
    not_relevant: list[RowId] = Field([], max_length=MAX_MARKS)


@dataclass(frozen=True)
class LesionCost:
    """Lesions by their place in each study's list. One that has no counterpart stands alone."""

    query_lesion: int | None
    match_lesion: int | None
    cost: float


@dataclass(frozen=True)
class Explanation:
    """The costs of the lesions and of the anatomy sum to the match's distance. So do the parts."""

    edit_distance: float  # That sum.
    lesions: list[LesionCost]
    anatomy: dict[str, float]
    parts: dict[str, float]  # By site, and by size, uptake and the like.


class Match(Study):
    """It is close if 60% of the disease is in the same sites, its volume within a factor of 4 and
    its SUV within 2. It is poor if under 30% is in the same sites."""

    distance: float
    likeness: Likeness
    overlap: float  # The share of the disease that is in the same sites.
    closer_than: float  # This share of the archive's studies lies farther from the query.
    explanation: Explanation
    lesions: list[Lesion]


class SearchResult(Model):
    """An explanation numbers lesions by their place in `query_lesions` and a match's `lesions`."""

    method: Method
    tracer: str
    scan: str
    weights: WeightsVersion
    prototypes_version: int | None
    query_lesions: list[Lesion]
    has_close_match: bool
    labels: list[LabelShare]
    matches: list[Match]


class StudyJudgements(StudyQuery):
    """True is relevant. Null takes a mark back."""

    profile: Text = DEFAULT
    marks: dict[RowId, bool | None] = Field(max_length=MAX_MARKS)
