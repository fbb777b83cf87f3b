"""Whose each study is, and every id that it has had.

Callers hold the filing lock, since one study's images can change whose another study is.
"""

import time
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select, update

from casekin.archive.db.database import AnyRow, Archive, inserting
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import identities, instances, patients, record_versions, studies
from casekin.archive.jobs.analysing import Urgency, minding_borrowers, queue_analysis
from casekin.archive.records.fields import touch_records
from casekin.archive.records.passing import leave_rows, take_waiting
from casekin.archive.studies.changes import publish
from casekin.archive.studies.detaching import (
    attach_records,
    detach_records,
    hand_over_outlines,
    passes_to_another,
    settle_additions,
)
from casekin.archive.studies.views import no_study
from casekin.errors import InputError
from casekin.patients import NOBODY, PatientKey, agreed
from casekin.status import Status

DETAILS = {"patient_name": "", "accession": "", "study_date": None, "sex": "", "age_years": None}
_STUDIES = (
    select(studies, patients.c.patient_id, patients.c.issuer.label("counted_issuer"))
    .outerjoin_from(studies, patients)
    .with_for_update(of=studies)
)
_WAS, _NOW = instances.alias("was"), instances.alias("now")
_IS_RELABELLED = exists().where(  # An identity whose PET was sent again under another.
    _WAS.c.study_id == identities.c.study_id,
    _WAS.c.identity == identities.c.id,
    _WAS.c.role == "PT",
    _NOW.c.study_id == _WAS.c.study_id,
    _NOW.c.instance_uid == _WAS.c.instance_uid,
    _NOW.c.is_current,
    _NOW.c.identity != _WAS.c.identity,
)
_FIRST_SCANNED = (
    select(identities)
    .join(instances, instances.c.identity == identities.c.id)
    .where(instances.c.role == "PT", ~_IS_RELABELLED)
    .group_by(identities.c.id)
    .order_by(func.min(instances.c.id))
)


def note_identity(
    db: Connection, study: int, key: PatientKey, details: dict[str, Any], *, overrules: bool = True
) -> int:
    """Remember an id that a study's images bear. Their latest word holds, unless it is silent."""
    said = {name: details[name] for name in DETAILS if details.get(name) not in (None, "")}
    known = select(*identities.c["accession", "accessions"]).filter_by(**key._asdict())
    newer: dict[str, Any] = {"said_at": time.time()} | said if said and overrules else {}
    newer["accessions"] = []
    if old := db.execute(known.filter_by(study_id=study)).first():
        newer["accessions"] = sorted({old.accession, *old.accessions, said.get("accession", "")})
    upsert = inserting(db, identities).on_conflict_do_update(
        index_elements=["study_id", "patient_id", "issuer"], set_=newer
    )
    row = {"study_id": study, **key._asdict(), **said, **newer}
    return int(db.scalars(upsert.returning(identities.c.id), row).one())


def identify(
    db: Connection, study_id: int, presumed: PatientKey | None = None, *, is_same_scan: bool = False
) -> None:
    """Give a study to the patient on whom its current images agree. If they do not, hold it."""
    study = db.execute(_STUDIES.where(studies.c.id == study_id)).one()
    present = presumed or key_of(study)
    claims = _claims(db, study, present)
    key = verdict = agreed(claims)
    if key is None:
        key = present if present.patient_id else claims[0]
    elif key == NOBODY and study.patient is None:  # It holds nothing but Casekin's own exports.
        key = key_of(db.execute(select(identities).filter_by(study_id=study_id).limit(1)).one())
    elif key in (NOBODY, PatientKey(present.patient_id)):  # A blank changes nothing.
        key = present
    changes = _details(db, study_id, key) | {"images_disagree": verdict is None}
    if key != key_of(study) or study.patient is None:
        changes |= _moved(db, study, key)
    changes["former_frames"] = None if is_same_scan else settle_additions(db, study, key)
    if changes := {name: new for name, new in changes.items() if getattr(study, name) != new}:
        _set(db, study_id, **changes)
        if "patient" in changes or "issuer" in changes:
            for patient_id in sorted({study.patient_id or "", key.patient_id} - {""}):
                regroup(db, patient_id)
        if study.analysis:
            publish(db, study_id)
    hand_over_outlines(db, study_id, lambda source: source.as_corrected(db, study_id))


