"""Fetch studies from the PACS: one on request, or all of a range of days."""

from dataclasses import asdict, dataclass, field, replace
from datetime import date, timedelta
from typing import Any

from casekin.archive.db.database import Archive
from casekin.archive.intake import completion, filing
from casekin.archive.jobs import analysing
from casekin.archive.jobs.analysing import Urgency
from casekin.archive.jobs.leasing import Pause
from casekin.archive.maintenance import erasure
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.studies import views
from casekin.errors import InputError, NotFoundError, UnavailableError
from casekin.pacs import queries
from casekin.pacs.nodes import pacs_client
from casekin.patients import PatientKey

DAY, WINDOW = timedelta(days=1), timedelta(days=7)
WINDOWS_A_STEP = 26
MOST_QUEUED = 10  # A back-fill waits for the workers, in place of filling the disk ahead of them.
RETRY_SECONDS = 60
MOST_FETCHED = 10


@dataclass
class Progress:
    """A back-fill's place, which is saved after each step."""

    first: str
    reached: str  # The earliest day that has been asked about.
    pending: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # They get a second try at the end.
    is_retrying: bool = False
    cap: int = 0
    fetched: int = 0
    skipped: int = 0
    failed: int = 0
    objects_not_sent: int = 0  # Of studies that did arrive.
    last_failure: str | None = None
    outcome: str | None = None  # Why studies may be missing that were never listed.


def fetch(archive: Archive, keys: dict[str, str]) -> dict[str, Any]:
    found = queries.find(pacs := pacs_client(archive.settings), **keys).studies
    if len(found) > MOST_FETCHED:
        raise InputError(f"The PACS answered with {len(found)} studies. Give the study's UID.")
    uids = [
        study.study_uid
        for study in found
        if not _is_erased(archive, study) and queries.holds_pet(pacs, study) is not False
    ]
    if not uids:
        raise NotFoundError("The PACS has no such PET study, or it has been erased from Casekin.")
    brought = dict(_bring(archive, uid, Urgency.AWAITED) for uid in uids)
    unsent = sum(brought.values())
    return {"studies": [*brought]} | ({"objects_not_sent": unsent} if unsent else {})


def backfill(
    archive: Archive, progress: dict[str, Any], first: str, last: str
) -> dict[str, Any] | Pause:
    """Take one step, from the newest days towards the oldest."""
    beyond = str(date.fromisoformat(last) + DAY)
    state, seconds = Progress(**progress) if progress else Progress(first, beyond), 0.0
    try:
        if state.pending:
            seconds = archive.settings.backfill_pause_seconds
            if analysing.queue_length(archive) <= MOST_QUEUED:
                _fetch_next(archive, state)
        elif state.reached > first:
            _look_further(archive, state)
        elif state.failures and not state.is_retrying:
            state = replace(state, pending=state.failures, failures=[], failed=0, is_retrying=True)
        else:
            return asdict(state)
    except UnavailableError as error:
        return Pause(asdict(state), RETRY_SECONDS, str(error))
    return Pause(asdict(state), seconds)


def _look_further(archive: Archive, state: Progress) -> None:
    """Go back to the next days on which the PACS has studies."""
    for _ in range(WINDOWS_A_STEP):
        end = date.fromisoformat(state.reached) - DAY
        start = max(date.fromisoformat(state.first), end - WINDOW)
        listing = queries.find_between(pacs := pacs_client(archive.settings), start, end, state.cap)
        wanted = _wanted(archive, listing.studies)
        verdicts = {one.study_uid: queries.holds_pet(pacs, one) for one in wanted}
        state.pending, state.reached = [uid for uid in verdicts if verdicts[uid]], str(start)
        state.cap = listing.cap
        state.skipped += len(listing.studies) - len(wanted)
        if None in verdicts.values():
            state.outcome = (
                "The PACS would not say whether some studies hold a PET, so they were not fetched."
            )
        if listing.cut_days:
            state.outcome = (
                f"The PACS cut short its list for {listing.cut_days[0]}, so studies may be "
                "missing. Raise its limit on the answers to a query."
            )
        if listing.studies or state.reached == state.first:
            return


def _wanted(archive: Archive, found: list[queries.Found]) -> list[queries.Found]:
    """Those that are absent, or came only in part."""
    present = views.list_studies(archive, study_uids=[study.study_uid for study in found])
    whole = {
        s.id for s in present if s.searchable and s.summary and "no_ct" not in s.summary.quality
    }
    images = {
        s.study_uid: float("inf") if s.id in whole else s.instances
        for s in present
        if archive.folder(str(s.study_uid)).exists()  # It may have been lost with a disk.
    }
    return [
        study
        for study in found
        if images.get(study.study_uid, -1) < study.instances and not _is_unwanted(archive, study)
    ]


def _fetch_next(archive: Archive, state: Progress) -> None:
    uid = state.pending[0]
    # Only the PACS knows whose it is, and they may have been erased since it was listed.
    found = queries.find(pacs_client(archive.settings), StudyInstanceUID=uid).studies
    try:
        if Tombstones(archive).was_erased(uid) or any(
            _is_unwanted(archive, study) for study in found
        ):
            state.skipped += 1
        else:
            state.objects_not_sent += _bring(archive, uid, Urgency.BULK)[1]
            state.fetched += 1
    except InputError as error:
        state.failures.append(uid)
        state.failed, state.last_failure = len(state.failures), str(error)
    del state.pending[0]


def _bring(archive: Archive, uid: str, urgency: Urgency) -> tuple[int, int]:
    """The study's id, and how many of its objects the PACS could not send."""
    client = pacs_client(archive.settings)
    before = [study.id for study in views.list_studies(archive, study_uids=[uid])]
    unsent = queries.move(client, uid)
    filing.file_all(archive)
    if not (arrived := views.list_studies(archive, study_uids=[uid])):
        said = "could not send the study" if unsent else "reports success, but nothing arrived"
        raise InputError(f"{client.node} {said}. {queries.advice(client)}")
    patient = PatientKey.of(arrived[0].patient_id, arrived[0].issuer)
    if arrived[0].id not in before and Tombstones(archive).was_erased(uid, patient):
        erasure.erase(archive, erasure.study(arrived[0].id), filing.INTAKE)
        raise InputError("The patient was erased while the study was fetched.")
    completion.declare_arrived(archive, [arrived[0].id], urgency)
    return arrived[0].id, unsent


def _is_erased(archive: Archive, study: queries.Found) -> bool:
    patient = PatientKey.of(study.patient_id, study.issuer)
    return Tombstones(archive).was_erased(study.study_uid, patient)


def _is_unwanted(archive: Archive, study: queries.Found) -> bool:
    """By a back-fill. Whoever fetches an erased import by name wants its images."""
    tombstones = Tombstones(archive)
    was_imported = tombstones.holds_any([tombstones.of_import(study.patient_id, study.accession)])
    if was_imported and not views.list_studies(archive, study_uids=[study.study_uid]):
        return True
    return _is_erased(archive, study)
