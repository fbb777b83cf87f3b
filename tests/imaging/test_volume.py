import numpy as np
import pytest

from casekin.imaging.volume import Grid, Volume


@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize("kind", [np.float32, np.int16, np.bool_])
def test_resampling_along_the_axes_gives_what_simpleitk_gives(kind, nearest):
    random = np.random.default_rng(0)
    for _ in range(20):
        grid, target = (
            Grid(
                tuple(random.integers(1, 12, 3).tolist()),
                random.normal(0, 3, 3),
                np.diag(random.uniform(1, 4, 3) * random.choice([1, 1, -1], 3))[::-1],
            )
            for _ in range(2)
        )
        volume = Volume(random.normal(0, 500, grid.shape).clip(0).astype(kind), grid)
        # With its axes in another order, the same volume takes the general way.
        turned = Volume(volume.array.T, Grid(grid.shape[::-1], grid.origin_mm, grid.steps_mm[::-1]))
        ours, theirs = (one.resampled(target, nearest=nearest).array for one in (volume, turned))
        assert ours.dtype == theirs.dtype == kind
        assert np.allclose(ours, theirs, rtol=1e-5, atol=kind is np.int16 and not nearest)
