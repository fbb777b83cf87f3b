"""How the archive is doing, and the work of keeping it."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import func, select, update

from casekin.archive import inbox
from casekin.archive.database import AnyRow, Archive
from casekin.archive.jobs import new_input
from casekin.archive.tables import analyses, instances, studies
from casekin.archive.uploads import uploading
from casekin.settings import Settings
from casekin.status import FINISHED, HEARTBEAT_SECONDS, PIPELINE_VERSION, Status

TIMED_ANALYSES = 100
STUDIES_AT_ONCE = 200


class Activity(BaseModel):
    studies: dict[Status, int]
    inbox: int
    oldest_queued_seconds: float
    workers: dict[str, int]  # Each one's processes.
    stage_seconds: dict[str, float]  # Means over the latest analyses.
    free_bytes: int


def heartbeat(settings: Settings) -> None:
    file = settings.heartbeat_file
    file.parent.mkdir(exist_ok=True)
    file.write_text(str(settings.workers))


def live_workers(settings: Settings) -> dict[str, int]:
    since, alive = time.time() - 3 * HEARTBEAT_SECONDS, {}
    for file in settings.heartbeat_file.parent.glob("*"):
        with suppress(FileNotFoundError):  # That worker has just stopped.
            if file.stat().st_mtime > since:
                alive[file.name] = int(file.read_text() or 0)
    return alive


def activity(archive: Archive) -> Activity:
    by_status = select(studies.c.status, func.count()).group_by(studies.c.status)
    first_queued = select(func.min(studies.c.changed_at)).where(studies.c.status == Status.QUEUED)
    latest = select(analyses.c.seconds).order_by(analyses.c.id.desc()).limit(TIMED_ANALYSES)
    with archive.reading() as db:
        counts, oldest = dict(db.execute(by_status).all()), db.scalar(first_queued)
        timings = db.scalars(latest).all()
    stages = defaultdict(list)
    for stage, seconds in (pair for timing in timings for pair in timing.items()):
        stages[stage].append(seconds)
    return Activity(
        studies={status: counts.get(status, 0) for status in Status},
        inbox=len(inbox.waiting(archive.settings)),
        oldest_queued_seconds=time.time() - oldest if oldest else 0,
        workers=live_workers(archive.settings),
        stage_seconds={stage: sum(values) / len(values) for stage, values in stages.items()},
        free_bytes=shutil.disk_usage(archive.settings.data_dir).free,
    )


def queue_outdated(archive: Archive, *, everything: bool) -> int:
    """Queue the studies of an older pipeline, behind all other work. They stay searchable."""
    version = (
        select(analyses.c.pipeline_version)
        .where(analyses.c.id == studies.c.analysis)
        .scalar_subquery()
    )
    due = update(studies).where(
        studies.c.status.in_(FINISHED), version < PIPELINE_VERSION + everything
    )
    with archive.writing() as db:
        return db.execute(due.values(new_input(Status.QUEUED) | {"is_bulk": True})).rowcount


def disagreements(archive: Archive) -> Iterator[tuple[str, Path]]:
    """Yield each file that is "missing" although it has a row, and each "stray" image without."""
    folders = set(archive.settings.data_dir.glob("studies/*/*"))
    active = analyses.c.id == studies.c.analysis
    columns = *studies.c["id", "study_uid", "label_map"], *analyses.c["preview", "volumes"]
    every = select(*columns).outerjoin_from(studies, analyses, active).order_by(studies.c.id)
    with archive.reading() as db:
        for batch in db.execution_options(yield_per=STUDIES_AT_ONCE).execute(every).partitions():
            images = defaultdict(set)
            within = instances.c.study_id.between(batch[0].id, batch[-1].id)
            for owner, digest in db.execute(
                select(*instances.c["study_id", "digest"]).where(within)
            ):
                images[owner].add(f"{digest}.dcm")
            for study in batch:
                folder = archive.folder(study.study_uid)
                present = {file.name for file in folder.glob("*")} if folder in folders else set()
                missing = (images[study.id] | _derived_files(study)) - present
                stray = {name for name in present if name.endswith(".dcm")} - images[study.id]
                yield from (("missing", folder / name) for name in sorted(missing))
                yield from (("stray", folder / name) for name in sorted(stray))
                folders.discard(folder)
    yield from (("stray", file) for folder in sorted(folders) for file in folder.glob("*.dcm"))


def file_strays(archive: Archive) -> None:
    """Give rows to the images that have none, or erasure could not find them."""
    file_again(archive, [file for kind, file in disagreements(archive) if kind == "stray"])


def file_again(archive: Archive, images: list[Path]) -> None:
    """In the order in which they came, since the last version of an image wins."""
    with uploading(archive) as upload:
        upload.add_files(sorted(images, key=lambda file: file.stat().st_mtime))


def _derived_files(study: AnyRow) -> set[str]:
    names = {study.label_map, study.preview} - {None}
    if stored := study.volumes:
        names |= {one["file"] for one in (stored["ct"], stored["suv"], *stored["view"].values())}
    return names
