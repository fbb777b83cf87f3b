"""Commit an analysis, and tell the index. A refusal never replaces a good analysis."""

import time
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, insert, select, update

from casekin.archive import tasks
from casekin.archive.changes import publish
from casekin.archive.database import AnyRow, Archive
from casekin.archive.embeddings import PrototypeSet
from casekin.archive.jobs import Job
from casekin.archive.locks import Lock, holding
from casekin.archive.tables import analyses, state, studies
from casekin.archive.volumes import store_volumes
from casekin.durable import write_durably
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.graphs.summary import summarise
from casekin.pipeline.analysis import Analysis
from casekin.status import PIPELINE_VERSION, Status


def commit(archive: Archive, job: Job, analysis: Analysis, preview: bytes | None) -> bool:
    """Store the analysis, unless the lease or the input has changed."""
    case = analysis.case if analysis.status == Status.SEARCHABLE else None
    prototypes = PrototypeSet.active(archive) if case else None
    vectors = prototypes.embed(Graphs.of([encode(case)])) if case and prototypes else None
    finish = update(studies).where(job.still_holds)
    with holding(archive, Lock.RESULTS, shared=True):
        with archive.reading() as db:
            if not db.scalar(select(studies.c.id).where(job.still_holds)):  # Perhaps erased.
                return False
        archive.check_storage()
        row = _stored(job, analysis, preview) | {
            "lesion_fraction": archive.settings.lesion_fraction,
            "summary": case and asdict(summarise(case)),
            "findings": case and asdict(case),
        }
        with archive.writing() as db:
            ended = finish.values(status=analysis.status, lease=None, fault=None).returning(studies)
            if (study := db.execute(ended).first()) is None:
                return False
            number = db.scalars(insert(analyses).returning(analyses.c.id), row).one()
            own = update(studies).where(studies.c.id == job.study)
            if case is None and _has_good_analysis(db, study):
                db.execute(own.values(refusal=number, status=Status.NEEDS_ATTENTION))
                return True
            db.execute(own.values(analysis=number, refusal=None, is_reassigned=False))
            publish(db, job.study)
            if prototypes and vectors is not None:
                prototypes.store(db, [number], vectors)
            if case and db.scalar(select(state.c.change >= state.c.refit_at_change)):
                tasks.request(db, tasks.Kind.REFIT_PROTOTYPES)
    return True


def _stored(job: Job, analysis: Analysis, preview: bytes | None) -> dict[str, Any]:
    """Write the files, and return the row that names them."""
    picture = job.folder / f"preview-{job.lease}.png"
    with analysis.stage("store"):
        volumes = store_volumes(job.folder, analysis)
        if preview:
            write_durably(picture, preview)
    return {
        "study_id": job.study,
        "revision": job.revision,
        "pipeline_version": PIPELINE_VERSION,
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
    return not study.is_reassigned and bool(db.scalar(is_good))
