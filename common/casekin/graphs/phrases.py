"""What a sketch says of each lesion, and how that is read from words."""

import itertools
import math
import re

from casekin.anatomy.sites import SITES, Side, lineage
from casekin.api.findings import MAX_LESIONS
from casekin.api.sketches import SketchedLesion
from casekin.errors import InputError
from casekin.wording import NUMBERS

EXAMPLE = "30 ml at SUV 12 in the right upper lung, and one node"
NUMBER = r"(\d*\.?\d+)"
PLACES = {"hilum": "hilum", "hilar": "hilum"} | {
    words.replace(" and ", " & "): site.name
    for site in SITES.values()
    for words in (site.words, *site.aliases)
    if site.side == "central" and site.name != "lung"
}
PHRASES = {
    "volume": rf"{NUMBER} ?(?:ml|cc|cm3)\b",
    "diameter": rf"{NUMBER} ?(mm|cm)\b",
    "suv": rf"\bsuv ?(?:max)? ?(?:of|=|:)? ?{NUMBER}",
    "count": rf"^ *(\d+|{'|'.join(NUMBERS)})(?= +[\w.])",  # Elsewhere, it may be "rib 4".
    "side": r"\b(right|left|ipsilateral|contralateral)\b",
    "place": rf"\b({'|'.join(sorted(PLACES, key=len, reverse=True))})s?\b",
    "level": r"\b(upper|middle|lower)\b",
    "node": r"\b(node|nodal|lymph(?:node|aden|atic|\b))\w*",
}
FILLERS = (
    r"\b(an?|at|in|of|the|with|on|sided?|(lung|lobe|lesion|tumou?r|nodule|met)s?|mass|primary"
    r"|metastas[ie]s|cancer|pulmonary)\b"
)
# An SUV or a bare size after a comma, or after "with", continues the same lesion.
BARE_SIZE = r"[\d.]+ ?(?:ml|cc|cm3|mm|cm) *(?:[,;.]|$|and\b|(?:at )?suv[^a-z]*(?:[,;]|$))"
NOUN = r"\b(?:nod|lymph|lesion|tumou?r|met|mass|primary|cancer)"
BARE_SUV = rf"(?:an? )?suv(?!\D*[\d.]+ +(?:(?!and|with|plus)[a-z]+ +){{0,3}}{NOUN})"
BETWEEN_LESIONS = (
    r"[;+]| / |(?<!head )&|\band\b|\bplus\b"
    rf"|(?:,|\.(?=\s)|\bwith\b)(?! *(?:{BARE_SUV}|{BARE_SIZE}))"
)
OF_THE_CHEST = ("upper", "middle", "lower", "hilum", "mediastinum")  # Whose nodes need no place.
WITH_NODES = {"hilum"} | {
    one for site in SITES.values() if site.holds_nodes for one in lineage(site.name)
}
BESIDE_NODES = r"/|cancer|primary|tumou?r"
NEGATED = r"[-\N{EN DASH}\N{MINUS SIGN}](\)|[ .]*$)"
BARE_LEVEL = r" *(right |left )?(upper|middle|lower) *"  # As in "upper and lower neck".
LOBE_LETTERS = {"r": "right", "l": "left"}, {"u": "upper", "m": "middle", "l": "lower"}
OPPOSITE: dict[Side, Side] = {"right": "left", "left": "right", "central": "central"}
Found = dict[str, re.Match[str]]


def parse_sketch(text: str) -> list[SketchedLesion]:
    if not text.strip():
        raise InputError("The sketch is empty.")
    text = re.sub(r"(\d),(\d{1,2})(?!\d)", r"\1.\2", text.lower())
    text = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", text).replace("head and neck", "head & neck")
    text = re.sub(r"\b([rl])([uml])l\b", _spelled_out, text)
    lesions: list[SketchedLesion] = []
    clauses = [clause for clause in re.split(BETWEEN_LESIONS, text) if clause.strip(" .")]
    masses = [
        one for one in clauses if not re.search(rf"{PHRASES['node']}|^ *no |lateral|\bmet", one)
    ]
    primary = next((one for one in clauses if "primary" in one), masses and masses[0])
    sides = set(re.findall(r"\b(?:right|left)\b", " ".join(masses)))
    if len(sides) > 1 and "lateral" in text and "primary" not in text:
        raise InputError('The sketch has lesions on both sides. Call one of them "primary".')
    main = _lesions(primary, None)[:1] if primary else []
    for before, clause in itertools.pairwise(["", *clauses]):
        is_counted = {"count", "volume", "diameter"} & _phrases(clause).keys()
        if before.split()[:1] == ["no"] and not is_counted:
            raise InputError(f'Begin "{clause.strip()}" with "no" too, or with a number.')
        if _may_share_side(before, clause):
            raise InputError(f'Say right or left in "{clause.strip()}", or put it first.')
        if before != primary and _may_lie_in(before, clause):
            raise InputError(f'Say where "{clause.strip()}" lies, such as "left axillary nodes".')
        if _may_be_one(before, clause):
            raise InputError(f'Say what "{before.strip()}" is, such as "right upper lung".')
        lesions += _lesions(clause, next(iter(main or lesions), None))
        if len(lesions) > MAX_LESIONS:
            raise InputError(f"A sketch holds at most {MAX_LESIONS} lesions.")
    return lesions


