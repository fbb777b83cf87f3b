"""Find the DICOM files in folders and zips."""

import errno
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom.misc import is_dicom

from casekin.errors import InputError
from casekin.imaging.limits import MAX_ZIP_BYTES, MAX_ZIP_MEMBERS, MAX_ZIP_RATIO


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


def _unpack(path: Path, folder: Path) -> list[Path]:
    """Members are numbered, so that their names cannot lead outside the folder."""
    files = []
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
            most = min(MAX_ZIP_BYTES, MAX_ZIP_RATIO * path.stat().st_size + 2**26)
            if len(members) > MAX_ZIP_MEMBERS or sum(member.file_size for member in members) > most:
                raise InputError(
                    f"{path.name} unpacks to over {MAX_ZIP_BYTES >> 30} GiB, {MAX_ZIP_RATIO} times "
                    f"its size or {MAX_ZIP_MEMBERS:,} files. Unpack it, and give the folder."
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
    except Exception as error:  # zipfile lets the errors of its parsers and codecs through.
        if isinstance(error, InputError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise InputError(f"{path.name} is damaged or encrypted, and cannot be unpacked.") from error
    return files
