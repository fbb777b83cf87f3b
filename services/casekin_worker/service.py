"""Run the worker."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from celery import signals

from casekin.archive.database import Archive
from casekin.archive.operations import heartbeat
from casekin.broker import ANALYSE, RUN_TASK, celery_app
from casekin.settings import Settings
from casekin.status import HEARTBEAT_SECONDS
from casekin_worker import studies, tasks

TASK_SECONDS = 900  # A hung task would renew its lease for ever.


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    Archive(settings, create=True).close()

    @cache
    def archive() -> Archive:
        """Opened in each child process: connections do not survive a fork."""
        return Archive(settings)

    def analyse(study: int) -> None:
        studies.analyse_study(archive(), study)

    def run_task(task: int) -> None:
        tasks.run_task(archive(), task)

    app = celery_app(settings)
    app.task(analyse, name=ANALYSE)
    app.task(run_task, name=RUN_TASK)

    def beat() -> None:
        while True:
            with suppress(OSError):
                heartbeat(settings)
            time.sleep(HEARTBEAT_SECONDS)

    def started(**_: object) -> None:
        threading.Thread(target=beat, daemon=True).start()
        ready()

    signals.worker_ready.connect(started, weak=False)
    gc.freeze()  # Or each collection walks every imported module, and copies it into each child.
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps Celery off our logging.
    app.Worker(
        concurrency=settings.workers,
        time_limit=TASK_SECONDS,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
    settings.heartbeat_file.unlink(missing_ok=True)
