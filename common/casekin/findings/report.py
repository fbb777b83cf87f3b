"""A paragraph of findings, for a reader to copy and check."""

from casekin.api.findings import Case, Lesion
from casekin.findings.summary import places_of, summarise
from casekin.wording import counted

MOST_LESIONS = 10


def paragraph(case: Case, tracer: str | None) -> str:
    summary, sentences = summarise(case), [f"{tracer} PET{'-CT' * ('no_ct' not in case.limits)}."]
    named = list(zip(case.lesions, places_of(case)["lesions"], strict=True))
    named.sort(key=lambda pair: pair[0].kind != "primary")
    sentences += [_lesion(*pair, case) for pair in named[:MOST_LESIONS]]
    if more := len(named[MOST_LESIONS:]):
        sentences.append(f"{counted(more, 'smaller lesion')} besides.")
    if named:
        totals = [f"Total volume {summary.tumour_volume_ml:.1f} ml"]
        totals += [f"TLG {summary.glycolysis_g:.0f} g"] if summary.glycolysis_g else []
        totals += [f"Dmax {summary.dmax_mm / 10:.1f} cm"] if summary.dmax_mm else []
        sentences.append(", ".join(totals) + ".")
    else:
        sentences.append(summary.text.partition(";")[0].capitalize() + ".")
    sentences += [
        f"{name.replace('_', ' ').capitalize()} SUV mean {one.suv_mean:.1f}."
        for name, one in case.references.items()
    ]
    sentences += [*case.limits.values(), *case.unheeded]
    if case.assessment in ("automatic", "begun"):
        found = "Found in part" if case.assessment == "begun" else "Found automatically"
        sentences.append(f"{found}, and not yet reviewed.")
    elif case.candidates:
        sentences.append(f"{counted(len(case.candidates), 'candidate')} not yet reviewed.")
    return " ".join(sentences)


def _lesion(lesion: Lesion, place: str, case: Case) -> str:
    measures = [f"{lesion.volume_ml:.1f} ml", f"SUV max {lesion.suv_max:.1f}"]
    if lesion.suv_peak:
        measures.append(f"SUVpeak {lesion.suv_peak:.1f}")
        measures += (
            [f"SULpeak {lesion.suv_peak * case.sul_per_suv:.1f}"] if case.sul_per_suv else []
        )
    return f"{place.capitalize()}{f' ({lesion.kind})' * bool(lesion.kind)}: {', '.join(measures)}."
