"""Reviewers' marks on search results."""

import hashlib
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, select, union

from casekin.api.system import Kind
from casekin.archive.db.database import AnyRow, Archive, put
from casekin.archive.db.tables import changes, judgements, studies
from casekin.archive.jobs import queueing
from casekin.archive.profiles.profiles import ensure_profile, retire_versions
from casekin.archive.profiles.scopes import Scope
from casekin.errors import NotFoundError
from casekin.graphs.layout import Graph

LEARN_AFTER_SECONDS = 5  # Marks come in bursts.


Search = tuple[dict[str, Any], Mapping[str, bool | None]]  # A query, and marks by result.


def judge(
    archive: Archive, scope: Scope, name: str, reviewer: str, searches: Iterable[Search]
) -> int:
    """A repeat replaces the reviewer's earlier mark, and None takes it back.

    Returns the profile that will learn from them.
    """
    with archive.writing() as db:
        profile = ensure_profile(db, scope.id, name)
        for query, marks in searches:
            if named := set(filter(None, [query.get("study"), *map(scope.study_of, marks)])):
                _check_studies(db, named)
            _store(db, {"profile": profile, "reviewer": reviewer}, query, marks, scope)
        queueing.request(db, Kind.LEARN_PROFILE, after_seconds=LEARN_AFTER_SECONDS, profile=profile)
    return profile


def learn_again_about(db: Connection, study: int) -> None:
    """The profiles that have judged it, now that its graph has changed."""
    named = (judgements.c.item_study == study) | (judgements.c.query_study == study)
    for profile in db.scalars(select(judgements.c.profile).where(named).distinct()).all():
        queueing.request(db, Kind.LEARN_PROFILE, after_seconds=LEARN_AFTER_SECONDS, profile=profile)


def of_profile(archive: Archive, profile: int) -> Sequence[AnyRow]:
    with archive.reading() as db:
        return db.execute(select(judgements).where(judgements.c.profile == profile)).all()


def judged_graphs(archive: Archive, profile: int) -> dict[str, Graph]:
    """Of the searchable studies that a profile's judgements name, by id."""
    named = union(
        *(
            select(own).filter_by(profile=profile)
            for own in judgements.c["item_study", "query_study"]
        )
    )
    stored = select(changes.c.study_id, changes.c.graph).where(changes.c.study_id.in_(named))
    with archive.reading() as db:
        rows = db.execute(stored)
        return {str(study): np.frombuffer(graph, np.float32) for study, graph in rows if graph}


def withdraw(archive: Archive, profile: int, reviewer: str) -> None:
    """Delete a reviewer's judgements, and retire the versions that learned from them at once."""
    with archive.writing() as db:
        retire_versions(db, profile, reviewer)
        deleted = db.execute(delete(judgements).filter_by(profile=profile, reviewer=reviewer))
        if not deleted.rowcount:
            raise NotFoundError(f'"{reviewer}" has no judgements in this profile.')
        queueing.request(db, Kind.LEARN_PROFILE, profile=profile)


def _check_studies(db: Connection, ids: set[int]) -> None:
    if missing := ids - set(db.scalars(select(studies.c.id).where(studies.c.id.in_(ids)))):
        raise NotFoundError(f"There is no study {min(missing)}.")


def _store(
    db: Connection,
    whose: dict[str, Any],
    query: dict[str, Any],
    marks: Mapping[str, bool | None],
    scope: Scope,
) -> None:
    text = json.dumps(query, sort_keys=True)
    key = whose | {"query_digest": hashlib.sha256(text.encode()).hexdigest()[:24]}
    shared = key | {"query": text, "judged_at": time.time(), "query_study": query.get("study")}
    rows = [
        shared | {"item": item, "is_relevant": mark, "item_study": scope.study_of(item)}
        for item, mark in marks.items()
        if mark is not None
    ]
    put(db, judgements, rows)
    if undone := [item for item, mark in marks.items() if mark is None]:
        db.execute(delete(judgements).filter_by(**key).where(judgements.c.item.in_(undone)))
