"""Locks on the data folder, which hold across processes and machines."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from casekin.archive.db.database import Archive
from casekin.durable import make_folder


class Lock(StrEnum):
    """Whoever needs several takes them in this order."""

    BACKUP = "backup"  # Shared by backups, so that no file that they need is dropped.
    RECORDS = "records"  # Held by an import of records.
    FILING = "filing"  # Held to add or delete originals, and to change whose a study is.
    RESULTS = "results"  # Shared to add any other file to a study, so that erasure misses none.


@contextmanager
def holding(
    archive: Archive, *locks: Lock, shared: bool = False, wait: bool = True
) -> Iterator[None]:
    """Without waiting, a lock that is taken raises BlockingIOError."""
    if not locks:
        yield
        return
    make_folder(folder := archive.settings.data_dir / "locks")
    with (folder / locks[0]).open("a+") as file:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB * (not wait))
        with holding(archive, *locks[1:], shared=shared, wait=wait):
            yield
