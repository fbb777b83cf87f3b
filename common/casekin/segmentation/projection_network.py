"""A small network's opinion of an FDG PET, as it is seen from the front. See docs/model-card.md."""

from enum import IntEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from casekin.arrays import Floats, Mask
from casekin.imaging.volume import Grid, Volume

FILE = Path(__file__).parents[1] / "trained" / "network.onnx"
PIXEL_MM = 2.0
STRIDE = 32
# The operating point. A patch counts if it is sure somewhere, and no speck. Where several are, the
# disease is widespread, and any trace of another is likely to be one too.
TRACE, OUTLINE, SURE = 0.1, 0.4, 0.9
SURE_PIXELS, TRACE_PIXELS, WIDESPREAD = 25, 15, 4
HIDDEN_SHARE = 0.5  # Of a focus, behind or before brighter things, for it to need a slab.
SLAB_MM = 60


def chances(projection: Floats) -> Floats:
    """For each pixel of a coronal maximum of the SUV, head up, the chance that it is a lesion."""
    rows, columns = projection.shape
    padded = np.pad(projection, [(0, -rows % STRIDE), (0, -columns % STRIDE)]).astype(np.float32)
    return np.asarray(
        _session(FILE).run(None, {"suv": padded[None, None]})[0][0, 0, :rows, :columns]
    )


def lesion_mask(chance: Floats) -> Mask:
    patches, count = ndimage.label(chance > TRACE, np.ones((3, 3)))
    tops = np.zeros(count + 1)
    np.maximum.at(tops, patches[patches > 0], chance[patches > 0])
    inside = (patches > 0) & (chance > np.minimum(OUTLINE, tops[patches] / 2))
    sizes = np.bincount(patches[inside], minlength=count + 1)
    kept = (tops > SURE) & (sizes >= SURE_PIXELS)
    if kept.sum() >= WIDESPREAD:
        kept |= sizes >= TRACE_PIXELS
    return np.asarray(kept[patches] & inside)


class Opinion(IntEnum):
    NORMAL = 0
    UNSURE = 1
    LESION = 2


class Projections:
    """Of the whole PET and, for a focus that something brighter hides, of the slab around it."""

    def __init__(self, suv: Volume):
        self._suv = suv
        self._slabs: dict[int, tuple[Volume, Volume]] = {}

    def opinion(self, core: Volume, *, look_behind: bool) -> Opinion:
        points = core.points_mm()
        (brightest, opinions), flat = self._whole, points * [1, 0, 1]
        if (brightest.at(flat) > 1.15 * self._suv.at(points).max()).mean() > HIDDEN_SHARE:
            if not look_behind:
                return Opinion.NORMAL
            _, opinions = self._slab(round(2 * points[:, 1].mean() / SLAB_MM))
        return Opinion(np.quantile(opinions.at(flat), 0.6, method="nearest"))

    @cached_property
    def _whole(self) -> tuple[Volume, Volume]:
        return _judged(self._suv)

    def _slab(self, number: int) -> tuple[Volume, Volume]:
        if number not in self._slabs:
            depths = self._suv.grid.coordinates_mm()[1].ravel() - number * SLAB_MM / 2
            first, stop = np.searchsorted(depths, [-SLAB_MM / 2, SLAB_MM / 2])
            self._slabs[number] = _judged(self._suv.cropped(np.s_[:, first:stop, :]))
        return self._slabs[number]


def _judged(suv: Volume) -> tuple[Volume, Volume]:
    flat = from_the_front(suv)
    grid = Grid.spanning(*flat.grid.bounds_mm, (PIXEL_MM, flat.grid.spacing_mm[1], PIXEL_MM))
    picture = flat.resampled(grid).array[::-1, 0]
    chance = chances(picture)
    opinions = np.where(lesion_mask(chance), Opinion.LESION, chance > TRACE)
    return flat, Volume(opinions[::-1, None], grid)


def from_the_front(volume: Volume) -> Volume:
    """The maximum along each ray, as one thick slice at y = 0."""
    flat = volume.array.max(axis=1, keepdims=True)
    steps = volume.grid.steps_mm * [1, 0, 1] + [[0, 0, 0], [0, 10, 0], [0, 0, 0]]
    return Volume(flat, Grid(flat.shape, volume.grid.origin_mm * [1, 0, 1], steps))


@cache
def _session(file: Path) -> Any:
    import onnxruntime  # Slow to import.

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each worker has a core, and threads do not survive a fork.
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
