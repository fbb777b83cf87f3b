"""Searches, as the gateway takes them and the index answers them."""

from collections import Counter
from datetime import date
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from casekin.graphs.costs import Explanation
from casekin.graphs.phrases import SketchedLesion
from casekin.segmentation.sites import MAX_LESIONS, Site
from casekin.shapes.distortion import Distance

Method = Literal["edit", "prototypes", "fragments"]
RowId = Annotated[int, Field(ge=1, lt=2**31)]
Text = Annotated[str, Field(pattern=r"^[^\x00]{1,500}$")]
Conditions = Annotated[
    tuple[Text, ...],
    Field(max_length=20, description='On fields, such as "stage=III|IV" or "report~effusion".'),
]
Group = Literal["location", "size", "uptake", "texture", "anatomy"]
Coordinate = Annotated[float, Field(ge=-1e12, le=1e12)]
PointWeights = Annotated[list[Annotated[float, Field(ge=0, le=1e6)]], Field(max_length=2000)]
Points = Annotated[list[tuple[Coordinate, Coordinate]], Field(max_length=20_000)]
Asked = TypeVar("Asked")
MAX_RESULTS = 1000
MAX_MARKS = 200


class Contract(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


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
    site: Site | None = Field(None, description="Has a lesion there.")
    first_scan: bool = Field(False, description="Is the patient's earliest searchable study.")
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


class Ranking(Contract):
    k: int = Field(10, ge=1, le=MAX_RESULTS)
    radius: float | None = Field(None, ge=0, description="Leave out results farther than this.")
    profile: Text = "default"
    profile_version: int | None = Field(None, ge=0, lt=2**31, description="If not the live one.")


class SearchRequest(StudyQuery, Ranking):
    """Marks refine this search alone. Results marked not relevant are left out."""

    method: Method = "edit"
    filters: Filters = Filters()
    weights: dict[Group, Annotated[float, Field(ge=0, le=100)]] = Field(
        {}, description="Factors on the profile's weights."
    )
    among: list[RowId] | None = Field(None, max_length=MAX_RESULTS, description="Only these.")
    relevant: list[RowId] = Field([], max_length=MAX_MARKS)
    not_relevant: list[RowId] = Field([], max_length=MAX_MARKS)


class OutlineQuery(Contract):
    outline: Text | None = None
    points: Points | None = None
    part: Text | PointWeights | None = Field(
        None, description='A part\'s name, points such as "17-27", or a weight for each point.'
    )

    @model_validator(mode="after")
    def _has_one_query(self) -> Self:
        if (self.outline is None) == (self.points is None):
            raise ValueError("give either an outline or points")
        return self


class OutlineSearchRequest(OutlineQuery, Ranking):
    distance: Distance | None = Field(None, description="By default, the collection's.")
    in_place: bool = Field(False, description="Compare a part as it sits in the whole outline.")
    subject: Text | None = Field(None, description="Whose `points` these are, to leave them out.")
    issuer: Text | None = Field(None, description="Of the subject's id.")
    include_subject: bool = False
    where: Conditions = ()
    relevant: list[Text] = Field([], max_length=MAX_MARKS)
    not_relevant: list[Text] = Field([], max_length=MAX_MARKS)


class Browsing(Contract):
    """A page of outlines, those on the path between two, or those along a principal mode."""

    start: Text | None = None
    end: Text | None = None
    mode: int | None = Field(None, ge=1, le=4000)
    offset: int = Field(0, ge=0, lt=2**31)
    count: int = Field(9, ge=2, le=200)
    where: list[Text] = Field([], max_length=20)


class Seen(Contract):
    """What the gateway has seen committed, so that every replica of the index answers alike."""

    epoch: str
    weights: int = 0  # A profile version's id. Zero is the default.
    change: int = 0
    records: int = 0
    collection: int = 0
    revision: int = 0
    parts: dict[str, str] = {}


class Question(Contract, Generic[Asked]):
    seen: Seen
    asked: Asked


class Hit(Contract):
    id: int
    analysis: int
    distance: float
    closer_than: float
    explanation: Explanation


class Hits(Contract):
    query_analysis: int | None
    tracer: str
    prototypes_version: int | None
    hits: list[Hit]


class Outline(Contract):
    id: str
    fields: dict[str, str]
    points: list[list[float]]


class OutlineMatch(Outline):
    """Its points lie over the query's. `shares` divide the squared distance among them."""

    distance: float
    shares: list[float]


class LabelShare(Contract):
    field: str
    value: str
    among_results: float
    base_rate: float


class OutlineHits(Contract):
    query: Outline
    part: list[float] | None
    mirrored: bool
    distance: str
    mean_version: int
    labels: list[LabelShare]
    matches: list[OutlineMatch]


class Gallery(Contract):
    total: int
    outlines: list[Outline]


class OutlineMap(Contract):
    """A sample of the outlines, on the first two principal modes."""

    mean: list[list[float]]
    ids: list[str]
    labels: list[str]
    places: list[list[float]]


class Heat(Contract):
    mean: list[list[float]]
    whole: list[float]
    part: list[float]


def label_shares(
    found: list[dict[str, str]], base_rates: dict[str, dict[str, float]]
) -> list[LabelShare]:
    """Set the results' labels beside their base rates."""
    shares = []
    for field, rates in base_rates.items():
        values = [fields[field] for fields in found if field in fields]
        shares += [
            LabelShare(
                field=field,
                value=value,
                among_results=count / len(values),
                base_rate=rates.get(value, 0),
            )
            for value, count in Counter(values).most_common()
        ]
    return shares


class TreeReport(Contract):
    """Mean node tests of held-out queries, before and after adaptation."""

    tests_before: float
    tests_after: float
    adapted: bool
    trained_on: Literal["data", "queries"]
    intrinsic_dimension: float | None


class IndexStatus(Contract):
    studies: int
    change: int
    prototypes_version: int | None
    trees: dict[Method, TreeReport]
