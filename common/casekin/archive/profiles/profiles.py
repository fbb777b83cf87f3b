"""Named profiles, and their versions."""

import re
import time
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from casekin.api.base import NAME
from casekin.api.profiles import DEFAULT, Profile, ProfileVersion, WeightsVersion
from casekin.archive.db.database import AnyRow, Archive, inserting
from casekin.archive.db.tables import judgements, profile_versions, profiles
from casekin.errors import InputError, NotFoundError

GENERAL = "general"  # Learns from the judgements that are made under the default.
DELETED = "The profile has been deleted."


@dataclass
class Draft:
    """A profile's next version. It starts as the live one, with a part for each kind of query."""

    profile: int
    scope: int
    follows: int | None
    reviewers: list[str] = field(default_factory=list)
    weights: dict[str, Any] = field(default_factory=dict)
    held_out: dict[str, dict[str, float]] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)


def create_profile(archive: Archive, scope: int, name: str) -> None:
    with archive.writing() as db:
        ensure_profile(db, scope, name)


def ensure_profile(db: Connection, scope: int, name: str) -> int:
    name = GENERAL if name.lower() == DEFAULT else name.lower()
    if not re.fullmatch(NAME, name):
        raise InputError("A profile's name is up to 64 letters, digits, spaces, dots and dashes.")
    db.execute(inserting(db, profiles).on_conflict_do_nothing(), {"scope": scope, "name": name})
    return int(_row(db, scope, name).id)


def list_profiles(archive: Archive, scope: int) -> list[Profile]:
    own = select(profiles).where(profiles.c.scope == scope).order_by(profiles.c.name)
    counts = select(judgements.c.reviewer, func.count()).group_by(judgements.c.reviewer)
    summary = profile_versions.c[*ProfileVersion.model_fields]
    versions = select(*summary).order_by(profile_versions.c.number.desc())
    with archive.reading() as db:
        return [
            Profile(
                **row,
                judgements=dict(db.execute(counts.where(judgements.c.profile == row["id"])).all()),
                versions=db.execute(versions.filter_by(profile=row["id"])).mappings().all(),
            )
            for row in db.execute(own).mappings().all()
        ]


def profile_id(archive: Archive, scope: int, name: str) -> int:
    with archive.reading() as db:
        return int(_row(db, scope, name).id)


def resolve(archive: Archive, scope: int, name: str, number: int | None = None) -> WeightsVersion:
    """The live version, unless another is named."""
    if name.lower() == DEFAULT:
        return WeightsVersion()
    with archive.reading() as db:
        profile = _row(db, scope, name)
        if not (number := profile.live_version if number is None else number):
            return WeightsVersion(profile=profile.name)
        version_id = _version_id(db, profile, number)
    return WeightsVersion(profile=profile.name, version=number, id=version_id)


def learned_weights(archive: Archive, version_id: int) -> dict[str, Any]:
    """By kind of query: "whole" and, for outlines, "part"."""
    stored = select(profile_versions.c.weights).where(profile_versions.c.id == version_id)
    with archive.reading() as db:
        if (weights := db.scalar(stored)) is None:
            raise NotFoundError(DELETED)
    return dict(weights)


def go_back(archive: Archive, scope: int, name: str, number: int) -> None:
    """Make any kept version the live one. Zero is the default."""
    with archive.writing() as db:
        profile = _row(db, scope, name)
        if number:
            _version_id(db, profile, number)
        chosen = f"Version {number}" if number else "The default"
        _set(db, profile.id, live_version=number or None, last_attempt=f"{chosen} was made live.")


def delete_profile(archive: Archive, scope: int, name: str) -> None:
    """With its versions and judgements."""
    with archive.writing() as db:
        db.execute(delete(profiles).filter_by(id=_row(db, scope, name).id))


