"""Studies as people and programs see them."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Result, bindparam, case, exists, func, select

from casekin.api.findings import case_of
from casekin.api.review import Step
from casekin.api.studies import BorneId, OtherRecord, Study, StudyDetail
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import (
    analyses,
    corrections,
    identities,
    instances,
    patients,
    records,
    state,
    statements,
    studies,
)
from casekin.archive.records.curves import outcome_fields
from casekin.archive.records.fields import outcomes_chosen
from casekin.archive.records.statements import date_of
from casekin.errors import InputError, NotFoundError
from casekin.findings.report import paragraph
from casekin.findings.summary import places_of
from casekin.status import FINISHED, PHANTOM_ISSUER, Status

LARGEST_ID = 2**31 - 1
IDS_AT_ONCE = 5000
IMAGES_DISAGREE = (
    "Its images name two patients or more. Say whose it is, or correct them at their source and "
    "send them again."
)
LACKS_ISSUER = (
    "Its images name no issuer, and several issuers use its patient id. Say which is right. Until "
    "then it is in no search."
)


_REFUSAL = analyses.alias("refusal")
_REASON = case(
    (studies.c.images_disagree, IMAGES_DISAGREE),
    (studies.c.lacks_issuer, LACKS_ISSUER),
    else_=func.coalesce(studies.c.fault, _REFUSAL.c.reason, analyses.c.reason),
)
IS_SEARCHABLE = (
    analyses.c.summary.is_not(None) & analyses.c.reason.is_(None) & ~studies.c.lacks_issuer
)
HAS_PET_IMAGES = exists().where(instances.c.study_id == studies.c.id, instances.c.role == "PT")
_STUDIES = (
    select(
        *studies.c["id", "study_uid", "patient", "patient_name", "accession", "study_date"],
        *studies.c["sex", "age_years", "status", "instances"],
        patients.c.patient_id,
        _REASON.label("reason"),
        analyses.c.tracer,
        analyses.c.summary,
        IS_SEARCHABLE.label("searchable"),
        (studies.c.images_disagree | studies.c.lacks_issuer).label("is_held"),
        func.nullif(patients.c.issuer, "").label("issuer"),
        analyses.c.preview.is_not(None).label("has_preview"),
        (patients.c.issuer == PHANTOM_ISSUER).label("synthetic"),
    )
    .join_from(studies, patients)
    .outerjoin(analyses, analyses.c.id == studies.c.analysis)
    .outerjoin(_REFUSAL, _REFUSAL.c.id == studies.c.refusal)
)


_RECORDS = select(records.c.study_id, records.c.field, records.c.value).where(
    records.c.study_id.in_(bindparam("ids", expanding=True))
)
_LESIONS = analyses.c.findings["lesions"].label("lesions")
_MATCHES = _STUDIES.add_columns(studies.c.analysis, _LESIONS).where(
    studies.c.id.in_(bindparam("ids", expanding=True))
)


def matched_studies(archive: Archive, wanted: dict[int, int]) -> dict[int, dict[str, Any]]:
    """Take studies' ids with the analyses that the index compared, and return those lesions too."""
    with archive.reading() as db:
        rows = _with_records(db, db.execute(_MATCHES, {"ids": list(wanted)}))
        for row in rows:
            if row["analysis"] != wanted[row["id"]]:  # It has been analysed again since.
                row["lesions"] = db.scalar(
                    select(_LESIONS).where(analyses.c.id == wanted[row["id"]])
                )
    for lesion in (lesion for row in rows for lesion in row["lesions"] or ()):
        lesion.pop("name", None)  # Readers search too.
    return {row["id"]: row for row in rows if row["lesions"] is not None}


def list_studies(
    archive: Archive,
    *,
    status: Status | None = None,
    study_uids: Iterable[str] | None = None,
    ids: Iterable[int] | None = None,
    accession: str | None = None,
    where: Iterable[ColumnElement[bool]] = (),
    order: Iterable[ColumnElement[Any]] = (),
    offset: int = 0,
    limit: int | None = None,
) -> list[Study]:
    """The last to arrive first, where `order` does not say."""
    conditions = [*where]
    if status:
        conditions.append(studies.c.status == status)
    if study_uids is not None:
        conditions.append(studies.c.study_uid.in_(study_uids))
    if ids is not None:
        conditions.append(studies.c.id.in_(ids))
    if accession is not None:
        conditions.append(studies.c.accession == accession)
    newest = (
        _STUDIES.where(*conditions)
        .order_by(*order, studies.c.id.desc())
        .offset(offset or None)
        .limit(limit)
    )
    with archive.reading() as db:
        return [Study.of(row) for row in _with_records(db, db.execute(newest))]


