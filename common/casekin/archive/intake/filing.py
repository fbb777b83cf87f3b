"""File the inbox's images under their studies. No image can stop another from being filed."""

import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, delete, exists, insert, select, update
from sqlalchemy.exc import DataError

from casekin.archive.access import audit
from casekin.archive.db.database import Archive, inserting
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import feeds, instances, studies
from casekin.archive.intake import inbox
from casekin.archive.intake.arrivals import Arrival, ArrivalReader, digest_of
from casekin.archive.intake.inbox import Sending, StoredImage
from casekin.archive.jobs.analysing import await_images, minding_borrowers, void_readings
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.studies.identity import count_images, identify, note_identity
from casekin.durable import NewFiles, write_durably
from casekin.errors import InputError
from casekin.logs import log_failure, trace
from casekin.patients import PatientKey
from casekin.status import Status
from casekin.wording import counted

log = logging.getLogger(__name__)

SPOOLS_AT_ONCE = 32
SCAN_ROLES = ("PT", "CT")
UNREADABLE = "unreadable"
INTAKE = "(intake)"  # The actor of what intake tells the audit log.


def file_all(archive: Archive) -> None:
    """File what waits now. If this is cut short, the next call repeats it."""
    stuck, spools = inbox.stuck_folders(archive.settings), inbox.waiting(archive.settings)
    for folder in stuck:
        with holding(archive, Lock.FILING), suppress(OSError):  # Its fault is still there.
            files = sorted(folder.glob("*.dcm"))
            file_images(archive, map(StoredImage.of, files))
            inbox.unstick(folder, files)
    while spools:
        inbox.wait_for(spools[0])
        batch = [spools[0], *itertools.takewhile(inbox.is_free, spools[1:SPOOLS_AT_ONCE])]
        with holding(archive, Lock.FILING):
            _file_spools(archive, [*filter(Path.exists, batch)])
        del spools[: len(batch)]


def file_images(archive: Archive, images: Iterable[StoredImage]) -> None:
    """The caller holds the filing lock. A fault of the disk is raised."""
    archive.check_storage()
    filing = _Filing(archive)
    for image in images:
        filing.place(image, None)
    filing.record()


def _file_spools(archive: Archive, spools: list[Path]) -> None:
    """Together, since most of the cost is by the batch and not by the image."""
    filing, ended = _Filing(archive), []
    for spool in spools:
        trace.set((sending := Sending.of(spool)).association)
        archive.check_storage()  # Each time, as a disk can go while a backlog is filed.
        for image in inbox.images_in(spool):
            if image.size:
                filing.place(image, sending)
            else:
                ended.append(sending.association)
    filing.record()
    if ended:
        with archive.writing() as db:
            db.execute(delete(feeds).where(feeds.c.association.in_(ended)))
    for spool in spools:
        spool.unlink()


def unreadable(archive: Archive) -> list[Path]:
    """The images that were acknowledged, but do not say which study they belong to."""
    return sorted((archive.settings.data_dir / UNREADABLE).glob("*.dcm"))


def note_if_erased(
    db: Connection, tombstones: Tombstones, study: int, uid: str, patient: PatientKey
) -> None:
    if tombstones.was_erased(uid, patient):
        told = "it was sent after it, or its patient, had been erased"
        audit.record_in(db, INTAKE, "changed", f"study {study}", told)


