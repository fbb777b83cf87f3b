"""Tell a PET of the trunk from one of the legs or the head, by a few of its slices."""

import numpy as np
from scipy import ndimage

from casekin.imaging.frames import Slice
from casekin.imaging.series import Series, stored_values
from casekin.imaging.tags import decoding

SAMPLES = 16
FLESH_SHARE = 0.12  # Of the slice's warmer part.
ONE_BODY = 0.8  # Of a slice's flesh lies in one piece.
NARROWEST_MM = 215  # A head is narrower, and so is a thigh.


def trunk_mm(pet: Series) -> float:
    some = pet.slices[:: max(1, len(pet.slices) // SAMPLES)]
    return float(np.mean([*map(_cuts_trunk, some)]) * np.ptp(pet.z_range_mm))


def _cuts_trunk(piece: Slice) -> bool:
    with decoding("An image"):
        values = ndimage.uniform_filter(stored_values(piece).astype(np.float32), 3)
    if not (warm := values[values > values.mean()]).size:
        return False
    parts, _ = ndimage.label(values > FLESH_SHARE * np.median(warm) + values.min())
    sizes = np.bincount(parts.ravel())[1:]
    across_mm = (parts == sizes.argmax() + 1).any(axis=0).sum() * piece.plane[7]
    return bool(sizes.max() > ONE_BODY * sizes.sum() and across_mm > NARROWEST_MM)
