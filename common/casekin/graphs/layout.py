"""A case graph as one float32 vector: its organs, their edges, and a record for each lesion.

Every value is on a fixed scale on which zero means "nothing there". See `encoding`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from casekin.api.findings import ORGAN_PAIRS, ORGANS
from casekin.api.sites import MAX_LESIONS
from casekin.arrays import Floats, Integers
from casekin.errors import InputError

ORGAN_FEATURES = (
    "volume", "surface", "length", "entropy", "contrast", "correlation", "energy", "homogeneity",
    "unseen",
)  # fmt: skip
ORGAN_EDGE_FEATURES = (
    "distance", "leftward", "backward", "upward", "relative_volume", "gap", "unseen",
)  # fmt: skip
LESION_FEATURES = (
    "presence", "volume", "surface", "length", "sphericity", "homogeneity", "suv_max", "suv_mean",
    "suv_variation",
)  # fmt: skip
LESION_EDGE_FEATURES = (
    "presence", "distance", "leftward", "backward", "upward", "relative_volume", "gap", "outside",
    "lower_lobe", "middle_lobe", "contralateral",
)  # fmt: skip

ORGAN_COUNT, PAIR_COUNT = len(ORGANS), len(ORGAN_PAIRS)
ORGAN_SIZE, PAIR_SIZE = len(ORGAN_FEATURES), len(ORGAN_EDGE_FEATURES)
VERTEX_SIZE, EDGE_SIZE = len(LESION_FEATURES), len(LESION_EDGE_FEATURES)
PAIRS_START = ORGAN_COUNT * ORGAN_SIZE
ANATOMY_SIZE = PAIRS_START + PAIR_COUNT * PAIR_SIZE
HOST = VERTEX_SIZE + EDGE_SIZE  # A record ends with the number of the organ that it hangs on.
RECORD_SIZE = HOST + 1

Graph = Floats


def graph_of(anatomy: Floats, records: Floats) -> Graph:
    return np.concatenate([anatomy.ravel(), records.ravel()], dtype=np.float32)


def records_of(graph: Graph) -> Floats:
    return graph[ANATOMY_SIZE:].reshape(-1, RECORD_SIZE)


class Graphs(NamedTuple):
    """Many graphs end to end. Graph i is `values[starts[i] : starts[i + 1]]`."""

    values: Floats
    starts: Integers

    @classmethod
    def of(cls, graphs: Sequence[Graph]) -> "Graphs":
        values = np.concatenate([np.empty(0, np.float32), *graphs], dtype=np.float32)
        return cls.joined(values, np.array([len(graph) for graph in graphs], np.int64))

    @classmethod
    def joined(cls, values: Floats, lengths: Integers) -> "Graphs":
        if (lengths < ANATOMY_SIZE).any() or ((lengths - ANATOMY_SIZE) % RECORD_SIZE).any():
            raise InputError("A graph has the wrong length.")
        if (lengths > ANATOMY_SIZE + MAX_LESIONS * RECORD_SIZE).any():
            raise InputError(f"A graph has more than {MAX_LESIONS} lesions.")
        if len(values) and not np.isfinite(values.min() + values.max()):
            raise InputError("A graph holds a value that is NaN or infinite.")
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lesion_counts(self) -> Integers:
        return np.asarray((np.diff(self.starts) - ANATOMY_SIZE) // RECORD_SIZE)

    def graph(self, row: int) -> Graph:
        return self.values[self.starts[row] : self.starts[row + 1]]
