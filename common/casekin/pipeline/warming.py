"""Load the pipeline's kernels, so that a process's first study or correction need not."""

import numpy as np

from casekin.findings.shape import measure_shape
from casekin.findings.texture import measure_texture
from casekin.imaging.volume import Grid, Volume


def load_kernels() -> None:
    grid = Grid.spanning(np.zeros(3), np.full(3, 3.0), 1)
    for kind in (np.int16, np.float32, np.bool_):
        Volume(np.ones(grid.shape, kind), grid).resampled(grid)
    measure_shape(Volume(np.ones(grid.shape, np.bool_), grid))
    measure_texture(np.ones(grid.shape), np.ones(grid.shape, np.bool_), low=0, width=1, bins=2)