class _Filing:
    """Files first, and then their rows."""

    def __init__(self, archive: Archive):
        self._archive, self._tombstones = archive, Tombstones(archive)
        self._senders: dict[str, dict[str, None]] = defaultdict(dict)  # Associations, by study.
        self._placed: dict[str, list[Arrival]] = defaultdict(list)
        self._discarded: Counter[str] = Counter()
        self._reader, self._files = ArrivalReader(), NewFiles()
        self._is_discarded = cache(self._discards)

    def place(self, image: StoredImage, sending: Sending | None) -> None:
        digest = digest_of(image)
        try:
            arrival = self._reader.read(image, digest)
        except (InputError, MemoryError) as error:
            if not self._is_discarded(*image.bearer, sending):
                log_failure(log, "An image is kept in the folder unreadable", error)
                self._write(
                    image, self._archive.settings.data_dir / UNREADABLE, digest, bool(sending)
                )
            return
        uid = arrival.identity.study_uid
        if self._is_discarded(uid, arrival.identity.patient, sending):
            self._discarded[uid] += 1
        elif self._write(image, self._archive.folder(uid), digest, bool(sending)):
            self._placed[uid].append(arrival)
            if sending:
                self._senders[uid][sending.association] = None

    def record(self) -> None:
        self._files.sync()
        for uid, arrivals in self._placed.items():
            self._record_study(uid, arrivals)
        if count := self._discarded.total():
            told = f"discarded {counted(count, 'image')} of a patient or study just erased"
            log.warning("Intake %s.", told)
            audit.record(self._archive, INTAKE, "erased", "late images", told)

    def _record_study(self, uid: str, arrivals: Sequence[Arrival]) -> None:
        try:
            with self._archive.writing() as db:
                study = self._study(db, uid, arrivals[0].identity.patient)
                has_pet = any(arrival.instance["role"] == "PT" for arrival in arrivals)
                with minding_borrowers(db, study) if has_pet else nullcontext():
                    _record(db, study, arrivals, [*self._senders[uid]])
        except (DataError, UnicodeError, OverflowError) as error:
            if half := len(arrivals) // 2:
                self._record_study(uid, arrivals[:half])
                self._record_study(uid, arrivals[half:])
            else:
                log_failure(log, "The database refused an image's tags", error)
                self._disown(uid, arrivals[0].digest)

    def _discards(self, study_uid: str, patient: PatientKey, sending: Sending | None) -> bool:
        return sending is not None and self._tombstones.discards(
            study_uid, patient, sending.began_at, sending.came_at
        )

    def _write(self, image: StoredImage, folder: Path, digest: str, may_wait: bool) -> bool:
        """An image whose folder cannot be written waits, and so do the study's later ones."""
        settings, cause = self._archive.settings, None
        if not (may_wait and inbox.is_stuck(settings, folder.name)):
            try:
                self._files.write(folder / f"{digest}.dcm", image.pieces())
            except OSError as error:
                if not may_wait:
                    raise
                log_failure(log, "An image could not be filed, and waits in the inbox", error)
                cause = f"{error.strerror}: {folder}"
            else:
                return True
        inbox.stick(settings, folder.name, image, cause)
        return False

    def _study(self, db: Connection, uid: str, patient: PatientKey) -> int:
        if study := db.scalar(select(studies.c.id).filter_by(study_uid=uid).with_for_update()):
            return int(study)
        fresh = {"study_uid": uid, "status": Status.RECEIVING, "changed_at": time.time()}
        study = db.scalars(insert(studies).returning(studies.c.id), fresh).one()
        note_if_erased(db, self._tombstones, study, uid, patient)
        return int(study)

    def _disown(self, uid: str, digest: str) -> None:
        known = (
            select(instances.c.id).filter_by(digest=digest).join(studies).filter_by(study_uid=uid)
        )
        with self._archive.reading() as db:
            is_known = db.scalar(known)
        file = self._archive.folder(uid) / f"{digest}.dcm"
        if file.exists() and not is_known:
            kept = self._archive.settings.data_dir / UNREADABLE / file.name
            write_durably(kept, StoredImage.of(file).pieces())
            file.unlink()


def _record(
    db: Connection, study: int, arrivals: Sequence[Arrival], associations: list[str]
) -> None:
    """Every version of an image is kept, and the one that was sent last is in use."""
    own = instances.c.study_id == study
    resent = instances.c.instance_uid.in_({arrival.uid for arrival in arrivals})
    versions = select(*instances.c["digest", "instance_uid", "is_current", "role"])
    earlier = db.execute(versions.where(own, resent)).all()
    known, current = {row.digest for row in earlier}, {r.digest for r in earlier if r.is_current}
    fresh = list({a.digest: a for a in arrivals if a.digest not in known}.values())
    # Casekin's own exports come back from a PACS. They are kept, but are no new input.
    last = {arrival.uid: arrival for arrival in arrivals if arrival.instance["role"] != "export"}
    latest = {uid: arrival for uid, arrival in last.items() if arrival.digest not in current}
    if not (fresh or latest):
        return
    if replaced := latest.keys() & {row.instance_uid for row in earlier}:
        wins = instances.c.digest.in_({latest[uid].digest for uid in replaced})
        changed = update(instances).where(own, instances.c.instance_uid.in_(replaced))
        db.execute(changed.values(is_current=wins))
    numbers = _note_identities(db, study, [*fresh, *latest.values()])
    rows = [
        a.instance
        | {"study_id": study, "identity": numbers[a.identity.patient]}
        | {"is_current": latest.get(a.uid) is a}
        for a in fresh
    ]
    if rows:
        db.execute(insert(instances), rows)
    if latest:
        trace.set(associations[-1] if associations else "")
        if fed := [{"study_id": study, "association": one} for one in associations]:
            db.execute(inserting(db, feeds).on_conflict_do_nothing(), fed)
        await_images(db, study, has_originals=True, trace=trace.get())
        count_images(db, study)
        log.info("Filed %d images under study %d.", len(latest), study)
    identify(db, study)
    roles = {arrival.instance["role"] for arrival in latest.values()}
    roles |= {row.role for row in earlier if row.is_current and row.instance_uid in replaced}
    void_readings(db, study, roles)


def _note_identities(db: Connection, study: int, arrivals: list[Arrival]) -> dict[PatientKey, int]:
    """A workstation's later report or picture may bear its own date. The scan's word stands."""
    scanned = exists().where(instances.c.study_id == study, instances.c.role.in_(SCAN_ROLES))
    has_scan = db.scalar(select(scanned | studies.c.was_pruned).where(studies.c.id == study))
    numbers = {}
    said = ((one.identity, one.instance["role"] in SCAN_ROLES) for one in arrivals)
    for (identity, is_scan), _ in itertools.groupby(said):
        numbers[identity.patient] = note_identity(
            db, study, identity.patient, vars(identity), overrules=is_scan or not has_scan
        )
        has_scan = has_scan or is_scan
    return numbers
