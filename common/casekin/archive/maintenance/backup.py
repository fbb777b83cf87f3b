"""Back an archive up while it runs. A backup is itself a one-machine archive."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import select

from casekin.archive.access import audit
from casekin.archive.db import tables
from casekin.archive.db.copying import copy_database
from casekin.archive.db.database import Archive, put, study_path
from casekin.archive.db.locks import Lock, holding
from casekin.archive.intake import filing, inbox
from casekin.archive.maintenance import erasure, grafting, storage
from casekin.archive.maintenance.tombstones import erased_since
from casekin.errors import InputError
from casekin.keys import ERASURES_KEY, erasures_key
from casekin.roles import OPERATOR
from casekin.settings import Settings

COMPLETE = "backup-complete"


def back_up(archive: Archive, folder: Path) -> list[Path]:
    """Returns the files that the archive has lost, and so the backup lacks.

    Files never change, and come before their rows, so copying the rows first is consistent.
    """
    source = archive.settings.data_dir
    if folder.absolute().is_relative_to(source) or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"A backup needs a new or empty folder outside {source}.")
    archive.check_storage()
    filing.file_all(archive)
    erasures_key(archive.settings)
    audit.record(archive, OPERATOR.name, "exported", "archive", "backup")
    with holding(archive, Lock.BACKUP, shared=True):
        copy_files(source, folder, _unfiled(archive))  # Before the rows, as they may be filed.
        copy_database(archive, folder)
        with closing(archive_in(folder)) as copy:
            missed = copy_files(source, folder, files_of_studies(copy))
            with holding(archive, Lock.RESULTS, shared=True):  # No erasure can follow this one.
                archive.check_storage()
                missed = copy_files(source, folder, missed)
                if _repeat_erasures(archive, copy):
                    missed = copy_files(source, folder, files_of_studies(copy))
                os.sync()
                (folder / COMPLETE).touch()
    return [source / name for name in missed]


def archive_in(folder: Path, files_in: Path | None = None) -> Archive:
    settings = Settings(data_dir=folder, database_url=None)
    return Archive(settings, create=True, upgrade=True, files_in=files_in)


def copy_files(source: Path, target: Path, names: Iterable[Path]) -> list[Path]:
    """Returns those that neither folder holds."""
    missed = []
    for name in names:
        if _size_of(copy := target / name) < max(1, _size_of(source / name)):
            copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                Path(shutil.copy2(source / name, copy.with_suffix(".part"))).replace(copy)
            except FileNotFoundError:
                missed.append(name)
                with suppress(OSError):
                    copy.parent.rmdir()
    return missed


def _size_of(file: Path) -> int:
    """Files never change, so a shorter one has been cut."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def files_of_studies(archive: Archive) -> Iterator[Path]:
    for uid, names in storage.named_files(archive):
        yield from (study_path(uid) / name for name in names)


def _unfiled(archive: Archive) -> list[Path]:
    stuck = (f for one in inbox.stuck_folders(archive.settings) for f in one.glob("*.dcm"))
    files = [*filing.unreadable(archive), *stuck]
    return [Path(ERASURES_KEY), *(file.relative_to(archive.settings.data_dir) for file in files)]


def _repeat_erasures(archive: Archive, copy: Archive) -> bool:
    """Those that were made while the backup ran. Were there any?"""
    with archive.snapshot() as now:
        with copy.writing() as then:
            if digests := erased_since(then, now):
                grafting.update_studies(now, then)  # A study may have left the erased id first.
        rows = now.execute(select(tables.erasures).where(tables.erasures.c.digest.in_(digests)))
        tombstones = [row._asdict() for row in rows]
        erasure.erase_again(now, copy, digests)
        if digests:
            with copy.writing() as then:
                grafting.keep_collections(now, then)
    with copy.writing() as db:
        put(db, tables.erasures, tombstones)
    copy.scrub()
    if digests:
        archive.scrub()  # Reading the rows may have kept the erasure from doing so.
    return bool(digests)
