"""Commit an analysis, and tell the index. A refusal never replaces a good analysis."""

import time
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from casekin.api.system import Kind
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import analyses, jobs, state, studies
from casekin.archive.jobs import queueing
from casekin.archive.jobs.analysing import (
    StudyInput,
    queue_again,
    set_status,
    void_review,
)
from casekin.archive.profiles.judgements import learn_again_about
from casekin.archive.studies.changes import publish
from casekin.archive.studies.embeddings import PrototypeSet
from casekin.archive.studies.lending import borrowers
from casekin.archive.studies.responses import grounds_of
from casekin.archive.studies.segmentations import keep_segmentation
from casekin.archive.studies.twins import recheck_later_twins, why_doubled
from casekin.archive.studies.volumes import store_scan, with_labels
from casekin.durable import write_durably
from casekin.findings.summary import summarise
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.pipeline.analysis import Analysis
from casekin.status import PIPELINE_VERSION, Status


def commit(
    archive: Archive,
    given: StudyInput,
    analysis: Analysis,
    preview: bytes | None,
    *,
    doubled: str | None = None,
) -> bool:
    """Store the analysis, unless the lease or the input has changed."""
    job, case = given.job, analysis.case if analysis.is_result else None
    prototypes = PrototypeSet.active(archive) if case else None
    vectors = prototypes.embed(Graphs.of([encode(case)])) if case and prototypes else None
    with holding(archive, Lock.RESULTS, shared=True):
        with archive.reading() as db:
            if not db.scalar(select(jobs.c.id).where(job.still_holds)):  # Perhaps erased.
                return False
        archive.check_storage()
        row = _stored(archive, given, analysis, preview) | {
            "recipe": None if analysis.fell_back else archive.settings.recipe,
            "summary": case and asdict(summarise(case)),
            "findings": case and asdict(case),
            "grounds": case and grounds_of(given, analysis, case),
        }
        with archive.writing() as db:
            if (study := set_status(db, job, analysis.status, fault=None)) is None:
                return False
            if why_doubled(db, study.id) != doubled:  # Its twin has come or gone meanwhile.
                queue_again(db, [study.id])
                return False
            number = db.scalars(insert(analyses).returning(analyses.c.id), row).one()
            queue_again(db, borrowers(db, study.id))
            recheck_later_twins(db, study.id)
            own = update(studies).where(studies.c.id == study.id)
            if case is None and not doubled and _has_good_analysis(db, study):
                db.execute(own.values(refusal=number, status=Status.NEEDS_ATTENTION))
                return True
            db.execute(own.values(analysis=number, refusal=None))
            if given.has_changed(analysis.inputs):
                void_review(db, study.id)
            publish(db, study.id)
            # Earlier ones may name what has been erased, but a pruned study needs their volumes.
            if study.analysis_is_void and (case or not study.was_pruned):
                every = delete(analyses).filter_by(study_id=study.id)
                db.execute(every.where(analyses.c.id < number))
                db.execute(own.values(analysis_is_void=False))
                queueing.request(db, Kind.SCRUB, study=study.id)
            learn_again_about(db, study.id)
            if prototypes and vectors is not None:
                prototypes.store(db, [number], vectors)
            if case and db.scalar(select(state.c.change >= state.c.refit_at_change)):
                queueing.request(db, Kind.REFIT_PROTOTYPES)
    return True


def _stored(
    archive: Archive, given: StudyInput, analysis: Analysis, preview: bytes | None
) -> dict[str, Any]:
    """Write the files, and return the row that names them."""
    picture = given.folder / f"preview-{given.job.lease}.png"
    with analysis.stage("store"):
        if (basis := analysis.basis) and basis.stored is None:
            basis.stored = store_scan(given.folder, basis)
            keep_segmentation(archive, given, basis)
        volumes = with_labels(given.folder, analysis)
        if preview:
            write_durably(picture, preview)
    return {
        "study_id": given.study.id,
        "revision": given.study.revision,
        "pipeline_version": PIPELINE_VERSION,
        "inputs": analysis.inputs,
        "created_at": time.time(),
        "reason": analysis.reason,
        "tracer": analysis.tracer,
        "preview": picture.name if preview else None,
        "series": [asdict(choice) for choice in analysis.series],
        "notes": analysis.notes,
        "seconds": analysis.seconds,
        "volumes": volumes,
    }


def _has_good_analysis(db: Connection, study: AnyRow) -> bool:
    """One that was made while the study was another patient's does not count."""
    is_good = select(analyses.c.summary.is_not(None)).where(analyses.c.id == study.analysis)
    return not study.analysis_is_void and bool(db.scalar(is_good))
