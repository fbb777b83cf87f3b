"""Find and sort studies."""

import re
from collections.abc import Iterator
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    and_,
    bindparam,
    case,
    cast,
    extract,
    func,
    select,
    true,
)

from casekin.api.search import ANY_TRACER
from casekin.api.studies import CohortFilter, Study, StudyLookup
from casekin.archive.db.database import Archive
from casekin.archive.db.folding import fold, folded
from casekin.archive.db.tables import analyses, changes, patients, records, studies
from casekin.archive.outcomes.filtering import passing_ids
from casekin.archive.records.fields import check_known
from casekin.archive.studies.views import IS_SEARCHABLE, list_studies
from casekin.errors import InputError
from casekin.imaging.tracer import tracer_name
from casekin.tabular.cells import column_name
from casekin.tabular.conditions import sizes_of
from casekin.tabular.dates import NUMERIC

PLAIN_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?")
MOST_UNUSUAL = 5000  # Each is a branch of the query.
PSEUDONYM = re.compile(r"[Cc][Kk]-(\d{1,9})")
_ASSESSMENT = analyses.c.summary["assessment"].as_string()
REVIEWS = {  # What is most in need of a reviewer comes first.
    "not_assessed": _ASSESSMENT == "none",
    "candidates": analyses.c.summary["candidates"].as_integer() > 0,
    "unreviewed": _ASSESSMENT != "reviewer",
    "reviewed": _ASSESSMENT == "reviewer",
}
ORDERS: dict[str, ColumnElement[Any]] = {
    "date": studies.c.study_date,
    "year": extract("year", studies.c.study_date),
    "site": analyses.c.summary["text"].as_string(),
    "tracer": analyses.c.tracer,
    "review": case(*((holds, rank) for rank, holds in enumerate(REVIEWS.values()))),
    "volume": case(
        (_ASSESSMENT == "none", None), else_=analyses.c.summary["tumour_volume_ml"].as_float()
    ),
}


def look_up(archive: Archive, asked: StudyLookup) -> tuple[list[Study], int | None]:
    """A page, and what asks for the next."""
    keys = _order(archive, asked.sort) if asked.sort else []
    found = list_studies(
        archive,
        study_uids=[asked.study_uid] if asked.study_uid else None,
        ids=asked.ids,
        where=_conditions(archive, asked),
        order=[(key.desc() if asked.descending else key.asc()).nulls_last() for key in keys],
        offset=asked.offset,
        limit=asked.limit + 1,
    )
    page = found[: asked.limit]
    if len(found) == len(page):
        return page, None
    return page, asked.offset + len(page) if asked.sort else page[-1].id


def _conditions(archive: Archive, asked: StudyLookup) -> Iterator[ColumnElement[bool]]:
    if asked.before:
        yield studies.c.id < asked.before
    yield from passing(archive, asked)


def cohort(archive: Archive, asked: CohortFilter) -> tuple[list[int], list[int | None]]:
    """The patient and the day of each searchable study that passes."""
    own = (
        select(*changes.c["patient", "day"])
        .join_from(studies, patients)
        .where(IS_SEARCHABLE, *passing(archive, asked))
    )
    joined = own.join(analyses, analyses.c.id == studies.c.analysis).join(
        changes, changes.c.study_id == studies.c.id
    )
    with archive.reading() as db:
        rows = db.execute(joined.where(changes.c.patient.is_not(None))).all()
    return [patient for patient, _ in rows], [day for _, day in rows]


def passing(archive: Archive, asked: CohortFilter) -> Iterator[ColumnElement[bool]]:
    if asked.words:
        yield _is_called(asked.words)
    if asked.status:
        yield studies.c.status == asked.status
    if asked.volume_min is not None:
        yield ORDERS["volume"] >= asked.volume_min
    if asked.volume_max is not None:
        yield ORDERS["volume"] <= asked.volume_max
    if asked.date_from:
        yield studies.c.study_date >= asked.date_from
    if asked.date_to:
        yield studies.c.study_date <= asked.date_to
    if asked.site:
        yield analyses.c.summary["sites"].as_string().contains(f'"{asked.site}"', autoescape=True)
    if asked.tracer and asked.tracer.lower() != ANY_TRACER:
        yield analyses.c.tracer == tracer_name(asked.tracer)
    if asked.review:
        yield REVIEWS[asked.review]
    for condition in asked.where:
        whose, ids = passing_ids(archive, condition)
        column = studies.c.patient if whose == "patient" else studies.c.id
        yield column.in_(bindparam(None, ids.tolist(), expanding=True, literal_execute=True))


def _is_called(words: str) -> ColumnElement[bool]:
    """By part of a name, id or accession, or by a whole pseudonym."""
    if match := PSEUDONYM.fullmatch(words):
        return studies.c.patient == int(match[1])
    patient_id = func.coalesce(patients.c.patient_id, "")
    label = folded(studies.c.patient_name + " " + patient_id + " " + studies.c.accession)
    parts = fold(words).replace(",", " ").split()
    return and_(true(), *(label.contains(part, autoescape=True) for part in parts))


def _order(archive: Archive, sort: str) -> list[ColumnElement[Any]]:
    """A field of numbers is sorted by size, with words such as "unknown" last."""
    if sort == "date":  # As in search, the first to arrive is the earlier of one day's.
        return [ORDERS[sort], studies.c.id.expression]
    if sort in ORDERS:
        return [ORDERS[sort]]
    with archive.reading() as db:
        check_known(db, field := column_name(sort))
        values = set(db.scalars(select(records.c.value).filter_by(field=field)))
    if any(map(NUMERIC.match, values)):
        raise InputError(f"To sort by {field}, import its dates with the year first.")
    own = records.c.study_id == studies.c.id, records.c.field == field
    value = select(records.c.value).where(*own).scalar_subquery()
    unusual = sizes_of(field, [one for one in values if not PLAIN_NUMBER.fullmatch(one)])
    words = [one for one, size in unusual.items() if size is None]
    if len(words) == len(values) or any(re.search(r"\d", one) for one in words):  # Such as 3a.
        return [folded(value)]
    if len(unusual) > MOST_UNUSUAL:
        raise InputError(f"To sort by {field}, import its numbers without their units.")
    number = cast(value, Double)
    return [case(unusual, value=value, else_=number) if unusual else number]
