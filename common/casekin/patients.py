"""Who a patient is. Intake, search, records, outlines and erasure all go by these rules.

A patient is an id and its issuer. Many systems leave the issuer out, so a blank one does not make
another person. Two different ones do.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple


class PatientKey(NamedTuple):
    """An id as one image, row or request writes it."""

    patient_id: str
    issuer: str = ""

    @classmethod
    def of(cls, patient_id: str | None, issuer: str | None = None) -> PatientKey:
        """An issuer without an id names nobody."""
        patient_id = (patient_id or "").strip()
        return cls(patient_id, (issuer or "").strip() if patient_id else "")

    def may_be(self, other: PatientKey) -> bool:
        is_same_id = self.patient_id == other.patient_id != ""
        return is_same_id and other.issuer in ("", self.issuer or other.issuer)

    def person(self, issuers: Collection[str]) -> PatientKey | None:
        """Whom it names, given the issuers that use this id. Nobody, if it could be several."""
        if self.issuer:
            return self
        return agreed([self, *(PatientKey(self.patient_id, issuer) for issuer in issuers)])

    def __str__(self) -> str:
        return f"{self.patient_id} (issuer {self.issuer})" if self.issuer else self.patient_id


NOBODY = PatientKey("")


def agreed(keys: Iterable[PatientKey]) -> PatientKey | None:
    """The one patient that these keys name between them, or None if they name several."""
    named = [key for key in keys if key.patient_id]
    ids, issuers = {key.patient_id for key in named}, {key.issuer for key in named} - {""}
    if len(ids) > 1 or len(issuers) > 1:
        return None
    return PatientKey(max(ids, default=""), max(issuers, default=""))
