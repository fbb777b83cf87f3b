"""What leaves a study when it passes to another patient."""

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from casekin.api.system import Kind
from casekin.archive.collections import batches
from casekin.archive.db.database import AnyRow, inserting
from casekin.archive.db.tables import (
    analyses,
    corrections,
    examples,
    identities,
    instances,
    listed_cases,
    outline_batches,
    record_versions,
    records,
    studies,
)
from casekin.archive.jobs import queueing
from casekin.archive.profiles.judgements import forget_judgements, naming
from casekin.archive.records.fields import touch_records
from casekin.patients import PatientKey

_FRAME, _IS_CURRENT = instances.c["frame_of_reference", "is_current"]
_IS_SCAN = instances.c.role.in_(("PT", "CT"))
_SCAN = func.coalesce(func.nullif(_FRAME, ""), instances.c.instance_uid)  # As `scan_of` has it.


def settle_additions(db: Connection, study: AnyRow, key: PatientKey) -> list[str] | None:
    """Drop them if a new patient's scan is another one. Returns the study's `former_frames`.

    Images whose id has merely been corrected keep their frame of reference.
    """
    former: list[str] | None = study.former_frames
    if former is None and passes_to_another(study, key) and not study.imported:
        analysed = analyses.c.volumes["frame_of_reference"].as_string()
        kept = db.scalars(select(analysed).where(analyses.c.id == study.analysis))
        before = PatientKey.of(study.patient_id, study.issuer)
        former = sorted(_values(db, study.id, before, _FRAME, _IS_SCAN).union(filter(None, kept)))
    if former is None or not (now := _values(db, study.id, key, _FRAME, _IS_SCAN, _IS_CURRENT)):
        return former
    if now.isdisjoint(former):
        drop_additions(db, study.id)
    return None


def passes_to_another(study: AnyRow, key: PatientKey) -> bool:
    return bool(study.patient_id) and not key.may_be(PatientKey.of(study.patient_id, study.issuer))


def _values(
    db: Connection,
    study: int,
    key: PatientKey,
    column: ColumnElement[str],
    *where: ColumnElement[bool],
) -> set[str]:
    """A column's values among the images that may be this patient's."""
    images = select(column, *identities.c["patient_id", "issuer"]).distinct()
    images = images.join(identities, instances.c.identity == identities.c.id)
    rows = db.execute(images.where(instances.c.study_id == study, *where))
    return {value for value, *whose in rows if key.may_be(PatientKey.of(*whose))}


def drop_additions(db: Connection, study: int) -> None:
    """All that people said of a scan, once another patient's scan has taken its place."""
    db.execute(update(studies).filter_by(id=study).values(entries={}, label_map=None, legend=""))
    for table in (corrections, listed_cases):
        db.execute(delete(table).filter_by(study_id=study))
    forget_judgements(db, naming([study]))
    queueing.request(db, Kind.SCRUB, study=study)


def hand_over_outlines(db: Connection, study: int, key: PatientKey) -> None:
    """Each one that was fitted under another id follows its image, once that bears this one."""
    for table in (examples, outline_batches):
        fitted = select(*table.c["id", "scan", "patient_id", "issuer"]).filter_by(study_id=study)
        others = {
            number: scan
            for number, scan, *whose in db.execute(fitted)
            if scan and not key.may_be(PatientKey.of(*whose))
        }
        if others:
            scans = _values(db, study, key, _SCAN, _IS_CURRENT, _SCAN.in_(others.values()))
            own = update(table).where(table.c.id.in_(others), table.c.scan.in_(scans))
            changed = own.values(patient_id=key.patient_id, issuer=key.issuer or None)
            for collection in set(db.scalars(changed.returning(table.c.collection))):
                batches.revise(db, collection)


def detach_records(db: Connection, study: int, identity: int) -> None:
    """They wait with the id that they were imported for."""
    own = select(*records.c["field", "value", "days_apart", "day"]).filter_by(study_id=study)
    if values := {field: rest for field, *rest in db.execute(own)}:
        db.execute(update(identities).filter_by(id=identity).values(records=values))
        touch_records(db)
    db.execute(delete(record_versions).filter_by(study_id=study))


def attach_records(db: Connection, study: int, identity: AnyRow) -> None:
    """A value that the study has been given since stays."""
    given = set(db.scalars(select(records.c.field).where(records.c.study_id == study)))
    rows = [
        {"study_id": study, "field": field, "value": value, "days_apart": apart, "day": day}
        for field, (value, apart, day) in identity.records.items()
        if field not in given
    ]
    if rows:
        db.execute(inserting(db, record_versions).on_conflict_do_nothing(), rows)
        touch_records(db)
    db.execute(update(identities).filter_by(id=identity.id).values(records={}))
