"""How the archive is doing, and the work of keeping it."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import func, select, update

from casekin.archive import inbox
from casekin.archive.database import Archive
from casekin.archive.jobs import new_input
from casekin.archive.tables import analyses, instances, studies
from casekin.settings import Settings
from casekin.status import FINISHED, HEARTBEAT_SECONDS, PIPELINE_VERSION, Status

TIMED_ANALYSES = 100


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
    since = time.time() - 3 * HEARTBEAT_SECONDS
    alive = (file for file in settings.data_dir.glob("workers/*") if file.stat().st_mtime > since)
    return {file.name: int(file.read_text() or 0) for file in alive}


def activity(archive: Archive) -> Activity:
    now, folder = time.time(), archive.settings.data_dir
    with archive.reading() as db:
        counts = dict(
            db.execute(select(studies.c.status, func.count()).group_by(studies.c.status)).all()
        )
        oldest = db.scalar(
            select(func.min(studies.c.changed_at)).where(studies.c.status == Status.QUEUED)
        )
        timings = db.scalars(
            select(analyses.c.seconds).order_by(analyses.c.id.desc()).limit(TIMED_ANALYSES)
        ).all()
    stages = defaultdict(list)
    for stage, seconds in (pair for timing in timings for pair in timing.items()):
        stages[stage].append(seconds)
    return Activity(
        studies={status: counts.get(status, 0) for status in Status},
        inbox=len(inbox.waiting(archive.settings)),
        oldest_queued_seconds=now - oldest if oldest else 0,
        workers=live_workers(archive.settings),
        stage_seconds={stage: sum(values) / len(values) for stage, values in stages.items()},
        free_bytes=shutil.disk_usage(folder).free,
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
    latest = select(
        studies.c.id,
        studies.c.study_uid,
        studies.c.label_map,
        analyses.c.preview,
        analyses.c.volumes,
    ).outerjoin_from(studies, analyses, analyses.c.id == studies.c.analysis)
    with archive.reading() as db:
        for study in db.execute(latest).all():
            folder = archive.folder(study.study_uid)
            present = {file.name for file in folder.glob("*")}
            images = {
                f"{digest}.dcm"
                for digest in db.scalars(
                    select(instances.c.digest).where(instances.c.study_id == study.id)
                )
            }
            volumes = (
                [study.volumes["ct"], study.volumes["suv"], *study.volumes["view"].values()]
                if study.volumes
                else []
            )
            needed = (
                images
                | {*filter(None, (study.label_map, study.preview))}
                | {volume["file"] for volume in volumes}
            )
            yield from (("missing", folder / name) for name in sorted(needed - present))
            yield from (
                ("stray", folder / name)
                for name in sorted(present - images)
                if name.endswith(".dcm")
            )
            folders.discard(folder)
    yield from (("stray", file) for folder in sorted(folders) for file in folder.glob("*.dcm"))
