"""When the prototypes are due to be chosen afresh."""

import time

from sqlalchemy import update

from casekin.archive.changes import archive_state
from casekin.archive.database import Archive
from casekin.archive.tables import state

LEASE_SECONDS = 30  # The worker renews it. If the message or the worker is lost, it runs out.


def request_refit(archive: Archive) -> None:
    with archive.writing() as db:
        db.execute(update(state).values(refit_at_change=0))


def lease_due_refit(archive: Archive) -> bool:
    now, current = time.time(), archive_state(archive)
    if current.change < max(1, current.refit_at_change) or current.refit_leased_until > now:
        return False
    free = update(state).where(state.c.refit_leased_until <= now)
    with archive.writing() as db:
        return bool(db.execute(free.values(refit_leased_until=now + LEASE_SECONDS)).rowcount)


def extend_refit_lease(archive: Archive, seconds: float) -> None:
    with archive.writing() as db:
        db.execute(update(state).values(refit_leased_until=time.time() + seconds))
