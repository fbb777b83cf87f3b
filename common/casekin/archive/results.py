"""Commit an analysis, and tell the index."""

import time
from dataclasses import asdict
from typing import Any

from sqlalchemy import insert, select, update

from casekin.archive import tasks
from casekin.archive.changes import SITE_BITS, record_change
from casekin.archive.database import AnyRow, Archive
from casekin.archive.embeddings import PrototypeSet
from casekin.archive.jobs import Job
from casekin.archive.tables import analyses, state, studies
from casekin.archive.volumes import store_volumes
from casekin.durable import write_durably
from casekin.graphs.case import Case
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.graphs.summary import summarise
from casekin.pipeline.analysis import Analysis
from casekin.status import PIPELINE_VERSION, Status


def commit(archive: Archive, job: Job, analysis: Analysis, preview: bytes | None) -> bool:
    """Make the analysis the study's active one, unless the lease or the input has changed."""
    case = analysis.case if analysis.status == Status.SEARCHABLE else None
    graph = None if case is None else encode(case)
    prototypes = PrototypeSet.active(archive)
    vectors = None if graph is None or prototypes is None else prototypes.embed(Graphs.of([graph]))
    picture = job.folder / f"preview-{job.lease}.png"
    with analysis.stage("store"):
        volumes = store_volumes(job.folder, analysis)
        if preview:
            write_durably(picture, preview)
    row = {
        "study_id": job.study,
        "revision": job.revision,
        "pipeline_version": PIPELINE_VERSION,
        "created_at": time.time(),
        "reason": analysis.reason,
        "tracer": analysis.tracer,
        "preview": picture.name if preview else None,
        "summary": case and asdict(summarise(case)),
        "series": [asdict(choice) for choice in analysis.series],
        "notes": analysis.notes,
        "seconds": analysis.seconds,
        "volumes": volumes,
        "findings": case and asdict(case),
    }
    finish = update(studies).where(job.still_holds).values(status=analysis.status, lease=None)
    with archive.writing() as db:
        if (study := db.execute(finish.returning(studies)).first()) is None:
            picture.unlink(missing_ok=True)
            if not db.scalar(
                select(studies.c.id).where(studies.c.study_uid == job.study_uid)
            ):  # Erased.
                for file in job.folder.glob("*.voxels.gz"):
                    file.unlink()
            return False
        analysis_id = db.scalars(insert(analyses).returning(analyses.c.id), row).one()
        db.execute(update(studies).where(studies.c.id == job.study).values(analysis=analysis_id))
        searchable = {}
        if case and graph is not None:
            searchable = _filtered_by(study, case) | {
                "analysis": analysis_id,
                "tracer": analysis.tracer,
                "graph": graph.tobytes(),
            }
        record_change(db, job.study, searchable)
        if prototypes and vectors is not None:
            prototypes.store(db, [analysis_id], vectors)
        if searchable and db.scalar(select(state.c.change >= state.c.refit_at_change)):
            tasks.request(db, tasks.Kind.REFIT_PROTOTYPES)
    return True


def _filtered_by(study: AnyRow, case: Case) -> dict[str, Any]:
    return {
        "patient": study.patient,
        "day": study.study_date and study.study_date.toordinal(),
        "sex": study.sex.upper(),
        "age_years": study.age_years,
        "suv_max": summarise(case).suv_max,
        "sites": sum({SITE_BITS[lesion.site] for lesion in case.lesions}),
    }
