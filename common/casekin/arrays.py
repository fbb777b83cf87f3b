"""Names for the array types that recur in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from casekin.api.findings import Point

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Complex = NDArray[np.complex128]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def as_point(values: Array) -> Point:
    x, y, z = values.tolist()
    return x, y, z
