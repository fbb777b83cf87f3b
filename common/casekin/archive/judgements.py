"""Reviewers' marks on search results."""

import hashlib
import json
import time
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, delete, select, update

from casekin.archive import tasks
from casekin.archive.database import Archive, put
from casekin.archive.profiles import STUDIES, ensure_profile
from casekin.archive.tables import judgements, profile_versions, profiles, studies
from casekin.errors import NotFoundError

LEARN_AFTER_SECONDS = 5  # Marks come in bursts.


def judge(
    db: Connection,
    scope: int,
    name: str,
    reviewer: str,
    query: dict[str, Any],
    marks: Mapping[str, bool | None],
) -> None:
    """A repeat replaces the reviewer's earlier mark, and None takes it back."""
    profile, text = ensure_profile(db, scope, name), json.dumps(query, sort_keys=True)
    key = {
        "profile": profile,
        "reviewer": reviewer,
        "query_digest": hashlib.sha256(text.encode()).hexdigest()[:24],
    }
    if scope == STUDIES:
        named = {*map(int, marks), *filter(None, [query.get("study")])}
        if missing := named - set(db.scalars(select(studies.c.id).where(studies.c.id.in_(named)))):
            raise NotFoundError(f"There is no study {min(missing)}.")
    shared = key | {"query": text, "judged_at": time.time(), "query_study": query.get("study")}
    rows = [
        shared
        | {"item": item, "is_relevant": mark, "item_study": int(item) if scope == STUDIES else None}
        for item, mark in marks.items()
        if mark is not None
    ]
    put(db, judgements, rows)
    if undone := [item for item, mark in marks.items() if mark is None]:
        db.execute(delete(judgements).filter_by(**key).where(judgements.c.item.in_(undone)))
    tasks.request(db, tasks.Kind.LEARN_PROFILE, after_seconds=LEARN_AFTER_SECONDS, profile=profile)


def withdraw(archive: Archive, profile: int, reviewer: str) -> int:
    """Delete a reviewer's judgements, and retire the versions that learned from them at once."""
    with archive.writing() as db:
        row = db.execute(select(profiles).where(profiles.c.id == profile).with_for_update()).one()
        if not (
            count := db.execute(
                delete(judgements).filter_by(profile=profile, reviewer=reviewer)
            ).rowcount
        ):
            raise NotFoundError(f'"{reviewer}" has no judgements in this profile.')
        own = profile_versions.c.profile == profile
        versions = db.execute(
            select(profile_versions.c.number, profile_versions.c.reviewers).where(
                own, ~profile_versions.c.is_withdrawn
            )
        ).all()
        tainted = [number for number, reviewers in versions if reviewer in reviewers]
        db.execute(
            update(profile_versions)
            .where(own, profile_versions.c.number.in_(tainted))
            .values(is_withdrawn=True)
        )
        if row.live_version in tainted:
            clean = max((number for number, _ in versions if number not in tainted), default=None)
            db.execute(update(profiles).where(profiles.c.id == profile).values(live_version=clean))
        tasks.request(db, tasks.Kind.LEARN_PROFILE, profile=profile)
    return count
