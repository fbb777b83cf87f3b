"""One scan can come as two studies, which would then be each other's match or follow-up."""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import Connection, exists, func, select

from casekin.api.records import WITHIN_DAYS
from casekin.archive.db.database import AnyRow
from casekin.archive.db.tables import (
    analyses,
    identities,
    instances,
    patients,
    studies,
)
from casekin.archive.jobs.analysing import queue_again
from casekin.archive.records.curves import Curves
from casekin.archive.records.fields import outcomes_chosen, statements_of, written_of
from casekin.archive.records.matching import HAS_PET
from casekin.archive.records.passing import add_lacking, patient_of
from casekin.archive.records.statements import NO_DAY
from casekin.status import Status
from casekin.tabular.dates import Written

_CHOSEN = studies.c.entries["pet_series"].as_string()
_IS_ITS_PATIENTS = exists().where(
    identities.c.id == instances.c.identity,
    identities.c.patient_id == patients.c.patient_id,
    patients.c.id == studies.c.patient,
)
# Another patient's strays in a held study are for its reviewer to settle.
_IN_USE = (
    select(studies.c.id)
    .join_from(instances, studies)
    .where(
        instances.c.is_current,
        func.coalesce(_CHOSEN, instances.c.series_uid) == instances.c.series_uid,
        ~studies.c.images_disagree | _IS_ITS_PATIENTS.correlate(instances, studies),
    )
)
_PET = select(instances.c.instance_uid).filter_by(role="PT")
_REMEDY = (
    "If they are one scan, an admin must erase one. If it holds two, choose its own PET series."
)
_SHARES = "Study {} has the same"


def twins_of(db: Connection, number: int) -> dict[int, str]:
    """Each with what it shares."""
    if (study := db.execute(select(studies).filter_by(id=number).where(HAS_PET)).first()) is None:
        return {}
    named = dict.fromkeys(_named_alike(db, study), "patient and accession")
    return named | dict.fromkeys(_with_its_images(db, study), "PET images")


def _named_alike(db: Connection, study: AnyRow) -> Iterable[int]:
    """One was imported, and the other came as DICOM."""
    is_other = studies.c.imported.is_(None) if study.imported else studies.c.imported.is_not(None)
    named = select(studies.c.id).filter_by(patient=study.patient, accession=study.accession)
    if day := study.study_date:  # A table may give the day of the order, or of the report.
        span, theirs = timedelta(WITHIN_DAYS), func.coalesce(studies.c.study_date, day)
        named = named.where(theirs.between(day - span, day + span))
    return db.scalars(named.where(is_other, HAS_PET)).all()


def _with_its_images(db: Connection, study: AnyRow) -> Iterable[int]:
    """A PACS may move a scan to another patient under a new study UID."""
    own = _PET.filter_by(study_id=study.id, is_current=True).correlate(None)
    if chosen := study.entries.get("pet_series"):
        own = own.filter_by(series_uid=chosen)
    others = _IN_USE.where(instances.c.instance_uid.in_(own), studies.c.id != study.id)
    return db.scalars(others.distinct()).all()


def copies_of(db: Connection, number: int) -> set[int]:
    """Its twins, and the studies that hold some of its PET without using it."""
    own = _PET.filter_by(study_id=number).correlate(None)
    holding = select(instances.c.study_id).where(instances.c.instance_uid.in_(own)).distinct()
    return {*db.scalars(holding), *twins_of(db, number)} - {number}


def why_doubled(db: Connection, number: int) -> str | None:
    """The later of the two is held, until a person says which is right."""
    twins = twins_of(db, number)
    if (first := min(twins, default=number)) < number:
        return f"{_SHARES.format(first)} {twins[first]}. {_REMEDY}"
    return None


def recheck_later_twins(db: Connection, number: int) -> None:
    """After a study has changed: those that are its twins now, or were held for it."""
    told = select(studies.c.id, analyses.c.reason).join(
        analyses, analyses.c.id == studies.c.analysis
    )
    is_held = analyses.c.reason.startswith(_SHARES.format(number))
    held = told.where(studies.c.status == Status.NEEDS_ATTENTION, is_held)
    later = told.where(studies.c.id.in_([one for one in twins_of(db, number) if one > number]))
    reasons = dict([*db.execute(held).all(), *db.execute(later).all()])
    queue_again(db, [one for one, reason in reasons.items() if reason != why_doubled(db, one)])


def disputed_fields(db: Connection, number: int) -> set[str]:
    """Those in which the patient's other twin has a value of its own."""
    own = written_of(db, number)
    theirs = (_settled(db, twin, own) for twin in same_patients_twins(db, number))
    return {
        field for one in theirs for field in one.keys() & own.keys() if one[field] != own[field]
    }


def pass_records_on(db: Connection, number: int) -> None:
    """Before one twin is erased. The patient's other one takes the fields that it lacks."""
    for twin in same_patients_twins(db, number):
        settled = _settled(db, twin, written_of(db, number))
        own = statements_of(db, number)
        lacking = [one for one in own if one.day >= NO_DAY or one.field not in settled]
        add_lacking(db, twin, lacking)


def _settled(db: Connection, study: int, other: dict[str, Written]) -> dict[str, Written | None]:
    """Its records, and the fields that the other's could not fill without misdating an event."""
    own, groups = written_of(db, study), Curves(outcomes_chosen(db).endpoints).groups
    differing = {name for name, value in own.items() if other.get(name) != value}
    return {name: None for group in groups if group & differing for name in group} | {**own}


def same_patients_twins(db: Connection, number: int) -> list[int]:
    theirs = studies.c.id.in_(twins_of(db, number)), studies.c.patient == patient_of(number)
    return list(db.scalars(select(studies.c.id).where(*theirs)))
