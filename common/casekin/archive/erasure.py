"""Erase studies and patients, leaving only a keyed hash."""

import hmac
import json
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from sqlalchemy import Connection, delete, exists, select

from casekin.archive import audit, images, intake, tables, tasks
from casekin.archive.batches import erase_outlines
from casekin.archive.changes import record_change
from casekin.archive.database import Archive, put
from casekin.archive.fields import touch_records
from casekin.archive.tables import erasures, patients, studies
from casekin.archive.views import no_study
from casekin.errors import InputError, NotFoundError
from casekin.imaging.identity import leading_tags
from casekin.imaging.tags import decoding, text
from casekin.keys import erasures_key
from casekin.roles import OPERATOR

# Their arguments or results can name a study, or hold an outline from its images.
TELLING_TASKS = (tasks.Kind.FETCH, tasks.Kind.FIT_TEMPLATE)
ANY_ISSUER = "*"


class Hashes:
    """What is remembered of the erased."""

    def __init__(self, archive: Archive):
        self._key = erasures_key(archive.settings)

    def of_study(self, study_uid: str) -> str:
        return self._hash("study", study_uid)

    def of_patient(self, patient_id: str, issuer: str = "") -> str:
        return self._hash("patient", issuer, patient_id)

    def _hash(self, *parts: str) -> str:
        return hmac.new(self._key, json.dumps(parts).encode(), "sha256").hexdigest()


def erase_study(archive: Archive, study: int, actor: str = OPERATOR.name) -> list[int]:
    with archive.reading() as db:
        if not db.scalar(select(studies.c.id).where(studies.c.id == study)):
            raise no_study(study)
    _erase(archive, [study], actor, "study")
    return [study]


def erase_patient(
    archive: Archive, patient_id: str, issuer: str | None = None, actor: str = OPERATOR.name
) -> list[int]:
    """Their studies, and the outlines that have their id as the subject."""
    intake.file_all(archive)
    named = {"patient_id": patient_id} | ({} if issuer is None else {"issuer": issuer})
    with archive.reading() as db:
        found = dict(db.execute(select(patients.c.id, patients.c.issuer).filter_by(**named)).all())
        ids = list(db.scalars(select(studies.c.id).where(studies.c.patient.in_(found))))
    if len(found) > 1:
        issuers = ", ".join(map(repr, found.values()))
        raise InputError(f"Several issuers use this id: {issuers}. Name one.")
    hashes = Hashes(archive)
    own_issuer = next(iter(found.values()), issuer) or ANY_ISSUER
    remembered = {hashes.of_patient(patient_id, own_issuer), hashes.of_patient(patient_id)}
    if not _erase(archive, ids, actor, "patient", patient_id.__eq__, remembered):
        raise NotFoundError("The archive holds nothing under that patient id.")
    return ids


def studies_with(archive: Archive, digests: Collection[str]) -> dict[int, str]:
    """The ids and UIDs of the studies that have these hashes."""
    hashes = Hashes(archive)
    with archive.reading() as db:
        every = db.execute(select(studies.c.id, studies.c.study_uid)) if digests else ()
        return {study: uid for study, uid in every if hashes.of_study(uid) in digests}


def erase_again(archive: Archive, digests: Collection[str]) -> list[int]:
    """Repeat the erasures with these hashes, which a restore has undone."""
    if not digests:
        return []
    hashes, ids = Hashes(archive), list(studies_with(archive, digests))
    _erase(archive, ids, OPERATOR.name, "restore", lambda who: hashes.of_patient(who) in digests)
    return ids


def was_erased(archive: Archive, study_uid: str, issuer: str = "", patient_id: str = "") -> bool:
    """A scanner or a PACS may leave the issuer out, so a blank one on either side matches any."""
    hashes = Hashes(archive)
    asked = [hashes.of_patient(patient_id, own) for own in (issuer, ANY_ISSUER)]
    asked.append(hashes.of_study(study_uid))
    with archive.reading() as db:
        return bool(db.scalar(select(exists().where(erasures.c.digest.in_(asked)))))


def _erase(
    archive: Archive,
    ids: Sequence[int],
    actor: str,
    subject: str,
    is_erased_patient: Callable[[str], bool] = lambda _: False,
    remembered: Collection[str] = (),
) -> bool:
    """Returns whether there was anything to erase."""
    intake.file_all(archive)
    locked = select(studies.c.study_uid).where(studies.c.id.in_(ids)).with_for_update()
    with intake.filing_lock(archive), archive.writing() as db:
        uids = db.scalars(locked).all()
        unreadable = [
            file for file in intake.unreadable(archive) if _names(file, uids, is_erased_patient)
        ]
        if not (erase_outlines(db, ids, is_erased_patient) or uids or unreadable):
            return False
        # The files go first. If this is cut short, the rows still show what there is to erase.
        for folder in filter(Path.exists, map(archive.folder, uids)):
            shutil.rmtree(folder)
        for file in unreadable:
            file.unlink()
        digests = {*remembered, *map(Hashes(archive).of_study, uids)}
        put(db, erasures, [{"digest": digest, "erased_at": time.time()} for digest in digests])
        _delete_rows(db, ids)
        audit.record_in(db, actor, "erased", subject, audit.listed(ids))
    images.drop_uploads(archive, older_than_seconds=0)  # Nothing says whose they are.
    archive.scrub()
    return True


def _names(file: Path, uids: Sequence[str], is_erased_patient: Callable[[str], bool]) -> bool:
    content = file.read_bytes()
    try:
        with decoding("The image"):
            tags = leading_tags(content)
            uid, patient_id = text(tags, "StudyInstanceUID"), text(tags, "PatientID")
            return uid in uids or is_erased_patient(patient_id)
    except InputError:
        return any(uid.encode() in content for uid in uids)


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
