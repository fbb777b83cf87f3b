"""Give each tracer one name, however a scanner spells it."""

import re

from pydicom import Dataset

from casekin.errors import InputError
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
OLD_SNOMED = ("99SDM", "SNM3")
NAMELESS = {"", "SOLUTION", "UNKNOWN", "OTHER", "NONE"}


def tracer_name(spelling: str) -> str | None:
    """Return the family that a spelling belongs to, or the spelling in a standard form."""
    if spelling.startswith("unnamed"):
        return spelling
    bare = re.sub(r"[\W_]", "", spelling.upper())
    family = next((name for name, pattern in FAMILIES.items() if re.search(pattern, bare)), None)
    return family or (None if bare in NAMELESS else bare[:64])


def tracer_of(tags: Dataset, entered: str | None = None) -> str:
    """An unnamed tracer is known by its nuclide alone: not all F-18 is FDG."""
    injection = item(tags, INJECTIONS)
    code = item(injection, "RadiopharmaceuticalCodeSequence")
    coded = _standard_meaning(code) or text(code, "CodeMeaning")
    spellings = coded, text(injection, "Radiopharmaceutical")
    given = tracer_name(entered or "")
    names = [given] if given else [name for one in spellings if (name := tracer_name(one))]
    half_life_s = number(injection, "RadionuclideHalfLife") or 0
    fitting = (n for n, s in HALF_LIVES_S.items() if abs(half_life_s / s - 1) < HALF_LIFE_TOLERANCE)
    nuclide, families = next(fitting, ""), sorted(FAMILIES.keys() & names)
    if len(families) > 1:
        raise InputError(f"The header names the tracer both {' and '.join(families)}. Enter it.")
    if families == ["FDG"] and nuclide not in ("F-18", ""):
        raise InputError(
            f"The tracer is given as FDG, but the decay was corrected as for {nuclide}. Enter the "
            "tracer if it is another. Otherwise reconstruct the PET for F-18, and send it again."
        )
    return next(iter(families or names), f"unnamed {nuclide}".strip())


def _standard_meaning(code: Dataset) -> str | None:
    """A code's value says what it means. Its own CodeMeaning may be in any language."""
    if not (value := text(code, "CodeValue")):
        return None
    from pydicom.sr.codedict import codes  # Slow to import.
    from pydicom.sr.coding import Code

    scheme = text(code, "CodingSchemeDesignator")
    given = Code(value, "SRT" if scheme in OLD_SNOMED else scheme, "")
    return next((str(one.meaning) for one in codes.CID4021.concepts.values() if one == given), None)
