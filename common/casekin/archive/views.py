"""Studies as people and programs see them."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, select

from casekin.archive.database import Archive
from casekin.archive.tables import analyses, corrections, patients, records, studies
from casekin.errors import NotFoundError
from casekin.graphs.case import Case
from casekin.graphs.summary import Summary
from casekin.imaging.entries import Entries
from casekin.imaging.verdicts import SeriesChoice
from casekin.segmentation.corrections import Correction
from casekin.status import PHANTOM_ISSUER, Status

LARGEST_ID = 2**31 - 1


class Study(BaseModel):
    """`searchable` stays true while a study is reprocessed, whatever its status."""

    id: int
    study_uid: str
    patient_id: str | None
    accession: str
    study_date: date | None
    sex: str
    age_years: float | None
    status: Status
    reason: str | None
    searchable: bool
    instances: int
    tracer: str | None
    summary: Summary | None
    has_preview: bool
    synthetic: bool


class StudyDetail(Study):
    findings: Case | None
    series: list[SeriesChoice]
    notes: list[str]
    entries: Entries
    corrections: dict[int, Correction]
    records: dict[str, str]


_STUDIES = (
    select(
        studies,
        patients.c.patient_id,
        analyses.c.reason,
        analyses.c.tracer,
        analyses.c.summary,
        analyses.c.summary.is_not(None).label("searchable"),
        analyses.c.preview.is_not(None).label("has_preview"),
        (patients.c.issuer == PHANTOM_ISSUER).label("synthetic"),
    )
    .join_from(studies, patients)
    .outerjoin(analyses, analyses.c.id == studies.c.analysis)
)


def list_studies(
    archive: Archive,
    *,
    status: Status | None = None,
    study_uids: Iterable[str] | None = None,
    ids: Iterable[int] | None = None,
    before: int | None = None,
    limit: int | None = None,
) -> list[Study]:
    """Newest first."""
    conditions: list[ColumnElement[bool]] = []
    if status:
        conditions.append(studies.c.status == status)
    if study_uids is not None:
        conditions.append(studies.c.study_uid.in_(study_uids))
    if ids is not None:
        conditions.append(studies.c.id.in_(ids))
    if before:
        conditions.append(studies.c.id < before)
    with archive.reading() as db:
        rows = db.execute(_STUDIES.where(*conditions).order_by(studies.c.id.desc()).limit(limit))
        return [Study(**row) for row in rows.mappings()]


def study_id(archive: Archive, reference: str) -> int:
    """Take a study's id or its StudyInstanceUID."""
    is_id = reference.isdecimal() and len(reference) < 10
    matches = studies.c.id == int(reference) if is_id else studies.c.study_uid == reference
    with archive.reading() as db:
        if found := db.scalar(select(studies.c.id).where(matches)):
            return int(found)
    raise NotFoundError('No study has that id or StudyInstanceUID. "casekin studies" lists them.')


def study_detail(archive: Archive, study: int) -> StudyDetail:
    whole = _STUDIES.add_columns(analyses.c.findings, analyses.c.series, analyses.c.notes)
    made = select(corrections.c.id, corrections.c.correction).where(corrections.c.study_id == study)
    fields = select(records.c.field, records.c.value).where(records.c.study_id == study)
    with archive.reading() as db:
        if (row := db.execute(whole.where(studies.c.id == study)).mappings().first()) is None:
            raise no_study(study)
        parts: dict[str, Any] = {
            "series": row["series"] or [],
            "notes": row["notes"] or [],
            "corrections": dict(db.execute(made.order_by(corrections.c.id)).tuples().all()),
            "records": dict(db.execute(fields.order_by(records.c.field)).tuples().all()),
        }
    return StudyDetail.model_validate(dict(row) | parts)


def findings_of(archive: Archive, analysis_ids: Iterable[int]) -> dict[int, dict[str, Any]]:
    wanted = select(analyses.c.id, analyses.c.findings).where(analyses.c.id.in_(analysis_ids))
    with archive.reading() as db:
        return dict(db.execute(wanted).tuples().all())


def preview_path(archive: Archive, study: int) -> Path:
    active = select(studies.c.study_uid, analyses.c.preview).join_from(
        studies, analyses, analyses.c.id == studies.c.analysis
    )
    with archive.reading() as db:
        row = db.execute(active.where(studies.c.id == study)).first()
    if row is None or row.preview is None:
        raise NotFoundError(f"Study {study} has no picture.")
    return archive.folder(row.study_uid) / str(row.preview)


def no_study(study: int) -> NotFoundError:
    return NotFoundError(f"There is no study {study}.")