def _with_records(db: Connection, result: Result[Any]) -> list[dict[str, Any]]:
    names = list(result.keys())
    rows: dict[int, dict[str, Any]] = {
        row[0]: dict(zip(names, row, strict=True), records={}) for row in result.all()
    }
    ids = list(rows)
    for start in range(0, len(ids), IDS_AT_ONCE):
        for study, field, value in db.execute(_RECORDS, {"ids": ids[start : start + IDS_AT_ONCE]}):
            rows[study]["records"][field] = value
    return list(rows.values())


def pulse(archive: Archive) -> str:
    """A text that changes whenever a study does."""
    busy = studies.c.status.in_([status for status in Status if status not in FINISHED])
    moving = select(studies.c.status, func.count(), func.max(studies.c.changed_at)).where(busy)
    with archive.reading() as db:
        settled = db.execute(select(state.c.change, state.c.records_revision)).one()
        return repr([settled, *db.execute(moving.group_by(studies.c.status))])


def study_detail(archive: Archive, study: int) -> StudyDetail:
    whole = _STUDIES.add_columns(
        studies.c.entries,
        (studies.c.has_originals & (~studies.c.was_pruned | HAS_PET_IMAGES)).label("has_originals"),
        studies.c.label_map.is_not(None).label("has_label_map"),
        studies.c.imported.is_not(None).label("is_imported"),
        analyses.c.volumes.is_not(None).label("has_volumes"),
        *analyses.c["findings", "series", "notes", "revision"],
        _REFUSAL.c.series.label("refused_series"),
    )
    made = select(corrections).where(corrections.c.study_id == study).order_by(corrections.c.id)
    with archive.reading() as db:
        if not (rows := _with_records(db, db.execute(whole.where(studies.c.id == study)))):
            raise no_study(study)
        applied = db.execute(made).all()
        row = rows[0]
        in_use = select(studies.c.issuer).join(patients).where(studies.c.issuer != "").distinct()
        issuers = db.scalars(in_use.where(patients.c.patient_id == (row["patient_id"] or "")))
        more: dict[str, Any] = {"issuers": sorted(issuers), "ids": _borne_ids(db, study)}
        more["other_records"] = _other_records(db, study)
    more["corrections"] = {one.id: one.correction for one in applied}
    more["history"] = _history(applied, row["revision"] or 0)
    found = row["findings"] and case_of(row["findings"])
    places = {
        "places": places_of(found) if found else {},
        "report": paragraph(found, row["tracer"]) if found else "",
    }
    series = row["refused_series"] or row["series"] or []  # Of the images that it has now.
    return StudyDetail.of(row, series=series, notes=row["notes"] or [], **more | places)


def _history(rows: Sequence[AnyRow], analysed_revision: int) -> list[Step]:
    batches = ([*own] for _, own in groupby(rows, lambda row: row.revision or -row.id))
    return [
        Step(
            id=batch[0].id,
            author=batch[0].author,
            made_at=batch[0].made_at,
            corrections=[row.correction for row in batch],
            is_pending=(batch[0].revision or 0) > analysed_revision,
        )
        for batch in batches
    ]


def check_pair(earlier: Study, later: Study) -> None:
    if earlier.pseudonym != later.pseudonym or earlier.id == later.id:
        raise InputError("Give two different studies of one patient.")
    if earlier.study_date and later.study_date and earlier.study_date > later.study_date:
        raise InputError(f"Study {earlier.id} is the later of the two. Give the earlier one first.")


def _other_records(db: Connection, study: int) -> list[OtherRecord]:
    own = select(statements).filter_by(study_id=study, is_shown=False)
    own = own.where(statements.c.field.in_(outcome_fields(outcomes_chosen(db))))
    return [
        OtherRecord(**{**row, "day": date_of(row["day"])})
        for row in db.execute(own.order_by(*statements.c["day", "field"])).mappings()
    ]


def _borne_ids(db: Connection, study: int) -> list[BorneId]:
    current = select(instances.c.identity, func.count()).filter_by(study_id=study, is_current=True)
    counts = dict(db.execute(current.group_by(instances.c.identity)).all())
    borne = select(identities).filter_by(study_id=study).order_by(identities.c.id)
    return [
        BorneId(
            **{**row, "records": sorted({one["field"] for one in row["records"]})},
            images=counts.get(row["id"], 0),
        )
        for row in db.execute(borne.where(identities.c.patient_id != "")).mappings()
    ]


def stored_files(archive: Archive, study: int) -> tuple[Path, AnyRow]:
    """A study's folder, and the names of its `preview` and `volumes`."""
    columns = select(studies.c.study_uid, *analyses.c["preview", "volumes", "findings"])
    active = columns.join_from(studies, analyses, analyses.c.id == studies.c.analysis)
    with archive.reading() as db:
        row = db.execute(active.where(studies.c.id == study)).first()
    if row is None or row.preview is None:
        raise NotFoundError(f"Study {study} has no pictures.")
    return archive.folder(row.study_uid), row


def no_study(study: int) -> NotFoundError:
    return NotFoundError(f"There is no study {study}.")
