"""Restore a backup, also into another kind of database.

Its rows are prepared in a copy: later images and erasures are applied there, and the result
replaces the archive's rows in one transaction.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from pathlib import Path

from sqlalchemy import Connection, Table, select, update

from casekin.api.system import Kind
from casekin.archive.access.audit import record
from casekin.archive.db import tables
from casekin.archive.db.copying import highest_id, keep_numbering, lock_tables, replace_rows
from casekin.archive.db.database import SQLITE_FILE, Archive
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import audit, studies
from casekin.archive.intake import filing, inbox
from casekin.archive.intake.arrivals import digest_of
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.jobs import queueing
from casekin.archive.jobs.analysing import lent_masks_changed, queue_again
from casekin.archive.maintenance import erasure, grafting, moving, storage
from casekin.archive.maintenance.backup import COMPLETE, archive_in, copy_files, files_of_studies
from casekin.archive.maintenance.losses import lost_work
from casekin.archive.maintenance.sharing import UNSHARED, narrowed
from casekin.archive.maintenance.tombstones import Tombstones, erased_since
from casekin.archive.studies.lending import borrowers
from casekin.archive.studies.twins import why_doubled
from casekin.durable import write_durably
from casekin.errors import InputError
from casekin.keys import ERASURES_KEY
from casekin.roles import OPERATOR
from casekin.wording import counted, listed

ACCESS = (
    tables.users,
    tables.tokens,
    tables.invitations,
    tables.shared_fields,
    tables.outcome_settings,
)
_BACKUPS = select(audit.c.at).filter_by(subject="archive", detail="backup")
_NUMBERS = select(studies.c.study_uid, studies.c.id)


@dataclass
class Restoration:
    kept: list[int] = field(default_factory=list)  # The studies that came after the backup.
    renumbered: dict[int, int] = field(default_factory=dict)  # Only in another archive's place.
    erased_again: list[int] = field(default_factory=list)
    keeps_outlines: bool = False
    lost: list[str] = field(default_factory=list)
    lacking_files: list[int] = field(default_factory=list)  # Known once it is done.

    @property
    def text(self) -> str:
        numbers = [f"{before} becomes {after}" for before, after in self.renumbered.items()]
        sentences = [
            f"It keeps {counted(len(self.kept), 'later study', 'later studies')}.",
            numbers and f"The backup uses some of their numbers, so {listed(numbers)}.",
            self.erased_again and f"Study {listed(self.erased_again)} stays erased.",
            self.keeps_outlines
            and "Outlines stay as they are, as there has been an erasure since.",
            self.lost and f"It cannot keep {listed(self.lost)} that came after the backup.",
        ]
        return " ".join(sentence for sentence in sentences if sentence)


def restore(
    archive: Archive,
    folder: Path,
    *,
    replace: bool,
    announce: Callable[[Restoration], None] = lambda _: None,
) -> Restoration:
    """`announce` hears what will happen, before anything has changed."""
    if not (folder / COMPLETE).exists():
        raise InputError(f"{folder} is not a complete backup.")
    with (
        holding(archive, Lock.RECORDS, Lock.FILING, Lock.RESULTS),
        moving.predecessor(archive) as present,
        _staged(archive, folder) as staged,
    ):
        rowless = _rowless_images(staged, folder)
        with present.snapshot() as now:
            _check_not_forked(now, staged)
            key = _agreed_key(archive, now, staged)
            plan, erased = _prepare(now, staged)
            leftovers = _leftovers(archive, now, staged)
            plan.lost += [counted(len(leftovers), "study's volumes", "studies' volumes")] * bool(
                leftovers
            )
            is_empty = not (_has_rows(now, studies) or _has_rows(now, tables.collections))
        if not (replace or is_empty or (present is not archive and not plan.lost)):
            raise InputError(f"This archive is not empty. {plan.text} Add --replace to go on.")
        announce(plan)
        write_durably(archive.settings.data_dir / ERASURES_KEY, key)
        copy_files(folder, archive.settings.data_dir, files_of_studies(staged))
        _make_folders(archive, staged)
        os.sync()
        _switch(archive, present, staged, plan)
        storage.file_strays(archive)
        filing.file_images(archive, _unfiled(archive, rowless, erased))
        for leftover in leftovers:
            shutil.rmtree(leftover)
    filing.file_all(archive)
    record(archive, OPERATOR.name, "changed", "archive", "restore")
    moving.retire_sqlite(archive)
    queueing.submit(archive, Kind.SCRUB)  # One that was due has gone with the jobs.
    plan.lacking_files = storage.lacking_files(archive)
    return plan


@contextmanager
def _staged(archive: Archive, folder: Path) -> Iterator[Archive]:
    """A copy of the backup's rows, since it may be read-only, or have an older schema."""
    scratch = archive.settings.data_dir / storage.RESTORING
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700)
    try:
        for name in (SQLITE_FILE, ERASURES_KEY):
            shutil.copyfile(folder / name, scratch / name)
        with closing(archive_in(scratch, files_in=folder)) as staged:
            yield staged
    finally:
        shutil.rmtree(scratch)


def _make_folders(archive: Archive, staged: Archive) -> None:
    """An imported table may have no file yet, and no folder at all reads as a missing disk."""
    with staged.reading() as then:
        imported = select(studies.c.study_uid).where(studies.c.imported.is_not(None))
        for folder in map(archive.folder, then.scalars(imported)):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _agreed_key(archive: Archive, now: Connection, staged: Archive) -> bytes:
    """Erasures are recognised only under the key that they were made with."""
    ours, theirs = (one.settings.data_dir / ERASURES_KEY for one in (archive, staged))
    used = set(now.scalars(select(tables.erasures.c.digest)))
    is_ours_unused = Tombstones(staged).of_key in used and Tombstones(archive).of_key not in used
    if used and ours.exists() and not is_ours_unused:
        with staged.reading() as then:
            if _has_rows(then, tables.erasures) and ours.read_bytes() != theirs.read_bytes():
                raise InputError(
                    "This archive and the backup have each erased patients under a key of their "
                    "own. Restore into a new data folder and database."
                )
        shutil.copyfile(ours, theirs)
    return theirs.read_bytes()


