"""A query without images: lesions placed in the reference adult."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from casekin.arrays import Point
from casekin.errors import InputError
from casekin.graphs.case import Case, Lesion
from casekin.graphs.reference import REFERENCE_ADULT
from casekin.graphs.summary import NUMBERS
from casekin.segmentation.sites import MAX_LESIONS

Place = Literal["upper", "middle", "lower", "mediastinum", "chest_wall", "spine"]
Side = Literal["right", "left", "central"]

# The middle of each place on the reference adult's left side.
CENTRES_MM: dict[Place, Point] = {
    "upper": (66, -5, 172),
    "middle": (78, -42, 98),
    "lower": (70, 48, 95),
    "mediastinum": (18, 0, 160),
    "chest_wall": (135, 20, 130),
    "spine": (0, 55, 130),
}
# What a sketch leaves unsaid is typical of the place. The answer shows the values used.
TYPICAL_LUNG, TYPICAL_OTHER = (20.0, 10.0), (3.0, 7.0)
TYPICAL_SPHERICITY = 0.78
NUMBER = r"(\d+(?:\.\d+)?)"
PHRASES = {
    "volume": rf"{NUMBER} ?(?:ml|cc|cm3)\b",
    "diameter": rf"{NUMBER} ?(mm|cm)\b",
    "suv": rf"\bsuv ?(?:max)? ?(?:of|=|:)? ?{NUMBER}",
    "count": rf"\b(\d+|{'|'.join(NUMBERS)})\b",
    "side": r"\b(right|left|ipsilateral|contralateral)\b",
    "level": r"\b(upper|middle|lower)\b",
    "place": r"\b(mediastin|node|lymph|rib|chest wall|spin|vertebra)\w*",
}
FILLERS = r"\b(an?|at|in|of|the|with|on|sided?|(lung|lobe|lesion|tumou?r|nodule)s?|mass|primary)\b"


@dataclass(frozen=True)
class SketchedLesion:
    place: Place
    side: Side = "central"
    volume_ml: Annotated[float, Interval(ge=0.01, le=5000)] | None = None
    suv_max: Annotated[float, Interval(ge=0.1, le=500)] | None = None


def sketch_case(sketch: str | list[SketchedLesion]) -> Case:
    lesions = parse_sketch(sketch) if isinstance(sketch, str) else sketch
    drawn = sorted(map(_drawn, lesions), key=lambda lesion: -lesion.volume_ml)
    return replace(REFERENCE_ADULT, lesions=drawn)


def typical_lesion(site: str, centroid_mm: Point, volume_ml: float, suv_max: float) -> Lesion:
    """A lesion of ordinary shape and texture."""
    outside = site in ("chest_wall", "spine")
    diameter_mm = float(np.cbrt(6000 * volume_ml / np.pi))
    return Lesion(
        organ=("left_lung" if centroid_mm[0] > 0 else "right_lung") if outside else site,
        outside=outside,
        site=site,
        volume_ml=volume_ml,
        surface_mm2=np.pi * diameter_mm**2 / TYPICAL_SPHERICITY,
        length_mm=1.15 * diameter_mm,
        sphericity=TYPICAL_SPHERICITY,
        homogeneity=0.4,
        suv_max=suv_max,
        suv_mean=0.63 * suv_max,
        suv_variation=0.22,
        centroid_mm=centroid_mm,
        peak_mm=centroid_mm,
        gap_mm=3.0 * outside,
    )


def _drawn(sketched: SketchedLesion) -> Lesion:
    in_lung = sketched.place in ("upper", "middle", "lower")
    if sketched.side == "central" and (in_lung or sketched.place == "chest_wall"):
        raise InputError("Say whether each lesion in a lung or the chest wall is right or left.")
    if (sketched.side, sketched.place) == ("left", "middle"):
        raise InputError("The left lung has no middle lobe. Say upper or lower.")
    if not (sketched.volume_ml is None or 0 < sketched.volume_ml <= 5000):
        raise InputError("A sketched volume must be above 0, and at most 5000 ml.")
    x, y, z = CENTRES_MM[sketched.place]
    volume_ml, suv_max = TYPICAL_LUNG if in_lung else TYPICAL_OTHER
    return typical_lesion(
        f"{sketched.side}_lung" if in_lung else sketched.place,
        (x * {"right": -1, "central": 0, "left": 1}[sketched.side], y, z),
        sketched.volume_ml or volume_ml,
        sketched.suv_max or suv_max,
    )


def parse_sketch(text: str) -> list[SketchedLesion]:
    """Read "30 ml at SUV 12 in the upper right lung, and one mediastinal node"."""
    text = re.sub(r"(\d),(\d{1,2})(?!\d)", r"\1.\2", text.lower())
    text = re.sub(r"\b([rl])([uml])l\b", _spelled_out, text)
    lesions: list[SketchedLesion] = []
    # A comma before a bare size or SUV continues the same lesion.
    for clause in re.split(r";|\band\b|\bplus\b|,(?! *suv)", text):
        if clause.strip(" ."):
            lesions += _parse_clause(clause, lesions[0].side if lesions else "central")
        if len(lesions) > MAX_LESIONS:
            raise InputError(f"A sketch holds at most {MAX_LESIONS} lesions.")
    if not text.strip():
        raise InputError("The sketch is empty.")
    return lesions


def _spelled_out(lobe: re.Match[str]) -> str:
    side = "right" if lobe[1] == "r" else "left"
    return f"{side} { {'u': 'upper', 'm': 'middle', 'l': 'lower'}[lobe[2]] }"


def _parse_clause(clause: str, primary_side: Side) -> list[SketchedLesion]:
    found: dict[str, re.Match[str]] = {}
    rest = clause
    for name, pattern in PHRASES.items():
        if match := re.search(pattern, rest):
            found[name] = match
            rest = re.sub(pattern, " ", rest, count=0 if name == "place" else 1)
    if unknown := re.findall(r"\w+", re.sub(FILLERS, " ", rest)):
        raise InputError(
            f'"{unknown[0]}" in the sketch is not understood. See "casekin search --help".'
        )
    word = {name: match[1] for name, match in found.items()}
    count = word.get("count", "one")
    if count == "no":
        return []
    places: dict[str, Place] = {
        "upper": "upper",
        "middle": "middle",
        "lower": "lower",
        "rib": "chest_wall",
        "chest wall": "chest_wall",
        "spin": "spine",
        "vertebra": "spine",
    }
    if not (named := word.get("place") or word.get("level")):
        raise InputError(f'Say where "{clause.strip()}" lies, such as "right upper lung".')
    opposite: dict[Side, Side] = {"right": "left", "left": "right", "central": "central"}
    sides: dict[str, Side] = {
        "right": "right",
        "left": "left",
        "ipsilateral": primary_side,
        "contralateral": opposite[primary_side],
    }
    volume_ml = float(word["volume"]) if "volume" in word else None
    if volume_ml is None and "diameter" in word:
        volume_ml = (
            np.pi / 6 * (float(word["diameter"]) / (10 if found["diameter"][2] == "mm" else 1)) ** 3
        )
    lesion = SketchedLesion(
        places.get(named, "mediastinum"),
        sides.get(word.get("side", ""), "central"),
        volume_ml,
        float(word["suv"]) if "suv" in word else None,
    )
    return [lesion] * min(MAX_LESIONS + 1, NUMBERS.index(count) if count in NUMBERS else int(count))
