"""Write files that survive a power cut."""

import os
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SYNCING_THREADS = 8


class NewFiles:
    """Files that are synced together. Until then a crash may tear them, so keep their source."""

    def __init__(self) -> None:
        self._written: list[Path] = []

    def write(self, path: Path, pieces: Iterable[bytes]) -> None:
        make_folder(path.parent)
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:  # It may be in use, or be what a crash left.
            return write_durably(path, pieces)
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            if hasattr(os, "posix_fadvise"):  # This sets the disk to work, and does not wait.
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return self._written.append(path)

    def sync(self) -> None:
        with ThreadPoolExecutor(SYNCING_THREADS) as pool:
            list(pool.map(sync, [*self._written, *{path.parent for path in self._written}]))


def write_durably(path: Path, content: bytes | Iterable[bytes], *, replace: bool = True) -> None:
    """The file appears whole or not at all, readable by its owner alone."""
    make_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(descriptor)
        (os.replace if replace else os.link)(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync(path.parent)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync(folder.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
