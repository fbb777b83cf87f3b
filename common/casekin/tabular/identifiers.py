"""The columns that say whom a row is about, in records and in outline files alike."""

import re
from functools import lru_cache
from itertools import combinations

PATIENT_ID, ISSUER, ACCESSION = "patient_id", "issuer", "accession"
SUBJECT_ID = "subject_id"  # A patient's id in some files, and a researcher's own in others.
PERSONAL = "personal"
AN_ACCESSION = "an accession"  # Under a qualified heading, so that it is no key of a table.
UNCLEAR = "unclear"  # It may hold ids, or only speak of them.
_WHOSE = r"((patient|subject|pat|pt)s?)"
_NUMBER = r"(no|nr|num|number)"
# Without underscores, since "Patient ID" and "PATIENTID" are one heading.
_HEADINGS = {
    PATIENT_ID: r"patientid|mrn",
    SUBJECT_ID: (
        rf"subject|patient|{_WHOSE}mrn|urn|nhs|chi|nhi"
        rf"|({_WHOSE}|hosp(ital)?|med(ical)?rec(ord)?|nhs|chi|nhi|national)"
        rf"(id|identifier|(id)?{_NUMBER})"
    ),
    UNCLEAR: rf"mr{_NUMBER}",  # A medical record's, or an MR scan's.
    ISSUER: r"issuer(ofpatientid)?",
    ACCESSION: rf"accession{_NUMBER}?",
    AN_ACCESSION: rf"acc{_NUMBER}",  # Or an account's.
    PERSONAL: (
        rf"{_WHOSE}?(names?|initials)|name(last|first)+|nameof{_WHOSE}"
        rf"|{_WHOSE}?((first|last|family|given|sur|fore|full|birth)names?|dob"
        r"|dateofbirth|birth(date|day)|address|(post|zip)code|(tele)?phone(numbers?)?|email|ssn)"
        rf"|(demographics|{_WHOSE}?(details|info(rmation)?|data))name"
        r"|otherpatient(id|name)s?|.*(study|series|instance|reference)uid"
    ),
}
MOST_WORDS = 12  # With more it is a question, or a cell of free text.
# As in "patient age" and "drug name".
_TOO_WIDE = re.compile(rf"{_WHOSE}{_NUMBER}?|issuer|birthday|names?|initials")
_SAME_ID = {
    "id", "mrn", "no", "number", "patient", "subject", "hospital", "local", "old", "new", "dicom",
    "pacs", "ris", "pet", "ct",
}  # fmt: skip
_A_SCAN = {"exam", "examination", "study", "scan", "imaging", "order"}


@lru_cache(4096)
def identifier_in(heading: str) -> str | None:
    """Which kind of identifier a column holds, if any."""
    words = re.findall(r"[^\W_\d]+|\d+", heading.lower())
    if kind := _kind(words):
        return kind
    spans = combinations(range(len(words) + 1), 2) if len(words) <= MOST_WORDS else ()
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        own, rest = words[start:end], words[:start] + words[end:]
        is_same = _SAME_ID.issuperset(rest)
        is_too_wide = _TOO_WIDE.fullmatch("".join(own)) and not (is_same and own[1:])
        if not (kind := _kind(own)) or is_too_wide:
            continue
        if kind in (ACCESSION, AN_ACCESSION):
            return AN_ACCESSION if (_SAME_ID | _A_SCAN).issuperset(rest) else UNCLEAR
        if kind in (PATIENT_ID, SUBJECT_ID):
            return SUBJECT_ID if is_same else UNCLEAR
        return PERSONAL  # Such as "DOB (dd/mm/yyyy)".
    return None


def holds_patients(heading: str) -> bool:
    return identifier_in(heading) in (PATIENT_ID, SUBJECT_ID)


def holds_accessions(heading: str) -> bool:
    return identifier_in(heading) in (ACCESSION, AN_ACCESSION)


def holds_study_uids(heading: str) -> bool:
    """Of the row's own scan, unlike control_study_uid."""
    found = re.fullmatch(r"(.*?)study_?(instance)?_?uid", heading)
    return bool(found and _SAME_ID.issuperset(found[1].replace("_", " ").split()))


def _kind(words: list[str]) -> str | None:
    letters = "".join(words)
    return next((kind for kind, form in _HEADINGS.items() if re.fullmatch(form, letters)), None)
