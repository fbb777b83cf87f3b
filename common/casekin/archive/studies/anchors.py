"""Give a correction what the reviewer saw, so that it means the same when it is replayed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import select

from casekin.api.findings import DISMISSED, Candidate, Case, Lesion, case_of
from casekin.api.review import Correction
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import analyses
from casekin.archive.studies.views import stored_files, study_detail
from casekin.errors import InputError

if TYPE_CHECKING:
    from casekin.imaging.volume import Volume

NEIGHBOURS, SAME_PLACE_MM, REACH_MM = 8, 0.01, 12  # Of a removed focus.


def anchored(
    archive: Archive, study: int, batch: Sequence[Correction], seen: int | None
) -> list[Correction]:
    if any(one.action in ("finish", "remove") for one in batch):
        found = _findings(archive, study, seen)
        batch = [_with_neighbours(found, _with_foci(found, one)) for one in batch]
        batch = [replace(one, is_undrawn=_is_undrawn(found, one)) for one in batch]
    return [_with_peaks(archive, study, batch[0]), *batch[1:]]  # The rest act on unseen outlines.


def _findings(archive: Archive, study: int, seen: int | None) -> Case | None:
    """Those that the reviewer saw, or else the present ones."""
    with archive.reading() as db:
        then = select(analyses.c.findings).filter_by(study_id=study, revision=seen or -1)
        stored = db.scalar(then)
    return case_of(stored) if stored else study_detail(archive, study).findings


def _with_neighbours(found: Case | None, correction: Correction) -> Correction:
    if not (correction.action == "remove" and correction.exact and (own := correction.point_mm)):
        return correction
    listed: list[Lesion | Candidate] = (
        [*found.lesions, *(one for one in found.normal_uptake if one.organ == DISMISSED)]
        if found
        else []
    )
    seen = correction.lesions_mm or [one.peak_mm for one in listed]  # A dismissal may be undone.
    others = [one for one in seen if math.dist(one, own) > SAME_PLACE_MM]
    nearest = sorted(others, key=partial(math.dist, own))[:NEIGHBOURS]
    return replace(correction, lesions_mm=tuple(nearest))


def _is_undrawn(found: Case | None, correction: Correction) -> bool:
    """Off a peak, any focus that is large enough to reach the point may be meant."""
    if not (found and correction.action == "remove" and (own := correction.point_mm)):
        return False
    foci: list[Lesion | Candidate] = [*found.lesions, *found.candidates, *found.normal_uptake]
    gaps = [(math.dist(one.peak_mm, own), one) for one in foci]
    meant = [one for gap, one in gaps if gap <= SAME_PLACE_MM] or [
        one for gap, one in gaps if gap <= REACH_MM * (1 + one.volume_ml ** (1 / 3))
    ]
    return bool(meant) and all(one.is_drawn is False for one in meant)


def _with_foci(found: Case | None, correction: Correction) -> Correction:
    if correction.action != "finish" or correction.lesions_mm is not None:
        return correction
    if found is None:
        raise InputError("The study has not been analysed yet, so it cannot have been reviewed.")
    lesions, candidates = (
        tuple(one.peak_mm for one in foci) for foci in (found.lesions, found.candidates)
    )
    return replace(correction, lesions_mm=lesions, candidates_mm=candidates)


def _with_peaks(archive: Archive, study: int, correction: Correction) -> Correction:
    """Or a split would cut what a later mask draws at some other dip, perhaps of the noise."""
    point_mm = correction.point_mm
    if not (correction.action == "split" and point_mm and study_detail(archive, study).has_volumes):
        return correction
    from casekin.segmentation.splitting import peaks_at  # These load the imaging libraries.

    return replace(correction, peaks_mm=peaks_at(point_mm, *measured_volumes(archive, study)))


def measured_volumes(archive: Archive, study: int) -> tuple[Volume, Volume]:
    """The SUV and the labels. The viewer's SUV may be too coarse to show a peak."""
    from casekin.archive.studies.volumes import load_volume

    folder, stored = stored_files(archive, study)
    suv, labels = stored.volumes["suv"], stored.volumes["view"]["labels"]
    return load_volume(folder, suv), load_volume(folder, labels)
