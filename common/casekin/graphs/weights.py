"""How much each feature counts in the edit distance."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from casekin.arrays import Floats
from casekin.graphs import layout

# One weight for each name, shared by all organs, organ edges or lesions.
FEATURES = [
    f"{element}.{name}"
    for element, names in (
        ("organ", layout.ORGAN_FEATURES),
        ("organ_edge", layout.ORGAN_EDGE_FEATURES),
        ("lesion", layout.LESION_FEATURES),
        ("lesion_edge", layout.LESION_EDGE_FEATURES),
    )
    for name in names
]
_SIZES = ("lesion.volume", "lesion.surface", "lesion.length", "lesion_edge.relative_volume")
GROUPS = {
    "location": [
        name for name in FEATURES if name.startswith("lesion_edge") and name not in _SIZES
    ],
    "size": list(_SIZES),
    "uptake": ["lesion.suv_max", "lesion.suv_mean"],
    "texture": ["lesion.sphericity", "lesion.homogeneity", "lesion.suv_variation"],
    "anatomy": [name for name in FEATURES if name.startswith("organ")],
}


class Weights(NamedTuple):
    """They multiply differences, in the order of `layout`."""

    anatomy: Floats
    lesion: Floats  # The vertex's features, then the edge's.

    @classmethod
    def of(cls, by_feature: ArrayLike) -> "Weights":
        """From one value for each of FEATURES."""
        organ, pair, lesion = np.split(
            np.array(by_feature, np.float64), [layout.ORGAN_SIZE, -layout.HOST]
        )
        return cls(
            np.append(np.tile(organ, layout.ORGAN_COUNT), np.tile(pair, layout.PAIR_COUNT)), lesion
        )

    @classmethod
    def named(cls, **elements: dict[str, float]) -> "Weights":
        values = {
            f"{e}.{name}": value for e, own in elements.items() for name, value in own.items()
        }
        return cls.of([values[name] for name in FEATURES])

    def by_feature(self) -> Floats:
        organ, pair = self.anatomy[: layout.ORGAN_SIZE], self.anatomy[-layout.PAIR_SIZE :]
        return np.concatenate([organ, pair, self.lesion])

    def scaled(self, groups: Mapping[Any, float]) -> "Weights":
        """Multiply whole groups, such as {"uptake": 2}."""
        factors = {name: factor for group, factor in groups.items() for name in GROUPS[group]}
        return (
            Weights.of(self.by_feature() * [factors.get(name, 1) for name in FEATURES])
            if factors
            else self
        )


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
