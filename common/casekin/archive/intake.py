"""File the inbox's images under their studies."""

import fcntl
import hashlib
import io
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from sqlalchemy import Connection, delete, insert, select, update

from casekin.archive import inbox
from casekin.archive.database import AnyRow, Archive, inserting
from casekin.archive.fields import touch_records
from casekin.archive.jobs import new_input
from casekin.archive.tables import feeds, instances, patients, records, studies
from casekin.durable import make_folder, sync_folder, write_durably
from casekin.errors import InputError
from casekin.imaging.frames import MASK_CLASSES, MODALITY_OF_CLASS, is_corrected, sections
from casekin.imaging.identity import Identity, checked_study_uid
from casekin.imaging.tags import decoding, number, text
from casekin.logs import trace
from casekin.status import MANUFACTURER, Status

log = logging.getLogger(__name__)

UNREADABLE = "unreadable"
META_LENGTH = slice(140, 144)


@dataclass(frozen=True)
class Arrival:
    identity: Identity
    digest: str
    instance: dict[str, Any]

    @property
    def uid(self) -> str:
        return str(self.instance["instance_uid"])


@contextmanager
def filing_lock(archive: Archive) -> Iterator[None]:
    """Held to add or delete originals, since versions of an image have to be filed in order."""
    folder = inbox.inbox_of(archive.settings)
    make_folder(folder)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def file_all(archive: Archive) -> None:
    """File what waits now. If this is cut short, the next call repeats it."""
    for spool in inbox.waiting(archive.settings):
        with filing_lock(archive):
            if spool.exists():
                _file(archive, spool)


def unreadable(archive: Archive) -> list[Path]:
    """The images that were acknowledged, but then could not be filed."""
    return sorted((archive.settings.data_dir / UNREADABLE).glob("*.dcm"))


def _file(archive: Archive, spool: Path) -> None:
    association, has_ended = inbox.association_of(spool), False
    by_study: dict[str, list[Arrival]] = defaultdict(list)
    for content in inbox.records_of(spool):
        has_ended = not content
        if content and (arrival := _placed(archive, content)):
            by_study[arrival.identity.study_uid].append(arrival)
    for uid in by_study:
        sync_folder(archive.folder(uid))
    trace.set(association)
    with archive.writing() as db:
        for uid, arrivals in sorted(by_study.items()):
            _record(db, _study(db, uid), arrivals, association)
        if has_ended:
            db.execute(delete(feeds).where(feeds.c.association == association))
    spool.unlink()


def _placed(archive: Archive, content: bytes) -> Arrival | None:
    # The file's preamble says who wrote it, which is no part of the image.
    start = META_LENGTH.stop + int.from_bytes(content[META_LENGTH], "little")
    digest = hashlib.sha256(memoryview(content)[start:]).hexdigest()[:32]
    try:
        with decoding("An image"):
            image = pydicom.dcmread(io.BytesIO(content), stop_before_pixels=True)
            checked_study_uid(image)
            identity, instance = Identity.of(image), _describe(image)
    except InputError as error:
        log.warning("%s It is kept in the folder unreadable.", error)
        write_durably(archive.settings.data_dir / UNREADABLE / f"{digest}.dcm", content)
        return None
    write_durably(archive.folder(identity.study_uid) / f"{digest}.dcm", content, with_folder=False)
    return Arrival(identity, digest, instance)


