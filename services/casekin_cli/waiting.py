"""Wait for the workers."""

import time
from collections.abc import Collection, Iterator
from typing import Any

from casekin.archive import tasks
from casekin.archive.database import Archive
from casekin.archive.operations import live_workers
from casekin.archive.views import Study, list_studies
from casekin.errors import CasekinError
from casekin.status import FINISHED

POLL_SECONDS = 0.2
UIDS_AT_ONCE = 5000


def finished_studies(archive: Archive, study_uids: Collection[str]) -> Iterator[Study]:
    """Yield each study once its analysis has ended."""
    waiting = list(study_uids)
    while waiting:
        batch = waiting[:UIDS_AT_ONCE]
        studies = {
            study.study_uid or "": study for study in list_studies(archive, study_uids=batch)
        }
        yield from (study for study in studies.values() if study.status in FINISHED)
        busy = [uid for uid in batch if uid in studies and studies[uid].status not in FINISHED]
        waiting[:UIDS_AT_ONCE] = busy
        time.sleep(POLL_SECONDS * bool(busy))


def follow(archive: Archive, task: int) -> Iterator[tasks.Task]:
    """Yield a task until it has ended. If no worker is running, do its work here."""
    while not (state := tasks.find_task(archive, task)).has_ended:
        yield state
        if state.status == "waiting" and not live_workers(archive.settings):
            from casekin_worker.tasks import run_task

            run_task(archive, task)
        time.sleep(POLL_SECONDS / 4)
    if state.error:
        raise CasekinError(state.error)
    yield state


def result_of(archive: Archive, task: int) -> dict[str, Any]:
    *_, ended = follow(archive, task)
    return ended.result or {}
