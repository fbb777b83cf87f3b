"""Choose the PET and the CT to analyse, and say why."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from pydicom import Dataset

from casekin.api.studies import Entries, SeriesChoice
from casekin.errors import InputError
from casekin.imaging.agreement import check_agreement
from casekin.imaging.frames import is_corrected, sections
from casekin.imaging.passes import group_series
from casekin.imaging.series import Series
from casekin.imaging.suv import suv_factors
from casekin.imaging.tags import dated, named, number, text, words
from casekin.imaging.trunk import trunk_mm

AXIAL_COSINE = 0.8  # Gantries tilt by at most 30 degrees.
NEARLY_AS_LONG = 0.9  # A series this long, against the longest, competes on its other merits.
REMEDIES = {"PET": "Send the corrected, axial PET.", "CT": "Send the PET's own, axial CT."}
OTHER_PAIR_MINUTES = 5
# Of a series among its rivals: what counts against it, weightiest first.
Drawbacks = Callable[[Series, list[Series]], dict[str, float]]
SHARP_KERNEL = re.compile(r"LUNG|BONE|EDGE|SHARP|DETAIL|[A-Z][5-9]\d[A-Z]?\b|^Y[A-F]$|^[DEL]$")


@dataclass(frozen=True)
class Selection:
    pet: Series | None
    ct: Series | None
    problem: str | None  # Why there is nothing to analyse.
    ct_problem: str  # Why the PET stands alone.
    has_pet: bool
    reasons: dict[str, str]

    @property
    def both(self) -> list[Series]:
        return [series for series in (self.pet, self.ct) if series]

    def choices(self, images: Sequence[Dataset]) -> list[SeriesChoice]:
        """Account for every series in the study."""
        counts = Counter(text(image, "SeriesInstanceUID") for image in images)
        samples = {text(image, "SeriesInstanceUID"): image for image in images}
        used = {series.uid for series in self.both}
        return [
            SeriesChoice(
                uid,
                text(image, "Modality"),
                text(image, "SeriesDescription"),
                counts[uid],
                uid in used,
                self.reasons.get(uid, "Not a stack of PET or CT slices."),
            )
            for uid, image in sorted(samples.items())
        ]


def choose_series(images: Sequence[Dataset], entries: Entries) -> Selection:
    everything = group_series(piece for image in images for piece in sections(image))
    pets = [series for series in everything if series.modality == "PT"]
    cts = [series for series in everything if series.modality == "CT"]
    reasons: dict[str, str] = {}
    pet = ct = problem = None
    ct_problem = ""
    try:
        with_suv = _with_suv(pets, entries)
        drawbacks = _pet_drawbacks(with_suv)
        pet = _best("PET", pets, entries.pet_series, _pet_objection, drawbacks, reasons)
        rivals = [one.tags for one in with_suv if one is not pet and _is_original(one)]
        check_agreement([pet.tags, *rivals], entries)
    except InputError as error:
        problem = str(error)
    try:
        objection, drawbacks = partial(_ct_objection, pet=pet), _ct_drawbacks(pet, pets)
        ct = _best("CT", cts, entries.ct_series, objection, drawbacks, reasons)
    except InputError as error:
        problem, ct_problem = problem or (entries.ct_series and str(error)), str(error)
    return Selection(pet, ct, problem, ct_problem, bool(pets), reasons)


def _best(
    kind: str,
    offered: list[Series],
    entered_uid: str | None,
    objection: Callable[[Series], str | None],
    drawbacks_of: Drawbacks,
    reasons: dict[str, str],
) -> Series:
    """Pick a series, and note a reason for each. A short one never stands in for a broken one."""
    if entered_uid:
        reasons |= {series.uid: "Another series was entered." for series in offered}
        offered = [series for series in offered if series.uid == entered_uid]
    if not offered:
        wanted = f"{kind} series with the entered UID" if entered_uid else f"{kind} series"
        raise InputError(f"The study has no {wanted}. Send it, and the study is analysed again.")
    objections = {series.uid: reason for series in offered if (reason := objection(series))}
    reasons |= objections
    suitable = [series for series in offered if series.uid not in objections]
    if not suitable:
        largest = max(offered, key=lambda series: len(series.slices))
        raise InputError(f"{objections[largest.uid]} {REMEDIES[kind]}")
    ranked = sorted(
        ((drawbacks_of(series, suitable) | _lateness(series), series) for series in suitable),
        key=lambda pair: ([*pair[0].values()], pair[1].uid),
    )
    least, best = ranked[0]
    for drawbacks, series in ranked[1:]:
        worse = [name for name in drawbacks if drawbacks[name] > least[name]] or ["is its equal"]
        reasons[series.uid] = series.fault or f"Beside {best.name}, it {worse[0]}."
    merit = f"The {'only' if len(ranked) == 1 else 'best'} suitable {kind} series."
    reasons[best.uid] = best.fault or ("Entered by a reviewer." if entered_uid else merit)
    if best.fault:
        raise InputError(best.fault)
    return best


def _pet_drawbacks(with_suv: list[Series]) -> Drawbacks:
    trunks: dict[str, float] = {}

    def drawbacks(series: Series, rivals: list[Series]) -> dict[str, float]:
        if not trunks and len({_place_of(one) for one in rivals}) > 1:
            trunks.update({one.uid: trunk_mm(one) for one in rivals})
        most_mm = max(trunks.values(), default=0)
        return {
            "shows less of the trunk": trunks.get(series.uid, 0) < most_mm / 2,
            **_wholeness(
                series, [one for one in rivals if trunks.get(one.uid, 0) >= most_mm / 2], None
            ),
            "gives no SUV": all(one is not series for one in with_suv),
            **_fidelity(series),
        }

    return drawbacks


def _ct_drawbacks(pet: Series | None, pets: list[Series]) -> Drawbacks:
    def drawbacks(series: Series, rivals: list[Series]) -> dict[str, float]:
        own = [one for one in rivals if not _is_anothers(one, pet, pets)] or rivals
        kernels = words(series.tags, "ConvolutionKernel")
        return {
            "was acquired with another PET": all(one is not series for one in own),
            **_wholeness(series, own, pet),
            **_fidelity(series),
            "has a sharper kernel": any(map(SHARP_KERNEL.search, kernels)),
            "is contrast-enhanced": bool(text(series.tags, "ContrastBolusAgent")),
            "matches the PET's slices less": round(abs(series.step_mm - pet.step_mm), 1)
            if pet
            else 0,
        }

    return drawbacks


def _wholeness(series: Series, rivals: list[Series], pet: Series | None) -> dict[str, float]:
    longest_mm = max(_length_mm(one, pet) for one in rivals)
    return {
        "covers less of the patient": _length_mm(series, pet) < NEARLY_AS_LONG * longest_mm,
        "is incomplete": 2 * bool(series.fault) + bool(series.shortfall),
    }


def _fidelity(series: Series) -> dict[str, float]:
    return {"is derived": not _is_original(series), "has lossy compression": series.is_lossy}


def _lateness(series: Series) -> dict[str, float]:
    return {"has a later series number": number(series.tags, "SeriesNumber") or 0}


def _place_of(series: Series) -> tuple[object, ...]:
    return text(series.tags, "FrameOfReferenceUID"), *(round(z, -2) for z in series.z_range_mm)


def _is_anothers(ct: Series, pet: Series | None, pets: list[Series]) -> bool:
    """A CT is followed at once by its PET."""

    def minutes_to(other: Series) -> float:
        first, second = _began(ct), _began(other)
        return abs((second - first).total_seconds()) / 60 if first and second else math.inf

    return pet is not None and min(map(minutes_to, pets)) + OTHER_PAIR_MINUTES < minutes_to(pet)


def _began(series: Series) -> datetime | None:
    ends = (dated(series.slices[end].tags, "Acquisition") for end in (0, -1))
    return min(filter(None, ends), default=None) or dated(series.tags, "Series")


def _with_suv(pets: list[Series], entries: Entries) -> list[Series]:
    """Those that could be chosen, and would give an SUV."""
    offered = (pet for pet in pets if entries.pet_series in (None, pet.uid))
    return [pet for pet in offered if not _pet_objection(pet) and _gives_suv(pet, entries)]


def _is_original(series: Series) -> bool:
    return "ORIGINAL" in words(series.tags, "ImageType")


def _gives_suv(pet: Series, entries: Entries) -> bool:
    try:
        suv_factors([piece.tags for piece in pet.slices], entries)
    except InputError:
        return False
    return True


def _length_mm(series: Series, pet: Series | None) -> float:
    """How much of the PET a series covers, or its own length where there is no PET."""
    (low, high), (pet_low, pet_high) = series.z_range_mm, (pet or series).z_range_mm
    return min(high, pet_high) - max(low, pet_low)


def _pet_objection(series: Series) -> str | None:
    if not is_corrected(series.tags):
        return (
            f"{series.name} is not an attenuation-corrected, calibrated image: {named('Units')} is "
            f"{text(series.tags, 'Units') or 'empty'} and {named('CorrectedImage')} is "
            f"{' '.join(words(series.tags, 'CorrectedImage')) or 'empty'}."
        )
    return _orientation_objection(series)


def _ct_objection(series: Series, pet: Series | None) -> str | None:
    frame = text(series.tags, "FrameOfReferenceUID")
    if pet and (not frame or frame != text(pet.tags, "FrameOfReferenceUID")):
        return (
            f"{series.name} and the PET are in different frames of reference, by "
            f"{named('FrameOfReferenceUID')}, so they may not line up."
        )
    if pet and _length_mm(series, pet) < 0:
        return f"{series.name} does not overlap the PET."
    return _orientation_objection(series)


def _orientation_objection(series: Series) -> str | None:
    if abs(series.normal[2]) > AXIAL_COSINE:
        return None
    return f"{series.name} is not axial, by {named('ImageOrientationPatient')}."
