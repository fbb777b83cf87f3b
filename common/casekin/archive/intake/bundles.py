"""The files of an import, which come loose or in zips."""

import posixpath
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from casekin.errors import InputError
from casekin.imaging.files import Room, unpacking
from casekin.tabular.files import recode
from casekin.tabular.sheets import IsHeader, read_sheet

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".csv.gz")


@dataclass(frozen=True)
class Bundle:
    files: dict[str, Path]  # By the names that they were sent under.
    _asked_as: dict[Path, str] = field(default_factory=dict)

    def table(self, is_header: IsHeader, what: str, taken: str = "") -> str | None:
        """By its header or else by its name, so that a faulty one is never passed over."""
        tables = [name for name in self.files if name.lower().endswith(TABLE_ENDINGS)]
        found = []
        for name in tables:
            with suppress(InputError):
                read_sheet(self.files[name], is_header, "", lambda _: False)
                found.append(name)
        if len(found) > 1:
            raise InputError(f"Both {found[0]} and {found[1]} list {what}. Send one of them.")
        named = [one for one in tables if what in posixpath.basename(one).lower() and one != taken]
        return next(iter(found or named), None)

    def beside(self, table: str, path: str) -> Path | None:
        """A loose file has lost its folder, so its name alone may find it: for one path only."""
        wanted = posixpath.normpath(
            posixpath.join(posixpath.dirname(table), path.replace("\\", "/"))
        )
        file = self.files.get(wanted) or self.files.get(posixpath.basename(wanted))
        if file and (first := self._asked_as.setdefault(file, wanted)) != wanted:
            raise InputError(
                f"One file was sent for both {first} and {wanted}. Send their folder as a zip."
            )
        return file


@contextmanager
def bundled(uploads: list[Path], encoding: str | None) -> Iterator[Bundle]:
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        files: dict[str, Path] = {}
        for upload in uploads:
            is_zip = upload.suffix.lower() == ".zip"
            for name, file in (
                _members(upload, Path(scratch)) if is_zip else [(upload.name, upload)]
            ):
                if files.setdefault(name, file) != file:
                    raise InputError(f"Two files are named {name}. Send their folder as a zip.")
        recode(
            [file for name, file in files.items() if name.lower().endswith(TABLE_ENDINGS)], encoding
        )
        yield Bundle(files)


def _members(path: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    """Each goes to a folder of its own, so that no name can lead outside."""
    with unpacking(path), zipfile.ZipFile(path) as archive:
        Room.of(path).take(members := archive.infolist(), path.name)
        for member in members:
            name = posixpath.normpath(member.filename.replace("\\", "/"))
            if not (member.is_dir() or "__MACOSX/" in name):
                copy = Path(
                    tempfile.mkdtemp(dir=scratch),
                    posixpath.basename(name)[-60:].lstrip(".") or "file",
                )
                with archive.open(member) as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
                yield name, copy
