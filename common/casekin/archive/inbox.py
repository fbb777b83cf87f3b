"""Where images wait, already durable, to be filed.

Acknowledging an image takes one append and one sync. Its own file and its rows can wait, since
both can be made again from the spool. A record that a crash tore was never acknowledged.
"""

import fcntl
import os
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from isal.isal_zlib import crc32

from casekin.durable import make_folder, sync_folder
from casekin.settings import Settings

HEADER = struct.Struct("<QI")  # A record's length and checksum. An empty one ends an association.
OPEN_SECONDS = 2  # Filing competes for the disk, so a burst is let in first.
OPEN_BYTES = 256 * 2**20


def inbox_of(settings: Settings) -> Path:
    return settings.data_dir / "inbox"


class Spool:
    """One association's images, in a run of files. The one being written is locked."""

    def __init__(self, settings: Settings, association: str):
        self.association, self._folder = association, inbox_of(settings)
        self._writing = threading.RLock()
        self._file: BinaryIO | None = None
        self._opened_at = 0.0

    def append(self, content: bytes) -> None:
        with self._writing:
            try:
                file = self._file or self._open()
                file.write(HEADER.pack(len(content), crc32(content)))
                file.write(content)
                file.flush()
                getattr(os, "fdatasync", os.fsync)(file.fileno())
            except OSError:
                self.release()  # Nothing may follow a torn record.
                raise
            if file.tell() > OPEN_BYTES:
                self.release()

    def release(self, *, if_older_than: float = 0) -> None:
        """Hand what has been written over for filing."""
        with self._writing:
            if self._file and time.monotonic() - self._opened_at >= if_older_than:
                file, self._file = self._file, None
                with suppress(OSError):
                    file.close()

    def end(self) -> None:
        with suppress(OSError):  # Without the mark, the quiet period ends the study.
            self.append(b"")
        self.release()

    def _open(self) -> BinaryIO:
        make_folder(self._folder)
        path = self._folder / f"{time.time_ns():020}-{self.association}.part"
        path.touch(mode=0o600, exist_ok=False)
        self._file = file = path.open("ab")
        self._opened_at = time.monotonic()
        fcntl.flock(file, fcntl.LOCK_EX)
        path.rename(path.with_suffix(".spool"))  # Only now, or it could be filed while empty.
        sync_folder(self._folder)
        return file


def waiting(settings: Settings) -> list[Path]:
    """In order of arrival."""
    return sorted(inbox_of(settings).glob("*.spool"))


def association_of(spool: Path) -> str:
    return spool.stem.partition("-")[2]


def records_of(spool: Path) -> Iterator[bytes]:
    """Waits until the writer has let go of it, which it does within seconds or by dying."""
    with spool.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        size = os.fstat(file.fileno()).st_size
        while len(header := file.read(HEADER.size)) == HEADER.size:
            length, checksum = HEADER.unpack(header)
            if length > size or crc32(content := file.read(length)) != checksum:
                return
            yield content
