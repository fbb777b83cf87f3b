"""A planning system puts contours in a study of their own, which lends them to the scan."""

from sqlalchemy import Connection, Select, exists, select

from casekin.archive.db.tables import instances, studies
from casekin.status import Status


def lent_to(db: Connection, study: int) -> list[tuple[str, str]]:
    """The masks that a scan borrows: each one's study UID and digest."""
    scan = instances.alias()
    has_pet = exists().where(scan.c.study_id == studies.c.id, scan.c.role == "PT")
    masks = _kin(study, own="PT", theirs="mask").where(
        ~has_pet,
        ~studies.c.images_disagree,
        ~studies.c.was_pruned | (studies.c.status == Status.STORED),
    )
    return [(uid, digest) for uid, digest in db.execute(masks.order_by(instances.c.id))]


def borrowers(db: Connection, study: int) -> set[int]:
    """The scans that take this study's masks in. One with a PET of its own lends nothing."""
    if db.scalar(select(instances.c.id).filter_by(study_id=study, role="PT").limit(1)):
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
