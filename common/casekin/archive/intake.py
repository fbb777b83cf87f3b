"""Take an image into the archive, durably."""

import hashlib
import io
import time
from typing import Any

import pydicom
from pydicom import Dataset
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from casekin.archive.database import AnyRow, Archive, inserting
from casekin.archive.jobs import new_input
from casekin.archive.tables import feeds, instances, patients, studies
from casekin.durable import write_durably
from casekin.errors import InputError
from casekin.imaging.frames import MODALITY_OF_CLASS, is_corrected, sections
from casekin.imaging.identity import Identity
from casekin.imaging.tags import decoding, named, number, text
from casekin.status import Status

LONGEST_UID = 128  # The standard says 64, which some anonymisers exceed.
META_LENGTH = slice(140, 144)

# Building a statement takes longer than running it, and these run for every image.
_STUDY = select(studies).where(studies.c.study_uid == bindparam("uid")).with_for_update()
_OF_INSTANCE = (instances.c.study_id == bindparam("study")) & (
    instances.c.instance_uid == bindparam("uid")
)
_VERSIONS = select(instances.c.digest).where(_OF_INSTANCE)
_UPDATE_STUDY = update(studies).where(studies.c.id == bindparam("study"))
_PATIENT = select(patients.c.id).where(
    patients.c.issuer == bindparam("issuer"), patients.c.patient_id == bindparam("patient_id")
)


def store(archive: Archive, content: bytes, association: str) -> None:
    """Keep a DICOM file as it is. A resend changes nothing; a changed image replaces the first."""
    with decoding("The image"):
        image = pydicom.dcmread(io.BytesIO(content), stop_before_pixels=True)
        identity, instance = Identity.of(image), _describe(image)
    for keyword in ("StudyInstanceUID", "SOPInstanceUID"):
        if not 0 < len(text(image, keyword)) <= LONGEST_UID:
            raise InputError(f"{named(keyword)} is empty or too long.")
    # The file's preamble says who wrote it, which is no part of the image.
    start = META_LENGTH.stop + int.from_bytes(content[META_LENGTH], "little")
    digest = hashlib.sha256(memoryview(content)[start:]).hexdigest()[:32]
    write_durably(archive.folder(identity.study_uid) / f"{digest}.dcm", content)

    with archive.writing() as db:
        study = _study(db, identity.study_uid)
        key = {"study": study.id, "uid": instance["instance_uid"]}
        versions = db.scalars(_VERSIONS, key).all()
        if digest in versions:
            return
        if versions:
            db.execute(update(instances).where(_OF_INSTANCE).values(is_current=False), key)
        db.execute(insert(instances), instance | {"study_id": study.id, "digest": digest})
        feed = {"study_id": study.id, "association": association}
        db.execute(inserting(db, feeds).on_conflict_do_nothing(), feed)
        counts = {"study": study.id, "instances": study.instances + (not versions)}
        changes = new_input(study.revision, Status.RECEIVING) | _identified(db, study, identity)
        db.execute(_UPDATE_STUDY, counts | changes)


def end_association(archive: Archive, association: str) -> None:
    with archive.writing() as db:
        db.execute(delete(feeds).where(feeds.c.association == association))


def _describe(image: Dataset) -> dict[str, Any]:
    """What it takes to tell, without the files, whether a study is complete."""
    slices = sections(image)
    role = MODALITY_OF_CLASS[text(image, "SOPClassUID")] if slices else None
    expected = len(slices) if len(slices) > 1 else number(image, "NumberOfSlices")
    return {
        "instance_uid": text(image, "SOPInstanceUID"),
        "is_current": True,
        "series_uid": text(image, "SeriesInstanceUID"),
        "frame_of_reference": text(image, "FrameOfReferenceUID"),
        "role": None if role == "PT" and not is_corrected(slices[0].tags) else role,
        "heights_mm": [float(piece.position_mm[2]) for piece in slices],
        "expected_slices": int(min(expected, 2**16)) if expected and expected > 0 else None,
    }


def _study(db: Connection, uid: str) -> AnyRow:
    if study := db.execute(_STUDY, {"uid": uid}).first():
        return study
    fresh = {"study_uid": uid, "status": Status.RECEIVING, "changed_at": time.time()}
    db.execute(inserting(db, studies).on_conflict_do_nothing(), fresh)
    return db.execute(_STUDY, {"uid": uid}).one()


def _identified(db: Connection, study: AnyRow, identity: Identity) -> dict[str, Any]:
    """The latest image's word holds, unless it is silent."""
    fields = ("patient_name", "accession", "study_date", "sex", "age_years")
    said = {name: value for name in fields if (value := getattr(identity, name)) not in (None, "")}
    key = {"issuer": identity.issuer, "patient_id": identity.patient_id or None}
    if study.patient and not identity.patient_id:
        return said
    patient = db.scalar(_PATIENT, key) or db.scalar(
        inserting(db, patients).on_conflict_do_nothing().returning(patients.c.id), key
    )
    return said | {"patient": patient or db.scalar(_PATIENT, key)}
