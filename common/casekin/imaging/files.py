"""Find the DICOM files in folders and zips."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from casekin.errors import InputError, is_machine_fault
from casekin.imaging.limits import MAX_ZIP_BYTES, MAX_ZIP_DEPTH, MAX_ZIP_MEMBERS, MAX_ZIP_RATIO


@contextmanager
def dicom_files(paths: Iterable[Path], *, may_be_empty: bool = False) -> Iterator[list[Path]]:
    """List DICOM files by their content, not their names. Zips stay unpacked until the exit."""
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        found: list[Path] = []
        for path in paths:
            if not path.exists():
                raise InputError(f"{path} does not exist.")
            here: list[Path] = []
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if not file.is_file() or file.name.upper() == "DICOMDIR":
                    continue
                if is_dicom(file):
                    here.append(file)
                elif zipfile.is_zipfile(file):
                    here += _unpack(file, Path(tempfile.mkdtemp(dir=scratch)))
            if not (here or may_be_empty):
                raise InputError(f"{path} holds no DICOM files.")
            found += here
        yield found


def is_dicom(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(132)[128:] == b"DICM"


@dataclass
class Room:
    """What a zip, and the zips in it, may still unpack to."""

    size: int
    members: int = MAX_ZIP_MEMBERS

    @classmethod
    def of(cls, path: Path) -> "Room":
        return cls(min(MAX_ZIP_BYTES, MAX_ZIP_RATIO * path.stat().st_size + 2**26))

    def take(self, members: list[zipfile.ZipInfo], name: str) -> None:
        self.size -= sum(member.file_size for member in members)
        self.members -= len(members)
        if min(self.size, self.members) < 0:
            raise InputError(
                f"{name} unpacks to over {MAX_ZIP_BYTES >> 30} GiB, {MAX_ZIP_RATIO} times its "
                f"size or {MAX_ZIP_MEMBERS:,} files. Unpack it, and give the folder."
            )


def _unpack(path: Path, folder: Path) -> list[Path]:
    with unpacking(path):
        return list(_images_in(path, folder, Room.of(path), path.name))


@contextmanager
def unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile lets the errors of its parsers and codecs through.
        if isinstance(error, InputError) or is_machine_fault(error):
            raise
        raise InputError(f"{path.name} is damaged or encrypted, and cannot be unpacked.") from error


def _images_in(path: Path, folder: Path, room: Room, name: str, depth: int = 1) -> Iterator[Path]:
    """Members are numbered, so that their names cannot lead outside the folder."""
    if depth > MAX_ZIP_DEPTH:
        raise InputError(f"{name} nests zips over {MAX_ZIP_DEPTH} deep. Unpack it first.")
    with zipfile.ZipFile(path) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        room.take(members, name)
        for number, member in enumerate(members):
            with archive.open(member) as source:
                start, own_name = source.read(132), Path(member.filename).name.upper()
                is_image = start.endswith(b"DICM") and own_name != "DICOMDIR"
                if not (is_image or (own_name.endswith(".ZIP") and start.startswith(b"PK"))):
                    continue
                with (copy := folder / f"{number}.dcm").open("wb") as target:
                    target.write(start)
                    shutil.copyfileobj(source, target)
            if is_image:
                yield copy
            else:
                inner = Path(tempfile.mkdtemp(dir=folder))
                yield from _images_in(copy, inner, room, name, depth + 1)
