"""Drop the original images of finished studies, where a site has asked for that."""

import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sqlalchemy import ColumnElement, and_, delete, func, select, update

from casekin.archive.db.database import Archive
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import instances, studies
from casekin.archive.studies.twins import twins_of
from casekin.status import Status

STUDIES_AT_ONCE = 20


def drop_old_originals(archive: Archive) -> None:
    """Masks stay, and so do the volumes that viewing, correcting and reprocessing need."""
    if (days := archive.settings.keep_originals_days) is None:
        return
    is_due = and_(
        studies.c.has_originals,
        # One that needs attention cannot be mended without its originals.
        studies.c.status.in_((Status.SEARCHABLE, Status.STORED)),
        studies.c.changed_at < time.time() - days * 86_400,
    )
    with archive.reading() as db:
        due = db.scalars(select(studies.c.id).where(is_due)).all()
        single = (one for one in due if not twins_of(db, one))  # Twins are known by their images.
        ids = [*islice(single, STUDIES_AT_ONCE)]
    for study in ids:
        with suppress(BlockingIOError), holding(archive, Lock.BACKUP, Lock.FILING, wait=False):
            archive.check_storage()
            for file in _forget_originals(archive, study, is_due):
                file.unlink(missing_ok=True)


def _forget_originals(archive: Archive, study: int, is_due: ColumnElement[bool]) -> list[Path]:
    """Return the files that no row names any more. A study may have changed since it was due."""
    changing, own = update(studies).where(studies.c.id == study), instances.c.study_id == study
    pruning = changing.where(is_due).values(has_originals=False, was_pruned=True)
    originals = delete(instances).where(own, instances.c.role.is_distinct_from("mask"))
    left = select(func.count()).where(own, instances.c.is_current).scalar_subquery()
    with archive.writing() as db:
        if not (uid := db.scalar(pruning.returning(studies.c.study_uid))):
            return []
        digests = db.scalars(originals.returning(instances.c.digest)).all()
        db.execute(changing.values(instances=left))
    return [archive.folder(uid) / f"{digest}.dcm" for digest in digests]
