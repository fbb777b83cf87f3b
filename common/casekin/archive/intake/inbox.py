"""Where images wait, already durable, to be filed.

Acknowledging an image takes one append and one sync. Its own file and its rows can wait, since
both can be made again from the spool. A record that a crash tore was never acknowledged.
"""

import fcntl
import os
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from isal.isal_zlib import crc32

from casekin.durable import make_folder, sync, write_durably
from casekin.imaging.identity import bearer_of
from casekin.patients import PatientKey
from casekin.settings import Settings

HEADER = struct.Struct("<QI")  # A record's length and checksum. An empty one ends an association.
OPEN_SECONDS = 0.1  # Filing can begin only once a spool has been handed over.
OPEN_BYTES = 256 * 2**20
HEAD_BYTES = 16 * 2**20  # More than any header. No more of an image is in memory at once.
CAUSE = "cause"


def inbox_of(settings: Settings) -> Path:
    return settings.data_dir / "inbox"


class Spool:
    """One association's images, in a run of files. The one being written is locked."""

    def __init__(self, settings: Settings, association: str):
        self.association, self._folder = association, inbox_of(settings)
        self._writing = threading.RLock()
        self._file: BinaryIO | None = None
        self._opened_at, self._began_ns = 0.0, time.time_ns()

    def append(self, pieces: Callable[[], Iterable[bytes | memoryview]]) -> None:
        """Together, the pieces are one DICOM file. They are asked for twice."""
        with self._writing:
            try:
                file = self._file or self._open()
                file.write(HEADER.pack(*_measured(pieces())))
                file.writelines(pieces())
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
            self.append(tuple)
        self.release()

    def _open(self) -> BinaryIO:
        make_folder(self._folder)
        path = self._folder / f"{time.time_ns():020}.{self._began_ns}-{self.association}.part"
        path.touch(mode=0o600, exist_ok=False)
        self._file = file = path.open("ab")
        self._opened_at = time.monotonic()
        fcntl.flock(file, fcntl.LOCK_EX)
        path.rename(path.with_suffix(".spool"))  # Only now, or it could be filed while empty.
        sync(self._folder)
        return file


@dataclass(frozen=True)
class Sending:
    """The association that wrote a spool."""

    association: str
    began_at: float
    came_at: float

    @classmethod
    def of(cls, spool: Path) -> Sending:
        times, _, association = spool.stem.partition("-")
        stamps = [int(stamp) / 1e9 for stamp in times.split(".")]
        return cls(association, stamps[-1], stamps[0])


@dataclass(frozen=True)
class StoredImage:
    """A DICOM file, or a stretch of a spool that holds one."""

    path: Path
    offset: int
    size: int
    head: bytes

    @classmethod
    def of(cls, path: Path) -> StoredImage:
        with path.open("rb") as file:
            return cls(path, 0, os.fstat(file.fileno()).st_size, file.read(HEAD_BYTES))

    @property
    def bearer(self) -> tuple[str, PatientKey]:
        """Its study's UID and its patient, as far as it shows them."""
        return bearer_of(self.head)

    def pieces(self) -> Iterator[bytes]:
        yield self.head
        yield from self.tail()

    def tail(self) -> Iterator[bytes]:
        for start in range(len(self.head), self.size, HEAD_BYTES):
            with self.path.open("rb") as file:
                file.seek(self.offset + start)
                yield file.read(min(HEAD_BYTES, self.size - start))


def waiting(settings: Settings) -> list[Path]:
    """In order of arrival."""
    return sorted(inbox_of(settings).glob("*.spool"))


def is_free(spool: Path) -> bool:
    try:
        wait_for(spool, fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for(spool: Path, flags: int = 0) -> None:
    """Until the writer has let go of it, which it does within seconds or by dying."""
    with suppress(FileNotFoundError), spool.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | flags)


def images_in(spool: Path) -> Iterator[StoredImage]:
    """An empty one ends the association."""
    with spool.open("rb") as file:
        end = os.fstat(file.fileno()).st_size
        while len(header := file.read(HEADER.size)) == HEADER.size:
            size, checksum = HEADER.unpack(header)
            if (offset := file.tell()) + size > end:
                return
            image = StoredImage(spool, offset, size, file.read(min(size, HEAD_BYTES)))
            if _measured(image.pieces()) != (size, checksum):
                return
            yield image
            file.seek(offset + size)


def stuck_folders(settings: Settings) -> list[Path]:
    """Each holds the images of one study whose own folder cannot be written."""
    return sorted(inbox_of(settings).glob("stuck-*"))


def is_stuck(settings: Settings, name: str) -> bool:
    return (inbox_of(settings) / f"stuck-{name}").exists()


def stick(settings: Settings, name: str, image: StoredImage, cause: str | None) -> None:
    folder = inbox_of(settings) / f"stuck-{name}"
    write_durably(folder / f"{image.path.stem}-{image.offset:012}.dcm", image.pieces())
    if cause:
        (folder / CAUSE).write_text(cause)


def unstick(folder: Path, filed: Iterable[Path]) -> None:
    for file in (*filed, *folder.glob("*.part"), folder / CAUSE):
        file.unlink(missing_ok=True)
    folder.rmdir()


def _measured(pieces: Iterable[bytes | memoryview]) -> tuple[int, int]:
    size = checksum = 0
    for piece in pieces:
        size, checksum = size + len(piece), crc32(piece, checksum)
    return size, checksum
