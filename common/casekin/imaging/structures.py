"""What a structure's name means. One that is not understood replaces nothing."""

import re
from typing import Literal

from casekin.anatomy.organs import ORGANS, PAIRS

ROLES = ("lesion", *PAIRS, *ORGANS)
DOUBTFUL = "doubtful"  # It may be a tumour, and is read only to see whether a lesion covers it.
TUMOUR = (
    r"(i?gtv[a-z]{0,2}|t?mtv|tumou?rs?|lesions?|mass|nodules?|neoplasm|cancer|carcinoma|mets?"
    r"|metastas[ie]s)\b"
)
DASH = r"[-\N{EN DASH}]"
# Planning makes these from a tumour: with a margin, or taken out of an organ.
MARGIN = r"(?i)(gtv\D*|tumou?r|lesion)[ _]*\+[ _]*\d"
SURE_MARGIN = (
    r"(?i)(gtv\D*|tumou?r|lesion)[ _]*\+([ _]*[\d.,]+ ?[mc]m|[\d.,]+(?![a-z\d]))"
    r"(?![ _]*(ln|lymph|node|met|lesion))"
)
SURELY_DERIVED = (
    r"\b(([hi]r)?[pci]tv[a-z]*|prv|minus)\b|gtv.*\b(ring|shell|marg(in)?|plus)\W*$"
    rf"|(minus|sub|\b(lungs|lung [lr]|liver|brain|body) *{DASH}) *i?gtv"
)
DERIVED = (
    rf"{SURELY_DERIVED}|\b(ring|shell|margin|plus|o?edema|elective|exp[nd]?|expan(?!sile)\w*)\b"
    rf"|(gtv|resection) *cavity|\blungs *{DASH}"
    r"|^(?!.*(recurrence|\b(lesions?|mets?|metastas[ie]s|nodules?)\b(?! +bed))).*\bbed\b"
    r"|(gtv.*\b|\+[ .,]*)[mc]m\b|(?<!psma)(?<!fdg)(?<!pet)\+[ .,]*(;|$)"
    rf"|\b(excl\w*|w/o|without)\b|\b(sub|not?|wo|ex|less) +{TUMOUR}"
    rf"|\bnon[- ]*{TUMOUR}|{TUMOUR}[- ]*free"
    rf"|^((whole|total) +)?(liver|brain) *{DASH} *tumou?rs?(;|$)"
    rf"|\b(normal|healthy|perfused)[a-z ]*{DASH} *{TUMOUR}"
    rf"|(\bno|^(?!(mri?|psma|fdg| d|l|r) *- *i?gtv).*(?<!\bpet)(?<!\bct){DASH}) *i?gtv"
)
# Readers measure these to compare a tumour with, and "mass" is also a weight.
COMPARED = (
    r"\b(background|bkg)\b|\b(tumou?r|lesion) +bg\b|\bto[- ]+normal"
    r"|^((lean|total|skeletal) +)?(muscle|fat|body|lv) +mass *(;|$)"
)
# Healthy nodes are outlined too: the heart's, and whole levels of lymph nodes.
NORMAL_NODES = r"\b(av|sa|sinoatrial|atrioventricular|levels?)\b"
# In TG-263, a tilde marks a part, and a leading z or underscore a helper for planning.
NOT_WHOLE = r"~|^_|^z[A-Z_]|(?i:gtv_?sb)"
STANDARD_LEVEL = r"(?i)lns?[_-][a-z]"  # As AAPM TG-263 names them.
NOT_COUNTED = "A structure of the mask may be a tumour by its name, but is not counted."
NOT_READ = "A mask that came with the scan could not be used."
ORGAN_WORDS = {word: pair for pair in PAIRS for word in (pair, f"{pair}s")} | {
    word: name for name, organ in ORGANS.items() for word in (name, *organ.aliases)
}
SIDES = {"right": "right", "rt": "right", "r": "right", "left": "left", "lt": "left", "l": "left"}
# These name a tumour only beside such words, since a bronchus or a boost can be primary too.
PLAIN_TUMOURS = {"primary", "recurrence"}
BESIDE_THEM = {"suv", "max", "pet", "local", "lung", "prostate", "bed"}
# Any other word beside an organ may make it a part of that organ.
IDLE_WORDS = {
    "and", "both", "bilateral", "bilat", "combined", "total", "tot", "whole", "entire", "all",
    "parenchyma", "tissue", "organ", "anatomical", "structure", "oar", "segment", "seg", "label",
    "mask", "roi", "auto", "glands",
}  # fmt: skip


def role_of(name: str) -> str | None:
    """One of ROLES. "lung" is both lungs, and "kidney" both kidneys."""
    if re.search(NOT_WHOLE, name) or re.search(MARGIN, name):
        return None
    spaced = _spaced(name)
    if re.search(DERIVED, spaced) or re.search(COMPARED, spaced):
        return None
    is_normal = re.search(NORMAL_NODES, spaced) or re.match(STANDARD_LEVEL, name)
    is_node = re.search(r"\b((lymph)?nodes?|ln)\b", spaced) and not is_normal
    words = set(re.findall(r"\w+", spaced)) - IDLE_WORDS
    is_plain = words & PLAIN_TUMOURS and words <= {*PLAIN_TUMOURS, *BESIDE_THEM, *SIDES}
    if is_node or is_plain or re.search(rf"\b{TUMOUR}", spaced):
        return "lesion"
    organs = {ORGAN_WORDS.get(word) for word in words - SIDES.keys()}
    sides = {SIDES[word] for word in words & SIDES.keys()}
    if len(sides) == 1:
        return (
            f"{sides.pop()}_{organs.pop()}" if len(organs) == 1 and organs <= PAIRS.keys() else None
        )
    return organs.pop() if len(organs) == 1 else None


def reading_of(name: str) -> str | None:
    """Its role, or DOUBTFUL."""
    return role_of(name) or (DOUBTFUL if may_be_tumour(name) else None)


def may_be_tumour(name: str) -> bool:
    """Of a name that has no role."""
    spaced = _spaced(name)
    stems = r"gtv|tumou?r|lesion|metasta|primary|recurren|lymph|\bnod(e|al)|\bln\b|[a-z]oma\b"
    if (
        re.search(SURE_MARGIN, name)
        or re.match(STANDARD_LEVEL, name)
        or re.search(SURELY_DERIVED, spaced)
    ):
        return False
    return bool(re.search(rf"{stems}|\b{TUMOUR}", spaced))


def kind_of(name: str | None) -> Literal["primary", "node"] | None:
    """What a lesion's name says of it."""
    name = re.sub(r"(?i)[_ -]t\d+", "", name or "")  # A vertebra, or a numbered tumour.
    spaced = _spaced(name)
    if re.search(r"gtv *[pt] *[+&/ ] *l?n\b", spaced):  # Both together.
        return None
    is_primary = re.search(r"\b(i?gtv[ -]?[pt]|prim(ary)?)\b", spaced)
    is_node = re.search(r"\b(i?gtv[ -]?l?n|(lymph)?nodes?|nodal|ln)\b", spaced)
    return None if bool(is_primary) == bool(is_node) else "primary" if is_primary else "node"


def _spaced(name: str) -> str:
    return re.sub(r"[_\d]|(?<=[a-z])(?=[A-Z])|(?i:(?<=gtv)(?=[a-z]{3}))", " ", name).lower()
