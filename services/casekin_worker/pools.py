"""A Celery worker for some queues. Messages only wake it: the database holds the work."""

import logging
import os
import signal
import threading
from functools import cache

from celery import Celery, signals

from casekin.archive.db.database import Archive
from casekin.logs import log_failure
from casekin.pipeline.configured import segmenters_of
from casekin.processes import FORKING, Lifetime
from casekin.settings import Settings
from casekin.status import Queue
from casekin_worker.broker import celery_app
from casekin_worker.running import run_job

log = logging.getLogger(__name__)

RUN_JOB = "casekin.run_job"
NO_JOB = 0
JOB_SECONDS = 900  # A hung job would renew its lease for ever.
BATCH_NICENESS = 10


class Pool:
    """It forks as it runs, so it never opens the database. The scheduler reaches it by a pipe."""

    def __init__(self, settings: Settings, queues: list[Queue], size: int, lifetime: Lifetime):
        self._settings, self.queues, self._size, self._lifetime = settings, queues, size, lifetime
        self.is_ready, self._is_stopping = FORKING.Event(), threading.Event()
        self._heard, self._told = FORKING.Pipe(duplex=False)
        lifetime.fork(self._run)
        self.announce(queues[0], NO_JOB)  # So that no real one waits for the archive to open.

    def announce(self, queue: Queue, job: int) -> None:
        self._told.send((queue.value, job))

    def _run(self) -> None:
        os.nice(BATCH_NICENESS * (Queue.INTERACTIVE not in self.queues))
        app = celery_app(self._settings)
        archive = cache(lambda: Archive(self._settings))  # Opened in each child.

        def run(job: int) -> None:
            run_job(archive(), job)

        def started(**_: object) -> None:
            threading.Thread(target=self._publish, args=(app,), daemon=True).start()
            self.is_ready.set()

        app.task(name=RUN_JOB)(run)
        signals.worker_ready.connect(started, weak=False)
        signals.worker_shutting_down.connect(lambda **_: self._is_stopping.set(), weak=False)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps Celery off our logging.
        quiet = dict.fromkeys(
            ("quiet", "without_gossip", "without_mingle", "without_heartbeat"), True
        )
        queues = [queue.value for queue in self.queues]
        models = len(segmenters_of(self._settings).each) * (Queue.SEGMENTATION in self.queues)
        seconds = JOB_SECONDS + models * self._settings.segmenter_seconds
        app.Worker(queues=queues, concurrency=self._size, time_limit=seconds, **quiet).start()

    def _publish(self, app: Celery) -> None:
        while self._lifetime.goes_on():
            # A polling Celery sees that it must stop only after a message, or after seconds.
            if self._is_stopping.is_set() and not self._settings.broker_url:
                app.send_task(RUN_JOB, [NO_JOB], queue=self.queues[0].value, ignore_result=True)
            if self._heard.poll(0.1):
                queue, job = self._heard.recv()
                try:
                    app.send_task(RUN_JOB, [job], queue=queue, ignore_result=True)
                except Exception as error:  # The job will be announced again.
                    log_failure(log, "The broker took no message", error)
        os.kill(os.getpid(), signal.SIGTERM)
