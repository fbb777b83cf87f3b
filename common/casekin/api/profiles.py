"""Profiles: weights that were learned from judgements."""

from datetime import datetime

from pydantic import Field

from casekin.api.base import Contract, Model, Text

DEFAULT = "default"  # The built-in weights, which never change.


class ProfileVersion(Model):
    """Scores are the share of held-out (relevant, not relevant) pairs in the right order."""

    number: int
    created_at: datetime
    searches: int
    reviewers: list[str]
    is_withdrawn: bool
    scores: dict[str, float]


class Profile(Model):
    id: int
    name: str
    live_version: int | None
    last_attempt: str | None
    judgements: dict[str, int]  # By reviewer.
    versions: list[ProfileVersion]


class WeightsVersion(Model, frozen=True):
    """Version 0 is the built-in default."""

    profile: str = DEFAULT
    version: int = 0
    id: int | None = None


class Heat(Model):
    mean: list[list[float]]
    whole: list[float]
    part: list[float]


class ProfileScope(Contract):
    collection: Text | None = None


class NamedProfile(ProfileScope):
    profile: Text


class AtVersion(NamedProfile):
    version: int | None = Field(None, ge=0, lt=2**31, description="Zero is the built-in default.")


class MarkKey(Contract):
    profile: Text
    search: Text  # Stands for the query.
    item: Text


class OwnMark(MarkKey):
    is_relevant: bool
    judged_at: datetime
    query: str  # In words.


class Undoing(ProfileScope):
    marks: list[MarkKey] = Field(max_length=1000)


class Withdrawal(NamedProfile):
    reviewer: Text


class Labels(NamedProfile):
    labels: list[Text] = Field(min_length=1, max_length=10)


class FeatureWeight(Model):
    feature: str
    group: str
    weight: float
    default: float


class ProfileWeights(Model):
    """Weights by feature for studies, or heat along the mean outline."""

    weights: WeightsVersion
    features: list[FeatureWeight] = []
    heat: Heat | None = None