def _may_lie_in(before: str, clause: str) -> bool:
    """Whether nodes without a place of their own may have that of the clause before."""
    is_bare = re.search(PHRASES["node"], clause) and not re.search(
        rf"{PHRASES['place']}|^ *no ", clause
    )
    return bool(is_bare and re.search(PHRASES["place"], before) and not re.match(" *no ", before))


def _may_share_side(before: str, clause: str) -> bool:
    """As in "left axillary and supraclavicular nodes"."""
    place = re.match(rf" *{PHRASES['place']}", clause)
    is_paired = place and f"left_{PLACES[place[1]]}" in SITES
    is_open = re.search(rf"{PHRASES['side']}.* {PHRASES['place']} *$", before)
    return bool(is_paired and is_open and not re.search(PHRASES["side"], clause))


def _may_be_one(before: str, clause: str) -> bool:
    """Whether a clause without a place of its own may borrow that of the next."""
    if re.search(rf"{PHRASES['place']}|lung|lobe", before):
        return False
    if not re.search(rf"{PHRASES['place']}|node", clause):
        return False
    alike = (  # As in "the right and left neck".
        re.search(rf"{PHRASES[kind]} *$", before) and re.match(rf" *(the )?{PHRASES[kind]}", clause)
        for kind in ("side", "level")
    )
    places = [PLACES[name] for name in re.findall(PHRASES["place"], clause)]
    may_hold_it = any(one == "hilum" or SITES[one].holds_nodes for one in places)
    is_its_place = "node" in before and may_hold_it and not re.search(NOUN, clause)
    return bool(re.fullmatch(BARE_LEVEL, before) or any(alike) or is_its_place)


def _spelled_out(lobe: re.Match[str]) -> str:
    sides, levels = LOBE_LETTERS
    return f"{sides[lobe[1]]} {levels[lobe[2]]} lobe"


def _lesions(clause: str, main: SketchedLesion | None) -> list[SketchedLesion]:
    found = _phrases(clause)
    word = {name: match[1] for name, match in found.items()}
    count = word.get("count", "one")
    places = {PLACES[name] for name in re.findall(PHRASES["place"], clause)}
    if "node" in word and not places and (main is None or main.place in OF_THE_CHEST):
        places = {"mediastinum"}
    if re.search(r"\bcervical\b(?! spine)", clause) and "node" not in word:
        raise InputError(f'"{clause.strip()}" may be in the neck or the cervix. Name another site.')
    in_lung = bool(re.search(r"\b(lung|lobe|pulmonary)", clause))
    if re.search(NEGATED, clause):
        raise InputError(f'"{clause.strip()}" may mean that there is none. Begin it with "no".')
    with_nodes = "node" in word and (places - WITH_NODES or re.search(BESIDE_NODES, clause))
    if len(places) + in_lung > 1 or with_nodes:
        raise InputError(f'"{clause.strip()}" may be several lesions. Part them with "and".')
    if count == "no":
        if found.keys() & {"volume", "diameter", "suv"}:
            raise InputError(f'"{clause.strip()}" has a size or an SUV. Put that with its lesion.')
        return []
    if not (place := next(iter(places), None if "node" in word else word.get("level"))):
        raise InputError(f'Say where "{clause.strip()}" lies, such as "right upper lung".')
    primary_side = main.side if main else "central"
    if word.get("side", "").endswith("lateral") and primary_side == "central":
        raise InputError(f'Say right or left in "{clause.strip()}", as the primary has no side.')
    sides: dict[str, Side] = {
        "right": "right",
        "left": "left",
        "ipsilateral": primary_side,
        "contralateral": OPPOSITE[primary_side],
    }
    lesion = SketchedLesion(
        place,
        sides[word["side"]] if "side" in word else "central",
        _volume_ml(found),
        float(word["suv"]) if "suv" in word else None,
    )
    return [lesion] * min(MAX_LESIONS + 1, NUMBERS.index(count) if count in NUMBERS else int(count))


def _phrases(clause: str) -> Found:
    """No word may be left over, since it might have changed the meaning."""
    found = {}
    for name, pattern in PHRASES.items():
        if match := re.search(pattern, clause):
            found[name] = match
            clause = re.sub(pattern, " ", clause, count=0 if name in ("place", "node") else 1)
    if unknown := re.findall(r"\w+", re.sub(FILLERS, " ", clause)):
        raise InputError(f'"{unknown[0]}" in the sketch is not understood. Try: "{EXAMPLE}".')
    return found


def _volume_ml(found: Found) -> float | None:
    if volume := found.get("volume"):
        return float(volume[1])
    if diameter := found.get("diameter"):
        diameter_cm = float(diameter[1]) / (10 if diameter[2] == "mm" else 1)
        return math.pi / 6 * diameter_cm**3
    return None
