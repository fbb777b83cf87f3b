"""The work that workers do. Each task can be repeated, or lost, without harm."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pydantic import TypeAdapter
from sqlalchemy.exc import SQLAlchemyError

from casekin.archive import embeddings, jobs, refits, results
from casekin.archive.database import Archive
from casekin.imaging.entries import Entries
from casekin.logs import log_failure
from casekin.pipeline.analysis import Analysis, Guidance, analyse
from casekin.pipeline.preview import preview_png
from casekin.segmentation.corrections import Correction

log = logging.getLogger(__name__)

_ENTRIES, _CORRECTIONS = TypeAdapter(Entries), TypeAdapter(list[Correction])
SET_ASIDE = (
    f"Analysis failed {jobs.MAX_ATTEMPTS} times, perhaps for lack of memory. "
    "The worker's log says where. Retry once that is put right."
)


def analyse_study(archive: Archive, study: int) -> None:
    if (job := jobs.claim(archive, study)) is None:
        return
    with _leased(lambda s: jobs.extend_lease(archive, job, s), archive.settings.lease_seconds):
        if job.attempt > jobs.MAX_ATTEMPTS:
            analysis = Analysis()
            analysis.refuse(SET_ASIDE)
        else:
            analysis = analyse(job.files, _guidance(archive, job))
        results.commit(archive, job, analysis, preview_png(analysis))


def refit_prototypes(archive: Archive) -> None:
    with _leased(lambda s: refits.extend_refit_lease(archive, s), refits.LEASE_SECONDS):
        embeddings.refit(archive)


def _guidance(archive: Archive, job: jobs.Job) -> Guidance:
    return Guidance(
        _ENTRIES.validate_python(job.entries),
        _CORRECTIONS.validate_python(job.corrections),
        job.label_map,
        job.legend,
        archive.settings.lesion_fraction,
    )


@contextmanager
def _leased(extend: Callable[[float], None], seconds: float) -> Iterator[None]:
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
        extend(0)
