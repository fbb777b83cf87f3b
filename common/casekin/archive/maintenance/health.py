"""How the archive is doing, and the work of keeping it."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import exists, func, select

from casekin.api.system import Activity
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import analyses, audit, jobs, studies
from casekin.archive.intake import filing, inbox
from casekin.archive.jobs.analysing import Urgency, queue_analysis
from casekin.errors import UnavailableError
from casekin.settings import Settings
from casekin.status import FINISHED, HEARTBEAT_SECONDS, PIPELINE_VERSION, Queue, Status
from casekin.wording import counted

TIMED_ANALYSES = 100
LATE_SECONDS = 120
NOTICE_SECONDS = 3600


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
        faults=list(machine_faults(archive)),
        notices=list(notices(archive)),
    )


def machine_faults(archive: Archive) -> Iterator[str]:
    """What keeps images from being filed, or studies from being analysed."""
    try:
        archive.check_storage()
    except UnavailableError as error:
        yield str(error)
    for folder in inbox.stuck_folders(archive.settings):
        with suppress(FileNotFoundError):  # They have just been filed.
            waiting = counted(len(list(folder.glob("*.dcm"))), "image waits", "images wait")
            yield f"{waiting} in the inbox. {(folder / inbox.CAUSE).read_text()}"
    spools = inbox.waiting(archive.settings)
    if spools and (age := time.time() - inbox.Sending.of(spools[0]).came_at) > LATE_SECONDS:
        yield f"Images have waited {age / 60:.0f} minutes to be filed. The log says why."
    unfinished = studies.c.status.in_([Status.QUEUED, Status.PROCESSING, Status.NEEDS_ATTENTION])
    failed = select(studies.c.fault, func.count(), func.min(studies.c.id)).group_by(studies.c.fault)
    served = {queue for name in live_workers(archive.settings) for queue in name.split("+")}
    with archive.reading() as db:
        for queue in sorted(set(Queue) - served) if served else ():
            if db.scalar(select(jobs.c.id).filter_by(queue=queue).limit(1)):
                yield f"Work waits in the queue {queue}, which no worker takes."
        for fault, count, one in db.execute(failed.where(unfinished, studies.c.fault.is_not(None))):
            yield f"{counted(count, 'study', 'studies')}, such as {one}: {fault}"


def notices(archive: Archive) -> Iterator[str]:
    """What intake has set aside, or has lately told the audit log."""
    if count := len(filing.unreadable(archive)):
        yield f"The folder unreadable holds {counted(count, 'image')} of no known study."
    lately = audit.c.at > time.time() - NOTICE_SECONDS, audit.c.actor == filing.INTAKE
    with archive.reading() as db:
        for event in db.execute(select(audit).where(*lately).order_by(audit.c.at.desc()).limit(5)):
            yield f"{event.subject.capitalize()}: {event.detail}."


def queue_outdated(archive: Archive, *, everything: bool) -> int:
    """Queue the studies of an older pipeline or other settings, behind all other work.

    They stay searchable.
    """
    is_current = exists().where(
        analyses.c.id == func.coalesce(studies.c.refusal, studies.c.analysis),
        analyses.c.pipeline_version >= PIPELINE_VERSION + everything,
        analyses.c.recipe == archive.settings.recipe,
    )
    is_held = studies.c.images_disagree | studies.c.lacks_issuer
    due = studies.c.status.in_(FINISHED) & ~is_held & (~is_current | studies.c.fault.is_not(None))
    with archive.writing() as db:
        return queue_analysis(db, due, Urgency.BULK)
