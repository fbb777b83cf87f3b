"""Find studies in a PACS and have them sent (DICOM PS3.4, annex C)."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from pydicom import Dataset
from pynetdicom.presentation import build_context

from casekin.errors import InputError, UnavailableError
from casekin.imaging.tags import number, text, words
from casekin.pacs.sending import OUT_OF_RESOURCES, DicomClient

FIND = "1.2.840.10008.5.1.4.1.2.2.1"  # Study root.
MOVE = "1.2.840.10008.5.1.4.1.2.2.2"
SUCCESS, SOME_FAILED, UNKNOWN_DESTINATION = 0x0000, 0xB000, 0xA801
MOVE_SECONDS = 600
LAST_SECOND = 86_399
RETURN_KEYS = (
    "StudyInstanceUID",
    "PatientID",
    "AccessionNumber",
    "IssuerOfPatientID",
    "NumberOfStudyRelatedInstances",
)


@dataclass(frozen=True)
class Found:
    study_uid: str
    issuer: str
    patient_id: str
    accession: str
    instances: int  # Zero if the PACS does not say.
    modalities: frozenset[str]  # Empty if the PACS does not say.

    @property
    def may_have_pet(self) -> bool:
        return "PT" in self.modalities or not self.modalities

    @classmethod
    def of(cls, tags: Dataset) -> Found:
        return cls(
            text(tags, "StudyInstanceUID"),
            text(tags, "IssuerOfPatientID"),
            text(tags, "PatientID"),
            text(tags, "AccessionNumber"),
            int(number(tags, "NumberOfStudyRelatedInstances") or 0),
            frozenset(filter(None, words(tags, "ModalitiesInStudy"))),
        )


@dataclass(frozen=True)
class Answer:
    """A PACS may also cut its answer short without saying so."""

    studies: list[Found]
    was_cut: bool


@dataclass(frozen=True)
class Listing:
    studies: list[Found]
    cap: int  # The longest answer so far.
    cut_days: list[date]  # Their answers were cut, and no narrower query gives the rest.


@dataclass(frozen=True)
class Span:
    """Some whole days, or some seconds of one day. Both ends count."""

    first: date
    last: date
    start: int = 0
    end: int = LAST_SECOND

    @property
    def keys(self) -> dict[str, str]:
        days = {"StudyDate": f"{self.first:%Y%m%d}-{self.last:%Y%m%d}"}
        times = {"StudyTime": f"{_clock(self.start)}-{_clock(self.end)}.999999"}
        return days if (self.start, self.end) == (0, LAST_SECOND) else days | times

    def halves(self) -> list[Span]:
        if self.first < self.last:
            day = self.first + (self.last - self.first) // 2
            return [replace(self, last=day), replace(self, first=day + timedelta(days=1))]
        second = (self.start + self.end) // 2
        halves = [replace(self, end=second), replace(self, start=second + 1)]
        return halves if self.start < self.end else []


class OverloadedError(UnavailableError):
    """The PACS refused a query for want of resources, perhaps because too many studies match."""


def find(pacs: DicomClient, **keys: str) -> Answer:
    """One query for studies with a PET."""
    query = Dataset()
    query.QueryRetrieveLevel, query.ModalitiesInStudy = "STUDY", "PT"
    for keyword, value in (dict.fromkeys(RETURN_KEYS) | keys).items():
        setattr(query, keyword, value)
    with pacs.associated([build_context(FIND)]) as association:
        *matches, (status, _) = association.send_c_find(query, FIND)
    found = [Found.of(tags) for _, tags in matches if tags and text(tags, "StudyInstanceUID")]
    if (code := status.get("Status")) is None:
        raise UnavailableError(_broke_off(pacs))
    if code != SUCCESS and not found:
        kind = OverloadedError if code in OUT_OF_RESOURCES else UnavailableError
        raise kind(f"The query to {pacs.node} failed with status 0x{code:04X}.")
    return Answer(found, was_cut=code != SUCCESS or len(found) < len(matches))


def holds_pet(pacs: DicomClient, study: Found) -> bool | None:
    """None if the PACS will not say.

    Matching on a study's modalities is optional, so a PACS may answer with every study, and even
    echo the "PT" that was asked for. Every PACS must match on a series' modality.
    """
    if len(study.modalities) > 1 or not study.may_have_pet:
        return study.may_have_pet
    query = Dataset()
    query.QueryRetrieveLevel, query.StudyInstanceUID = "SERIES", study.study_uid
    query.SeriesInstanceUID = None
    for wanted in (None, "PT"):  # The second, as the list of all may have been cut short.
        query.Modality = wanted
        with pacs.associated([build_context(FIND)]) as association:
            answers = [tags for _, tags in association.send_c_find(query, FIND) if tags]
        kinds = {text(tags, "Modality").upper() for tags in answers} - {""}
        if "PT" in kinds or (not wanted and not kinds):
            return "PT" in kinds or bool(study.modalities) or None
    return False


def find_between(pacs: DicomClient, first: date, last: date, cap: int = 0) -> Listing:
    """Every PET study in a range of days, however low the PACS's cap on answers is.

    An answer as long as the longest so far may have been cut, so it is asked again in halves:
    of the days, and then of the time of day.
    """
    found: dict[str, Found] = {}

    def ask(span: Span) -> Answer:
        nonlocal cap
        try:
            answer = find(pacs, **span.keys)
        except OverloadedError as error:
            if not span.halves():
                advice = f"It refuses even a second of {span.first}. Raise its limit on answers."
                raise UnavailableError(f"{error} {advice}") from error
            return Answer([], was_cut=True)
        found.update({study.study_uid: study for study in answer.studies})
        cap = max(cap, len(answer.studies))
        return answer

    whole = ask(Span(first, last))
    asked, stuck = [(Span(first, last), whole)], []
    while asked:
        span, answer = asked.pop()
        if answer.was_cut or len(answer.studies) >= max(2, cap):
            halves = {half: ask(half) for half in span.halves()}
            if not (repeat := _repeat(answer, [*halves.values()])):
                asked += halves.items()
            if span.first == span.last and (repeat or _fall_short(answer, [*halves.values()])):
                stuck.append((span.first, answer))
    # A long answer was cut only if this PACS cuts at all, as it does if the halves gave more.
    cuts = len(found) > len(whole.studies)
    days = {day for day, own in stuck if own.was_cut or (cuts and len(own.studies) == cap)}
    return Listing([study for study in found.values() if study.may_have_pet], cap, sorted(days))


def _repeat(whole: Answer, halves: list[Answer]) -> bool:
    """As they do when the PACS ignores the key that tells them apart."""
    return bool(whole.studies) and all({*half.studies} == {*whole.studies} for half in halves)


def _fall_short(whole: Answer, halves: list[Answer]) -> bool:
    """As they do when studies lack that key."""
    are_whole, fewest = not any(half.was_cut for half in halves), len(whole.studies) + whole.was_cut
    return are_whole and sum(len(half.studies) for half in halves) < fewest


def move(pacs: DicomClient, study_uid: str) -> int:
    """Have the PACS send a study to our AE title. Returns how many objects it could not send."""
    query = Dataset()
    query.QueryRetrieveLevel, query.StudyInstanceUID = "STUDY", study_uid
    with pacs.associated([build_context(MOVE)]) as association:
        association.dimse_timeout = association.network_timeout = MOVE_SECONDS
        *_, (status, _) = association.send_c_move(query, pacs.own_title, MOVE)
    if (code := status.get("Status")) is None:
        raise InputError(_broke_off(pacs))  # It may do so for this study alone.
    if code == UNKNOWN_DESTINATION:
        raise UnavailableError(
            f"{pacs.node} does not know {pacs.own_title}. Add it there as a destination."
        )
    if code not in (SUCCESS, SOME_FAILED):
        raise InputError(
            f"{pacs.node} did not send the whole study (status 0x{code:04X}). {advice(pacs)}"
        )
    return int(status.get("NumberOfFailedSuboperations") or 0)


def advice(pacs: DicomClient) -> str:
    """For a study that was asked for, and did not arrive."""
    return (
        f"Check that its address for {pacs.own_title} is right, and that "
        f"{pacs.node.ae_title} is among CASEKIN_ALLOWED_SENDERS."
    )


def _broke_off(pacs: DicomClient) -> str:
    return f"{pacs.node} broke off. Does it allow {pacs.own_title} to query and retrieve?"


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}"