def _check_not_forked(now: Connection, staged: Archive) -> None:
    """A restore takes the archive's word on images and erasures, which here would be the older."""
    with staged.reading() as then:
        is_related = not set(now.scalars(_BACKUPS)).isdisjoint(then.scalars(_BACKUPS))
        if is_related and not _made_it(now, then):
            raise InputError(
                "This archive was restored from an earlier backup, and would undo this one's "
                "corrections and erasures. Restore into a new data folder and database."
            )


def _prepare(now: Connection, staged: Archive) -> tuple[Restoration, set[str]]:
    """Apply the later images and erasures to the backup's studies."""
    plan, present = Restoration(), dict(now.execute(_NUMBERS).all())
    with staged.writing() as then:
        keep_numbering(now, then)
        erased, is_own = erased_since(then, now), _made_it(now, then)
        if is_own:  # They say which rows a patient keeps when a scan leaves.
            replace_rows(now, then, only=[tables.outcome_settings])
        was_erased = partial(Tombstones(staged).names_study, erased)
        plan.renumbered = grafting.update_studies(now, then, None if is_own else was_erased)
    plan.erased_again = erasure.erase_again(now, staged, erased)
    with staged.writing() as then:
        if erased and is_own:
            plan.keeps_outlines = grafting.keep_collections(now, then)
        saved_ids = dict(then.execute(_NUMBERS).all())
        later = {
            uid: number
            for uid, number in present.items()
            if saved_ids.get(uid) != plan.renumbered.get(number, number)
        }
        plan.kept, plan.lost = sorted(later.values()), list(lost_work(now, then, later))
        # A number that the backup has ever used must go on meaning that study.
        used = set() if is_own else set(then.scalars(select(tables.changes.c.study_id)))
        used, fresh = used | set(saved_ids.values()), count(highest_id(then, studies) + 1)
    plan.renumbered |= {number: next(fresh) for number in plan.kept if number in used}
    plan.renumbered = {old: new for old, new in plan.renumbered.items() if old != new}
    return plan, erased


def _switch(archive: Archive, present: Archive, staged: Archive, plan: Restoration) -> None:
    """In the archive that made the backup, whoever has lost access since must not get it back."""
    with archive.writing() as db, staged.writing() as then:
        lock_tables(db)
        if present is not archive:
            with present.snapshot() as now:
                replace_rows(now, db, only=(*ACCESS, *UNSHARED, audit, tables.erasures))
        with present.reading() if present is not archive else nullcontext(db) as now:
            for number in plan.kept:
                grafting.add_study(now, then, number, plan.renumbered)
            added = (plan.renumbered.get(number, number) for number in plan.kept)
            queue_again(then, [number for number in added if why_doubled(then, number)])
            older = {scan for one in plan.kept for scan in borrowers(now, one)} - {*plan.kept}
            lent_masks_changed(then, [plan.renumbered.get(scan, scan) for scan in older])
            change = now.scalars(select(tables.state.c.change)).one()
        is_own = _made_it(db, then)
        copied = [t for t in tables.metadata.sorted_tables if not (is_own and t in ACCESS)]
        with narrowed(db, then) if is_own else nullcontext():
            replace_rows(then, db, only=copied)
        db.execute(update(tables.jobs).values(owner=OPERATOR.name))  # A name may be another's now.
        renewed = {"epoch": uuid.uuid4().hex, "change": tables.state.c.change + change + 1}
        db.execute(update(tables.state).values(renewed))


def _made_it(now: Connection, then: Connection) -> bool:
    """Whether this archive is the one that the backup was made of."""
    return max(then.scalars(_BACKUPS), default=None) in set(now.scalars(_BACKUPS))


def _leftovers(archive: Archive, now: Connection, staged: Archive) -> list[Path]:
    """Volumes whose rows were lost with a database, and which have no originals to file anew."""
    with staged.reading() as then:
        uids = {uid for db in (now, then) for uid in db.scalars(select(studies.c.study_uid))}
    unowned = storage.study_folders(archive.settings.data_dir) - set(map(archive.folder, uids))
    return [folder for folder in unowned if not any(folder.glob("*.dcm"))]


def _unfiled(
    archive: Archive, images: Iterator[StoredImage], erased: set[str]
) -> Iterator[StoredImage]:
    """Leave out those that are known or erased by now."""
    tombstones = Tombstones(archive)
    for image in filter(lambda one: one.size, images):
        uid, patient = image.bearer
        is_known = (archive.folder(uid) / f"{digest_of(image)}.dcm").exists()
        if not (is_known or tombstones.matching(uid, patient) & erased):
            yield image


def _rowless_images(staged: Archive, folder: Path) -> Iterator[StoredImage]:
    """Those that could not be filed, or came while the backup was made."""
    files = {file for kind, file in storage.disagreements(staged, folder) if kind == "stray"}
    files.update(folder.glob(f"{filing.UNREADABLE}/*.dcm"), folder.glob("inbox/*/*.dcm"))
    spooled = map(inbox.images_in, sorted(folder.glob("inbox/*.spool")))
    in_order = sorted(files, key=lambda file: file.stat().st_mtime_ns)
    return chain(map(StoredImage.of, in_order), *spooled)


def _has_rows(db: Connection, table: Table) -> bool:
    return db.execute(select(table).limit(1)).first() is not None
