"""Real FDG projections with experts' masks, and their split into parts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

GREYS_PER_SUV = 38.4
ORGANS = 10
TEST = "test"
# Every image's part, by its place among its kind. Each member of the network holds one part out.
PARTS = [part for odd in ("first", TEST, "second", TEST, "training") for part in ("training", odd)]
MEMBERS = ("first", "second")


@dataclass(frozen=True, eq=False)
class Projection:
    suv: np.ndarray
    lesions: np.ndarray
    organs: np.ndarray | None  # One plane an organ.
    is_control: bool


def read_suv(path: Path) -> np.ndarray:
    return (255 - np.asarray(Image.open(path).convert("L"), np.float32)) / GREYS_PER_SUV


def read_parts(folder: Path, parts: set[str]) -> list[Projection]:
    return [
        _read(path)
        for kind in ("patient", "control")
        for place, path in enumerate(sorted(folder.glob(f"{kind}_???.png")))
        if PARTS[place % len(PARTS)] in parts
    ]


def _read(path: Path) -> Projection:
    suv = read_suv(path)
    mask, organs = (path.with_stem(f"{path.stem}_{name}") for name in ("mask", "organs"))
    bits = np.arange(1, ORGANS + 1)[:, None, None]
    return Projection(
        suv,
        np.asarray(Image.open(mask)) > 0 if mask.exists() else np.zeros(suv.shape, bool),
        np.asarray(Image.open(organs)) >> bits & 1 > 0 if organs.exists() else None,
        is_control=not mask.exists(),
    )
