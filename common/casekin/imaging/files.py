"""Find the DICOM files in folders and zips."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from casekin.errors import InputError, is_machine_fault
from casekin.imaging.limits import MAX_ZIP_BYTES, MAX_ZIP_DEPTH, MAX_ZIP_MEMBERS, MAX_ZIP_RATIO
from casekin.wording import listed

# A preamble, or else an early element of the first or second group, with its type or its length.
DICOM_START = re.compile(rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0([A-Z]{2}.\0|.\0{3})", re.DOTALL)


@contextmanager
def dicom_files(
    paths: Iterable[Path], passed_over: list[str], *, may_be_empty: bool = False
) -> Iterator[list[Path]]:
    """List DICOM files by their content, not their names. Zips stay unpacked until the exit."""
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        found: list[Path] = []
        for path in paths:
            if not path.exists():
                raise InputError(f"{path} does not exist.")
            here: list[Path] = []
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if not file.is_file() or _is_clutter(file.name):
                    continue
                if is_dicom(file):
                    here.append(_with_preamble(file, Path(scratch)))
                elif file.suffix.lower() == ".zip" or zipfile.is_zipfile(file):
                    with unpacking(file):
                        here += _images_in(
                            file, Path(scratch), Room.of(file), file.name, passed_over
                        )
                else:
                    passed_over.append(file.name)
            if not (here or may_be_empty):
                raise InputError(f"{path} holds no DICOM files.")
            found += here
        yield found


def not_dicom(names: list[str]) -> str:
    return f"Passed over, as not DICOM: {listed(names)}."


def is_dicom(file: Path) -> bool:
    with file.open("rb") as content:
        return bool(DICOM_START.match(content.read(132)))


def _is_clutter(name: str) -> bool:
    return name.upper() == "DICOMDIR" or name.startswith("._") or name == ".DS_Store"


def _with_preamble(file: Path, scratch: Path) -> Path:
    """Some planning systems write the data set alone."""
    with file.open("rb") as content:
        if content.read(132)[128:] == b"DICM":
            return file
    from casekin.imaging.tags import decoding, read_bare  # Slow to import.

    copy = Path(tempfile.mkdtemp(dir=scratch), file.name)
    with decoding(f"The file {file.name}"):
        read_bare(file).save_as(copy, enforce_file_format=True)
    return copy


@dataclass
class Room:
    """What a zip, and the zips in it, may still unpack to."""

    size: int
    members: int = MAX_ZIP_MEMBERS

    @classmethod
    def of(cls, path: Path) -> Room:
        return cls(min(MAX_ZIP_BYTES, MAX_ZIP_RATIO * path.stat().st_size + 2**26))

    def take(self, members: list[zipfile.ZipInfo], name: str) -> None:
        self.size -= sum(member.file_size for member in members)
        self.members -= len(members)
        if min(self.size, self.members) < 0:
            raise InputError(
                f"{name} unpacks to over {MAX_ZIP_BYTES >> 30} GiB, {MAX_ZIP_RATIO} times its "
                f"size or {MAX_ZIP_MEMBERS:,} files. Unpack it, and give the folder."
            )


@contextmanager
def unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile lets the errors of its parsers and codecs through.
        if isinstance(error, InputError) or is_machine_fault(error):
            raise
        raise InputError(
            f"{path.name} is damaged, cut short or encrypted, and cannot be unpacked."
        ) from error


def _images_in(
    path: Path, scratch: Path, room: Room, name: str, passed_over: list[str], depth: int = 1
) -> Iterator[Path]:
    """Members are numbered, so that their names cannot lead outside the folder."""
    if depth > MAX_ZIP_DEPTH:
        raise InputError(f"{name} nests zips over {MAX_ZIP_DEPTH} deep. Unpack it first.")
    folder = Path(tempfile.mkdtemp(dir=scratch))
    with zipfile.ZipFile(path) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        room.take(members, name)
        for number, member in enumerate(members):
            if member.is_dir() or _is_clutter(own_name := Path(member.filename).name):
                continue
            with archive.open(member) as source:
                is_image = DICOM_START.match(start := source.read(132))
                if not (
                    is_image or (own_name.upper().endswith(".ZIP") and start.startswith(b"PK"))
                ):
                    passed_over.append(own_name)
                    continue
                with (copy := folder / f"{number}.dcm").open("wb") as target:
                    target.write(start)
                    shutil.copyfileobj(source, target)
            if is_image:
                yield _with_preamble(copy, folder)
            else:
                yield from _images_in(copy, folder, room, name, passed_over, depth + 1)
