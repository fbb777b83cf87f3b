"""Say in a line what a case shows."""

from collections import Counter

from casekin.api.findings import Candidate, Case, Lesion, Summary
from casekin.api.sites import LUNGS
from casekin.graphs.lobes import lobe_shares, place_in

NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
HILUM_MM, HILUM_REACH = 55, 0.25  # All three lobes meet there.
CENTRAL_MM = 15
OUTSIDE = {
    "chest_wall": "in the chest wall",
    "spine": "in the spine",
    "heart": "by the heart",
    "abdomen": "in the abdomen",
    "head_and_neck": "in the head or neck",
    "brain": "in the brain",
}


def summarise(case: Case) -> Summary:
    return Summary(
        text=_in_words(case),
        lesions=len(case.lesions),
        candidates=len(case.candidates),
        tumour_volume_ml=sum(lesion.volume_ml for lesion in case.lesions),
        glycolysis_g=sum(lesion.volume_ml * lesion.suv_mean for lesion in case.lesions),
        suv_max=max((lesion.suv_max for lesion in case.lesions), default=None),
        partial=bool(case.candidates),
    )


def places_of(case: Case) -> dict[str, list[str]]:
    return {
        "lesions": [place_of(case, lesion) for lesion in case.lesions],
        "candidates": [place_of(case, focus) for focus in case.candidates],
    }


def place_of(case: Case, lesion: Lesion | Candidate) -> str:
    """Such as "right upper lung". The lobe is an estimate, so the word is not used."""
    if (organ := case.organ(lesion.site)) is None or lesion.site not in LUNGS:
        offset_mm = lesion.centroid_mm[0] - case.midline_mm
        has_side = abs(offset_mm) > CENTRAL_MM and lesion.site not in (*LUNGS, "heart")
        return lesion.site.replace("_", " ") + (", left" if offset_mm > 0 else ", right") * has_side
    _, backward, upward = place_in(organ, lesion.centroid_mm)
    is_central = abs(lesion.centroid_mm[0] - case.midline_mm) < HILUM_MM
    if is_central and max(abs(backward), abs(upward)) < HILUM_REACH:
        return lesion.site.replace("lung", "hilum").replace("_", " ")
    shares = lobe_shares(organ, lesion.centroid_mm)
    return lesion.site.replace("_", f" {max(shares, key=shares.__getitem__)} ")


def _in_words(case: Case) -> str:
    """Such as "right upper lung 14 ml, SUV 42; one mediastinal node"."""
    parts, rest = [], case.lesions
    if in_lungs := [lesion for lesion in case.lesions if lesion.site in LUNGS]:
        main = in_lungs[0]
        size, uptake = _rounded(main.volume_ml), _rounded(main.suv_max)
        parts.append(f"{place_of(case, main)} {size} ml, SUV {uptake}")
        rest = [lesion for lesion in case.lesions if lesion is not main]
    for site, count in Counter("lung" if x.site in LUNGS else x.site for x in rest).items():
        if site == "lung":
            parts.append(_counted(count, "more lung lesion"))
        elif site == "mediastinum":
            parts.append(_counted(count, "mediastinal node"))
        else:
            parts.append(f"{_counted(count, 'lesion')} {OUTSIDE.get(site, 'elsewhere')}")
    parts = parts or ["no lesions"]
    if case.candidates:
        parts.append(_counted(len(case.candidates), "unreviewed candidate"))
    return "; ".join(parts)


def _rounded(value: float) -> str:
    return f"{value:.{0 if value >= 9.95 else 1}f}"


def _counted(count: int, noun: str) -> str:
    return f"{NUMBERS[count] if count < len(NUMBERS) else count} {noun}{'s' * (count != 1)}"
