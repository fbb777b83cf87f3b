"""Paint an anatomy as a CT and a PET, with a scanner's blur and noise."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from casekin.anatomy.organs import FIRST_LESION_LABEL, ORGAN_LABELS
from casekin.api.findings import MAX_LESIONS
from casekin.arrays import Floats, Mask
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.anatomy import Anatomy
from casekin.phantoms.body import Body, build_body
from casekin.phantoms.physiology import HotSpot
from casekin.phantoms.tumours import invent_tumours, label_of
from casekin.segmentation import morphology as morph

PET_SPACING_MM = (14 / 3, 14 / 3, 5.0)
FWHM_PER_SIGMA = 2.355
BLOOD_SUV = 1.7
TUMOUR_SUV = (10, 0.45)  # Median, and deviation of the logarithm.
FAINTEST_TUMOUR_SUV = 5


# The ranges of SUV in organs, where they differ from FDG's.
PSMA_SUVS = {
    "liver": (3, 14), "spleen": (4, 14), "kidney": (15, 45), "bladder": (3, 50), "stomach": (1, 4),
    "brain": (0.05, 0.15),
}  # fmt: skip


class Scanner(NamedTuple):
    blur_mm: tuple[float, float] = (5, 7.5)  # The range of its full width at half maximum.
    noise: tuple[float, float] = (0.06, 0.22)  # Of the blood pool.


@dataclass(frozen=True)
class Phantom:
    ct: Volume
    suv: Volume
    truth: Volume  # Numbered as a label map of Casekin's own.
    labels: dict[str, str]
    tracer: str = "FDG"
    sites: Sequence[str] = ()  # Of its lesions, where they were chosen by site.


def paint(anatomy: Anatomy, random: Generator) -> Phantom:
    """A lung cancer, with FDG."""
    body = build_body(anatomy, random)
    parts, grid = anatomy.parts, anatomy.grid
    tumours = parts["tumour"] if "tumour" in parts else invent_tumours(anatomy, body, random)
    lesions = list(morph.components(Volume(tumours, grid), connectivity=26))[:MAX_LESIONS]
    canvas = Canvas(anatomy, body, "FDG", random)
    primary_suv = random.lognormal(np.log(TUMOUR_SUV[0]), TUMOUR_SUV[1])
    shares = (random.uniform(0.6, 1.1) if number else 1 for number in range(len(lesions)))
    canvas.add_lesions(lesions, (max(FAINTEST_TUMOUR_SUV, primary_suv * one) for one in shares))
    return Phantom(*canvas.scanned(Scanner()), label_of(anatomy, lesions))


class Canvas:
    """A healthy body's densities and uptake, to paint on."""

    def __init__(self, anatomy: Anatomy, body: Body, tracer: str, random: Generator):
        self._anatomy, self._body, self._random = anatomy, body, random
        self._hounsfield, self._uptake = _tissues(anatomy, body, random)
        if tracer == "PSMA":
            self._uptake *= 0.6
            for part, suvs in PSMA_SUVS.items():
                self._uptake[anatomy.parts[part]] = random.uniform(*suvs)
        else:
            _add_normal_uptake(self._uptake, anatomy, random)
        self._truth = np.zeros(anatomy.grid.shape, np.uint8)
        is_right = anatomy.relative_coordinates()[0] < 0.5
        self._truth[anatomy.parts["lung"] & is_right] = ORGAN_LABELS["right_lung"]
        self._truth[anatomy.parts["lung"] & ~is_right] = ORGAN_LABELS["left_lung"]
        self._truth[anatomy.parts["brain"]] = ORGAN_LABELS["brain"]

    def add_spots(self, spots: Iterable[HotSpot]) -> None:
        """They take the place of flesh only."""
        for voxels, suv, hounsfield in spots:
            box = self._anatomy.grid.box_around(voxels.grid)
            soft = voxels.array & (abs(self._hounsfield[box]) < 100) & (self._uptake[box] < suv)
            self._hounsfield[box][soft], self._uptake[box][soft] = hounsfield, suv

    def add_lesions(self, lesions: Sequence[Volume], suvs: Iterable[float]) -> None:
        grid, body = self._anatomy.grid, self._body
        in_bone = (body.ribs | body.spine) & ~self._anatomy.parts["lung"]
        mottle = 1 + 0.12 * _field(grid, 7, self._random)
        for number, (lesion, suv) in enumerate(zip(lesions, suvs, strict=True)):
            box = grid.box_around(lesion.grid)
            self._hounsfield[box][lesion.array & ~in_bone[box]] = 40
            self._uptake[box][lesion.array] = suv * mottle[box][lesion.array]
            self._truth[box][lesion.array] = FIRST_LESION_LABEL + number

    def scanned(self, scanner: Scanner) -> tuple[Volume, Volume, Volume]:
        """The CT, the PET and the truth."""
        grid = self._anatomy.grid
        ct = _scan_ct(self._hounsfield, grid, self._random)
        return (
            ct,
            _scan_pet(Volume(self._uptake, grid), scanner, self._random),
            Volume(self._truth, grid),
        )


