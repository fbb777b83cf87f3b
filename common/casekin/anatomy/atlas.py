"""Where organs lie against each other, how much that varies, and their mean shapes."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from casekin.arrays import Floats

FILE = Path(__file__).parents[1] / "trained" / "atlas.npz"
VOXEL_MM = 5


@dataclass(frozen=True)
class Atlas:
    shapes: dict[str, Floats]  # How often each voxel, (z, y, x) about its centre, is the organ.
    centres_mm: Floats  # A row an organ, from their mean.
    covariance: Floats  # Of all their coordinates, organ after organ.

    def save(self, file: Path) -> None:
        shapes = {name: np.rint(100 * one).astype(np.uint8) for name, one in self.shapes.items()}
        np.savez_compressed(file, centres_mm=self.centres_mm, covariance=self.covariance, **shapes)  # type: ignore[arg-type]


@cache
def shipped_atlas() -> Atlas:
    with np.load(FILE) as stored:
        arrays = dict(stored)
    centres_mm, covariance = arrays.pop("centres_mm"), arrays.pop("covariance")
    shapes = {name: percent / np.float32(100) for name, percent in arrays.items()}
    return Atlas(shapes, centres_mm, covariance)
