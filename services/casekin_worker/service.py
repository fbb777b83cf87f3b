"""Run a worker service: Celery pools, and the scheduler that feeds them.

Every service schedules for its own queues, so the loss of one stops no other.
"""

import os
from collections.abc import Callable
from functools import partial

from casekin.archive.collections import pictures
from casekin.archive.db.database import Archive
from casekin.archive.intake import completion, filing
from casekin.archive.jobs import leasing
from casekin.archive.maintenance import retention
from casekin.archive.maintenance.health import heartbeat
from casekin.archive.studies.segmentations import code_version
from casekin.pipeline.warming import load_kernels
from casekin.processes import Chores, Lifetime, repeat
from casekin.settings import Settings
from casekin.status import HEARTBEAT_SECONDS, Queue
from casekin_worker.pools import BATCH_NICENESS, Pool

TICK_SECONDS = 0.1
QUICK_TICK_SECONDS = 0.03  # For the interactive queue, and for the inbox.
TIDY_SECONDS = 30


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    Archive(settings, create=True).close()
    load_kernels()  # Both before it forks, so that no job waits for them.
    code_version()
    with Lifetime() as lifetime:
        pools = [Pool(settings, *one, lifetime) for one in _pool_sizes(settings)]
        lifetime.fork(lambda: repeat(_housekeeping(Archive(settings)), lifetime.goes_on))
        while not all(pool.is_ready.wait(0.1) for pool in pools):
            if not lifetime.goes_on():
                return
        heartbeat(settings)
        ready()
        archive = Archive(settings)
        chores: Chores = {
            partial(_announce, archive, pool, queue): (
                QUICK_TICK_SECONDS if queue == Queue.INTERACTIVE else TICK_SECONDS
            )
            for pool in pools
            for queue in pool.queues
        }
        repeat(chores | {lambda: heartbeat(settings): HEARTBEAT_SECONDS}, lifetime.goes_on)
        settings.heartbeat_file.unlink(missing_ok=True)


def _pool_sizes(settings: Settings) -> list[tuple[list[Queue], int]]:
    """Beside others, two queues get one process each, of their own.

    So a reviewer never waits behind a batch, and a GPU holds one model at a time.
    """
    apart = [Queue.INTERACTIVE, *[Queue.SEGMENTATION] * settings.has_segmenters]
    pools = [[queue] for queue in apart if queue in settings.queues]
    others: list[Queue] = [queue for queue in settings.queues if queue not in apart]
    size = settings.workers if len(settings.queues) == 1 else 1
    return [(pool, size) for pool in pools] + [(others, settings.workers)] * bool(others)


def _announce(archive: Archive, pool: Pool, queue: Queue) -> None:
    for job in leasing.to_announce(archive, queue):
        pool.announce(queue, job)


def _housekeeping(archive: Archive) -> Chores:
    os.nice(BATCH_NICENESS)  # A sender is waiting for the receiver, and nobody for this.
    return {
        lambda: filing.file_all(archive): QUICK_TICK_SECONDS,
        lambda: completion.queue_arrived(archive): TICK_SECONDS,
        lambda: retention.drop_old_originals(archive): TIDY_SECONDS,
        lambda: pictures.drop_uploads(archive): TIDY_SECONDS,
        lambda: leasing.drop_old_tasks(archive): 100 * TIDY_SECONDS,
    }
