"""A planning system puts contours in a study of their own, which lends them to the scan."""

from sqlalchemy import Connection, Integer, Select, bindparam, exists, select

from casekin.archive.db.tables import instances, studies
from casekin.status import Status

_PET, _STUDY = instances.alias(), bindparam("study", type_=Integer)
_MAY_LEND = ~studies.c.images_disagree & ~exists().where(
    _PET.c.study_id == studies.c.id, _PET.c.role == "PT"
)


def _kin(own: str, theirs: str) -> Select[str, str]:
    """The images of the patient's other studies that share a frame of reference with its own."""
    ours, itself = instances.alias(), studies.alias()
    frames = select(ours.c.frame_of_reference).filter_by(study_id=_STUDY, role=own, is_current=True)
    patient = select(itself.c.patient).filter_by(id=_STUDY).scalar_subquery()
    return (
        select(studies.c.study_uid, instances.c.digest)
        .join_from(studies, instances)
        .where(studies.c.patient == patient, studies.c.id != _STUDY)
        .where(instances.c.role == theirs, instances.c.is_current, instances.c.problem.is_(None))
        .where(instances.c.frame_of_reference.in_(frames), instances.c.frame_of_reference != "")
    )


_LENT = (
    _kin(own="PT", theirs="mask")
    .where(_MAY_LEND, ~studies.c.was_pruned | (studies.c.status == Status.STORED))
    .order_by(instances.c.id)
)
_LENDER = select(studies.c.id).filter_by(id=_STUDY).where(_MAY_LEND)
_BORROWERS = _kin(own="mask", theirs="PT").with_only_columns(studies.c.id)


def lent_to(db: Connection, study: int) -> list[tuple[str, str]]:
    """The masks that a scan borrows: each one's study UID and digest."""
    return [(uid, digest) for uid, digest in db.execute(_LENT, {"study": study})]


def borrowers(db: Connection, study: int) -> set[int]:
    """The scans that take this study's masks in."""
    which = {"study": study}
    return set(db.scalars(_BORROWERS, which) if db.scalar(_LENDER, which) else ())