def _record(db: Connection, study: AnyRow, arrivals: Sequence[Arrival], association: str) -> None:
    """An identical resend changes nothing. Other versions are all kept, and the last sent wins."""
    own = instances.c.study_id == study.id
    resent = instances.c.instance_uid.in_({arrival.uid for arrival in arrivals})
    versions = select(*instances.c["digest", "instance_uid", "is_current"]).where(own, resent)
    earlier = db.execute(versions).all()
    known, current = (
        {row.digest for row in earlier},
        {row.digest for row in earlier if row.is_current},
    )
    fresh = list({a.digest: a for a in arrivals if a.digest not in known}.values())
    # Casekin's own exports come back from a PACS. They are kept, but are no new input.
    last = {arrival.uid: arrival for arrival in arrivals if arrival.instance["role"] != "export"}
    latest = {uid: arrival for uid, arrival in last.items() if arrival.digest not in current}
    if replaced := latest.keys() & {row.instance_uid for row in earlier}:
        wins = instances.c.digest.in_({latest[uid].digest for uid in replaced})
        changed = update(instances).where(own, instances.c.instance_uid.in_(replaced))
        db.execute(changed.values(is_current=wins))
    rows = [
        a.instance
        | {"study_id": study.id, "digest": a.digest, "is_current": latest.get(a.uid) is a}
        for a in fresh
    ]
    if rows:
        db.execute(insert(instances), rows)
    telling = list(latest.values()) or (fresh if study.patient is None else [])
    changes = _identified(db, study, [arrival.identity for arrival in telling])
    if latest:
        feed = {"study_id": study.id, "association": association}
        db.execute(inserting(db, feeds).on_conflict_do_nothing(), feed)
        counts = {"instances": study.instances + len(latest) - len(replaced), "has_originals": True}
        changes |= new_input(Status.RECEIVING) | counts | {"trace": association}
        log.info("Filed %d images under study %d.", len(latest), study.id)
    if changes:
        db.execute(update(studies).where(studies.c.id == study.id).values(changes))


def _describe(image: Dataset) -> dict[str, Any]:
    """What it takes to tell, without the files, whether a study is complete."""
    slices, kind = sections(image), text(image, "SOPClassUID")
    role = MODALITY_OF_CLASS[kind] if slices else "mask" if kind in MASK_CLASSES else None
    if role == "PT" and not is_corrected(slices[0].tags):
        role = None
    elif not slices and text(image, "Manufacturer") == MANUFACTURER:
        role = "export"
    expected = len(slices) if len(slices) > 1 else number(image, "NumberOfSlices")
    return {
        "instance_uid": text(image, "SOPInstanceUID"),
        "series_uid": text(image, "SeriesInstanceUID"),
        "frame_of_reference": text(image, "FrameOfReferenceUID"),
        "role": role,
        "heights_mm": [float(piece.position_mm[2]) for piece in slices],
        "expected_slices": int(min(expected, 2**16)) if expected and expected > 0 else None,
    }


def _study(db: Connection, uid: str) -> AnyRow:
    it = select(studies).where(studies.c.study_uid == uid).with_for_update()
    if study := db.execute(it).first():
        return study
    fresh = {"study_uid": uid, "status": Status.RECEIVING, "changed_at": time.time()}
    return db.execute(insert(studies).returning(studies), fresh).one()


def _identified(db: Connection, study: AnyRow, identities: list[Identity]) -> dict[str, Any]:
    """The latest image's word holds, unless it is silent."""
    fields = ("patient_name", "accession", "study_date", "sex", "age_years")
    said = {
        name: value
        for one in identities
        for name in fields
        if (value := getattr(one, name)) not in (None, "")
    }
    named = [one for one in identities if one.patient_id]
    if not named and (study.patient or not identities):
        return said
    patient_id = named[-1].patient_id if named else None
    issuers = [
        one.issuer for one in identities if one.issuer and one.patient_id in (patient_id, "")
    ]
    before = db.scalar(select(patients.c.patient_id).where(patients.c.id == study.patient))
    if before and before == patient_id and not issuers:
        return said
    if before not in (None, patient_id):
        _drop_records(db, study)
    key = {"issuer": issuers[-1] if issuers else "", "patient_id": patient_id}
    known = db.scalar(select(patients.c.id).filter_by(**key)) if named else None
    return said | {"patient": known or db.scalar(insert(patients).returning(patients.c.id), key)}


def _drop_records(db: Connection, study: AnyRow) -> None:
    """A study that was filed under the wrong patient must not take their report along."""
    log.warning("Study %d has another patient now. Import its records again.", study.id)
    db.execute(delete(records).where(records.c.study_id == study.id))
    touch_records(db)
