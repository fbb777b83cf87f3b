"""What is remembered of the erased: keyed hashes, which can only confirm a guess."""

import hmac
import json
import time
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select, update

from casekin.archive.db.database import Archive, put
from casekin.archive.db.tables import erasures
from casekin.keys import erasures_key
from casekin.patients import NOBODY, PatientKey

ANY_ISSUER = "*"  # Stands for the issuer of a patient who was erased without one being known.
MAY_BE = "?"  # And this for a blank one that may be an erased patient's, or their namesake's.


class Tombstones:
    def __init__(self, archive: Archive):
        self._archive, self._key = archive, erasures_key(archive.settings)

    @property
    def of_key(self) -> str:
        """Left with the others, to show which key they were made with."""
        return self._hash("key")

    def of_study(self, study_uid: str) -> str:
        return self._hash("study", study_uid)

    def of_numbered(self, study_uid: str, number: int) -> str:
        """For a study whose UID lives on, as that of another patient's images."""
        return self._hash("study", study_uid, str(number))

    def of_former(self, study_uid: str, patient: PatientKey) -> str:
        """For an id that a study once bore. Without an issuer, it may live on as a namesake's."""
        return self._hash("former", study_uid, *patient)

    def of_departure(self, study_uid: str, patient: PatientKey) -> str:
        """For a patient whom a study had left by the time that it was erased."""
        return self._hash("departure", study_uid, *patient)

    def of_alias(self, name: str) -> str:
        """It may be another's by right, so it keeps nothing out of the archive."""
        return self._hash("alias", name)

    def names_study(self, digests: Collection[str], study_uid: str, number: int) -> bool:
        return self.of_study(study_uid) in digests or self.of_numbered(study_uid, number) in digests

    def of_accession(self, accession: str) -> str:
        return self._hash("accession", accession)

    def of_order(self, patient_id: str, accession: str) -> str:
        """A table names a study by these, even if the patient's other studies share them."""
        return self._hash("order", patient_id, accession)

    def of_import(self, patient_id: str, accession: str) -> str:
        """A PACS knows an imported study by these, and not by the UID that it was given here."""
        return self._hash("import", patient_id, accession)

    def of_patient(self, patient_id: str, issuer: str = "") -> str:
        return self._hash("patient", issuer, patient_id)

    def matching(self, study_uid: str, patient: PatientKey = NOBODY) -> set[str]:
        """A scanner or a PACS may leave the issuer out, so a blank on either side matches any."""
        issuers = (patient.issuer, ANY_ISSUER) if patient.patient_id else ()
        return {
            self.of_study(study_uid),
            *(self.of_patient(patient.patient_id, i) for i in issuers),
        }

    def naming(self, patient: PatientKey) -> set[str]:
        """Those that show that this patient was erased, or may have been."""
        issuers = {patient.issuer, ANY_ISSUER, patient.issuer or MAY_BE}
        return {self.of_patient(patient.patient_id, one) for one in issuers if patient.patient_id}

    def leave(self, db: Connection, digests: Iterable[str], *, is_being_sent: bool) -> None:
        now = time.time()
        until = now + self._archive.settings.quiet_seconds if is_being_sent else 0
        rows = [
            {"digest": one, "erased_at": now, "discards_until": until}
            for one in {*digests, self.of_key}
        ]
        put(db, erasures, rows)

    def was_erased(self, study_uid: str, patient: PatientKey = NOBODY, accession: str = "") -> bool:
        """Or may have been: a back-fill must not bring them back under a namesake."""
        digests = {self.of_study(study_uid), *self.naming(patient), self.of_accession(accession)}
        return self.holds_any({*digests, self.of_order(patient.patient_id, accession)})

    def holds_any(self, digests: Collection[str]) -> bool:
        found = select(erasures).where(erasures.c.digest.in_(digests))
        with self._archive.reading() as db:
            return db.execute(found).first() is not None

    def discards(
        self, study_uid: str, patient: PatientKey, began_at: float, came_at: float
    ) -> bool:
        """Whether an image is the rest of a send that an erasure cut into.

        Its association was open then, or the study was arriving and has not been quiet since.
        """
        is_cut = (erasures.c.erased_at > began_at) | (erasures.c.discards_until > came_at)
        cut = erasures.c.digest.in_(self.matching(study_uid, patient)) & is_cut
        with self._archive.reading() as db:
            if db.execute(select(erasures).where(cut)).first() is None:
                return False
        until = came_at + self._archive.settings.quiet_seconds
        going_on = update(erasures).where(cut, erasures.c.discards_until.between(came_at, until))
        with self._archive.writing() as db:
            db.execute(going_on.values(discards_until=until))
        return True

    def _hash(self, *parts: str) -> str:
        return hmac.new(self._key, json.dumps(parts).encode(), "sha256").hexdigest()


def erased_since(earlier: Connection, later: Connection) -> set[str]:
    times = select(erasures.c.digest, erasures.c.erased_at)
    then = dict(earlier.execute(times).all())
    return {digest for digest, at in later.execute(times) if at > then.get(digest, 0)}
