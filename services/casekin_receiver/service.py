"""Run the receiver. Between images, it turns waiting work into messages."""

import logging
import signal
import threading
from collections.abc import Callable

from celery import Celery

from casekin.archive import completion, jobs, refits
from casekin.archive.database import Archive
from casekin.broker import ANALYSE, REFIT, celery_app
from casekin.logs import log_failure
from casekin.settings import Settings
from casekin_receiver.scp import Receiver

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2
RETRY_SECONDS = 2


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    archive, broker, stop = Archive(settings, create=True), celery_app(settings), threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    server = Receiver(archive).listen()
    ready()
    while not stop.wait(TICK_SECONDS):
        try:
            dispatch(archive, broker)
        except Exception as error:  # The database or the broker is away. Intake must go on.
            log_failure(log, "Work could not be dispatched", error)
            stop.wait(RETRY_SECONDS)
    server.ae.shutdown()


def dispatch(archive: Archive, broker: Celery) -> None:
    completion.queue_arrived(archive)
    for study in jobs.studies_to_announce(archive):
        broker.send_task(ANALYSE, [study], ignore_result=True)
    if refits.lease_due_refit(archive):
        broker.send_task(REFIT, ignore_result=True)
