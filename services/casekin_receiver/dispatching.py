"""File what has arrived, and turn waiting work into messages."""

import logging
import os
import signal
import time
from collections.abc import Callable

from celery import Celery

from casekin.archive import completion, images, intake, jobs, retention, tasks
from casekin.archive.database import Archive
from casekin.broker import ANALYSE, RUN_TASK, celery_app
from casekin.logs import log_failure
from casekin.settings import Settings

log = logging.getLogger(__name__)

TICK_SECONDS = 0.15
RETRY_SECONDS = 2
TIDY_SECONDS = 30


def keep_dispatching(settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)  # A sender is waiting for the other process.
    archive, broker, parent = Archive(settings), celery_app(settings), os.getppid()
    chores: dict[Callable[[], object], float] = {
        lambda: intake.file_all(archive): 0,
        lambda: dispatch(archive, broker): 0,
        lambda: retention.drop_old_originals(archive): TIDY_SECONDS,
        lambda: images.drop_uploads(archive): TIDY_SECONDS,
    }
    due = dict.fromkeys(chores, 0.0)
    while os.getppid() == parent:
        time.sleep(TICK_SECONDS)
        for chore, pause in chores.items():
            if due[chore] <= time.monotonic():
                try:
                    chore()
                    due[chore] = time.monotonic() + pause
                except Exception as error:  # The database, the broker or the disk will be back.
                    log_failure(log, "Work could not be dispatched", error)
                    due[chore] = time.monotonic() + RETRY_SECONDS


def dispatch(archive: Archive, broker: Celery) -> None:
    completion.queue_arrived(archive)
    for study in jobs.studies_to_announce(archive):
        broker.send_task(ANALYSE, [study], ignore_result=True)
    for task in tasks.tasks_to_announce(archive):
        broker.send_task(RUN_TASK, [task], ignore_result=True)
