"""Run the receiver, in several processes so that no image waits for the interpreter's lock."""

from collections.abc import Callable

from casekin.archive.db.database import Archive
from casekin.processes import Lifetime
from casekin.settings import Settings
from casekin_receiver.scp import Receiver


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    Archive(settings, create=True).close()
    receiver = Receiver(settings)
    with Lifetime() as lifetime:
        for _ in range(settings.workers - 1):
            lifetime.fork(lambda: receiver.serve(lifetime.goes_on))
        ready()
        receiver.serve(lifetime.goes_on)
