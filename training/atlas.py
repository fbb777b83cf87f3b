"""Make the atlas from the cohort's organ maps: python -m training.atlas COHORT"""

import sys
import zlib
from pathlib import Path

import numpy as np

from casekin.anatomy.atlas import FILE, VOXEL_MM, Atlas
from casekin.anatomy.organs import ORGANS, PAIRS
from casekin.imaging.nifti import read_label_map
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

LABELS = {
    "spleen": 1, "kidney": 2, "liver": 3, "bladder": 4, "lung": 5, "brain": 6, "heart": 7,
    "stomach": 8, "prostate": 9, "salivary_glands": 10,
}  # fmt: skip
NAMES = [name for name in ORGANS if name != "mediastinum"]
REACH_MM = 182.5
WHOLE_BRAIN_ML, BRAIN_CENTRE_MM = 1150, 68  # Above its lowest point. Most scans end inside it.
STRAY_MM = 110  # An organ this far from its usual place is a fault of the map.


def is_held_out(file: Path) -> bool:
    """A fifth of the patients, on whom the fit is scored."""
    return zlib.crc32(file.name.split(".")[0].split("_")[1].encode()) % 5 == 0


def organs_of(labels: Volume) -> dict[str, Volume]:
    organs = {name: labels.holding(labels.array == n).trimmed() for name, n in LABELS.items()}
    midline_mm = np.mean(organs["lung"].grid.bounds_mm, axis=0)[0]
    for pair, (right, left) in PAIRS.items():
        organs[right], organs[left] = morph.sides(organs.pop(pair), midline_mm)
    return {name: mask for name, mask in organs.items() if mask.volume_ml > 5}


def centre_of(name: str, mask: Volume) -> np.ndarray:
    centre, (low, high) = mask.points_mm().mean(axis=0), mask.grid.bounds_mm
    if name == "brain":
        centre[2] = low[2] + BRAIN_CENTRE_MM
    if name == "salivary_glands":  # The maps lack the left submandibular gland.
        centre[0] = (low[0] + high[0]) / 2
    return centre


def make_atlas(files: list[Path]) -> Atlas:
    around = Grid.spanning(np.full(3, -REACH_MM), np.full(3, REACH_MM), VOXEL_MM)
    sums = {name: np.zeros(around.shape, np.float32) for name in NAMES}
    counts, rows = dict.fromkeys(NAMES, 0), []
    for file in files:
        organs = organs_of(read_label_map(file))
        centres = {name: centre_of(name, mask) for name, mask in organs.items()}
        rows.append([centres.get(name, np.full(3, np.nan)) for name in NAMES])
        for name, mask in organs.items():
            if name != "brain" or mask.volume_ml > WHOLE_BRAIN_ML:
                there = Grid(around.shape, around.origin_mm + centres[name], around.steps_mm)
                sums[name] += morph.placed(mask, there)
                counts[name] += 1
    glands = sums["salivary_glands"]
    sums["salivary_glands"] = np.maximum(glands, glands[..., ::-1])
    shapes = {name: _cropped(sums[name] / counts[name]) for name in NAMES}
    return Atlas(shapes, *_spread(np.array(rows)))


def _cropped(shape: np.ndarray) -> np.ndarray:
    """About its middle."""
    middle = np.array(shape.shape) // 2
    reach = abs(np.argwhere(shape > 0.02) - middle).max(axis=0)
    return shape[tuple(map(slice, middle - reach, middle + reach + 1, strict=True))]


def _spread(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    prostate, bladder = (centres[:, NAMES.index(name)] for name in ("prostate", "bladder"))
    usual = bladder + np.nanmedian(prostate - bladder, axis=0)
    prostate[:] = np.where(np.isnan(prostate), usual, prostate)
    centres = centres[np.isfinite(centres).all(axis=(1, 2))]
    centres -= centres.mean(axis=1, keepdims=True)
    centres = centres[abs(centres - np.median(centres, axis=0)).max(axis=(1, 2)) < STRAY_MM]
    print(f"{len(centres)} studies have every organ.")
    return centres.mean(axis=0), np.cov(centres.reshape(len(centres), -1).T)


if __name__ == "__main__":
    maps = sorted(Path(sys.argv[1], "organs").glob("*.nii.gz"))
    make_atlas([file for file in maps if not is_held_out(file)]).save(FILE)
