"""Analyse a study. The work can be repeated, or lost, without harm."""

import logging
from collections import Counter

from pydantic import TypeAdapter
from sqlalchemy.exc import OperationalError

from casekin.archive import jobs, results
from casekin.archive.database import Archive
from casekin.archive.volumes import kept_scan
from casekin.errors import UnavailableError
from casekin.imaging.entries import Entries
from casekin.logs import log_failure, trace
from casekin.pipeline.analysis import Analysis, Guidance, analyse
from casekin.pipeline.preview import preview_png
from casekin.segmentation.corrections import Correction
from casekin.status import Status
from casekin.wording import counted
from casekin_worker.leases import leased

log = logging.getLogger(__name__)

_ENTRIES, _CORRECTIONS = TypeAdapter(Entries), TypeAdapter(list[Correction])
MOST_PROBLEMS = 5
POSTPONED = "Its files or the database cannot be used"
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
        try:
            if job.is_held or job.attempt > jobs.MAX_ATTEMPTS:
                jobs.give_up(archive, job, None if job.is_held else SET_ASIDE)
                return
            archive.check_storage()
            analysis = analyse(job.files, _guidance(archive, job))
            _account_for(job.set_aside, analysis)
            if results.commit(archive, job, analysis, preview_png(analysis)):
                log.info("Study %d is %s.", study, analysis.status)
        except (OSError, OperationalError, UnavailableError) as error:
            log_failure(log, f"Study {study} waits for its storage", error)
            cause = getattr(error, "strerror", None) or "the storage is not available"
            jobs.postpone(archive, job, f"{POSTPONED} ({cause.lower()}). It will be tried again.")


def _account_for(problems: list[str], analysis: Analysis) -> None:
    """The images that were set aside may be why there is nothing to analyse."""
    told = [
        f"{counted(count, 'image was', 'images were')} set aside. {problem}"
        for problem, count in Counter(problems).most_common(MOST_PROBLEMS)
    ]
    analysis.notes += told
    if told and analysis.reason:
        own = [analysis.reason] * (analysis.status != Status.STORED)
        analysis.status, analysis.reason = Status.NEEDS_ATTENTION, " ".join(told[:1] + own)


def _guidance(archive: Archive, job: jobs.Job) -> Guidance:
    return Guidance(
        _ENTRIES.validate_python(job.entries),
        _CORRECTIONS.validate_python(job.corrections),
        job.label_map,
        job.legend,
        archive.settings.lesion_fraction,
        kept_scan(job.folder, *job.kept) if job.kept else None,
    )
