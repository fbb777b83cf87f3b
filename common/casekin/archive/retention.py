"""Drop the original images of finished studies, where a site has asked for that."""

import time

from sqlalchemy import delete, func, select, update

from casekin.archive.database import Archive
from casekin.archive.intake import filing_lock
from casekin.archive.tables import instances, studies
from casekin.status import FINISHED

STUDIES_AT_ONCE = 20


def drop_old_originals(archive: Archive) -> None:
    """Masks stay, and so do the volumes that viewing, correcting and reprocessing need."""
    if (days := archive.settings.keep_originals_days) is None:
        return
    due = (
        studies.c.has_originals,
        studies.c.status.in_(FINISHED),
        studies.c.changed_at < time.time() - days * 86_400,
    )
    with archive.reading() as db:
        ids = db.scalars(select(studies.c.id).where(*due).limit(STUDIES_AT_ONCE)).all()
    for study in ids:
        own = instances.c.study_id == study
        with filing_lock(archive):
            with archive.writing() as db:
                pruned = (
                    update(studies)
                    .where(studies.c.id == study, *due)
                    .values(has_originals=False, was_pruned=True)
                )
                if not (uid := db.scalar(pruned.returning(studies.c.study_uid))):
                    continue
                digests = db.scalars(
                    delete(instances)
                    .where(own, instances.c.role.is_distinct_from("mask"))
                    .returning(instances.c.digest)
                ).all()
                left = select(func.count()).where(own, instances.c.is_current).scalar_subquery()
                db.execute(update(studies).where(studies.c.id == study).values(instances=left))
            for digest in digests:
                (archive.folder(uid) / f"{digest}.dcm").unlink(missing_ok=True)
