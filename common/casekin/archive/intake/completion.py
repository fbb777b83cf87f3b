"""Decide when a study has arrived. DICOM has no signal for it."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import Connection, bindparam, delete, exists, select, update

from casekin.archive.db.database import Archive
from casekin.archive.db.tables import feeds, instances, studies
from casekin.archive.jobs.analysing import Urgency, queue_analysis
from casekin.status import Status

SETTLE_SECONDS = 0.5  # Bridges the pause between associations, from a sender that opens many.
COVER_TOLERANCE_MM = 10
_IS_QUIET = studies.c.changed_at < bindparam("quiet")
_HAS_SETTLED = (
    ~exists().where(feeds.c.study_id == studies.c.id)
    & ~studies.c.found_incomplete
    & (studies.c.changed_at < bindparam("settled"))
)
_DUE = select(studies.c.id, studies.c.revision, _IS_QUIET).where(
    studies.c.status == Status.RECEIVING, _IS_QUIET | _HAS_SETTLED
)


@dataclass
class _Stack:
    expected: int = 0
    heights_mm: list[float] = field(default_factory=list)


def queue_arrived(archive: Archive) -> None:
    """Queue the studies whose content is complete, and those that have gone quiet."""
    now = time.time()
    times = {"quiet": now - archive.settings.quiet_seconds, "settled": now - SETTLE_SECONDS}
    with archive.reading() as db:
        verdicts = [
            (study, revision, quiet or _is_complete(db, study))
            for study, revision, quiet in db.execute(_DUE, times).all()
        ]
    for study, revision, arrived in verdicts:
        unchanged = (studies.c.id == study) & (studies.c.revision == revision)
        with archive.writing() as db:
            if not arrived:
                db.execute(update(studies).where(unchanged).values(found_incomplete=True))
            elif queue_analysis(db, unchanged):
                db.execute(delete(feeds).where(feeds.c.study_id == study))


def declare_arrived(
    archive: Archive, ids: Collection[int], urgency: Urgency = Urgency.FRESH
) -> None:
    """For a sender that knows it has sent everything."""
    waiting = studies.c.status.in_([Status.RECEIVING, Status.QUEUED])
    with archive.writing() as db:
        queue_analysis(db, studies.c.id.in_(ids) & waiting, urgency)


def _is_complete(db: Connection, study: int) -> bool:
    """Whether there is a corrected PET with all its slices, and a gapless CT that covers it."""
    stacks: dict[tuple[str, str, str], _Stack] = defaultdict(_Stack)
    usable = (
        instances.c.study_id == study,
        instances.c.is_current,
        instances.c.role.in_(["PT", "CT"]),
    )
    for row in db.execute(select(instances).where(*usable)):
        stack = stacks[row.role, row.frame_of_reference, row.series_uid]
        stack.expected = max(stack.expected, row.expected_slices or 0)
        stack.heights_mm += row.heights_mm
    return any(
        0 < pet.expected <= len(pet.heights_mm) and _covers(ct.heights_mm, pet.heights_mm)
        for (role, frame, _), pet in stacks.items()
        for (other_role, other_frame, _), ct in stacks.items()
        if (role, other_role) == ("PT", "CT") and frame == other_frame
    )


def _covers(ct_mm: list[float], pet_mm: list[float]) -> bool:
    steps = np.diff(np.unique(ct_mm))
    overhang_mm = max(min(ct_mm) - min(pet_mm), max(pet_mm) - max(ct_mm))
    is_even = len(steps) > 1 and steps.max() < 1.5 * steps.min()
    return bool(is_even and overhang_mm < COVER_TOLERANCE_MM)
