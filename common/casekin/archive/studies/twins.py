"""One scan can come as two studies, which would then be each other's match or follow-up."""

from sqlalchemy import Connection, exists, func, select

from casekin.archive.db.tables import instances, studies
from casekin.status import Status


def twins_of(db: Connection, number: int) -> dict[int, str]:
    """Each with what it shares. A PACS may move a scan to another patient under a new UID."""
    if (study := db.execute(select(studies).filter_by(id=number)).first()) is None:
        return {}
    others = select(studies.c.id).where(studies.c.id != number)
    named = others.filter_by(patient=study.patient, accession=study.accession).where(
        studies.c.imported.is_(None) if study.imported else studies.c.imported.is_not(None)
    )
    named = named.where(studies.c.status != Status.STORED)  # Which has no PET.
    if study.study_date:
        named = named.where(
            func.coalesce(studies.c.study_date, study.study_date) == study.study_date
        )
    twins = dict.fromkeys(db.scalars(named), "patient and accession")
    first = select(func.min(instances.c.instance_uid))
    if image := db.scalar(first.filter_by(study_id=number, role="PT", is_current=True)):
        has_it = exists().where(
            instances.c.study_id == studies.c.id,
            instances.c.instance_uid == image,
            instances.c.is_current,
        )
        copies = others.filter_by(study_date=study.study_date).where(has_it)
        twins |= dict.fromkeys(db.scalars(copies), "PET images")
    return twins


def why_doubled(db: Connection, number: int) -> str | None:
    """The later of the two is held, until a person says which is right."""
    twins = twins_of(db, number)
    if (first := min(twins, default=number)) < number:
        return f"Study {first} has the same {twins[first]}. An admin must erase one of the two."
    return None
