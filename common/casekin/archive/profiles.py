"""Named profiles, and their versions."""

import re
import time
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, func, insert, select, update

from casekin.archive.collections import NAME
from casekin.archive.database import AnyRow, Archive, inserting
from casekin.archive.tables import judgements, profile_versions, profiles
from casekin.errors import InputError, NotFoundError

STUDIES = 0  # The scope of profiles for studies. Any other is a collection's id.
DEFAULT = "default"  # The built-in weights, which never change.
GENERAL = "general"  # Learns from the judgements that are made under the default.


class Version(BaseModel):
    """Scores are the share of held-out (relevant, not relevant) pairs in the right order."""

    number: int
    created_at: datetime
    searches: int
    reviewers: list[str]
    is_withdrawn: bool
    scores: dict[str, float]


class Profile(BaseModel):
    id: int
    name: str
    live_version: int | None
    last_attempt: str | None
    judgements: dict[str, int]  # By reviewer.
    versions: list[Version]


class WeightsVersion(BaseModel, frozen=True):
    """Version 0 is the built-in default."""

    profile: str = DEFAULT
    version: int = 0
    id: int | None = None


def ensure_profile(db: Connection, scope: int, name: str) -> int:
    name = GENERAL if name.lower() == DEFAULT else name.lower()
    if not re.fullmatch(NAME, name):
        raise InputError("A profile's name is up to 64 letters, digits, spaces, dots and dashes.")
    db.execute(inserting(db, profiles).on_conflict_do_nothing(), {"scope": scope, "name": name})
    return int(_row(db, scope, name).id)


def list_profiles(archive: Archive, scope: int) -> list[Profile]:
    summary = [column for column in profile_versions.c if column.name in Version.model_fields]
    found = []
    with archive.reading() as db:
        for row in (
            db.execute(select(profiles).where(profiles.c.scope == scope).order_by(profiles.c.name))
            .mappings()
            .all()
        ):
            counts = (
                select(judgements.c.reviewer, func.count())
                .where(judgements.c.profile == row["id"])
                .group_by(judgements.c.reviewer)
            )
            versions = (
                select(*summary)
                .where(profile_versions.c.profile == row["id"])
                .order_by(profile_versions.c.number.desc())
            )
            own = [Version(**version) for version in db.execute(versions).mappings()]
            found.append(Profile(**row, judgements=dict(db.execute(counts).all()), versions=own))
    return found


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
        return WeightsVersion(
            profile=profile.name, version=number, id=_version_id(db, profile, number)
        )


def version_row(archive: Archive, version_id: int) -> AnyRow:
    with archive.reading() as db:
        if row := db.execute(
            select(profile_versions).where(profile_versions.c.id == version_id)
        ).first():
            return row
    raise NotFoundError("The profile has been deleted.")


def go_back(archive: Archive, scope: int, name: str, number: int) -> None:
    """Make any kept version the live one. Zero is the default."""
    with archive.writing() as db:
        profile = _row(db, scope, name)
        if number:
            _version_id(db, profile, number)
        db.execute(
            update(profiles).where(profiles.c.id == profile.id).values(live_version=number or None)
        )


def publish(db: Connection, profile: int, **version: Any) -> int:
    latest = select(func.max(profile_versions.c.number)).where(
        profile_versions.c.profile == profile
    )
    number = int(db.scalar(latest) or 0) + 1
    db.execute(
        insert(profile_versions),
        version | {"profile": profile, "number": number, "created_at": time.time()},
    )
    db.execute(update(profiles).where(profiles.c.id == profile).values(live_version=number))
    return number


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
