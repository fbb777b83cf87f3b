"""Single images to fit templates to: uploaded for a while, or among a study's."""

import re
import secrets
import time
from pathlib import Path

from sqlalchemy import select

from casekin.archive.database import Archive
from casekin.archive.tables import instances, studies
from casekin.durable import write_durably
from casekin.errors import NotFoundError

UPLOAD_SECONDS = 24 * 3600
MOST_LISTED = 500


def keep_upload(archive: Archive, content: bytes) -> str:
    """The name is unguessable, which is what keeps the image to its uploader."""
    name = f"upload-{secrets.token_hex(16)}"
    write_durably(uploads_folder(archive) / name, content)
    return name


def drop_uploads(archive: Archive, older_than_seconds: float = UPLOAD_SECONDS) -> None:
    for file in uploads_folder(archive).glob("upload-*"):
        if file.stat().st_mtime <= time.time() - older_than_seconds:
            file.unlink(missing_ok=True)


def uploads_folder(archive: Archive) -> Path:
    return archive.settings.data_dir / "uploads"


def images_of(archive: Archive, study: int) -> list[str]:
    own = select(instances.c.id).where(instances.c.study_id == study, instances.c.is_current)
    with archive.reading() as db:
        return [
            f"study-{study}-{i}"
            for i in db.scalars(own.order_by(instances.c.id).limit(MOST_LISTED))
        ]


def study_of(image: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"study-(\d{1,9})-\d{1,9}", image)) else None


def image_path(archive: Archive, image: str) -> Path:
    path = None
    if study := study_of(image):
        it = instances.c.study_id == study, instances.c.id == int(image.rpartition("-")[2])
        with archive.reading() as db:
            row = db.execute(
                select(studies.c.study_uid, instances.c.digest)
                .join_from(instances, studies)
                .where(*it)
            ).first()
        path = archive.folder(row.study_uid) / f"{row.digest}.dcm" if row else None
    elif re.fullmatch(r"upload-[0-9a-f]{32}", image):
        path = uploads_folder(archive) / image
    if path is None or not path.exists():
        raise NotFoundError("There is no such image. An uploaded one is kept for a day.")
    return path
