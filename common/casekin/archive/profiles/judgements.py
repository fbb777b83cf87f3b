"""Reviewers' marks on search results."""

import hashlib
import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, delete, select, union

from casekin.api.profiles import MarkKey, OwnMark
from casekin.api.system import Kind
from casekin.archive.collections.sources import LINKS, Source
from casekin.archive.db.database import AnyRow, Archive, put
from casekin.archive.db.tables import changes, judgements, profiles, studies
from casekin.archive.jobs import queueing
from casekin.archive.profiles.profiles import ensure_profile, retire_versions
from casekin.archive.profiles.scopes import Scope
from casekin.errors import NotFoundError
from casekin.graphs.layout import Graph

LEARN_AFTER_SECONDS = 5  # Marks come in bursts.
MOST_LISTED = 1000

Search = tuple[dict[str, Any], Mapping[str, bool | None]]  # A query, and marks by result.


def judge(
    archive: Archive,
    scope: Scope,
    name: str,
    reviewer: str,
    searches: Iterable[Search],
    *,
    afresh: bool = False,
) -> int:
    """A repeat replaces the reviewer's earlier mark, and None takes it back. `afresh`, all go.

    Returns the profile that will learn from them.
    """
    with archive.writing() as db:
        profile = ensure_profile(db, scope.id, name)
        own = {"profile": profile, "reviewer": reviewer}
        if afresh:
            db.execute(delete(judgements).filter_by(**own))
        for query, marks in searches:
            if named := set(filter(None, [query.get("study"), *map(scope.study_of, marks)])):
                _check_studies(db, named)
            _store(db, own, query, marks, scope)
        _follow_marks(db, profile, reviewer)
    return profile


def own_marks(
    archive: Archive, scope: int, reviewer: str, query: dict[str, Any] | None = None
) -> list[OwnMark]:
    """The latest, oldest first: in all profiles, and on one query if that is given."""
    own = (
        select(judgements, profiles.c.name)
        .join(profiles)
        .where(profiles.c.scope == scope, judgements.c.reviewer == reviewer)
    )
    own = own.where(judgements.c.query_digest == _digest(query)) if query else own
    with archive.reading() as db:
        rows = db.execute(own.order_by(judgements.c.judged_at.desc()).limit(MOST_LISTED)).all()
    return [
        OwnMark(
            profile=row.name,
            search=row.query_digest,
            item=row.item,
            is_relevant=row.is_relevant,
            judged_at=row.judged_at,
            query=_in_words(json.loads(row.query)),
        )
        for row in reversed(rows)
    ]


def undo(archive: Archive, scope: int, reviewer: str, marks: Iterable[MarkKey]) -> None:
    """One that is gone already is passed over."""
    with archive.writing() as db:
        ids = dict[str, int](
            db.execute(select(*profiles.c["name", "id"]).filter_by(scope=scope)).all()
        )
        for mark in (mark for mark in marks if mark.profile in ids):
            key = {"profile": ids[mark.profile], "query_digest": mark.search, "item": mark.item}
            db.execute(delete(judgements).filter_by(reviewer=reviewer, **key))
            _follow_marks(db, ids[mark.profile], reviewer)


def _follow_marks(db: Connection, profile: int, reviewer: str) -> None:
    """A reviewer who has undone every mark has withdrawn."""
    if not db.scalar(
        select(judgements.c.item).filter_by(profile=profile, reviewer=reviewer).limit(1)
    ):
        retire_versions(db, profile, reviewer)
    queueing.request(db, Kind.LEARN_PROFILE, after_seconds=LEARN_AFTER_SECONDS, profile=profile)


def _digest(query: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(query, sort_keys=True).encode()).hexdigest()[:24]


def _in_words(query: dict[str, Any]) -> str:
    named = (f"{kind} {query[kind]}" for kind in ("study", "outline") if kind in query)
    return next(named, "a sketch" if "sketch" in query else "a fitted outline")


def naming(ids: Collection[int]) -> ColumnElement[bool]:
    return judgements.c.item_study.in_(ids) | judgements.c.query_study.in_(ids)


def forget_judgements(db: Connection, which: ColumnElement[bool]) -> None:
    """Their profiles are learned again."""
    for profile in set(db.scalars(delete(judgements).where(which).returning(judgements.c.profile))):
        queueing.request(db, Kind.LEARN_PROFILE, profile=profile)


def forget_outline_judgements(db: Connection, collection: int, names: set[str]) -> None:
    own = judgements.c.profile.in_(select(profiles.c.id).where(profiles.c.scope == collection))
    queries = db.scalars(select(judgements.c.query).where(own).distinct())
    asked = [query for query in queries if json.loads(query).get("outline") in names]
    forget_judgements(db, own & (judgements.c.item.in_(names) | judgements.c.query.in_(asked)))


def relink_queries(db: Connection, study: int, change: Callable[[Source], Source]) -> None:
    """Those whose points were fitted to one of this study's images."""
    fitted = (judgements.c.query_study == study) & judgements.c.item_study.is_(None)
    for row in db.execute(select(judgements).where(fitted)).all():
        before = json.loads(row.query)
        rest = {name: value for name, value in before.items() if name not in LINKS}
        if (query := rest | change(Source.of_link(before)).link) != before:
            db.execute(delete(judgements).filter_by(**_key_of(row)))
            put(db, judgements, [row._asdict() | _columns_of(query)])


def _key_of(row: AnyRow) -> dict[str, Any]:
    return {column.name: getattr(row, column.name) for column in judgements.primary_key}


def learn_again_about(db: Connection, study: int) -> None:
    """The profiles that have judged it, now that its graph has changed."""
    for profile in db.scalars(select(judgements.c.profile).where(naming([study])).distinct()).all():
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
    shared = whose | _columns_of(query) | {"judged_at": time.time()}
    rows = [
        shared | {"item": item, "is_relevant": mark, "item_study": scope.study_of(item)}
        for item, mark in marks.items()
        if mark is not None
    ]
    put(db, judgements, rows)
    if undone := [item for item, mark in marks.items() if mark is None]:
        own = delete(judgements).filter_by(query_digest=_digest(query), **whose)
        db.execute(own.where(judgements.c.item.in_(undone)))


def _columns_of(query: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(query, sort_keys=True)
    return {"query": text, "query_digest": _digest(query), "query_study": query.get("study")}
