"""The API for judgements and profiles. Those without a collection are of studies."""

from typing import Any

from casekin.api.outlines import JudgedOutlineQuery, OutlineJudgements
from casekin.api.profiles import (
    AtVersion,
    FeatureWeight,
    Heat,
    Labels,
    NamedProfile,
    OwnMark,
    Profile,
    ProfileScope,
    ProfileWeights,
    Undoing,
    Withdrawal,
)
from casekin.api.search import StudyJudgements, StudyQuery
from casekin.api.system import Kind, Task
from casekin.archive.collections.sources import source_of
from casekin.archive.profiles import judgements, profiles
from casekin.archive.profiles.scopes import CollectionScope, Scope, StudyScope
from casekin.graphs.sketch import sketch_case
from casekin.graphs.weights import DEFAULT_WEIGHTS, GROUP_OF
from casekin.roles import Role
from casekin_gateway.api.collection_access import ask_about, opened
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import actor, audited, require, submit
from casekin_gateway.context import backends


@route("POST /judgements", Role.REVIEWER, "changed")
def judge_studies(json: StudyJudgements) -> None:
    """Store your marks on a search's results. A repeat replaces the earlier mark."""
    if json.sketch is not None:
        sketch_case(json.sketch)
    audited(f"study {json.study}" if json.study else "sketch", json.marks)
    _judge(StudyScope(), json)


@route("POST /collections/<name>/judgements", Role.REVIEWER, "changed")
def judge_outlines(name: str, json: OutlineJudgements) -> None:
    """The same, for outlines."""
    _judge(CollectionScope(opened(name).id), json)


@route("POST /judgements/own", Role.REVIEWER)
def marks_on_studies(json: StudyQuery) -> list[OwnMark]:
    """Your marks on a query's results, in whichever profile, oldest first."""
    return judgements.own_marks(backends.archive, StudyScope.id, actor().name, _query(json))


@route("POST /collections/<name>/judgements/own", Role.REVIEWER)
def marks_on_outlines(name: str, json: JudgedOutlineQuery) -> list[OwnMark]:
    """The same, for outlines."""
    return judgements.own_marks(backends.archive, opened(name).id, actor().name, _query(json))


@route("GET /judgements", Role.REVIEWER)
def list_marks(query: ProfileScope) -> list[OwnMark]:
    """Your latest thousand marks."""
    return judgements.own_marks(backends.archive, _scope(query), actor().name)


@route("POST /judgements/undoing", Role.REVIEWER, "changed")
def undo_marks(json: Undoing) -> None:
    """Take some of your marks back."""
    judgements.undo(backends.archive, _scope(json), actor().name, json.marks)


@route("DELETE /profiles", Role.ADMIN, "erased")
def delete_profile(query: NamedProfile) -> None:
    """Delete a profile, with its versions and everybody's judgements in it."""
    profiles.delete_profile(backends.archive, _scope(query), query.profile)
    audited(detail=query.profile)


@route("GET /profiles", Role.READER)
def list_profiles(query: ProfileScope) -> list[Profile]:
    """The profiles, with their versions."""
    return profiles.list_profiles(backends.archive, _scope(query))


@route("POST /profiles", Role.REVIEWER, "changed")
def create_profile(json: NamedProfile) -> None:
    """Start a profile. It ranks as the default does until it has learned to do better."""
    profiles.create_profile(backends.archive, _scope(json), json.profile)


@route("GET /profiles/weights", Role.READER)
def get_weights(query: AtVersion) -> ProfileWeights:
    """What a version has learned."""
    version = profiles.resolve(backends.archive, _scope(query), query.profile, query.version)
    if query.collection:
        heat = ask_about(opened(query.collection), "heat", None, Heat, version.id)
        return ProfileWeights(weights=version, heat=heat)
    values = defaults = DEFAULT_WEIGHTS
    if version.id:
        values = StudyScope().loaded(
            profiles.learned_weights(backends.archive, version.id)["whole"]
        )
    features = [
        FeatureWeight(feature=name, group=GROUP_OF[name], weight=value, default=default)
        for name, value, default in zip(GROUP_OF, values, defaults, strict=True)
    ]
    return ProfileWeights(weights=version, features=features)


@route("PUT /profiles/live", Role.REVIEWER, "changed")
def roll_back(json: AtVersion) -> None:
    """Make a kept version the live one."""
    profiles.go_back(backends.archive, _scope(json), json.profile, json.version or 0)
    audited(detail=f"{json.profile} to version {json.version or 0}")


@route("POST /profiles/withdrawals", Role.REVIEWER, "erased")
def withdraw(json: Withdrawal) -> None:
    """Withdraw a reviewer's judgements, and the versions that learned from them."""
    if json.reviewer != actor().name:
        require(Role.ADMIN, "Withdrawing another reviewer's judgements")
    profile = profiles.profile_id(backends.archive, _scope(json), json.profile)
    judgements.withdraw(backends.archive, profile, json.reviewer)
    audited(detail=f"{json.reviewer} from {json.profile}")


@route("POST /profiles/labels", Role.REVIEWER, "changed", status=202)
def teach_labels(json: Labels) -> Task:
    """Teach a profile from imported labels."""
    return submit(Kind.TEACH_LABELS, scope=_scope(json), name=json.profile, labels=json.labels)


def _query(asked: StudyQuery | JudgedOutlineQuery) -> dict[str, Any]:
    query = asked.model_dump(mode="json", exclude={"profile", "marks", "image"}, exclude_none=True)
    return query | source_of(backends.archive, getattr(asked, "image", None)).link


def _judge(scope: Scope, asked: StudyJudgements | OutlineJudgements) -> None:
    marks = {str(item): mark for item, mark in asked.marks.items()}
    judgements.judge(backends.archive, scope, asked.profile, actor().name, [(_query(asked), marks)])


def _scope(asked: ProfileScope) -> int:
    return opened(asked.collection).id if asked.collection else StudyScope.id
