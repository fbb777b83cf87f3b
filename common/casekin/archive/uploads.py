"""Take in files that come from a folder or over HTTP, not from an association."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from casekin.archive import inbox, intake
from casekin.archive.database import Archive
from casekin.errors import InputError
from casekin.imaging.identity import checked_study_uid, leading_tags
from casekin.imaging.limits import MAX_FILE_BYTES


@dataclass
class Upload:
    spool: inbox.Spool
    study_uids: dict[str, None] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)

    def add(self, content: bytes, *, more_at_hand: bool = False) -> Dataset:
        """Returns the image's first tags, once it is durable."""
        tags = leading_tags(content)
        uid = checked_study_uid(tags)
        self.spool.append(content)
        self.spool.release(if_older_than=inbox.OPEN_SECONDS * more_at_hand)
        self.study_uids[uid] = None
        return tags

    def add_files(self, files: Iterable[Path]) -> None:
        for file in files:
            try:
                if file.stat().st_size > MAX_FILE_BYTES:
                    raise InputError(f"It is over the limit of {MAX_FILE_BYTES >> 30} GiB.")
                self.add(file.read_bytes(), more_at_hand=True)
            except InputError as error:
                self.refused.append(f"{file.name}: {error}")
        self.spool.release()


@contextmanager
def uploading(archive: Archive) -> Iterator[Upload]:
    """Afterwards, the studies are in the archive."""
    upload = Upload(inbox.Spool(archive.settings, secrets.token_hex(8)))
    try:
        yield upload
    finally:
        if upload.study_uids:
            upload.spool.end()
    intake.file_all(archive)
