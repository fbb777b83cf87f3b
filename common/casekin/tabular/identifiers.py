"""The columns that say whom a row is about, in records and in outline files alike."""

import re
from functools import lru_cache

PATIENT_ID, ISSUER, ACCESSION = "patient_id", "issuer", "accession"
SUBJECT_ID = "subject_id"  # A patient's id in some files, and a researcher's own in others.
PERSONAL = "personal"
_WHOSE = r"((patient|subject|pat|pt)s?)"
# Without underscores, since "Patient ID" and "PATIENTID" are one heading.
_HEADINGS = {
    PATIENT_ID: r"patientid|mrn",
    SUBJECT_ID: (
        rf"subject|patient|{_WHOSE}mrn|({_WHOSE}|hospital|medicalrecord|nhs)(id|no|number)"
    ),
    ISSUER: r"issuer(ofpatientid)?",
    ACCESSION: r"accession(no|number)?",
    PERSONAL: (
        rf"{_WHOSE}(name|initials)|{_WHOSE}?((first|last|family|given|sur|fore|full|birth)name|dob"
        r"|dateofbirth|birth(date|day)|address|(post|zip)code|(tele)?phone(numbers?)?|email|ssn)"
        r"|otherpatient(id|name)s?|.*(study|series|instance|reference)uid"
    ),
}
LONGEST_HEADING = 5  # In words, before those that qualify it.
_TOO_WIDE = re.compile(rf"{_WHOSE}(no|number)?|issuer")  # As in "patient age".


@lru_cache(4096)
def identifier_in(heading: str) -> str | None:
    """Which kind of identifier a column holds, if any."""
    words = re.findall(r"[^\W_]+", heading.lower())
    if kind := _kind(words):
        return kind
    for count in range(1, min(len(words), LONGEST_HEADING)):  # Such as "DOB (dd/mm/yyyy)".
        if (kind := _kind(words[:count])) and not _TOO_WIDE.fullmatch("".join(words[:count])):
            is_restated = {kind, _kind(words[count:])} <= {PATIENT_ID, SUBJECT_ID}
            return SUBJECT_ID if is_restated else PERSONAL
    return None


def _kind(words: list[str]) -> str | None:
    letters = "".join(words)
    return next((kind for kind, form in _HEADINGS.items() if re.fullmatch(form, letters)), None)
