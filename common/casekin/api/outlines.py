"""Collections of outlines, and searches among them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from casekin.api.base import (
    MAX_MARKS,
    Conditions,
    Contract,
    Coordinate,
    Encoding,
    LabelShare,
    Model,
    Ranking,
    Text,
)
from casekin.api.profiles import DEFAULT, WeightsVersion
from casekin.roles import Actor, Role

Distance = Literal["procrustes", "embedded"]
FAITHFUL_OVERLAP = 0.99


@dataclass(frozen=True)
class Distortion:
    """The embedded distance's relative excess, and its share of the true top ten."""

    mean: float
    variance: float
    overlap_at_10: float

    @property
    def default_distance(self) -> Distance:
        return "embedded" if self.overlap_at_10 >= FAITHFUL_OVERLAP else "procrustes"


Audience = Literal["owner", "reviewers", "everyone"]


class Collection(Model):
    """Until a worker has fitted the mean and measured the distortion, `mean_version` is zero."""

    id: int
    name: str
    owner: str
    audience: Audience
    shared_with: list[str]
    shared_fields: list[str]  # What readers see besides the label.
    closed: bool
    resampled: bool
    points: int
    size: int
    parts: dict[str, str]
    revision: int
    mean_version: int
    distortion: Distortion | None

    @classmethod
    def of(cls, row: Any) -> Collection:
        return cls(**dict(zip(row._fields, row, strict=True)), points=len(row.mean) // 16)

    @property
    def default_distance(self) -> Distance:
        """The true distance needs no fitted mean, so a new collection is searchable at once."""
        return self.distortion.default_distance if self.distortion else "procrustes"

    def is_owned_by(self, actor: Actor) -> bool:
        return actor.may(Role.ADMIN) or actor.name == self.owner

    def is_visible_to(self, actor: Actor) -> bool:
        is_invited = self.audience == "everyone" or actor.name in self.shared_with
        return (
            is_invited
            or self.is_owned_by(actor)
            or (self.audience == "reviewers" and actor.may(Role.REVIEWER))
        )


class Imported(Model):
    id: int
    collection: str
    size: int
    points: int
    added: int
    replaced: int
    mirrored: int  # To match the collection's handedness.
    unmatched_fields: int  # Rows of fields for outlines that it does not have.
    task: int | None  # The refit of the mean, if one is due.
    remarks: list[str] = []


PointWeights = Annotated[list[Annotated[float, Field(ge=0, le=1e6)]], Field(max_length=2000)]
Points = Annotated[list[tuple[Coordinate, Coordinate]], Field(max_length=20_000)]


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
    other_ids: list[Text] = Field([], max_length=20, description="That the subject has too.")
    image: Text | None = Field(None, description="That `points` were fitted to. It may name them.")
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
    id: Text | None = Field(None, description="Part of an outline's id.")


class Outline(Model):
    id: str
    fields: dict[str, str]
    points: list[list[float]]


class OutlineMatch(Outline):
    """Its points lie over the query's. `shares` divide the squared distance among them."""

    distance: float
    shares: list[float]


class OutlineHits(Model):
    query: Outline
    part: list[float] | None
    mirrored: bool
    distance: str
    mean_version: int
    labels: list[LabelShare]
    matches: list[OutlineMatch]


class Gallery(Model):
    total: int
    outlines: list[Outline]


class OutlineMap(Model):
    """A sample of the outlines, on the first two principal modes."""

    mean: list[list[float]]
    ids: list[str]
    labels: list[str]
    places: list[list[float]]


class ImportOptions(Contract):
    audience: Audience = "owner"
    closed: bool | None = None
    resample: int | None = Field(None, ge=3, le=2000)
    replace: bool = False
    erased_too: bool = Field(False, description="Bring back outlines of patients who were erased.")
    encoding: Encoding = None


class Configuration(Contract):
    audience: Audience | None = None
    shared_with: list[Text] | None = Field(None, max_length=200)
    shared_fields: list[Text] | None = Field(
        None, max_length=200, description="Those that readers may see, besides the label."
    )
    parts: dict[Text, Annotated[str, Field(max_length=2000)]] | None = Field(None, max_length=100)


class Format(Contract):
    format: Literal["csv", "tps"] = "csv"


class OutlineResult(OutlineHits):
    weights: WeightsVersion


class Fitting(Contract):
    image: Text
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate] = Field(
        description="Left, top, right, bottom."
    )
    inside: Literal["bright", "dark", "cavity"] | None = None
    frame: int = Field(0, ge=0, le=100_000)
    mirrored: bool | None = Field(None, description="By default, as the image tells.")


class NewOutline(Contract):
    id: Text
    points: Points
    fields: dict[Annotated[str, Field(pattern=r"^\w{1,64}$")], Text] = Field({}, max_length=50)
    image: Text | None = Field(None, description="The image that it was fitted to.")
    is_checked: bool = Field(
        False, description="By a person, so that its image teaches the template."
    )
    mirrored: bool = Field(False, description="As the fit was.")
    frame: int = Field(0, ge=0, le=100_000)
    replace: bool = False


class NamedOutline(Contract):
    id: Text


class Taught(Model):
    examples: int
    passed_over: list[str]  # The files that are named after no outline.
    task: int


class Measuring(Contract):
    points: Points
    image: Text | None = Field(None, description="That they were fitted to, for its scale.")


class Heights(Model):
    """Of a vertebra. Without `in_mm` they are in the outline's own units."""

    front: float
    middle: float
    back: float
    in_mm: bool
    front_ratio: float  # To the back's.
    middle_ratio: float


class UploadedImage(Model):
    image: str


class JudgedOutlineQuery(OutlineQuery):
    image: Text | None = Field(None, description="What `points` were fitted to, for its erasure.")


class OutlineJudgements(JudgedOutlineQuery):
    profile: Text = DEFAULT
    marks: dict[Text, bool | None] = Field(max_length=MAX_MARKS)
