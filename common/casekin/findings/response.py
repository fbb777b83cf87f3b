"""The response that two FDG scans imply, for a reader to confirm.

PERCIST 1.0 is after Wahl et al. 2009 and O, Lodge and Wahl 2016, and Deauville's scale after the
Lugano classification of 2014.
"""

from casekin.api.changes import Criteria, LesionChange
from casekin.api.findings import Case
from casekin.api.review import Category
from casekin.wording import counted

SHARE, UNITS = 0.3, 0.8  # A change of SULpeak counts if it reaches both.
LIVER_SHARE, LIVER_UNITS, UPTAKE_MINUTES = 0.2, 0.3, 15  # By which two scans may differ.
MARKEDLY = 2  # Times the liver.


def percist(earlier: Case, later: Case, changes: list[LesionChange]) -> Criteria:
    scales = [case.sul_per_suv for case in (earlier, later)]
    livers = [case.references.get("liver") for case in (earlier, later)]
    peaks = [_hottest(changes, scan, "suv_peak") for scan in ("earlier", "later")]
    least = 1.5 * livers[0].suv_mean + 2 * livers[0].suv_sd if livers[0] else None
    first, last = (_times(*pair) for pair in zip(peaks, scales, strict=True))
    means = [one.suv_mean if one else None for one in livers]
    liver = [_times(*pair) for pair in zip(means, scales, strict=True)]
    minutes = earlier.uptake_minutes, later.uptake_minutes
    inputs = {
        "SULpeak of the hottest lesion": (first, last),
        "Least measurable SULpeak": (_times(least, scales[0]), None),
        "Liver SUL": (liver[0], liver[1]),
        "Uptake time, min": minutes,
    }
    withheld = _doubts(earlier, later, changes, "sul", "liver", "uptake_time")
    if (
        liver[0]
        and liver[1]
        and abs(liver[0] - liver[1]) > min(LIVER_UNITS, LIVER_SHARE * max(liver[0], liver[1]))
    ):
        withheld.append(f"The livers differ by over {LIVER_UNITS} SUL or {LIVER_SHARE:.0%}.")
    if minutes[0] and minutes[1] and abs(minutes[0] - minutes[1]) > UPTAKE_MINUTES:
        withheld.append(f"The uptake times differ by over {UPTAKE_MINUTES} minutes.")
    if least and (peaks[0] or 0) < least:
        withheld.append("No lesion of the earlier scan is hot enough to be measurable.")
    if withheld or first is None:
        return Criteria(inputs, None, withheld)
    step = (last or 0) - first
    category: Category = "stable"
    if any(one.change == "new" for one in changes) or step >= max(UNITS, SHARE * first):
        category = "progressive"
    elif all(one.change == "resolved" for one in changes):
        category = "complete"
    elif -step >= max(UNITS, SHARE * first):
        category = "partial"
    return Criteria(inputs, category, [])


def deauville(earlier: Case, later: Case, changes: list[LesionChange]) -> Criteria:
    first, last = (_hottest(changes, scan, "suv_max") for scan in ("earlier", "later"))
    tops = {
        name: [
            one.suv_max if (one := case.references.get(name)) else None for case in (earlier, later)
        ]
        for name in ("blood_pool", "liver")
    }
    inputs = {"SUV max of the hottest lesion": (first, last)} | {
        f"SUV max of the {name.replace('_', ' ')}": (own[0], own[1]) for name, own in tops.items()
    }
    withheld = _doubts(earlier, later, changes) + _lacks(later, "later", "liver", "blood_pool")
    blood, liver = tops["blood_pool"][1], tops["liver"][1]
    if withheld or not (blood and liver):
        return Criteria(inputs, None, withheld)
    is_new = any(one.change == "new" for one in changes)
    score = (
        1
        if last is None
        else 2 + sum(last > bar for bar in (min(blood, liver), liver, MARKEDLY * liver))
    )
    if is_new:
        return Criteria(inputs, "progressive", [], score=5)
    if score <= 3 or not (first and last):
        return Criteria(inputs, "complete", [], score)
    # Lugano leaves "reduced" and "increased" to the eye. PERCIST's share stands in for it.
    trend = (last > (1 + SHARE) * first) - (last < (1 - SHARE) * first)
    if any((one.suv_change or 0) > SHARE and (one.later.suv_max or 0) > liver for one in changes):
        trend = 1  # One lesion is enough, whatever the hottest does.
    categories: dict[int, Category] = {-1: "partial", 0: "stable", 1: "progressive"}
    return Criteria(inputs, categories[trend], [], score)


def caveats(earlier: Case, later: Case, changes: list[LesionChange]) -> list[str]:
    """Whatever the tracer."""
    told = []
    if count := sum(one.change == "not_comparable" for one in changes):
        told.append(f"No total includes the {counted(count, 'lesion')} that cannot be compared.")
    for name, case in (("earlier", earlier), ("later", later)):
        if not case.is_assessed:
            told.append(f"The {name} scan was not assessed.")
        elif count := len(case.candidates):
            told.append(f"The {name} scan has {counted(count, 'unreviewed candidate')} besides.")
        told += [
            f"In the {name} scan: {limit}" for limit in (*case.limits.values(), *case.unheeded)
        ]
    return told


def _hottest(changes: list[LesionChange], scan: str, measure: str) -> float | None:
    absent = "new" if scan == "earlier" else "resolved"
    values = (getattr(getattr(one, scan), measure) for one in changes if one.change != absent)
    return max(filter(None, values), default=None)


def _times(value: float | None, scale: float | None) -> float | None:
    return value * scale if value and scale else None


def _doubts(earlier: Case, later: Case, changes: list[LesionChange], *needs: str) -> list[str]:
    doubts = []
    for name, case in (("earlier", earlier), ("later", later)):
        doubts += [f"The {name} scan was not assessed."] * (not case.is_assessed)
        doubts += [f"The {name} scan is clipped."] * ("clipped" in case.limits)
        doubts += _lacks(case, name, *needs)
    if "implausible_liver" in later.limits:  # Its sphere may lie in a mass.
        doubts.append("The later scan's liver has an unusual SUV. Check where its sphere lies.")
    if later.candidates:
        doubts.append("The later scan has unreviewed candidates, which may be new lesions.")
    if not changes:
        doubts.append("Neither scan has a lesion.")
    if any(one.change == "not_comparable" for one in changes):
        doubts.append("Not every lesion can be compared.")
    return doubts


def _lacks(case: Case, name: str, *needs: str) -> list[str]:
    has = {"sul": case.sul_per_suv, "uptake_time": case.uptake_minutes} | case.references
    return [
        f"In the {name} scan: {case.lacks.get(need, f'no {need} was measured.'.replace('_', ' '))}"
        for need in needs
        if not has.get(need)
    ]
