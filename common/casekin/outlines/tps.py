"""Rohlf's TPS format. Its y points up."""

import re
from pathlib import Path

import numpy as np

from casekin.errors import InputError
from casekin.outlines.outlines import Outlines
from casekin.tabular.files import lines_of

KEY = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")


def read_tps(path: Path) -> Outlines:
    """An outline is a specimen's landmarks, followed by the points of its curves."""
    specimens: list[tuple[int, dict[str, str], list[complex], list[int]]] = []
    for number, raw in enumerate(lines_of(path), start=1):
        if not (line := raw.strip()):
            continue
        match = KEY.fullmatch(line)
        key = match[1].lower() if match else None
        if key == "lm3":
            raise InputError(f"{path.name}, line {number}: the landmarks are 3-D, not an outline.")
        if key == "lm":
            specimens.append((number, {}, [], []))
        try:
            _, keys, points, promised = specimens[-1]
            if match and key in ("lm", "points"):
                promised.append(int(match[2]))
            elif match and key:
                keys[key] = match[2]
            else:
                x, y = (float(value.replace(",", ".")) for value in line.split())
                # tpsDig marks a missing landmark so.
                points.append(complex(np.nan) if x == y == -1 else complex(x, -y))
        except (IndexError, ValueError):
            raise InputError(
                f"{path.name}, line {number} is not a TPS keyword or an x and a y."
            ) from None
    outlines = Outlines(corresponding=True)
    for index, (number, keys, points, promised) in enumerate(specimens):
        name = keys.get("id") or keys.get("image") or str(index)
        if len(points) != sum(promised):
            raise InputError(
                f'{path.name}, line {number}: "{name}" has {len(points)} points, not the '
                f"{sum(promised)} it declares."
            )
        kept = {key: keys[key] for key in ("image", "scale", "comment") if key in keys}
        outlines.add(name, np.array(points, np.complex128), f"{path.name}, line {number}", **kept)
    return outlines
