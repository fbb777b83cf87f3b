"""Analyse a study. The work can be repeated, or lost, without harm."""

import logging
import time

from pydantic import TypeAdapter
from sqlalchemy.exc import OperationalError

from casekin.archive import jobs, results
from casekin.archive.database import Archive
from casekin.archive.volumes import kept_scan
from casekin.imaging.entries import Entries
from casekin.logs import trace
from casekin.pipeline.analysis import Analysis, Guidance, analyse
from casekin.pipeline.preview import preview_png
from casekin.segmentation.corrections import Correction
from casekin_worker.leases import leased

log = logging.getLogger(__name__)

_ENTRIES, _CORRECTIONS = TypeAdapter(Entries), TypeAdapter(list[Correction])
RETRY_SECONDS = 2
SET_ASIDE = (
    f"Analysis failed {jobs.MAX_ATTEMPTS} times, perhaps for lack of memory. "
    "The worker's log says where. Retry once that is put right."
)


def analyse_study(archive: Archive, study: int) -> None:
    while (urgent := jobs.most_urgent(archive, study)) != study:
        _analyse(archive, urgent)
    _analyse(archive, study)


def _analyse(archive: Archive, study: int) -> None:
    if (job := jobs.claim(archive, study)) is None:
        return
    trace.set(job.trace)
    with leased(lambda s: jobs.extend_lease(archive, job, s), archive.settings.lease_seconds):
        if job.attempt > jobs.MAX_ATTEMPTS:
            analysis = Analysis()
            analysis.refuse(SET_ASIDE)
        else:
            analysis = analyse(job.files, _guidance(archive, job))
        try:
            if results.commit(archive, job, analysis, preview_png(analysis)):
                log.info("Study %d is %s.", study, analysis.status)
        except (OSError, OperationalError):
            # A full disk or a lost database is not the study's fault.
            time.sleep(RETRY_SECONDS)
            jobs.forgive(archive, job)
            raise


def _guidance(archive: Archive, job: jobs.Job) -> Guidance:
    return Guidance(
        _ENTRIES.validate_python(job.entries),
        _CORRECTIONS.validate_python(job.corrections),
        job.label_map,
        job.legend,
        archive.settings.lesion_fraction,
        kept_scan(job.folder, *job.kept) if job.kept else None,
    )
