"""Whose image an outline was fitted to, so that it can be erased with them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Select, select

from casekin.archive.collections.pictures import image_path
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import identities, instances, patients, studies
from casekin.archive.intake.inbox import StoredImage
from casekin.imaging.identity import uids_of
from casekin.patients import NOBODY, PatientKey, agreed

COLUMNS = "study_id", "patient_id", "issuer", "image", "frame"
LINKS = "study", "patient", "image_uid", "frame"
_OWNERS = select(patients.c.patient_id, studies.c.issuer).join_from(studies, patients)
_IS_BORNE = instances.c.identity == identities.c.id
_IDS = select(identities.c.patient_id, identities.c.issuer)
_BEARERS = _IDS.join_from(instances, identities, _IS_BORNE).where(instances.c.is_current).distinct()


@dataclass(frozen=True)
class Source:
    study: int | None = None
    patient: PatientKey = NOBODY
    image: str | None = None  # Its instance UID, and its frame of reference.
    frame: str | None = None

    @classmethod
    def of_row(cls, row: AnyRow) -> Source:
        return cls(row.study_id, PatientKey.of(row.patient_id, row.issuer), row.image, row.frame)

    @classmethod
    def of_link(cls, link: dict[str, Any]) -> Source:
        study, patient, *uids = map(link.get, LINKS)
        return cls(study, PatientKey(*patient or [""]), *uids)

    @property
    def link(self) -> dict[str, Any]:
        """For a task's arguments, or a judgement's query."""
        values = self.study, self.patient.patient_id and [*self.patient], self.image, self.frame
        return {name: value for name, value in zip(LINKS, values, strict=True) if value}

    @property
    def columns(self) -> dict[str, Any]:
        values = self.study, *self.patient, self.image, self.frame
        return {name: value or None for name, value in zip(COLUMNS, values, strict=True)}

    def as_corrected(self, db: Connection, study: int | None) -> Source:
        """As one of this study's images, with the id that it bears now.

        Once the image itself is out of use, its frame of reference shows what has replaced it.
        """
        ids = _keys(db, _IDS.filter_by(study_id=study))
        if not ids or (self.patient.patient_id and not any(map(self.patient.may_be, ids))):
            return self  # An upload may bear a correction that the archive has not had.
        own = _BEARERS.where(instances.c.study_id == study)
        theirs = select(instances.c.instance_uid).filter_by(study_id=study)
        theirs = theirs.join(identities, _IS_BORNE).filter_by(patient_id=self.patient.patient_id)
        images = [self.image] if self.image else theirs.correlate(None)  # Format 1 does not say.
        borne = _keys(db, own.where(instances.c.instance_uid.in_(images)))
        if not borne and self.frame:
            borne = _keys(db, own.where(instances.c.frame_of_reference == self.frame))
            owners = _keys(db, _OWNERS.where(studies.c.id == study))
            borne = [key for key in owners if any(map(key.may_be, borne))] or borne
        now = agreed(borne) or NOBODY
        is_other = now.patient_id and not now.may_be(self.patient)
        return replace(self, study=study, patient=now if is_other else self.patient)


def _keys(db: Connection, rows: Select[Any, Any]) -> list[PatientKey]:
    return [PatientKey.of(*row) for row in db.execute(rows)]


def source_of(archive: Archive, image: str | None) -> Source:
    """An image that has been erased or has expired is refused, as nothing could find its traces."""
    return source_of_file(archive, image_path(archive, image)) if image else Source()


def source_of_file(archive: Archive, path: Path) -> Source:
    image = StoredImage.of(path)
    uid, patient = image.bearer
    with archive.reading() as db:
        study = db.scalar(select(studies.c.id).filter_by(study_uid=uid))
        return Source(study, patient, *uids_of(image.head)).as_corrected(db, study)
