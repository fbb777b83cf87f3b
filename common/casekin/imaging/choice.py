"""Choose the PET and the CT to analyse, and say why."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydicom import Dataset

from casekin.api.studies import Entries, SeriesChoice
from casekin.errors import InputError
from casekin.imaging.agreement import check_agreement
from casekin.imaging.frames import is_corrected, sections
from casekin.imaging.series import Series, group_series
from casekin.imaging.suv import suv_factors
from casekin.imaging.tags import named, number, text, words

AXIAL_COSINE = 0.8  # Gantries tilt by at most 30 degrees.
NEARLY_AS_LONG = 0.9  # A series this long, against the longest, competes on its other merits.
REMEDIES = {"PET": "Send the corrected, axial PET.", "CT": "Send the PET's own, axial CT."}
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
        pet = _best("PET", pets, entries.pet_series, _pet_objection, None, reasons, with_suv)
        rivals = [one.tags for one in with_suv if one is not pet and _is_original(one)]
        check_agreement([pet.tags, *rivals], entries)
    except InputError as error:
        problem = str(error)
    try:
        ct = _best("CT", cts, entries.ct_series, lambda s: _ct_objection(s, pet), pet, reasons)
    except InputError as error:
        problem, ct_problem = problem or (entries.ct_series and str(error)), str(error)
    return Selection(pet, ct, problem, ct_problem, bool(pets), reasons)


def _best(
    kind: str,
    offered: list[Series],
    entered_uid: str | None,
    objection: Callable[[Series], str | None],
    pet: Series | None,
    reasons: dict[str, str],
    with_suv: Sequence[Series] = (),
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
    longest = max(_length_mm(series, pet) for series in suitable)
    ranked = sorted(
        ((_drawbacks(series, pet, longest, with_suv), series) for series in suitable),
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


def _drawbacks(
    series: Series, pet: Series | None, longest_mm: float, with_suv: Sequence[Series]
) -> dict[str, float]:
    """What counts against a series, weightiest first."""
    tags = series.tags
    return {
        "covers less of the patient": _length_mm(series, pet) < NEARLY_AS_LONG * longest_mm,
        "is incomplete": series.fault is not None,
        "gives no SUV": all(one is not series for one in with_suv),
        "is derived": not _is_original(series),
        "has lossy compression": series.is_lossy,
        "has a sharper kernel": any(map(SHARP_KERNEL.search, words(tags, "ConvolutionKernel"))),
        "is contrast-enhanced": bool(text(tags, "ContrastBolusAgent")),
        "matches the PET's slices less": round(abs(series.step_mm - pet.step_mm), 1) if pet else 0,
        "has a later series number": number(tags, "SeriesNumber") or 0,
    }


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
