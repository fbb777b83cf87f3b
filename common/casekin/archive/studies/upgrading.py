"""Make again what is derived from findings, once a migration has brought the rows up to date."""

from dataclasses import asdict

from sqlalchemy import Connection, delete, select, update

from casekin.api.findings import case_of
from casekin.api.system import Kind
from casekin.archive.db.tables import analyses, embeddings, profiles, prototype_sets, state, studies
from casekin.archive.jobs import queueing
from casekin.archive.studies.changes import publish
from casekin.findings.summary import summarise


def derive_again(db: Connection) -> None:
    """Graphs, summaries and embeddings are caches. Profiles learn again from the new graphs."""
    found = analyses.c.id == studies.c.analysis, analyses.c.findings.is_not(None)
    in_use = db.execute(select(studies.c.id, studies.c.analysis).where(*found)).all()
    for study, analysis in in_use:
        case = case_of(db.scalar(select(analyses.c.findings).filter_by(id=analysis)))
        db.execute(update(analyses).filter_by(id=analysis).values(summary=asdict(summarise(case))))
        publish(db, study)
    db.execute(update(state).values(prototypes_version=None))
    db.execute(delete(embeddings))
    db.execute(delete(prototype_sets))
    if in_use:
        queueing.request(db, Kind.REFIT_PROTOTYPES)
    for profile in db.scalars(select(profiles.c.id).filter_by(scope=0)).all():
        queueing.request(db, Kind.LEARN_PROFILE, profile=profile)
