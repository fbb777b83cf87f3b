"""Take in files that come from a folder or over HTTP, not from an association."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from casekin.api.studies import Study
from casekin.archive.db.database import Archive
from casekin.archive.intake import filing, inbox
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.studies.views import list_studies
from casekin.errors import InputError
from casekin.imaging.identity import checked_study_uid, leading_tags
from casekin.imaging.limits import MAX_FILE_BYTES


@dataclass
class Upload:
    spool: inbox.Spool
    study_uids: dict[str, None] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    filed: list[Study] = field(default_factory=list)

    def add(self, file: Path, *, more_at_hand: bool = False) -> None:
        """Returns once the image is durable."""
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"It is over the limit of {MAX_FILE_BYTES >> 30} GiB.")
        image = inbox.StoredImage.of(file)
        uid = checked_study_uid(leading_tags(image.head))
        self.spool.append(image.pieces)
        self.spool.release(if_older_than=inbox.OPEN_SECONDS * more_at_hand)
        self.study_uids[uid] = None

    def add_files(self, files: Iterable[Path]) -> None:
        for file in files:
            try:
                self.add(file, more_at_hand=True)
            except InputError as error:
                self.refused.append(f"{file.name}: {error}")
        self.spool.release()


@contextmanager
def uploading(archive: Archive) -> Iterator[Upload]:
    """Afterwards `filed` has the studies that are in the archive, even if the rest failed."""
    upload = Upload(inbox.Spool(archive.settings, secrets.token_hex(8)))
    try:
        yield upload
    finally:
        if upload.study_uids:
            upload.spool.end()
            try:
                filing.file_all(archive)
            finally:
                upload.filed = list_studies(archive, study_uids=upload.study_uids)
    tombstones = Tombstones(archive)
    for uid in upload.study_uids.keys() - {study.study_uid for study in upload.filed}:
        fate = (
            "was erased while it was sent" if tombstones.was_erased(uid) else "could not be filed"
        )
        upload.refused.append(f"A study {fate}. The System page says more.")
