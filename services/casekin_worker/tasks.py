"""Run a task of any kind."""

from collections.abc import Callable
from typing import Any

from casekin.archive import embeddings, tasks
from casekin.archive.database import Archive
from casekin.archive.jobs import MAX_ATTEMPTS
from casekin.archive.tasks import Kind
from casekin.errors import CasekinError
from casekin_worker import exporting, fetching, outlines, profiles
from casekin_worker.leases import leased

WORK: dict[Kind, Callable[..., dict[str, Any] | tasks.Pause | None]] = {
    Kind.REFIT_PROTOTYPES: embeddings.refit,
    Kind.FIT_COLLECTION: outlines.fit_collection,
    Kind.FIT_TEMPLATE: outlines.fit_to_image,
    Kind.LEARN_PROFILE: profiles.learn,
    Kind.TEACH_LABELS: profiles.teach_labels,
    Kind.FETCH: fetching.fetch,
    Kind.BACKFILL: fetching.backfill,
    Kind.EXPORT: exporting.export,
    Kind.SCRUB: lambda archive: None if archive.scrub() else tasks.Pause({}, seconds=5),
}


def run_task(archive: Archive, task: int) -> None:
    if (claim := tasks.claim(archive, task)) is None:
        return
    with leased(lambda s: tasks.extend_lease(archive, claim, s), archive.settings.lease_seconds):
        try:
            if claim.attempt > MAX_ATTEMPTS:
                raise CasekinError(f"It failed {MAX_ATTEMPTS} times. The worker's log says where.")
            progress = {"progress": claim.progress} if claim.kind == Kind.BACKFILL else {}
            outcome = WORK[claim.kind](archive, **claim.arguments, **progress)
            if isinstance(outcome, tasks.Pause):
                tasks.pause(archive, claim, outcome)
            else:
                tasks.finish(archive, claim, outcome)
        except CasekinError as error:
            tasks.finish(archive, claim, claim.progress or None, str(error))
