"""Run the worker."""

from collections.abc import Callable
from functools import cache

from celery import signals

from casekin.archive.database import Archive
from casekin.broker import ANALYSE, REFIT, celery_app
from casekin.settings import Settings
from casekin_worker import tasks

TASK_SECONDS = 900  # A hung task would renew its lease for ever.


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    Archive(settings, create=True).close()

    @cache
    def archive() -> Archive:
        """Opened in each child process: connections do not survive a fork."""
        return Archive(settings)

    def analyse(study: int) -> None:
        tasks.analyse_study(archive(), study)

    def refit() -> None:
        tasks.refit_prototypes(archive())

    app = celery_app(settings)
    app.task(analyse, name=ANALYSE)
    app.task(refit, name=REFIT)
    signals.worker_ready.connect(lambda **_: ready(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps Celery off our logging.
    app.Worker(
        concurrency=settings.workers,
        time_limit=TASK_SECONDS,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
