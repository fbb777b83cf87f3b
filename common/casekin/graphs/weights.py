"""How much each feature counts in the edit distance."""

from typing import NamedTuple

import numpy as np

from casekin.arrays import Floats
from casekin.graphs import layout


class Weights(NamedTuple):
    """They multiply differences, in the order of `layout`."""

    anatomy: Floats
    lesion: Floats  # The vertex's features, then the edge's.

    @classmethod
    def named(
        cls,
        organ: dict[str, float],
        organ_edge: dict[str, float],
        lesion: dict[str, float],
        lesion_edge: dict[str, float],
    ) -> "Weights":
        organs = [organ[name] for name in layout.ORGAN_FEATURES] * layout.ORGAN_COUNT
        pairs = [organ_edge[name] for name in layout.ORGAN_EDGE_FEATURES] * layout.PAIR_COUNT
        vertex = [lesion[name] for name in layout.LESION_FEATURES]
        edge = [lesion_edge[name] for name in layout.LESION_EDGE_FEATURES]
        return cls(np.array(organs + pairs, np.float64), np.array(vertex + edge, np.float64))

    def without_anatomy(self) -> "Weights":
        return self._replace(anatomy=np.zeros_like(self.anatomy))


EQUAL_WEIGHTS = Weights(np.ones(layout.ANATOMY_SIZE), np.ones(layout.HOST))

# Readers match by site and nodes first, then by size and uptake. Build only breaks ties.
DEFAULT_WEIGHTS = Weights.named(
    organ=dict.fromkeys(layout.ORGAN_FEATURES, 0.02),
    organ_edge=dict.fromkeys(layout.ORGAN_EDGE_FEATURES, 0.01),
    lesion={
        "presence": 0.3,
        "volume": 0.2,
        "surface": 0.1,
        "length": 0.1,
        "sphericity": 0.05,
        "homogeneity": 0.05,
        "suv_max": 0.2,
        "suv_mean": 0.1,
        "suv_variation": 0.05,
    },
    lesion_edge={
        "presence": 2.5,
        "distance": 0.1,
        "leftward": 0.25,
        "backward": 0.3,
        "upward": 0.5,
        "relative_volume": 0.1,
        "gap": 0.2,
        "outside": 5.0,
        "lower_lobe": 2.4,
        "middle_lobe": 2.6,
        "contralateral": 1.5,
    },
)
