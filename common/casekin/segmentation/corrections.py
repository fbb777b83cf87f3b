"""Apply a reviewer's corrections to a copy of what was found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from casekin.api.findings import DISMISSED
from casekin.api.review import Correction, Place
from casekin.arrays import Floats, as_point
from casekin.errors import InputError
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.foci import CLICK_REACH_MM
from casekin.segmentation.lesions import Focus, Lesions
from casekin.segmentation.splitting import halves, lesser_peak_at

ABOUT_FOCI = ("remove", "confirm", "add", "threshold", "site", "primary", "split")
ROOM_MM = 10  # Around a lesion in normal uptake, so that a redraw can enlarge it.


def corrected(found: Lesions, corrections: Sequence[Correction]) -> Lesions:
    found, failed = found.copy(), list[tuple[Correction, str]]()
    last = {
        _rounded(one.point_mm): one.action
        for one in corrections
        if one.point_mm and one.action in ABOUT_FOCI
    }
    for correction in (_with_kept_neighbours(one, last) for one in corrections):
        if correction.action == "finish":
            lost = [point for point in correction.lesions_mm or () if _is_lost(found, point)]
            if lost:
                found = corrected(found, [Correction("confirm", one, exact=True) for one in lost])
            found.foci = [_as_read(one, correction) for one in found.foci]
        elif correction.action in ABOUT_FOCI:
            try:
                _apply(found, correction, point := np.array(correction.point_mm))
            except InputError as error:
                place = ", ".join(f"{mm:.0f}" for mm in point)
                failed.append((correction, f"A correction at ({place}) mm has no effect. {error}"))
    found.unheeded += [why for one, why in failed if not _is_moot(found, one, last)]
    return found


def _is_moot(found: Lesions, correction: Correction, last: Mapping[Place, str]) -> bool:
    """As a removal is that was made again, or taken back."""
    if correction.action != "remove" or not correction.point_mm:
        return False
    focus = _meant_by(found, correction)
    is_taken_back = last[_rounded(correction.point_mm)] in ("confirm", "add")
    return is_taken_back or (focus is not None and focus.verdict == "normal")


def _meant_by(found: Lesions, correction: Correction) -> Focus | None:
    """Uptake shows beyond its outline, so an addition may be on the rim of the focus it means."""
    point_mm = np.array(correction.point_mm)
    if correction.action != "add":
        return found.focus_at(point_mm, 0 if correction.exact else CLICK_REACH_MM)
    above = found.focus_at(found.uptake.uphill_from(point_mm), 0)
    is_doubted = above and (above.verdict == "candidate" or above.source == DISMISSED)
    return above if is_doubted else found.focus_at(point_mm, 0)


def _with_kept_neighbours(correction: Correction, last: Mapping[Place, str]) -> Correction:
    """A removal need not spare a neighbour that was removed too."""
    if correction.action != "remove":
        return correction
    kept = (one for one in correction.lesions_mm or () if last.get(_rounded(one)) != "remove")
    return replace(correction, lesions_mm=tuple(kept))


def _rounded(point_mm: Place) -> Place:
    return as_point(np.round(point_mm, 2))


def is_read(found: Lesions, corrections: Sequence[Correction]) -> bool:
    """Whether a reviewer has finished, and has seen all that stands now."""
    finishes = [one for one in corrections if one.action == "finish"]
    if not finishes or (seen := finishes[-1].lesions_mm) is None:
        return bool(finishes)
    return all(one.verdict == "normal" or one.is_chosen or _holds(one, seen) for one in found.foci)


def _is_lost(found: Lesions, point_mm: Place) -> bool:
    """By the detector, since a reviewer saw it as a lesion."""
    focus = found.focus_at(np.array(point_mm), 0)
    return focus is None or (focus.verdict == "normal" and focus.source != DISMISSED)


def _as_read(focus: Focus, finish: Correction) -> Focus:
    """A focus stays what the reviewer saw it as, whatever the detector says of it by now."""
    if finish.lesions_mm is None:
        return _dismissed(focus) if focus.verdict == "candidate" else focus
    if focus.verdict == "normal" or focus.is_chosen:
        return focus
    if _holds(focus, finish.lesions_mm):
        return replace(focus, verdict="lesion")
    return _dismissed(focus) if _holds(focus, finish.candidates_mm or ()) else focus


def _holds(focus: Focus, points_mm: Sequence[Place]) -> bool:
    return bool(points_mm) and bool(focus.voxels.at(np.array(points_mm)).any())


def _apply(found: Lesions, correction: Correction, point_mm: Floats) -> None:
    action, focus = correction.action, _meant_by(found, correction)
    if action == "threshold":
        if focus and focus.verdict != "normal":
            points = focus.voxels.points_mm()
            point_mm = points[found.uptake.suv.at(points).argmax()]
        _draw(found, correction, point_mm, focus)
    elif action == "add" and focus and focus.verdict == "normal":
        _add_in(found, correction, point_mm, focus)
    elif focus is None:
        if action not in ("add", "confirm"):
            raise InputError("There is no lesion there.")
        _draw(found, correction, point_mm, None)  # It stays, even if it is no longer detected.
    elif action == "remove":
        if correction.is_undrawn and focus.is_drawn:
            raise InputError("A mask has since drawn the lesion there.")
        if correction.exact and not _peaks_at(found, focus, point_mm):
            raise InputError("The focus that was removed now lies in a hotter lesion.")
        if focus.verdict != "normal" and _holds(focus, correction.lesions_mm or ()):
            raise InputError("The focus that was removed is now one with a lesion that was kept.")
        found.swap(focus, _dismissed(focus))
    elif action == "split":
        _split(found, focus, correction.peaks_mm)
    else:
        chosen = replace(focus, verdict="lesion", source=None, is_chosen=True)
        if action == "primary":
            found.foci = [
                replace(one, kind=None) if one.kind == "primary" and one is not focus else one
                for one in found.foci
            ]
            chosen = replace(chosen, kind="primary")
        found.swap(focus, replace(chosen, named_site=correction.site or focus.named_site))


def _add_in(found: Lesions, correction: Correction, point_mm: Floats, normal: Focus) -> None:
    """A node beside a kidney may have been taken for a part of it. The rest stays normal."""
    whole, suv = normal.voxels, found.uptake.suv
    if normal.source == DISMISSED or not (peaks_mm := lesser_peak_at(point_mm, whole, suv)):
        _draw(found, correction, point_mm, normal)
        return
    organ = replace(normal, voxels=halves(whole, suv, peaks_mm)[0])
    found.drop(normal)
    found.keep(organ)
    try:
        _draw(found, correction, point_mm, None)
        room = morph.placed(morph.dilated(found.foci[-1].voxels, ROOM_MM), whole.grid)
        whole = morph.joined([organ.voxels, whole.holding(whole.array & ~room)]).trimmed()
    finally:
        found.drop(organ)
        found.keep(replace(normal, voxels=whole))


def _peaks_at(found: Lesions, focus: Focus, point_mm: Floats) -> bool:
    points, suv = focus.voxels.points_mm(), found.uptake.suv
    values, is_near = suv.at(points), np.linalg.norm(points - point_mm, axis=1) <= CLICK_REACH_MM
    return bool(values[is_near].max(initial=0) == values.max())


def _draw(found: Lesions, correction: Correction, point_mm: Floats, old: Focus | None) -> None:
    """A failure leaves the old outline."""
    if old:
        found.drop(old)
    try:
        peak = found.uptake.peak_near(point_mm)
        if correction.action == "add" and found.uptake.is_on_a_flank(peak):
            raise InputError("The point lies on the rim of other uptake.")
        if correction.fraction or correction.suv:
            fraction = correction.fraction or found.fraction
            voxels = found.uptake.outline(peak, fraction, exactly=True, least_suv=correction.suv)
        else:
            voxels = found.outline(found.uptake.summit_over(peak, found.fraction))
    except InputError:
        if old:
            found.keep(old)
        raise
    first = (old.first or old.voxels) if old and old.verdict != "normal" else None
    if first:
        voxels = _with_other_parts(found, voxels, first, correction)
    new = found.outlined(voxels, "lesion")
    found.keep(replace(_heir(old or new, new), first=first))


def _with_other_parts(
    found: Lesions, drawn: Volume, first: Volume, correction: Correction
) -> Volume:
    """A higher threshold may part matted nodes. None is dropped, unless it is another's flank."""
    suv, grid = found.uptake.suv, first.grid
    level = correction.suv or (correction.fraction or 0) * suv.at(drawn.points_mm()).max()
    left = first.array & (suv.resampled(grid, nearest=True).array >= level)
    left &= ~morph.placed(drawn, grid)
    others = morph.placed(morph.union([one.voxels for one in found.foci], grid), grid)
    flanks = ndimage.binary_propagation(others, np.ones((3, 3, 3)), mask=left | others)
    return morph.joined([drawn, first.holding(left & ~flanks)])


def _split(found: Lesions, focus: Focus, peaks_mm: Sequence[Place] | None) -> None:
    parts = halves(focus.voxels, found.uptake.suv, peaks_mm)
    found.drop(focus)
    for is_hotter, part in zip((True, False), parts, strict=True):
        kind = focus.kind if is_hotter or focus.kind == "node" else None
        found.keep(replace(_heir(focus, found.outlined(part, "lesion")), kind=kind))


def _heir(old: Focus, new: Focus) -> Focus:
    """A reviewer's new outline keeps all that was said of the old one."""
    return replace(
        old, voxels=new.voxels, site=new.site, verdict="lesion", source=None, first=None,
        is_chosen=True,
    )  # fmt: skip


def _dismissed(focus: Focus) -> Focus:
    """It stays listed, so that it can be confirmed again and a second dismissal finds it."""
    return replace(focus, verdict="normal", source=focus.source or DISMISSED, is_chosen=False)
