"""Analyse a study, in full or from its kept segmentation."""

import logging
from collections import Counter

from pydantic import TypeAdapter
from sqlalchemy.exc import OperationalError

from casekin.api.review import Correction
from casekin.api.studies import Entries
from casekin.api.system import Kind
from casekin.archive.db.database import Archive
from casekin.archive.jobs.analysing import StudyInput, begin, set_status
from casekin.archive.jobs.leasing import Job, Pause
from casekin.archive.studies import results
from casekin.archive.studies.segmentations import kept_segmentation
from casekin.archive.studies.twins import why_doubled
from casekin.archive.studies.volumes import kept_scan
from casekin.errors import UnavailableError
from casekin.logs import log_failure, trace
from casekin.pipeline.analysis import Analysis, Review, measured, segmented
from casekin.pipeline.configured import detector_of, segmenters_of
from casekin.pipeline.imported import ImportedStudy, analyse_import
from casekin.pipeline.preview import preview_png
from casekin.status import Queue, Status
from casekin.wording import counted

log = logging.getLogger(__name__)

RETRY_SECONDS = 15
MOST_PROBLEMS = 5
_ENTRIES, _CORRECTIONS = TypeAdapter(Entries), TypeAdapter(list[Correction])


def analyse_study(archive: Archive, job: Job) -> Pause | None:
    try:
        if given := begin(archive, job):
            trace.set(given.study.trace)
            return _analyse(archive, given)
    except (OSError, OperationalError, UnavailableError) as error:
        # A fault of the machine is not the study's, so it is tried again without end.
        log_failure(log, f"Study {job.study} waits for its storage", error)
        cause = (getattr(error, "strerror", None) or "the storage is not available").lower()
        fault = f"Its files or the database cannot be used ({cause}). It will be tried again."
        with archive.writing() as db:
            set_status(db, job, Status.QUEUED, fault=fault)
        return Pause({}, RETRY_SECONDS)
    return None


def _analyse(archive: Archive, given: StudyInput) -> Pause | None:
    if given.study.images_disagree or given.study.lacks_issuer:
        with archive.writing() as db:
            set_status(db, given.job, Status.NEEDS_ATTENTION, fault=None)
        return None
    archive.check_storage()
    kept = kept_segmentation(archive, given) if given.job.kind == Kind.CORRECT else None
    if not kept and archive.settings.has_segmenters and given.job.queue != Queue.SEGMENTATION:
        with archive.writing() as db:
            set_status(db, given.job, Status.QUEUED)
        return Pause({}, 0, queue=Queue.SEGMENTATION)
    basis = kept or _segmented(given, _review(archive, given))
    if basis.without_ct and given.has_ct:  # A damaged CT must not undo a good analysis.
        basis.refuse(basis.without_ct)
    analysis = measured(basis, _CORRECTIONS.validate_python(given.heeded(basis.inputs)))
    _account_for(given.set_aside, analysis)
    with archive.reading() as db:
        if doubled := why_doubled(db, given.study.id):
            analysis.status, analysis.reason = Status.NEEDS_ATTENTION, doubled
    if results.commit(archive, given, analysis, preview_png(analysis), doubled=doubled):
        log.info("Study %d is %s.", given.study.id, analysis.status)
    return None


def _segmented(given: StudyInput, review: Review) -> Analysis:
    if source := given.study.imported:
        return analyse_import(given.folder, ImportedStudy(**source), review)
    return segmented(given.files, review)


def _account_for(problems: list[str], analysis: Analysis) -> None:
    """The images that were set aside may be why there is nothing to analyse."""
    told = [
        f"{counted(count, 'image was', 'images were')} set aside. {problem}"
        for problem, count in Counter(problems).most_common(MOST_PROBLEMS)
    ]
    analysis.notes += told
    if told and analysis.reason and not analysis.is_result:
        own = [analysis.reason] * (analysis.status != Status.STORED)
        analysis.status, analysis.reason = Status.NEEDS_ATTENTION, " ".join(told[:1] + own)


def _review(archive: Archive, given: StudyInput) -> Review:
    return Review(
        _ENTRIES.validate_python(given.study.entries),
        label_map=given.study.label_map and given.folder / given.study.label_map,
        legend=given.study.legend,
        detector=detector_of(archive.settings),
        segmenters=segmenters_of(archive.settings, given.folder),
        kept=kept_scan(given.folder, *given.kept) if given.kept else None,
        sex=given.study.sex,
    )