def regroup(db: Connection, patient_id: str) -> None:
    """Count the studies that lack an issuer to the one patient with this id, or hold them.

    Only a reviewer or the study's own images end such a hold. If it ended when one of two
    patients was erased, the study would fall to the other.
    """
    rows = db.execute(
        _STUDIES.where(patients.c.patient_id == patient_id).order_by(patients.c.id)
    ).all()
    issuers = {row.issuer for row in rows} - {""}
    people = {row.id: None if row.lacks_issuer else key_of(row).person(issuers) for row in rows}
    if len(set(people.values())) == 1 and (only := people[rows[0].id]):
        # Learning a patient's issuer keeps their pseudonym.
        is_new = ~exists(select(patients.alias().c.id).filter_by(**only._asdict()))
        renamed = update(patients).where(patients.c.id == rows[0].patient, is_new)
        if only.may_be(_counted_as(rows[0])):
            db.execute(renamed.values(issuer=only.issuer))
    for row in rows:
        person = people[row.id]
        number = _patient_number(db, person or PatientKey(patient_id))
        if (number, person is None) != (row.patient, row.lacks_issuer):
            if not (person and person.may_be(_counted_as(row))):
                _hand_over(db, row.id, _counted_as(row), person or NOBODY)
            _set(db, row.id, patient=number, lacks_issuer=person is None)
            if person is None and row.status != Status.RECEIVING:
                queue_analysis(db, row.id)  # Which ends with the study needing attention.
            if row.analysis:
                publish(db, row.id)


def hold_for_issuer(db: Connection, study_id: int) -> None:
    """As if a second issuer had used its id. Its records wait with the patient that it had."""
    study = db.execute(_STUDIES.where(studies.c.id == study_id)).one()
    if not study.lacks_issuer:
        _hand_over(db, study_id, _counted_as(study), NOBODY)
        _set(db, study_id, lacks_issuer=True)
        regroup(db, study.patient_id)
        queue_analysis(db, study_id)
        publish(db, study_id)


def choose_patient(archive: Archive, study_id: int, chosen: PatientKey) -> None:
    """A reviewer's word on whose a study is. Images with another id are set aside, and kept."""
    with holding(archive, Lock.FILING), archive.writing() as db:
        if (study := db.execute(_STUDIES.where(studies.c.id == study_id)).first()) is None:
            raise no_study(study_id)
        if not any(map(chosen.may_be, _claims(db, study, key_of(study)))):
            raise InputError("No current image of this study bears that patient id and issuer.")
        others = [
            row.id
            for row in db.execute(select(identities).filter_by(study_id=study_id))
            if row.patient_id and not chosen.may_be(key_of(row))
        ]
        set_aside(db, study_id, others)
        identify(db, study_id, agreed([chosen, key_of(study)]) or chosen)
        after = db.execute(_STUDIES.where(studies.c.id == study_id)).one()
        if after.images_disagree or after.lacks_issuer:
            raise InputError("Several issuers use this patient id. Name the right one.")
        queue_analysis(db, study_id, Urgency.AWAITED)


def set_aside(db: Connection, study: int, unwanted: Collection[int]) -> bool:
    """Take the images with these identities out of use, in favour of their earlier versions.

    Returns whether any was in use.
    """
    own, theirs = instances.c.study_id == study, instances.c.identity.in_(unwanted)
    retiring = update(instances).where(own, theirs, instances.c.is_current).values(is_current=False)
    with minding_borrowers(db, study):
        if retired := set(db.scalars(retiring.returning(instances.c.instance_uid))):
            versions = select(*instances.c["instance_uid", "id"]).where(own, ~theirs).order_by("id")
            newest = {uid: number for uid, number in db.execute(versions) if uid in retired}
            revived = update(instances).where(instances.c.id.in_(newest.values()))
            db.execute(revived.values(is_current=True))
            count_images(db, study)
    return bool(retired)


def is_half_corrected(db: Connection, study: int, claimants: Collection[int]) -> bool:
    """Whether images that are in use under these identities show a scan that another has too."""
    scans = select(instances.c.frame_of_reference).filter_by(study_id=study)
    scans = scans.where(instances.c.role.in_(("PT", "CT")), instances.c.frame_of_reference != "")
    is_theirs = instances.c.identity.in_(claimants)
    theirs = set(db.scalars(scans.where(is_theirs, instances.c.is_current).distinct()))
    return not theirs.isdisjoint(db.scalars(scans.where(~is_theirs).distinct()))


def count_images(db: Connection, study: int) -> None:
    current = select(func.count()).where(instances.c.study_id == study, instances.c.is_current)
    _set(db, study, instances=current.scalar_subquery())


def settle_upgraded(db: Connection) -> None:
    """Apply these rules to what an earlier release filed under its own."""
    several = select(identities.c.study_id).group_by("study_id").having(func.count() > 1)
    for study in db.scalars(several).all():
        borne = _borne(db, study)
        # Release 0.1.0 refused a mixed study, so what reviewers added is about its first scan.
        scanned = map(key_of, db.execute(_FIRST_SCANNED.where(instances.c.study_id == study)).all())
        presumed = None if agreed(borne) else next(filter(borne.__contains__, scanned), borne[0])
        identify(db, study, presumed, is_same_scan=True)
        owner = key_of(db.execute(_STUDIES.where(studies.c.id == study)).one())
        hand_over_outlines(db, study, partial(replace, patient=owner))
    shared = select(patients.c.patient_id).group_by("patient_id").having(func.count() > 1)
    for patient_id in filter(None, db.scalars(shared).all()):
        regroup(db, patient_id)


