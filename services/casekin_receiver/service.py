"""Run the receiver: processes that acknowledge images, and one that files them.

They are processes, not threads, so that no image waits for the interpreter's lock.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from functools import partial

from casekin.archive.database import Archive
from casekin.errors import CasekinError
from casekin.settings import Settings
from casekin_receiver.dispatching import keep_dispatching
from casekin_receiver.scp import Receiver


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    Archive(settings, create=True).close()
    gc.freeze()  # Or each collection walks every imported module, and copies it into each child.
    children = [_forked(partial(keep_dispatching, settings))]
    receiver, stop, parent = Receiver(settings), threading.Event(), os.getpid()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    helping = partial(receiver.serve, lambda: not stop.is_set() and os.getppid() == parent)
    children += [_forked(helping) for _ in range(settings.workers - 1)]
    ready()
    receiver.serve(lambda: not stop.is_set() and all(child.is_alive() for child in children))
    if not stop.is_set():
        raise CasekinError("One of the receiver's processes died.")


def _forked(work: Callable[[], None]) -> multiprocessing.process.BaseProcess:
    process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    process.start()
    return process
