"""Single images to fit templates to: uploaded for a while, or among a study's."""

import re
import secrets
import time
from pathlib import Path

from sqlalchemy import ColumnElement, select

from casekin.archive.db.database import Archive
from casekin.archive.db.tables import instances, studies
from casekin.archive.intake.inbox import StoredImage
from casekin.durable import write_durably
from casekin.errors import InputError, NotFoundError

UPLOAD_SECONDS = 24 * 3600
MOST_LISTED = 500


def keep_upload(archive: Archive, file: Path) -> str:
    """The name is unguessable, which is what keeps the image to its uploader."""
    name = f"upload-{secrets.token_hex(16)}"
    write_durably(uploads_folder(archive) / name, StoredImage.of(file).pieces())
    return name


def drop_upload(archive: Archive, image: str) -> None:
    if study_of(image):
        raise InputError("A study's images go only with its erasure.")
    image_path(archive, image).unlink(missing_ok=True)


def drop_uploads(archive: Archive) -> None:
    for file in uploads_folder(archive).glob("*"):
        if file.stat().st_mtime <= time.time() - UPLOAD_SECONDS:
            file.unlink(missing_ok=True)


def uploads_folder(archive: Archive) -> Path:
    return archive.settings.data_dir / "uploads"


def images_of(archive: Archive, study: int) -> list[str]:
    own = select(instances.c.id).where(instances.c.study_id == study, instances.c.is_current)
    with archive.reading() as db:
        numbers = db.scalars(own.order_by(instances.c.id).limit(MOST_LISTED))
        return [f"study-{study}-{number}" for number in numbers]


def files_of_series(archive: Archive, study: int, series_uids: list[str]) -> list[Path]:
    return _files(archive, study, instances.c.is_current & instances.c.series_uid.in_(series_uids))


def study_of(image: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"study-(\d{1,9})-\d{1,18}", image)) else None


def image_path(archive: Archive, image: str) -> Path:
    paths = []
    if study := study_of(image):
        paths = _files(archive, study, instances.c.id == int(image.rpartition("-")[2]))
    elif re.fullmatch(r"upload-[0-9a-f]{32}", image):
        paths = [uploads_folder(archive) / image]
    if not (paths and paths[0].exists()):
        raise NotFoundError("There is no such image. An uploaded one is kept for a day.")
    return paths[0]


def _files(archive: Archive, study: int, condition: ColumnElement[bool]) -> list[Path]:
    names = select(studies.c.study_uid, instances.c.digest).join_from(instances, studies)
    with archive.reading() as db:
        rows = db.execute(names.where(instances.c.study_id == study, condition))
        return [archive.folder(uid) / f"{digest}.dcm" for uid, digest in rows]
