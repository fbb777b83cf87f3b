"""What a structure's name means. One that is not understood replaces nothing."""

import re

ROLES = ("lesion", "right_lung", "left_lung", "lung", "mediastinum", "brain")
LESION = (
    r"\b(i?gtv[a-z]{0,2}|mtv|tumou?rs?|lesions?|mass|nodules?|nodes?|neoplasm|cancer|carcinoma"
    r"|mets?|metastas[ie]s)\b"
)
# Planning makes these from a tumour: with a margin, or taken out of an organ.
DERIVED = (
    r"\b(ptv|ctv|itv|prv|o?edema|ring|bed|elective|margin|exp\w*)\b|gtv.*\b[mc]m\b|\+ *(;|$)"
    r"|\b(minus|excl\w*|w/o|without)\b|\bsub +(i?gtv|tumou?r|lesion)|\blungs *[-\N{EN DASH}]"
    r"|(\bno|(?<!\bpet)(?<!\bct)[-\N{EN DASH}]) *i?gtv"
)
# Healthy nodes are outlined too: the heart's, and whole levels of lymph nodes (as LN_ in TG-263).
NORMAL_NODES = r"(?!.*gtv)(?=.*\bnodes?\b).*\b(av|sa|sinoatrial|atrioventricular|levels?)\b"
ORGANS = {"lung": "lung", "lungs": "lung", "mediastinum": "mediastinum", "brain": "brain"}
SIDES = {"right": "right", "rt": "right", "r": "right", "left": "left", "lt": "left", "l": "left"}
# Any other word beside an organ may make it a part of that organ.
IDLE_WORDS = {
    "and", "both", "bilateral", "bilat", "combined", "total", "tot", "whole", "entire", "all",
    "parenchyma", "tissue", "organ", "anatomical", "structure", "oar", "segment", "seg", "label",
    "mask", "roi", "auto",
}  # fmt: skip


def role_of(name: str) -> str | None:
    """One of ROLES. "lung" is both lungs."""
    spaced = re.sub(r"[_\d]|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if re.search(DERIVED, spaced) or re.match(NORMAL_NODES, spaced):
        return None
    if re.search(LESION, spaced):
        return "lesion"
    words = set(re.findall(r"\w+", spaced)) - IDLE_WORDS
    organs = {ORGANS.get(word) for word in words - SIDES.keys()}
    sides = {SIDES[word] for word in words & SIDES.keys()}
    if len(sides) == 1:
        return f"{sides.pop()}_lung" if organs == {"lung"} else None
    return organs.pop() if len(organs) == 1 else None
