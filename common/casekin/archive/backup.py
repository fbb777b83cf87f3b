"""Back an archive up while it runs, and restore it, also into another kind of database.

A backup is itself a one-machine archive.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Table, exists, func, select, update

from casekin.archive import audit, erasure, intake, operations, tables
from casekin.archive.copying import replace_rows
from casekin.archive.database import SQLITE_FILE, Archive
from casekin.durable import write_durably
from casekin.errors import InputError
from casekin.keys import ERASURES_KEY, erasures_key
from casekin.roles import OPERATOR
from casekin.settings import Settings

FOLDERS = ("inbox", "studies", intake.UNREADABLE)
COMPLETE = "backup-complete"
ACCESS = (tables.users, tables.tokens, tables.invitations, tables.shared_fields)


def back_up(archive: Archive, folder: Path) -> None:
    """Files never change, and come before their rows, so copying the rows first is consistent."""
    source = archive.settings.data_dir
    if folder.absolute().is_relative_to(source) or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"A backup needs a new or empty folder outside {source}.")
    intake.file_all(archive)
    erasures_key(archive.settings)
    audit.record(archive, OPERATOR.name, "exported", "archive", "backup")
    with closing(_archive_in(folder)) as copy, archive.snapshot() as rows, copy.writing() as db:
        replace_rows(rows, db)
    _copy_files(source, folder)
    (folder / COMPLETE).touch()


def restore(archive: Archive, folder: Path, *, replace: bool) -> list[int]:
    """Returns the studies that had been erased since the backup, and have been erased again.

    Images that came after the backup are filed anew, since their senders were told they are safe.
    """
    if not (folder / COMPLETE).exists():
        raise InputError(f"{folder} is not a complete backup.")
    with archive.reading() as db:
        if not replace and (_has_rows(db, tables.studies) or _has_rows(db, tables.collections)):
            raise InputError("This archive is not empty. Add --replace to restore over it.")
    target = archive.settings.data_dir
    intake.file_all(archive)
    with _rows_of_backup(folder, target) as saved, _sparing_resent(archive, saved):
        with intake.filing_lock(archive):
            _agree_on_key(archive, folder, saved)
            _copy_files(folder, target)
            with archive.writing() as db:
                erased_since = _erased_since(saved, db)
                _restore_rows(saved, db)
        operations.file_strays(archive)
        if replace:
            _drop_leftovers(archive)
        return erasure.erase_again(archive, erased_since)


@contextmanager
def _sparing_resent(archive: Archive, saved: Connection) -> Iterator[None]:
    """A study that was erased, and then sent again, keeps the images that it has now."""
    with archive.reading() as db:
        resent = erasure.studies_with(archive, _erased_since(saved, db)).values()
    with tempfile.TemporaryDirectory(dir=archive.settings.data_dir) as scratch:
        files = (file for uid in resent for file in archive.folder(uid).glob("*.dcm"))
        spared = [Path(shutil.copy2(file, scratch)) for file in files]
        try:
            yield
        finally:
            operations.file_again(archive, spared)


def _agree_on_key(archive: Archive, folder: Path, saved: Connection) -> None:
    """Erasures are recognised only under the key that they were made with."""
    key = archive.settings.data_dir / ERASURES_KEY
    with archive.reading() as db:
        has_erased = _has_rows(db, tables.erasures)
    theirs = (folder / ERASURES_KEY).read_bytes()
    if not has_erased:
        write_durably(key, theirs)
    elif _has_rows(saved, tables.erasures) and key.read_bytes() != theirs:
        raise InputError(
            "This archive and the backup have each erased patients under a key of their own. "
            "Restore into a new data folder and database."
        )


def _restore_rows(saved: Connection, db: Connection) -> None:
    """In the archive that made the backup, whoever has lost access since must not get it back."""
    made_at = saved.scalar(select(func.max(tables.audit.c.at)))
    is_own = db.scalar(select(exists().where(tables.audit.c.at == made_at)))
    who_sees = tables.collections.c["id", "owner", "audience", "shared_with"]
    shared_now = db.execute(select(*who_sees)).mappings().all()
    change = db.scalars(select(tables.state.c.change)).one()
    replace_rows(saved, db, keeping=ACCESS if is_own else ())
    if is_own:
        sharing = update(tables.collections)
        db.execute(sharing.values(owner=OPERATOR.name, audience="owner", shared_with=[]))
        for row in shared_now:
            db.execute(sharing.filter_by(id=row["id"]).values(**row))
    renewed = {"epoch": uuid.uuid4().hex, "change": tables.state.c.change + change + 1}
    db.execute(update(tables.state).values(renewed))


def _drop_leftovers(archive: Archive) -> None:
    """The volumes of replaced studies that have no originals, and so could not be filed anew."""
    with intake.filing_lock(archive), archive.reading() as db:
        owned = set(map(archive.folder, db.scalars(select(tables.studies.c.study_uid))))
        for folder in set(archive.settings.data_dir.glob("studies/*/*")) - owned:
            if not any(folder.glob("*.dcm")):
                shutil.rmtree(folder)


def _archive_in(folder: Path) -> Archive:
    return Archive(Settings(data_dir=folder, database_url=None), create=True, upgrade=True)


@contextmanager
def _rows_of_backup(folder: Path, scratch_parent: Path) -> Iterator[Connection]:
    """From a copy, since the backup may be read-only, or have an older schema."""
    with tempfile.TemporaryDirectory(dir=scratch_parent) as scratch:
        shutil.copyfile(folder / SQLITE_FILE, Path(scratch, SQLITE_FILE))
        with closing(_archive_in(Path(scratch))) as copy, copy.reading() as rows:
            yield rows


def _has_rows(db: Connection, table: Table) -> bool:
    return db.execute(select(table).limit(1)).first() is not None


def _erased_since(saved: Connection, db: Connection) -> set[str]:
    then, now = (set(map(tuple, one.execute(select(tables.erasures)))) for one in (saved, db))
    return {digest for digest, _ in now - then}


def _copy_files(source: Path, target: Path) -> None:
    for file in _files(source):
        copy = target / file.relative_to(source)
        if not copy.exists():
            copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # It was filed or erased meanwhile.
                Path(shutil.copy2(file, copy.with_suffix(".part"))).replace(copy)
    os.sync()


def _files(data_dir: Path) -> Iterator[Path]:
    """One folder at a time: a list of them all could outgrow the memory."""
    yield data_dir / ERASURES_KEY
    for name in FOLDERS:
        for folder, _, names in os.walk(data_dir / name):
            files = (Path(folder, name) for name in names)
            yield from (file for file in files if file.suffix not in ("", ".part"))
