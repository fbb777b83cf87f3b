"""Write files that survive a power cut."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def write_durably(
    path: Path, content: bytes | Iterable[bytes], *, replace: bool = True, with_folder: bool = True
) -> None:
    """The file appears whole or not at all, readable by its owner alone.

    A caller that writes many can leave the folder out, and sync it once afterwards.
    """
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
    if with_folder:
        sync_folder(path.parent)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
