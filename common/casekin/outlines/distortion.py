"""How far the embedding strays from the true Procrustes distance."""

import numpy as np

from casekin.api.outlines import Distortion
from casekin.arrays import Complex
from casekin.outlines.procrustes import align

SAMPLED_QUERIES, SAMPLED_OUTLINES = 100, 5000


def measure_distortion(shapes: Complex, mean: Complex) -> Distortion:
    """On a seeded sample of the pre-shapes."""
    rows = np.random.default_rng(0).permutation(len(shapes))[:SAMPLED_OUTLINES]
    sample = align(shapes[rows], mean)
    products = sample[:SAMPLED_QUERIES].conj() @ sample.T
    true, embedded = (
        np.sqrt(np.maximum(0, 2 - 2 * part)) for part in (abs(products), products.real)
    )
    excess = (embedded - true)[true > 1e-6] / true[true > 1e-6]
    if not len(excess):
        return Distortion(0, 0, 1)
    k = min(11, len(sample))
    tenth = np.partition(true, k - 1)[:, k - 1 : k] + 1e-12
    found = np.take_along_axis(true, np.argpartition(embedded, k - 1)[:, :k], axis=1) <= tenth
    return Distortion(
        float(excess.mean()), float(excess.var()), float((found.sum(1) - 1).mean() / (k - 1))
    )
