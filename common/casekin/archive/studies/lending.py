"""A planning system puts contours in a study of their own, which lends them to the scan."""

from sqlalchemy import Connection, Select, exists, select

from casekin.archive.db.tables import instances, studies
from casekin.status import Status

_PET = instances.alias()
_MAY_LEND = ~studies.c.images_disagree & ~exists().where(
    _PET.c.study_id == studies.c.id, _PET.c.role == "PT"
)


def lent_to(db: Connection, study: int) -> list[tuple[str, str]]:
    """The masks that a scan borrows: each one's study UID and digest."""
    masks = _kin(study, own="PT", theirs="mask").where(
        _MAY_LEND, ~studies.c.was_pruned | (studies.c.status == Status.STORED)
    )
    return [(uid, digest) for uid, digest in db.execute(masks.order_by(instances.c.id))]


def borrowers(db: Connection, study: int) -> set[int]:
    """The scans that take this study's masks in."""
    if not db.scalar(select(studies.c.id).filter_by(id=study).where(_MAY_LEND)):
        return set()
    return set(db.scalars(_kin(study, own="mask", theirs="PT").with_only_columns(studies.c.id)))


def _kin(study: int, own: str, theirs: str) -> Select[str, str]:
    """The images of the patient's other studies that share a frame of reference with its own."""
    ours, itself = instances.alias(), studies.alias()
    frames = select(ours.c.frame_of_reference).filter_by(study_id=study, role=own, is_current=True)
    patient = select(itself.c.patient).filter_by(id=study).scalar_subquery()
    return (
        select(studies.c.study_uid, instances.c.digest)
        .join_from(studies, instances)
        .where(studies.c.patient == patient, studies.c.id != study)
        .where(instances.c.role == theirs, instances.c.is_current, instances.c.problem.is_(None))
        .where(instances.c.frame_of_reference.in_(frames), instances.c.frame_of_reference != "")
    )
