"""Say in a line what a case shows."""

from collections import defaultdict

import numpy as np

from casekin.anatomy.placing import Places
from casekin.anatomy.sites import ELSEWHERE, SITES, lineage
from casekin.api.findings import MASK_LEFT_OUT, Case, Summary
from casekin.imaging.structures import NOT_COUNTED, NOT_READ
from casekin.wording import NUMBERS, listed

MOST_GROUPS = 4


def summarise(case: Case) -> Summary:
    uptakes = [one.volume_ml * one.suv_mean for one in case.lesions if one.suv_mean is not None]
    names = Places.of(case, case.lesions).names
    centres = np.array([one.centroid_mm for one in case.lesions])
    return Summary(
        text=_in_words(case, names),
        lesions=len(case.lesions),
        candidates=len(case.candidates),
        tumour_volume_ml=sum(lesion.volume_ml for lesion in case.lesions),
        glycolysis_g=sum(uptakes) if len(uptakes) == len(case.lesions) else None,
        suv_max=max((lesion.suv_max for lesion in case.lesions), default=None),
        partial=bool(case.candidates) or not case.is_assessed,
        assessment=case.assessment,
        quality=[*case.limits, *[MASK_LEFT_OUT] * _omits_a_mask(case)],
        dmax_mm=float(np.linalg.norm(centres[:, None] - centres, axis=2).max())
        if len(names) > 1
        else None,
        sites=sorted({site for name in names for site in lineage(name)}),
        seen=case.seen,
    )


def places_of(case: Case) -> dict[str, list[str]]:
    """Such as "right upper lung". The lobe is an estimate, so the word is not used."""
    return {
        kind: [_place(case, name) for name in Places.of(case, getattr(case, kind)).names]
        for kind in ("lesions", "candidates", "normal_uptake")
    }


def _place(case: Case, name: str) -> str:
    return name.replace("_", " ") if case.organs else "not placed"


def _in_words(case: Case, names: list[str]) -> str:
    """Such as "right upper lung 14 ml, SUV 42; one mediastinal node". The largest comes first."""
    parts = [_negative(case)]
    if case.lesions:
        main, (first, *others) = case.lesions[0], names
        size, uptake = _rounded(main.volume_ml), _rounded(main.suv_max)
        parts = [f"{_place(case, first)} {size} ml, SUV {uptake}"]
        groups = defaultdict(list)
        for name in others:
            groups[_kind(name)].append(name)
        unnamed = groups.pop(ELSEWHERE, [])
        parts += [_group(*one, _kind(first)) for one in list(groups.items())[:MOST_GROUPS]]
        if count := len(unnamed) + sum(map(len, list(groups.values())[MOST_GROUPS:])):
            parts.append(_counted(count, "more lesion"))
    if case.candidates:
        parts.append(_counted(len(case.candidates), "unreviewed candidate"))
    return "; ".join(parts + ["part of a mask left out"] * _omits_a_mask(case))


def _omits_a_mask(case: Case) -> bool:
    return NOT_COUNTED in case.unheeded or NOT_READ in case.unheeded


def _negative(case: Case) -> str:
    """No detector finds everything, so only a reviewer or a mask makes a scan clear."""
    if not case.is_assessed:
        return "not assessed"
    seen = case.seen if len(case.seen) < 3 else [f"{case.seen[0]} to {case.seen[-1]}"]
    where = listed(seen) or "in a short scan" * ("partial" in case.limits)
    if case.assessment != "automatic":
        return "no lesions" + f" ({where})" * ("partial" in case.limits)
    return "none found automatically" + f" ({where})" * bool(where)


def _kind(name: str) -> str:
    """The site, without its side or its level."""
    if name.endswith("hilum"):
        return name
    unsided = [one for one in lineage(name) if one not in SITES or SITES[one].side == "central"]
    return "spine" if "spine" in unsided else unsided[0]


def _group(kind: str, names: list[str], main_kind: str) -> str:
    more = "more " * (kind == main_kind)
    if noun := {"lung": "lung lesion", "mediastinum": "mediastinal node"}.get(kind):
        return _counted(len(names), more + noun)
    where = names[0] if len(set(names)) == 1 and kind != "spine" else kind
    article = "the " * (kind != "bone")
    return f"{_counted(len(names), more + 'lesion')} in {article}{SITES[where].words}"


def _rounded(value: float) -> str:
    return f"{value:.{0 if value >= 9.95 else 1}f}"


def _counted(count: int, noun: str) -> str:
    return f"{NUMBERS[count] if count < len(NUMBERS) else count} {noun}{'s' * (count != 1)}"
