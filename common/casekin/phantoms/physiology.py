"""The normal uptake that misleads a detector. Places are in the standard body."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from casekin.imaging.volume import Volume
from casekin.phantoms.anatomy import Anatomy
from casekin.phantoms.shapes import blob, tube
from casekin.segmentation import morphology as morph

FAT_HU = -90
BROWN_FAT = (
    ((40, -5, 300), (9, 10, 22)), ((58, -15, 245), (24, 12, 11)), ((105, 0, 205), (12, 10, 14)),
    ((28, 62, 190), (7, 7, 9)), ((28, 66, 160), (7, 7, 9)),
)  # fmt: skip


class HotSpot(NamedTuple):
    voxels: Volume
    suv: float
    hounsfield: float = 35


def normal_spots(
    anatomy: Anatomy, tracer: str, lures: float, random: Generator
) -> Iterator[HotSpot]:
    """`lures` is the chance of each kind that only some patients show."""

    def pair(
        centre: tuple[int, int, int], radii: object, suv: float, hu: float = 35
    ) -> Iterator[HotSpot]:
        for side in (-1, 1):
            place = anatomy.from_standard(
                np.multiply(centre, (side, 1, 1)) + random.normal(0, 2, 3)
            )
            yield HotSpot(
                blob(anatomy.grid, place, np.array(radii)), suv * random.uniform(0.85, 1.15), hu
            )

    glands = random.uniform(8, 22) if tracer == "PSMA" else random.uniform(1.5, 3)
    if "salivary_gland" in anatomy.parts:
        own = Volume(anatomy.parts["salivary_gland"], anatomy.grid).trimmed()
        yield HotSpot(own.holding(own.array | own.array[..., ::-1]), glands)  # Maps lack some.
    else:
        yield from pair((60, -38, 355), (13, 17, 26), glands)
        yield from pair((30, -58, 312), (10, 12, 16), glands)
    if tracer == "FDG":
        yield from pair((17, -48, 335), (7, 9, 13), random.uniform(3, 11))  # Tonsils.
        yield from pair((6, -42, 280), (5, 7, 5), random.uniform(2, 7))  # Vocal cords.
        if random.random() < lures / 2:
            warmth = random.uniform(5, 14)
            for centre, radii in BROWN_FAT:
                yield from pair(centre, radii, warmth, FAT_HU)
    yield from _ureters(anatomy, lures, random)
    for _ in range(random.poisson(4 * lures + (tracer == "PSMA"))):
        start = random.uniform((-85, -65, -240), (85, -30, -70))
        loop = (start + random.normal(0, 22, (4, 3)).cumsum(axis=0)).clip(
            (-100, -70, -270), (100, -22, -50)
        )
        suv = random.uniform(3, 14 if tracer == "PSMA" else 9)
        yield HotSpot(tube(anatomy.grid, anatomy.from_standard(loop), random.uniform(7, 11)), suv)


def _ureters(anatomy: Anatomy, lures: float, random: Generator) -> Iterator[HotSpot]:
    """A stretch of the way from each kidney to the bladder."""
    if not anatomy.parts["bladder"].any():
        return
    bladder = Volume(anatomy.parts["bladder"], anatomy.grid).trimmed().points_mm().mean(axis=0)
    for kidney in morph.components(Volume(anatomy.parts["kidney"], anatomy.grid), least_ml=20):
        if random.random() < lures:
            centre = kidney.points_mm().mean(axis=0)
            side = np.array([np.sign(centre[0] - bladder[0]), 1, 1])
            bends = anatomy.from_standard(
                side * (random.normal(0, 7, (2, 3)) + np.array([(38, 5, -150), (45, 25, -245)]))
            )
            way = np.array([centre + side * (-22, -12, -15), *bends, bladder + side * (24, 20, 5)])
            steps = random.uniform(0, 2.4) + np.linspace(0, random.uniform(0.15, 0.6), 3)
            stretch = np.column_stack([np.interp(steps, range(4), axis) for axis in way.T])
            yield HotSpot(tube(anatomy.grid, stretch, 3.6), random.uniform(10, 40))
