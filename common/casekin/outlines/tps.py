"""Rohlf's TPS format. Its y points up."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from casekin.errors import InputError
from casekin.outlines.outlines import Outlines
from casekin.tabular.files import lines_of

KEY = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")


@dataclass
class Specimen:
    line: int
    keys: dict[str, str] = field(default_factory=dict)
    points: list[complex] = field(default_factory=list)
    promised: list[int] = field(
        default_factory=list
    )  # Its landmarks, and then each curve's points.
    first_traced: int | None = None  # Among those. An automatic tracing has no landmarks.


def read_tps(path: Path, by_image: bool = False) -> Outlines:
    """An outline is a specimen's tracing or, without one, its landmarks and then its curves."""
    specimens = _specimens(path)
    are_traced = any(specimen.first_traced for specimen in specimens)
    outlines = Outlines(corresponding=not are_traced, closed=are_traced or None)
    for index, specimen in enumerate(specimens):
        keys, origin = specimen.keys, f"{path.name}, line {specimen.line}"
        name = keys.get("id") or keys.get("image") or str(index)
        name = (
            PureWindowsPath(keys.get("image", "")).stem if by_image and keys.get("image") else name
        )
        if len(specimen.points) != sum(specimen.promised):
            raise InputError(
                f'{origin}: "{name}" has {len(specimen.points)} points, not the '
                f"{sum(specimen.promised)} it declares."
            )
        if are_traced and not specimen.first_traced:
            raise InputError(f'{origin}: "{name}" has no traced outline, unlike the others.')
        points = np.array(specimen.points, np.complex128)
        parts = np.split(points, np.cumsum(specimen.promised)[:-1])[specimen.first_traced :]
        kept = {key: keys[key] for key in ("image", "scale", "comment") if key in keys}
        for number, part in enumerate(parts if are_traced else [points], start=1):
            outlines.add(
                f"{name}-{number}" if are_traced and len(parts) > 1 else name, part, origin, **kept
            )
    return outlines


def _specimens(path: Path) -> list[Specimen]:
    specimens: list[Specimen] = []
    for number, raw in enumerate(lines_of(path), start=1):
        if not (line := raw.strip()):
            continue
        match = KEY.fullmatch(line)
        key = match[1].lower() if match else None
        if key == "lm3":
            raise InputError(f"{path.name}, line {number}: the landmarks are 3-D, not an outline.")
        if key == "lm":
            specimens.append(Specimen(number))
        try:
            specimen = specimens[-1]
            if match and key in ("lm", "points"):
                specimen.promised.append(int(match[2]))
            elif match and key == "outlines":
                specimen.first_traced = len(specimen.promised) if int(match[2]) else None
            elif match and key:
                specimen.keys[key] = match[2]
            else:
                x, y = (float(value.replace(",", ".")) for value in line.split())
                # tpsDig marks a missing landmark so.
                specimen.points.append(complex(np.nan) if x == y == -1 else complex(x, -y))
        except IndexError, ValueError:
            raise InputError(
                f"{path.name}, line {number} is not a TPS keyword or an x and a y."
            ) from None
    return specimens
