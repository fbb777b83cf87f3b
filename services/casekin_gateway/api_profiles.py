"""The API for judgements and profiles. Those without a collection are of studies."""

from flask import Blueprint
from pydantic import BaseModel, Field, RootModel

from casekin.archive import judgements, profiles
from casekin.archive.images import source_of
from casekin.archive.profiles import DEFAULT, STUDIES, Profile, WeightsVersion
from casekin.archive.tasks import Kind, Task
from casekin.contracts import MAX_MARKS, Contract, Heat, OutlineQuery, RowId, StudyQuery, Text
from casekin.graphs.sketch import sketch_case
from casekin.graphs.weights import DEFAULT_WEIGHTS, FEATURES, GROUPS
from casekin.roles import Role
from casekin_gateway.access import actor, allow, audited, require, submit
from casekin_gateway.collections import ask_about, opened
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers

api = Blueprint("profiles", __name__, url_prefix="/api/v1")


class Scope(Contract):
    collection: Text | None = None

    @property
    def id(self) -> int:
        return opened(self.collection).id if self.collection else STUDIES


class Named(Scope):
    profile: Text


class AtVersion(Named):
    version: int | None = Field(None, ge=0, lt=2**31, description="Zero is the built-in default.")


class StudyJudgements(StudyQuery):
    """True is relevant. Null takes a mark back."""

    profile: Text = DEFAULT
    marks: dict[RowId, bool | None] = Field(max_length=MAX_MARKS)


class OutlineJudgements(OutlineQuery):
    image: Text | None = Field(None, description="What `points` were fitted to, for its erasure.")
    profile: Text = DEFAULT
    marks: dict[Text, bool | None] = Field(max_length=MAX_MARKS)


class Withdrawal(Named):
    reviewer: Text


class Labels(Named):
    labels: list[Text] = Field(min_length=1, max_length=10)


class Profiles(RootModel[list[Profile]]):
    pass


class FeatureWeight(BaseModel):
    feature: str
    group: str
    weight: float
    default: float


class Learned(BaseModel):
    """Weights by feature for studies, or heat along the mean outline."""

    weights: WeightsVersion
    features: list[FeatureWeight] = []
    heat: Heat | None = None


@api.post("/judgements")
@allow(Role.REVIEWER, "changed")
@answers(None, 204)
def judge_studies(json: StudyJudgements) -> tuple[str, int]:
    """Store your marks on a search's results. A repeat replaces the earlier mark."""
    if json.sketch is not None:
        sketch_case(json.sketch)
    audited(f"study {json.study}" if json.study else "sketch", json.marks)
    return _judge(STUDIES, json)


@api.post("/collections/<name>/judgements")
@allow(Role.REVIEWER, "changed")
@answers(None, 204)
def judge_outlines(name: str, json: OutlineJudgements) -> tuple[str, int]:
    """The same, for outlines."""
    return _judge(opened(name).id, json, json.image)


@api.get("/profiles")
@allow(Role.READER)
@answers(Profiles)
def list_profiles(query: Scope) -> Profiles:
    """The profiles, with their versions."""
    return Profiles(profiles.list_profiles(backends.archive, query.id))


@api.post("/profiles")
@allow(Role.REVIEWER, "changed")
@answers(None, 204)
def create_profile(json: Named) -> tuple[str, int]:
    """Start a profile. It ranks as the default does until it has learned to do better."""
    profiles.create_profile(backends.archive, json.id, json.profile)
    return "", 204


@api.get("/profiles/weights")
@allow(Role.READER)
@answers(Learned)
def get_weights(query: AtVersion) -> Learned:
    """What a version has learned."""
    version = profiles.resolve(backends.archive, query.id, query.profile, query.version)
    if query.collection:
        heat = ask_about(opened(query.collection), "heat", None, Heat, version.id)
        return Learned(weights=version, heat=heat)
    values = defaults = DEFAULT_WEIGHTS.by_feature().tolist()
    if version.id:
        values = profiles.learned_weights(backends.archive, version.id)["whole"]
    groups = {name: group for group, names in GROUPS.items() for name in names}
    features = [
        FeatureWeight(feature=name, group=groups.get(name, "count"), weight=value, default=default)
        for name, value, default in zip(FEATURES, values, defaults, strict=True)
    ]
    return Learned(weights=version, features=features)


@api.put("/profiles/live")
@allow(Role.REVIEWER, "changed")
@answers(None, 204)
def roll_back(json: AtVersion) -> tuple[str, int]:
    """Make a kept version the live one."""
    profiles.go_back(backends.archive, json.id, json.profile, json.version or 0)
    audited(detail=f"{json.profile} to version {json.version or 0}")
    return "", 204


@api.post("/profiles/withdrawals")
@allow(Role.REVIEWER, "erased")
@answers(None, 204)
def withdraw(json: Withdrawal) -> tuple[str, int]:
    """Withdraw a reviewer's judgements, and the versions that learned from them."""
    if json.reviewer != actor().name:
        require(Role.ADMIN, "Withdrawing another reviewer's judgements")
    profile = profiles.profile_id(backends.archive, json.id, json.profile)
    judgements.withdraw(backends.archive, profile, json.reviewer)
    audited(detail=f"{json.reviewer} from {json.profile}")
    return "", 204


@api.post("/profiles/labels")
@allow(Role.REVIEWER, "changed")
@answers(Task, 202)
def teach_labels(json: Labels) -> tuple[Task, int]:
    """Teach a profile from imported labels."""
    return submit(Kind.TEACH_LABELS, scope=json.id, name=json.profile, labels=json.labels)


def _judge(
    scope: int, asked: StudyJudgements | OutlineJudgements, image: str | None = None
) -> tuple[str, int]:
    query = asked.model_dump(mode="json", exclude={"profile", "marks", "image"}, exclude_none=True)
    query |= source_of(backends.archive, image).link
    marks = {str(item): mark for item, mark in asked.marks.items()}
    judgements.judge(backends.archive, scope, asked.profile, actor().name, [(query, marks)])
    return "", 204
