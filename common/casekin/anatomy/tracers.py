"""What each tracer shows in a healthy body, and how hot a focus must be to count.

SUVs here are of a PET that is lightly smoothed, which takes about a fifth off a small maximum.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import Literal, NamedTuple

Verdict = Literal["lesion", "candidate", "normal"]


class Glow(NamedTuple):
    """How an organ shows in a coarse PET, for the atlas to find it by."""

    suvs: tuple[float, ...]
    likeness: tuple[float, ...] = (0, 1)  # To the organ, at each of those SUVs.


class Bar(NamedTuple):
    """What a peak must exceed to be a candidate, and to be a lesion."""

    doubtful_over_blood: float
    clear_over_blood: float
    clear_suv: float
    clear_sigmas: float  # Above its surroundings.


class NormalSource(NamedTuple):
    """A kind of normal uptake. A focus that it could explain is a lesion beyond these limits."""

    most_suv: float = inf
    most_ml: float = inf
    if_network_objects: Verdict = "lesion"


@dataclass(frozen=True)
class Tracer:
    glows: dict[str, Glow]
    brightest: tuple[str, ...]  # Organs that outshine whatever lies beside them.
    sources: dict[str, NormalSource]
    lung_bar: Bar
    tissue_bar: Bar
    liver_suv: tuple[float, float]  # The plausible range of its mean.
    uptake_minutes: tuple[int, int]
    has_network: bool = False


FDG = Tracer(
    glows={
        "lung": Glow((0.55, 1.2), (1, 0)),
        "heart": Glow((0.6, 2)),
        "liver": Glow((0.8, 2.6, 4, 7), (0, 1, 1, 0.3)),
        "spleen": Glow((0.7, 2.2, 3.5, 6), (0, 1, 1, 0.4)),
        "kidney": Glow((1.2, 4.5, 8, 14), (0, 1, 1, 0.3)),
        "bladder": Glow((1.8, 9)),
        "brain": Glow((1.5, 5)),
    },
    brightest=("brain", "bladder"),
    sources={
        "brain": NormalSource(if_network_objects="candidate"),
        "heart": NormalSource(if_network_objects="candidate"),
        "kidney": NormalSource(if_network_objects="candidate"),
        "bladder": NormalSource(if_network_objects="candidate"),
        "ureter": NormalSource(most_ml=25, if_network_objects="normal"),
        "liver": NormalSource(7),
        "spleen": NormalSource(6),
        "brown fat": NormalSource(25, if_network_objects="candidate"),
        "tonsils": NormalSource(14, 25),
        "eye muscles": NormalSource(14),
        "throat": NormalSource(8, 12),
        "glands of the head": NormalSource(5.5),
        "thyroid": NormalSource(8, 50),
        "perineum": NormalSource(9, 60),
        "marrow": NormalSource(5.5),
        "stomach": NormalSource(11),
        "bowel": NormalSource(18),
        "oesophagus": NormalSource(5),
        "muscle": NormalSource(8),
    },
    # Lung is so cold that a tumour need barely exceed the blood pool. Elsewhere the marrow, the
    # oesophagus and vessel walls reach twice the blood pool, and SUV 4 on a late scan.
    lung_bar=Bar(1.0, 1.3, 2.0, 4),
    tissue_bar=Bar(1.9, 2.3, 3.5, 8),
    liver_suv=(1.2, 4.2),
    uptake_minutes=(45, 90),
    has_network=True,
)
PSMA = Tracer(
    glows={
        "lung": Glow((0.45, 1.1), (1, 0)),
        "heart": Glow((0.45, 1.4, 2.5, 5), (0, 1, 1, 0)),
        "liver": Glow((1.2, 4.5, 18, 30), (0, 1, 1, 0.5)),
        "spleen": Glow((1.2, 6, 18, 30), (0, 1, 1, 0.5)),
        "kidney": Glow((3, 25)),
        "bladder": Glow((1.2, 9)),
        "salivary_glands": Glow((1, 6)),
    },
    brightest=("right_kidney", "left_kidney", "bladder"),
    sources={
        "kidney": NormalSource(),
        "bladder": NormalSource(),
        "salivary glands": NormalSource(),
        "ureter": NormalSource(most_ml=25),
        "liver": NormalSource(),
        "spleen": NormalSource(),
        "glands of the head": NormalSource(most_ml=60),
        "throat": NormalSource(16, 40),
        "thyroid": NormalSource(6, 50),
        "perineum": NormalSource(5, 60),
        "stomach": NormalSource(50),
        "bowel": NormalSource(50),
        "oesophagus": NormalSource(4),
    },
    # Nerve ganglia and harmless spots in ribs stay under SUV 4.
    lung_bar=Bar(1.2, 1.6, 2.2, 4),
    tissue_bar=Bar(1.5, 2.0, 3.0, 6),
    liver_suv=(2, 25),
    uptake_minutes=(45, 150),
)
TRACERS = {"FDG": FDG, "PSMA": PSMA}
# Any other is fitted as FDG is. Nothing is known of its normal uptake, so all foci are listed.
UNKNOWN = replace(FDG, brightest=(), sources={}, has_network=False)


def glow_of(organ: str, tracer: Tracer) -> Glow | None:
    return tracer.glows.get(organ.removeprefix("right_").removeprefix("left_"))
