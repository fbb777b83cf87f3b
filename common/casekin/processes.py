"""Child processes, and the chores that services repeat."""

import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Self

from casekin.errors import CasekinError
from casekin.logs import log_failure

log = logging.getLogger(__name__)

RETRY_SECONDS = 2
Chores = dict[Callable[[], object], float]  # Each with the seconds between its turns.
FORKING = multiprocessing.get_context("fork")


class Lifetime:
    """Lasts until a signal to stop, or until any process of the service dies."""

    def __init__(self) -> None:
        gc.freeze()  # Or each collection walks every module, and copies it into each child.
        self._is_stopped, self._pid = False, os.getpid()
        self._children: list[BaseProcess] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_is_stopped", True))

    def fork(self, work: Callable[[], object]) -> None:
        """Do this before opening a database, whose connections do not survive it."""
        self._children.append(FORKING.Process(target=work))
        self._children[-1].start()

    def goes_on(self) -> bool:
        if os.getpid() != self._pid:
            return not self._is_stopped and os.getppid() == self._pid
        return not self._is_stopped and all(child.is_alive() for child in self._children)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        for child in self._children:
            child.terminate()
        for child in self._children:
            child.join()
        if not (self._is_stopped or kind):
            raise CasekinError("One of the service's processes died.")


def repeat(chores: Chores, goes_on: Callable[[], bool] = lambda: True) -> None:
    """A chore that fails is tried again, since the database or the disk will be back."""
    due = dict.fromkeys(chores, 0.0)
    while goes_on():
        chore = min(due, key=due.__getitem__)
        if (wait := due[chore] - time.monotonic()) > 0:
            time.sleep(min(wait, 0.2))
            continue
        try:
            chore()
            due[chore] = time.monotonic() + chores[chore]
        except Exception as error:
            log_failure(log, "A chore failed", error)
            due[chore] = time.monotonic() + RETRY_SECONDS