def key_of(row: AnyRow) -> PatientKey:
    return PatientKey.of(row.patient_id, row.issuer)


def _counted_as(study: AnyRow) -> PatientKey:
    return NOBODY if study.lacks_issuer else PatientKey.of(study.patient_id, study.counted_issuer)


def _borne(db: Connection, study: int) -> list[PatientKey]:
    """The ids on its current images, the commonest first."""
    counted = (
        select(identities.c.patient_id, identities.c.issuer)
        .join_from(instances, identities, instances.c.identity == identities.c.id)
        .where(instances.c.study_id == study, instances.c.is_current, identities.c.patient_id != "")
        .group_by(identities.c.id)
        .order_by(func.count().desc(), func.min(instances.c.id))
    )
    return [key_of(row) for row in db.execute(counted)]


def _claims(db: Connection, study: AnyRow, present: PatientKey) -> list[PatientKey]:
    """An import speaks for itself. So do dropped originals, until the PET is sent again."""
    if study.imported:
        return [present]
    pet = select(instances.c.id).filter_by(study_id=study.id, is_current=True, role="PT")
    return _borne(db, study.id) + [present] * (study.was_pruned and not db.scalar(pet.limit(1)))


def _details(db: Connection, study: int, key: PatientKey) -> dict[str, Any]:
    """From this patient's images alone, and those that name nobody."""
    rows: Iterable[AnyRow] = db.execute(
        select(identities).filter_by(study_id=study).order_by(identities.c.said_at)
    )
    own = [row._asdict() for row in rows if not row.patient_id or key.may_be(key_of(row))]
    return DETAILS | {n: row[n] for row in own for n in DETAILS if row[n] not in (None, "")}


def _moved(db: Connection, study: AnyRow, key: PatientKey) -> dict[str, Any]:
    before = _counted_as(study)
    if study.lacks_issuer and key.patient_id != study.patient_id:
        before = PatientKey(study.patient_id)
    if not key.may_be(before):
        _hand_over(db, study.id, before, key)
    # A new issuer may be that of a known patient, which `regroup` will find.
    known = key.patient_id and db.scalar(select(patients.c.id).filter_by(**key._asdict()))
    return {
        "patient": known or _patient_number(db, PatientKey(key.patient_id)),
        "issuer": key.issuer,
        "lacks_issuer": False,
        "analysis_is_void": study.analysis_is_void or passes_to_another(study, key),
    }


def _hand_over(db: Connection, study: int, before: PatientKey, after: PatientKey) -> None:
    """One patient's records never pass to another. They wait, in case the study comes back."""
    if before.patient_id:
        issuer = db.scalar(select(studies.c.issuer).filter_by(id=study))
        is_sure = issuer or after.patient_id not in ("", before.patient_id)
        # Otherwise its rows may have been imported before a namesake's scan gave it an issuer.
        named_then = studies.c.id < study, studies.c.issuer != ""
        heir = leave_rows(db, study, *() if is_sure else named_then)
        detach_records(db, study, identity := note_identity(db, study, before, {}))
        awaits_heir = bool(is_sure and after.patient_id and not heir)
        db.execute(update(identities).filter_by(id=identity).values(awaits_heir=awaits_heir))
    named = select(identities).filter_by(study_id=study, patient_id=after.patient_id)
    for row in db.execute(named.order_by(identities.c.id.desc())).all():
        if not row.records:
            continue
        if not after.may_be(key_of(row)):
            if not row.accession:  # No image bore that issuer, which was only presumed.
                attach_records(db, study, row, by_accession=True)
        elif after.issuer or not row.issuer or _issuers_of(db, after.patient_id) <= {row.issuer}:
            attach_records(db, study, row)
    if after.patient_id:
        take_waiting(db, study, after)


def _issuers_of(db: Connection, patient_id: str) -> set[str]:
    borne = select(studies.c.issuer).join(patients).filter_by(patient_id=patient_id)
    return set(db.scalars(borne)) - {""}


def _patient_number(db: Connection, key: PatientKey) -> int:
    """Each study that names nobody has a patient of its own."""
    known = key.patient_id and db.scalar(select(patients.c.id).filter_by(**key._asdict()))
    row = {"patient_id": key.patient_id or None, "issuer": key.issuer}
    return int(known or db.scalars(insert(patients).returning(patients.c.id), row).one())


def _set(db: Connection, study: int, **values: Any) -> None:
    has_records = select(record_versions.c.field).filter_by(study_id=study).limit(1)
    if values.keys() & {"patient", "study_date"} and db.scalar(has_records):
        touch_records(db)  # Outcomes go by patient and date.
    may_end_a_loan = values.keys() & {"patient", "images_disagree"}
    with minding_borrowers(db, study) if may_end_a_loan else nullcontext():
        db.execute(update(studies).where(studies.c.id == study).values(values))