def rolled_back_from(archive: Archive, profile: int) -> int | None:
    """The newest usable version, if somebody has chosen another."""
    usable = profile_versions.c.profile == profile, ~profile_versions.c.is_withdrawn
    newest = select(func.max(profile_versions.c.number)).where(*usable).scalar_subquery()
    is_other = profiles.c.live_version.is_distinct_from(newest)
    with archive.reading() as db:
        number: int | None = db.scalar(select(newest).where(profiles.c.id == profile, is_other))
    return number


def draft_of(archive: Archive, profile: int) -> Draft:
    parts = select(*profile_versions.c["reviewers", "weights", "held_out", "scores"])
    with archive.reading() as db:
        if (row := db.execute(select(profiles).filter_by(id=profile)).first()) is None:
            raise NotFoundError(DELETED)
        live = db.execute(parts.filter_by(profile=profile, number=row.live_version)).first()
    return Draft(profile, row.scope, row.live_version, *live or ())


def publish(archive: Archive, draft: Draft, searches: int, reviewers: set[str]) -> int | None:
    """Returns the new version's number, unless somebody has rolled back or withdrawn meanwhile."""
    own = {"profile": draft.profile}
    with archive.writing() as db:
        live = _locked_live_version(db, draft.profile)
        remaining = set(db.scalars(select(judgements.c.reviewer).filter_by(**own).distinct()))
        if live != draft.follows or not reviewers <= remaining:
            return None
        latest = select(func.max(profile_versions.c.number)).filter_by(**own)
        number = int(db.scalar(latest) or 0) + 1
        learned = {"weights": draft.weights, "held_out": draft.held_out, "scores": draft.scores}
        origin = {"searches": searches, "reviewers": sorted(reviewers.union(draft.reviewers))}
        version = {**own, **learned, **origin, "number": number, "created_at": time.time()}
        db.execute(insert(profile_versions), version)
        _set(db, draft.profile, live_version=number)
    return number


def note_attempt(archive: Archive, profile: int, outcome: str) -> None:
    with archive.writing() as db:
        _set(db, profile, last_attempt=outcome)


def retire_versions(db: Connection, profile: int, reviewer: str) -> None:
    """Those that learned from a reviewer. The newest of the rest takes a live one's place."""
    live = _locked_live_version(db, profile)
    usable = profile_versions.c.profile == profile, ~profile_versions.c.is_withdrawn
    teachers = select(profile_versions.c.number, profile_versions.c.reviewers).where(*usable)
    versions = dict(db.execute(teachers).all())
    tainted = {number for number, reviewers in versions.items() if reviewer in reviewers}
    retired = update(profile_versions).where(*usable, profile_versions.c.number.in_(tainted))
    db.execute(retired.values(is_withdrawn=True))
    if live in tainted:
        _set(db, profile, live_version=max(versions.keys() - tainted, default=None))
        _set(db, profile, last_attempt=f"Version {live} was withdrawn with its judgements.")


def _locked_live_version(db: Connection, profile: int) -> int | None:
    live: int | None = db.scalar(
        select(profiles.c.live_version).filter_by(id=profile).with_for_update()
    )
    return live


def _set(db: Connection, profile: int, **values: Any) -> None:
    db.execute(update(profiles).where(profiles.c.id == profile).values(values))


def _row(db: Connection, scope: int, name: str) -> AnyRow:
    named = select(profiles).where(profiles.c.scope == scope, profiles.c.name == name.lower())
    if re.fullmatch(NAME, name) and (row := db.execute(named).first()):
        return row
    raise NotFoundError(f'There is no profile "{name}".')


def _version_id(db: Connection, profile: AnyRow, number: int) -> int:
    usable = (
        profile_versions.c.profile == profile.id,
        profile_versions.c.number == number,
        ~profile_versions.c.is_withdrawn,
    )
    if found := db.scalar(select(profile_versions.c.id).where(*usable)):
        return int(found)
    raise NotFoundError(f'"{profile.name}" has no version {number}, or it has been withdrawn.')
