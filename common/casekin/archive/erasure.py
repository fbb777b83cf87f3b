"""Erase studies and patients, leaving only a keyed hash."""

import hmac
import json
import shutil
from collections.abc import Sequence

from sqlalchemy import Connection, delete, exists, select

from casekin.archive import images, intake, tables, tasks
from casekin.archive.changes import record_change
from casekin.archive.collections import erase_outlines
from casekin.archive.database import Archive, inserting
from casekin.archive.fields import touch_records
from casekin.archive.tables import erasures, patients, studies
from casekin.archive.views import no_study
from casekin.errors import InputError, NotFoundError
from casekin.keys import secret_for

# Their arguments or results can name a study, or hold an outline from its images.
TELLING_TASKS = (tasks.Kind.FETCH, tasks.Kind.FIT_TEMPLATE)


def erase_study(archive: Archive, study: int) -> list[int]:
    with archive.reading() as db:
        if not db.scalar(select(studies.c.id).where(studies.c.id == study)):
            raise no_study(study)
    return _erase(archive, [study], None)


def erase_patient(archive: Archive, patient_id: str, issuer: str | None = None) -> list[int]:
    """Their studies, and the outlines that have their id as the subject."""
    intake.file_all(archive)
    named = select(patients).where(patients.c.patient_id == patient_id)
    with archive.reading() as db:
        found = db.execute(
            named if issuer is None else named.where(patients.c.issuer == issuer)
        ).all()
        if len(found) > 1:
            raise InputError(
                f"Several issuers use this id: {', '.join(repr(p.issuer) for p in found)}. Name "
                "one."
            )
        ids = list(
            db.scalars(select(studies.c.id).where(studies.c.patient.in_([p.id for p in found])))
        )
    return _erase(archive, ids, (found[0].issuer if found else issuer or "", patient_id))


def erase_again(archive: Archive) -> list[int]:
    """After a restore, which may have brought erased studies back."""
    with archive.reading() as db:
        hashes = set(db.scalars(select(erasures.c.digest)))
        everyone = select(
            studies.c.id, studies.c.study_uid, patients.c.issuer, patients.c.patient_id
        ).join_from(studies, patients)
        rows = db.execute(everyone).all() if hashes else []
    key = secret_for(archive.settings, "erasures")
    ids = [row.id for row in rows if _hash(key, "study", row.study_uid) in hashes]
    return _erase(archive, ids, None) if ids else []


def was_erased(archive: Archive, study_uid: str, issuer: str, patient_id: str) -> bool:
    """A PACS may leave the issuer out of its answers, so a blank one matches any."""
    key = secret_for(archive.settings, "erasures")
    asked = [
        _hash(key, "study", study_uid),
        _hash(key, "patient", issuer, patient_id),
        _hash(key, "patient", "", patient_id) if not issuer else "",
    ]
    with archive.reading() as db:
        return bool(db.scalar(select(exists().where(erasures.c.digest.in_(asked)))))


def _erase(archive: Archive, ids: Sequence[int], patient: tuple[str, str] | None) -> list[int]:
    key = secret_for(archive.settings, "erasures")
    intake.file_all(archive)
    with intake.filing_lock(archive), archive.writing() as db:
        uids = db.scalars(
            select(studies.c.study_uid).where(studies.c.id.in_(ids)).with_for_update()
        ).all()
        if not erase_outlines(db, ids, patient[1] if patient else None) and not uids:
            raise NotFoundError("The archive holds nothing under that patient id.")
        # The files go first. If this is cut short, the rows still show what there is to erase.
        for uid in uids:
            shutil.rmtree(archive.folder(uid), ignore_errors=not archive.folder(uid).exists())
        hashes = {_hash(key, "study", uid) for uid in uids}
        hashes |= (
            {_hash(key, "patient", issuer, patient[1]) for issuer in (patient[0], "")}
            if patient
            else set()
        )
        db.execute(
            inserting(db, erasures).on_conflict_do_nothing(),
            [{"digest": digest} for digest in hashes],
        )
        _delete_rows(db, ids)
    images.drop_uploads(archive, older_than_seconds=0)  # Nothing says whose they are.
    archive.scrub()
    return list(ids)


def _delete_rows(db: Connection, ids: Sequence[int]) -> None:
    judged = tables.judgements.c.item_study.in_(ids) | tables.judgements.c.query_study.in_(ids)
    for profile in db.scalars(select(tables.judgements.c.profile).where(judged).distinct()).all():
        tasks.request(db, tasks.Kind.LEARN_PROFILE, profile=profile)
    db.execute(delete(studies).where(studies.c.id.in_(ids)))
    db.execute(delete(patients).where(~exists().where(studies.c.patient == patients.c.id)))
    db.execute(delete(tables.tasks).where(tables.tasks.c.kind.in_(TELLING_TASKS)))
    for study in ids:
        record_change(db, study, {})
    touch_records(db)
    tasks.request(db, tasks.Kind.REFIT_PROTOTYPES)


def _hash(key: str, *parts: str) -> str:
    return hmac.new(key.encode(), json.dumps(parts).encode(), "sha256").hexdigest()
