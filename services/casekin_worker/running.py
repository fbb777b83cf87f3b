"""Run a job of any kind, under its lease. The work can be repeated, or lost, without harm."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from casekin.api.system import Kind
from casekin.archive.db.database import Archive
from casekin.archive.jobs import leasing
from casekin.archive.jobs.analysing import set_status
from casekin.archive.jobs.leasing import MAX_ATTEMPTS, Job, Pause
from casekin.archive.maintenance.storage import scrub
from casekin.archive.studies import embeddings
from casekin.errors import CasekinError
from casekin.logs import log_failure
from casekin.status import Status
from casekin_worker import analysing, exporting, fetching, outlines, profiles

log = logging.getLogger(__name__)

Outcome = dict[str, Any] | Pause | None
Handler = Callable[[Archive, Job], Outcome]


def _taking_arguments(work: Callable[..., Outcome]) -> Handler:
    return lambda archive, job: work(archive, **job.arguments)


HANDLERS: dict[Kind, Handler] = {
    Kind.ANALYSE: analysing.analyse_study,
    Kind.CORRECT: analysing.analyse_study,
    Kind.BACKFILL: lambda archive, job: fetching.backfill(archive, job.progress, **job.arguments),
    Kind.FETCH: _taking_arguments(fetching.fetch),
    Kind.EXPORT: _taking_arguments(exporting.export),
    Kind.REFIT_PROTOTYPES: _taking_arguments(embeddings.refit),
    Kind.FIT_COLLECTION: _taking_arguments(outlines.fit_collection),
    Kind.FIT_TEMPLATE: _taking_arguments(outlines.fit_to_image),
    Kind.TEACH_TEMPLATE: _taking_arguments(outlines.teach_template),
    Kind.LEARN_PROFILE: _taking_arguments(profiles.learn),
    Kind.TEACH_LABELS: _taking_arguments(profiles.teach_labels),
    Kind.SCRUB: lambda archive, job: None if scrub(archive, **job.arguments) else Pause({}, 5),
}


def run_job(archive: Archive, number: int) -> None:
    if (job := leasing.claim(archive, number)) is None:
        return
    try:
        with _renewing(archive, job):
            outcome, error = _attempt(archive, job)
        if isinstance(outcome, Pause):
            leasing.pause(archive, job, outcome)
        elif error and job.study:  # The analysis that the study has stays in use.
            with archive.writing() as db:
                set_status(db, job, Status.NEEDS_ATTENTION, fault=error)
        else:
            leasing.finish(archive, job, outcome, error)
    except Exception as crash:
        log_failure(log, "A job failed", crash)
        with suppress(SQLAlchemyError):  # The lease then runs out by itself.
            leasing.extend(archive, job, 0)


def _attempt(archive: Archive, job: Job) -> tuple[Outcome, str | None]:
    try:
        if job.attempt > MAX_ATTEMPTS:
            raise CasekinError(
                f"It failed {MAX_ATTEMPTS} times, perhaps for lack of memory. The worker's log "
                "says where. Retry once that is put right."
            )
        return HANDLERS[job.kind](archive, job), None
    except CasekinError as error:
        return job.progress or None, str(error)


@contextmanager
def _renewing(archive: Archive, job: Job) -> Iterator[None]:
    done, seconds = threading.Event(), archive.settings.lease_seconds

    def renew() -> None:
        while not done.wait(seconds / 4):
            with suppress(SQLAlchemyError):
                leasing.extend(archive, job, seconds)

    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
