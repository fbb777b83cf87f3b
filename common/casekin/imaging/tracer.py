"""Give each tracer one name, however a scanner spells it."""

import re

from pydicom import Dataset

from casekin.imaging.tags import INJECTIONS, item, number, text

HALF_LIVES_S = {
    "F-18": 6586, "Ga-68": 4060, "C-11": 1222, "N-13": 598, "O-15": 122, "Rb-82": 76,
    "Cu-64": 45_724, "Zr-89": 282_280, "I-124": 360_800,
}  # fmt: skip
HALF_LIFE_TOLERANCE = 0.03
# Patterns over a name with its case, spaces and punctuation removed.
FAMILIES = {
    "FDG": "FDG|DE[SZ]?OXY.*GLU",
    "PSMA": "PSMA|DCFPYL|PIFLUFOLASTAT|GOZETOTIDE|FLOTUFOLASTAT",
    "SSTR": "DOTA(TATE|TOC|NOC)|EDOTREOTIDE|OXODOTREOTIDE",
    "FAPI": "FAPI",
    "choline": "CHOLIN",
    "fluoride": "^(F18|18F)?NAF|SODIUMFLUORIDE",
}
NAMELESS = {"", "SOLUTION", "UNKNOWN", "OTHER", "NONE"}


def tracer_name(spelling: str) -> str | None:
    """Return the family that a spelling belongs to, or the spelling in a standard form."""
    if spelling.startswith("unnamed"):
        return spelling
    bare = re.sub(r"[\W_]", "", spelling.upper())
    family = next((name for name, pattern in FAMILIES.items() if re.search(pattern, bare)), None)
    return family or (None if bare in NAMELESS else bare[:64])


def tracer_of(tags: Dataset) -> str:
    """An unnamed tracer is known by its nuclide alone: not all F-18 is FDG."""
    injection = item(tags, INJECTIONS)
    code = item(injection, "RadiopharmaceuticalCodeSequence")
    spellings = text(code, "CodeMeaning"), text(injection, "Radiopharmaceutical")
    names = [name for spelling in spellings if (name := tracer_name(spelling))]
    if names:
        return min(names, key=lambda name: name not in FAMILIES)
    half_life_s = number(injection, "RadionuclideHalfLife") or 0
    for nuclide, known_s in HALF_LIVES_S.items():
        if abs(half_life_s / known_s - 1) < HALF_LIFE_TOLERANCE:
            return f"unnamed {nuclide}"
    return "unnamed"
