"""How much each feature counts. Weights multiply differences, and come in the order of FEATURES."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from casekin.anatomy.sites import ELSEWHERE, LUNGS, SITES, leaves_of
from casekin.arrays import Floats
from casekin.graphs import layout

Weights = Floats
REGION, SITE, LUNG, LOBE = 0.45, 0.72, 0.95, 1.35
# Readers match by where the disease is, then by its size and uptake. Build only breaks ties.
_DEFAULTS: dict[str, dict[str, float]] = {
    "count": {"disease.presence": 3, "disease.count": 0.2, "lesion.share": 0.2},
    "location": {
        **{
            f"site.{name}": SITE if site.parent or site.patches else REGION
            for name, site in SITES.items()
        },
        **{f"site.{leaf.name}": LOBE for leaf in leaves_of("lung") if leaf.is_solid},
        **{f"site.{name}": LUNG for name in sorted(LUNGS)},
        "site.lung": 1.2,
        f"site.{ELSEWHERE}": 1.5,
        "disease.places": 0.93,
        "disease.spread": 0.3,
        "disease.one_sidedness": 0.15,
        "lesion.place": 0.4,
    },
    "size": {
        "disease.volume": 0.22,
        "disease.largest_volume": 0.15,
        "disease.lesion_volume": 0.15,
        "lesion.volume": 0.2,
    },
    "uptake": {"disease.suv_max": 0.2, "disease.lesion_suv": 0.2, "lesion.suv_max": 0.4},
    "texture": {
        "disease.sphericity": 0.3,
        "disease.homogeneity": 0.3,
        "disease.suv_variation": 0.3,
    },
    "anatomy": {f"build.{name}": 0.2 for name in layout.BUILD},
}
GROUP_OF = {name: group for group, own in _DEFAULTS.items() for name in own}
FEATURES = list(GROUP_OF)
DEFAULT_WEIGHTS: Weights = np.array(
    [weight for own in _DEFAULTS.values() for weight in own.values()], np.float64
)
# The feature of each axis of a pattern, and of each value in a lesion's record.
OF_AXES = np.array([*map(FEATURES.index, layout.AXES)])
OF_RECORDS = np.array(
    [FEATURES.index(f"lesion.{name}") for name in ("share", *["place"] * 3, "volume", "suv_max")]
)


def scaled(weights: Weights, factors: Mapping[Any, float]) -> Weights:
    """By factors on features or on whole groups, such as {"uptake": 2}. Other names are ignored."""
    if not factors:
        return weights
    return weights * [
        factors.get(name, 1) * factors.get(group, 1) for name, group in GROUP_OF.items()
    ]


def as_factors(weights: Weights) -> dict[str, float]:
    """As a profile stores them: by name and against the default, so they outlive a new feature."""
    return dict(zip(FEATURES, (weights / DEFAULT_WEIGHTS).tolist(), strict=True))