def _tissues(anatomy: Anatomy, body: Body, random: Generator) -> tuple[Floats, Floats]:
    parts, grid = anatomy.parts, anatomy.grid
    layers: list[tuple[Mask, float, float]] = [  # What, its HU and its SUV, from the outside in.
        (body.couch, 200, 0),
        (body.fat, -95, 0.35),
        (body.muscle, 35, 0.75),
        (body.mediastinum, 25, 0.85 * BLOOD_SUV),
        (body.ribs, 480, random.uniform(0.9, 1.5)),
        (body.skull, 800, 0.6),
        (parts["stomach"], 20, random.uniform(1.5, 3.5)),
        (parts["liver"], 58, random.uniform(2, 3)),
        (parts["spleen"], 48, 2),
        (parts["kidney"], 32, random.uniform(2.5, 4)),
        (parts["bladder"], 8, random.uniform(12, 45)),
        (parts["heart"], 42, BLOOD_SUV),
        (body.spine, 280, random.uniform(1.4, 2.5)),
        (parts["brain"], 33, random.uniform(6, 11)),
        (parts["lung"], random.uniform(-860, -720), random.uniform(0.35, 0.65)),
        (body.airways, -1000, 0.1),
    ]
    hounsfield, uptake = np.full(grid.shape, -1000, np.float32), np.zeros(grid.shape, np.float32)
    for mask, density, suv in layers:
        hounsfield[mask], uptake[mask] = density, suv
    vessels = parts["lung"] & ~body.airways
    hounsfield[vessels] += 25 * random.standard_exponential(vessels.sum()) ** 1.6
    return hounsfield, uptake


def _add_normal_uptake(uptake: Floats, anatomy: Anatomy, random: Generator) -> None:
    parts, grid = anatomy.parts, anatomy.grid
    # The PET averages over breaths, so the liver reaches higher in it than in the CT.
    risen = np.roll(parts["liver"], random.integers(0, 3), axis=0)
    uptake[risen & parts["lung"]] = uptake[parts["liver"]].max(initial=0)
    if parts["heart"].any():
        low, high = Volume(parts["heart"], grid).trimmed().grid.bounds_mm
        centre, radii = low + (high - low) * (0.66, 0.42, 0.36), (high - low) * (0.32, 0.34, 0.3)
        wall = anatomy.ellipsoid(centre, radii) & ~anatomy.ellipsoid(centre, radii - 12)
        uptake[wall & parts["heart"]] = random.choice([2, 5, 12]) * random.uniform(0.8, 1.3)
    for kidney in morph.components(Volume(parts["kidney"], grid), least_ml=20):
        uptake[anatomy.ellipsoid(kidney.points_mm().mean(axis=0), (8, 8, 16))] = random.uniform(
            8, 40
        )


def _scan_ct(hounsfield: Floats, grid: Grid, random: Generator) -> Volume:
    image = ndimage.gaussian_filter(hounsfield, 1.5 / grid.spacing_mm, truncate=2.5)
    image += random.uniform(6, 16) * random.standard_normal(grid.shape, np.float32)
    return Volume(np.rint(image.clip(-1024, 3000)).astype(np.int16), grid)


def _scan_pet(uptake: Volume, scanner: Scanner, random: Generator) -> Volume:
    sigma = random.uniform(*scanner.blur_mm) / FWHM_PER_SIGMA / uptake.grid.spacing_mm
    grid = Grid.spanning(*uptake.grid.bounds_mm, PET_SPACING_MM)
    mean = uptake.holding(ndimage.gaussian_filter(uptake.array, sigma, truncate=3)).resampled(grid)
    noise = (
        random.uniform(*scanner.noise) * np.sqrt(mean.array * BLOOD_SUV) * _field(grid, 2.5, random)
    )
    return Volume((mean.array + noise).clip(min=0).astype(np.float32), grid)


def _field(grid: Grid, sigma_mm: float, random: Generator) -> Floats:
    """Smooth noise of unit variance."""
    white = random.standard_normal(grid.shape, np.float32)
    field = ndimage.gaussian_filter(white, sigma_mm / grid.spacing_mm, truncate=2)
    return np.asarray(field / field.std())
