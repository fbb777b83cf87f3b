"""Hold a lease for as long as some work runs."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from casekin.logs import log_failure

log = logging.getLogger(__name__)


@contextmanager
def leased(extend: Callable[[float], None], seconds: float) -> Iterator[None]:
    """Renew a lease while the work runs, and give it up afterwards, so a failure is retried."""
    done = threading.Event()

    def renew() -> None:
        while not done.wait(seconds / 4):
            with suppress(SQLAlchemyError):
                extend(seconds)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    except Exception as error:
        log_failure(log, "A task failed", error)
    finally:
        done.set()
        renewer.join()
        with suppress(SQLAlchemyError):  # It then runs out by itself.
            extend(0)
