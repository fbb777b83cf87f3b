"""Count the work that a restore would undo."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from sqlalchemy import Connection, Select, Text, cast, select

from casekin.archive.db import tables
from casekin.archive.db.tables import collections, outline_batches, profiles, studies
from casekin.archive.jobs.queueing import IS_OPEN
from casekin.wording import counted


def _of_studies(table: Any, *columns: Any) -> Select[Any]:
    return select(studies.c.study_uid, *columns).join_from(
        studies, table, table.c.study_id == studies.c.id
    )


def _named(table: Any, *columns: Any) -> Select[Any]:
    return select(profiles.c.name, *columns).join_from(profiles, table)


_ENTERED = select(studies.c.study_uid, cast(studies.c.entries, Text), studies.c.label_map).where(
    (cast(studies.c.entries, Text) != "{}") | studies.c.label_map.is_not(None)
)
_MARKS = tables.judgements.c["reviewer", "query_digest", "item", "is_relevant"]
_WORK: dict[tuple[str, ...], Select[*tuple[Any, ...]]] = {
    ("correction",): _of_studies(tables.corrections, cast(tables.corrections.c.correction, Text)),
    ("study's entries or mask", "studies' entries or masks"): _ENTERED,
    ("import of a study", "imports of studies"): select(
        studies.c.study_uid,
        cast(studies.c.imported, Text),
        *studies.c["study_date", "sex", "age_years"],
    ).where(studies.c.imported.is_not(None)),
    ("record value",): _of_studies(
        tables.statements, *tables.statements.c["field", "value", "day"]
    ),
    ("judgement",): _named(tables.judgements, *_MARKS),
    ("version of a profile", "versions of profiles"): _named(
        tables.profile_versions, tables.profile_versions.c.created_at
    ),
    ("case in a list", "cases in lists"): select(
        *tables.listed_cases.c["list", "study_id", "note"]
    ),
    ("collection",): select(collections.c.name),
    ("import of outlines", "imports of outlines"): select(
        collections.c.name, outline_batches.c.id
    ).join_from(collections, outline_batches),
    ("image that taught a template", "images that taught a template"): select(
        *tables.examples.c["name", "id"]
    ),
    ("back-fill",): select(tables.jobs.c.arguments).where(
        tables.jobs.c.kind == "backfill", IS_OPEN
    ),
}


def lost_work(now: Connection, then: Connection, later_uids: Collection[str]) -> Iterator[str]:
    """Later studies keep all that is theirs."""
    for words, rows in _WORK.items():
        present, saved = (
            np.fromiter((hash(tuple(r)) for r in db.execute(rows) if r[0] not in later_uids), int)
            for db in (now, then)
        )
        if count := int(np.isin(present, saved, invert=True).sum()):
            yield counted(count, *words)
