"""The columns that say whom a row is about, in records and in outline files alike."""

import re
from functools import lru_cache

PATIENT_ID, ISSUER, ACCESSION = "patient_id", "issuer", "accession"
SUBJECT_ID = "subject_id"  # A patient's id in some files, and a researcher's own in others.
PERSONAL = "personal"
# Without underscores, since "Patient ID" and "PATIENTID" are one heading.
_HEADINGS = {
    PATIENT_ID: r"patientid|mrn",
    SUBJECT_ID: r"subject|(subject|patient|pat|hospital|medicalrecord)(id|no|number)|patient",
    ISSUER: r"issuer(ofpatientid)?",
    ACCESSION: r"accession(no|number)?",
    PERSONAL: r"(patient|first|last|family|given|sur)name|dob|dateofbirth|birthdate",
}


@lru_cache(4096)
def identifier_in(heading: str) -> str | None:
    """Which kind of identifier a column holds, if any."""
    letters = re.sub(r"[\W_]+", "", heading).lower()
    return next((kind for kind, form in _HEADINGS.items() if re.fullmatch(form, letters)), None)
