"""Find the DICOM files in folders and zips."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom.misc import is_dicom

from casekin.errors import InputError
from casekin.imaging.limits import MAX_ZIP_BYTES, MAX_ZIP_MEMBERS


@contextmanager
def dicom_files(paths: Iterable[Path]) -> Iterator[list[Path]]:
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
            if not here:
                raise InputError(f"{path} holds no DICOM files.")
            found += here
        yield found


def _unpack(path: Path, folder: Path) -> list[Path]:
    """Members are numbered, so that their names cannot lead outside the folder."""
    files = []
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
            if len(members) > MAX_ZIP_MEMBERS or sum(m.file_size for m in members) > MAX_ZIP_BYTES:
                raise InputError(
                    f"{path.name} unpacks to over {MAX_ZIP_BYTES >> 30} GiB or "
                    f"{MAX_ZIP_MEMBERS:,} files. Unpack it yourself, and give the folder."
                )
            for number, member in enumerate(members):
                if Path(member.filename).name.upper() == "DICOMDIR":
                    continue
                with archive.open(member) as source:
                    if (start := source.read(132)).endswith(b"DICM"):
                        files.append(folder / f"{number}.dcm")
                        with files[-1].open("wb") as target:
                            target.write(start)
                            shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{path.name} is damaged or encrypted, and cannot be unpacked.") from error
    return files
