"""Wait for studies to be analysed."""

import time
from collections.abc import Collection, Iterator

from casekin.archive.database import Archive
from casekin.archive.views import Study, list_studies
from casekin.status import Status

POLL_SECONDS = 0.2
UIDS_AT_ONCE = 5000
FINISHED = {Status.SEARCHABLE, Status.NEEDS_ATTENTION, Status.STORED}


def finished_studies(archive: Archive, study_uids: Collection[str]) -> Iterator[Study]:
    """Yield each study once its analysis has ended."""
    waiting = list(study_uids)
    while waiting:
        batch = waiting[:UIDS_AT_ONCE]
        studies = {study.study_uid: study for study in list_studies(archive, study_uids=batch)}
        yield from (study for study in studies.values() if study.status in FINISHED)
        busy = [uid for uid in batch if uid in studies and studies[uid].status not in FINISHED]
        waiting[:UIDS_AT_ONCE] = busy
        time.sleep(POLL_SECONDS * bool(busy))
