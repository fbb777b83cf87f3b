"""Whose image an outline was fitted to, so that it can be erased with them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from casekin.archive.collections.pictures import image_path
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import identities, instances, patients, studies
from casekin.archive.intake.inbox import StoredImage
from casekin.imaging.identity import scan_of
from casekin.patients import NOBODY, PatientKey, agreed

COLUMNS = "study_id", "patient_id", "issuer", "scan"
LINKS = "study", "patient", "scan"
_SCAN = func.coalesce(func.nullif(instances.c.frame_of_reference, ""), instances.c.instance_uid)
_OWNERS = select(patients.c.patient_id, studies.c.issuer).join_from(studies, patients)
_BEARERS = (
    select(*identities.c["patient_id", "issuer"])
    .join_from(instances, identities, instances.c.identity == identities.c.id)
    .where(instances.c.is_current)
    .distinct()
)


@dataclass(frozen=True)
class Source:
    study: int | None = None
    patient: PatientKey = NOBODY
    scan: str | None = None  # As `scan_of` gives it. Without one, it goes with its study.

    @classmethod
    def of_row(cls, row: AnyRow) -> Source:
        return cls(row.study_id, PatientKey.of(row.patient_id, row.issuer), row.scan)

    @classmethod
    def of_link(cls, link: dict[str, Any]) -> Source:
        return cls(link.get("study"), PatientKey(*link.get("patient", [""])), link.get("scan"))

    @property
    def link(self) -> dict[str, Any]:
        """For a task's arguments, or a judgement's query."""
        values = self.study, self.patient.patient_id and [*self.patient], self.scan
        return {name: value for name, value in zip(LINKS, values, strict=True) if value}

    @property
    def columns(self) -> dict[str, Any]:
        values = self.study, *self.patient, self.scan
        return {name: value or None for name, value in zip(COLUMNS, values, strict=True)}

    def as_corrected(self, db: Connection) -> Source:
        """With the id that its scan bears now. The study's own patient has the first claim."""
        if not (row := db.execute(_OWNERS.where(studies.c.id == self.study)).first()):
            return self
        borne = [owner := PatientKey.of(*row)]
        if self.scan:
            own = _BEARERS.where(instances.c.study_id == self.study, _SCAN.in_([self.scan]))
            borne = [PatientKey.of(*key) for key in db.execute(own)]
        now = owner if any(map(owner.may_be, borne)) else agreed(borne)
        is_other = now and now.patient_id and not now.may_be(self.patient)
        return replace(self, patient=now) if now and is_other else self


def source_of(archive: Archive, image: str | None) -> Source:
    """An image that has been erased or has expired is refused, as nothing could find its traces."""
    return source_of_file(archive, image_path(archive, image)) if image else Source()


def source_of_file(archive: Archive, path: Path) -> Source:
    image = StoredImage.of(path)
    uid, patient = image.bearer
    with archive.reading() as db:
        study = db.scalar(select(studies.c.id).filter_by(study_uid=uid))
        return Source(study, patient, scan_of(image.head)).as_corrected(db)
