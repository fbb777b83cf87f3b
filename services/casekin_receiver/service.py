"""Run the receiver: one process that acknowledges images, and one that files them."""

import multiprocessing
import signal
import threading
from collections.abc import Callable

from casekin.archive.database import Archive
from casekin.errors import CasekinError
from casekin.settings import Settings
from casekin_receiver.dispatching import keep_dispatching
from casekin_receiver.scp import Receiver


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    receiver, stop = Receiver(settings), threading.Event()
    Archive(settings, create=True).close()
    # A process of its own, so that reading headers never holds the lock that an image waits for.
    dispatcher = multiprocessing.get_context("fork").Process(
        target=keep_dispatching, args=(settings,), daemon=True
    )
    dispatcher.start()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    server = receiver.listen()
    ready()
    while dispatcher.is_alive() and not stop.wait(0.2):
        receiver.hand_over()
    server.stop()
    if not stop.is_set():
        raise CasekinError("The receiver's dispatcher died.")
