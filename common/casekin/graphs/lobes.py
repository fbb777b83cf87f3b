"""Estimate a lesion's lobe from planes laid through its lung's box."""

import numpy as np

from casekin.api.findings import Organ, Point
from casekin.arrays import Floats

# In a lung's box, scaled to run from -1 to 1 towards the back and towards the apex.
OBLIQUE_NORMAL, OBLIQUE_OFFSET = (0.72, -0.69), 0.18
HORIZONTAL_HEIGHT = 0.03
BLUR = 0.1  # Fissures vary between people by about this much.


def place_in(organ: Organ, point_mm: Point) -> Floats:
    """From -1 to 1 across the organ's box: leftward, backward, upward."""
    low, high = np.array(organ.low_mm), np.array(organ.high_mm)
    return np.asarray((2 * np.array(point_mm) - low - high) / (high - low))


def lobe_shares(lung: Organ, point_mm: Point) -> dict[str, float]:
    """How much the point belongs to each lobe. The shares sum to one."""
    _, backward, upward = place_in(lung, point_mm)
    behind = OBLIQUE_NORMAL[0] * backward + OBLIQUE_NORMAL[1] * upward - OBLIQUE_OFFSET
    lower = _step(behind)
    middle = (1 - lower) * _step(HORIZONTAL_HEIGHT - upward) if lung.name == "right_lung" else 0.0
    return {"upper": 1 - lower - middle, "middle": middle, "lower": lower}


def _step(depth: float) -> float:
    return float(1 + np.tanh(depth / BLUR)) / 2
