"""Find studies in a PACS and have them sent (DICOM PS3.4, annex C)."""

from dataclasses import dataclass
from datetime import date, timedelta

from pydicom import Dataset
from pynetdicom.presentation import build_context
from pynetdicom.status import code_to_category

from casekin.errors import InputError, UnavailableError
from casekin.imaging.tags import text, words
from casekin.network.sending import Client

FIND = "1.2.840.10008.5.1.4.1.2.2.1"  # Study root.
MOVE = "1.2.840.10008.5.1.4.1.2.2.2"
UNKNOWN_DESTINATION = 0xA801
MOVE_SECONDS = 600
DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Found:
    study_uid: str
    issuer: str
    patient_id: str


def find(pacs: Client, **keys: str) -> dict[str, Found]:
    """One query for studies with a PET. A PACS may cut its answer short without saying so."""
    query = Dataset()
    query.QueryRetrieveLevel, query.SpecificCharacterSet = "STUDY", "ISO_IR 192"
    blank = dict.fromkeys(("StudyInstanceUID", "PatientID", "IssuerOfPatientID"), "")
    for keyword, value in (blank | {"ModalitiesInStudy": "PT"} | keys).items():
        setattr(query, keyword, value)
    found: dict[str, Found] = {}
    with pacs.associated([build_context(FIND)]) as association:
        for status, answer in association.send_c_find(query, FIND):
            if "Status" not in status or (
                code_to_category(status.Status) == "Failure" and not found
            ):
                code = f" with status 0x{status.Status:04X}" if "Status" in status else ""
                raise UnavailableError(f"The query to {pacs.node} failed{code}.")
            # Matching on modalities is optional, so a PACS may answer with every study.
            if answer and (uid := text(answer, "StudyInstanceUID")):
                is_pet = "PT" in (words(answer, "ModalitiesInStudy") or ["PT"]) or not text(
                    answer, "ModalitiesInStudy"
                )
                found[uid] = Found(
                    uid if is_pet else "",
                    text(answer, "IssuerOfPatientID"),
                    text(answer, "PatientID"),
                )
    return found


def find_between(pacs: Client, first: date, last: date, cap: int = 0) -> tuple[list[Found], int]:
    """Every PET study in a range of days, however low the PACS's cap on answers is.

    An answer as long as the longest so far may have been cut, so it is asked again in halves:
    of the days, and then of the time of day. Pass the returned length back in as `cap`.
    """
    found: dict[str, Found] = {}
    ranges = [(first, last, 0, DAY_SECONDS - 1)]
    while ranges:
        first, last, start, end = ranges.pop()
        times = (
            {}
            if end - start == DAY_SECONDS - 1
            else {"StudyTime": f"{_clock(start)}-{_clock(end)}.999999"}
        )
        answer = find(pacs, StudyDate=f"{first:%Y%m%d}-{last:%Y%m%d}", **times)
        found |= answer
        cap = max(cap, len(answer))
        if len(answer) < max(2, cap):
            continue
        if first < last:
            middle = first + (last - first) // 2
            ranges += [(first, middle, start, end), (middle + timedelta(days=1), last, start, end)]
        elif start < end:
            ranges += [
                (first, last, start, (start + end) // 2),
                (first, last, (start + end) // 2 + 1, end),
            ]
    return [study for study in found.values() if study.study_uid], cap


def move(pacs: Client, study_uid: str) -> None:
    """Have the PACS send a study to our AE title, and wait until it has."""
    query = Dataset()
    query.QueryRetrieveLevel, query.StudyInstanceUID = "STUDY", study_uid
    with pacs.associated([build_context(MOVE)]) as association:
        association.dimse_timeout = association.network_timeout = MOVE_SECONDS
        *_, (status, _) = association.send_c_move(query, pacs.own_title, MOVE)
    if "Status" not in status:
        raise UnavailableError(f"The connection to {pacs.node} was lost.")
    if status.Status == UNKNOWN_DESTINATION:
        raise UnavailableError(
            f"{pacs.node} does not know {pacs.own_title}. Add it there as a destination."
        )
    if code_to_category(status.Status) != "Success":
        raise InputError(f"{pacs.node} did not send the whole study: status 0x{status.Status:04X}.")


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}"
