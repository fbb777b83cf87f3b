"""Paint an anatomy as a CT and a PET, with a scanner's blur and noise."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from casekin.anatomy.organs import FIRST_LESION_LABEL, ORGAN_LABELS
from casekin.api.findings import MAX_LESIONS
from casekin.arrays import Floats, Mask
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.anatomy import Anatomy
from casekin.phantoms.body import Body, build_body
from casekin.phantoms.tumours import invent_tumours, label_of
from casekin.segmentation import morphology as morph

PET_SPACING_MM = (14 / 3, 14 / 3, 5.0)
FWHM_PER_SIGMA = 2.355
BLOOD_SUV = 1.7
TUMOUR_SUV = (10, 0.45)  # Median, and deviation of the logarithm.
FAINTEST_TUMOUR_SUV = 5


@dataclass(frozen=True)
class Phantom:
    ct: Volume
    suv: Volume
    truth: Volume  # Numbered as a label map of Casekin's own.
    labels: dict[str, str]


def paint(anatomy: Anatomy, random: Generator) -> Phantom:
    body = build_body(anatomy, random)
    parts, grid = anatomy.parts, anatomy.grid
    tumours = parts["tumour"] if "tumour" in parts else invent_tumours(anatomy, body, random)
    lesions = list(morph.components(Volume(tumours, grid), connectivity=26))[:MAX_LESIONS]
    hounsfield, uptake = _tissues(anatomy, body, random)
    _add_normal_uptake(uptake, anatomy, random)

    in_bone = (body.ribs | body.spine) & ~parts["lung"]
    hounsfield[tumours & ~in_bone] = 40
    primary_suv = random.lognormal(np.log(TUMOUR_SUV[0]), TUMOUR_SUV[1])
    mottle = 1 + 0.12 * _field(grid, 7, random)
    truth = np.zeros(grid.shape, np.uint8)
    is_right = anatomy.relative_coordinates()[0] < 0.5
    truth[parts["lung"] & is_right] = ORGAN_LABELS["right_lung"]
    truth[parts["lung"] & ~is_right] = ORGAN_LABELS["left_lung"]
    truth[parts["brain"]] = ORGAN_LABELS["brain"]
    for number, lesion in enumerate(lesions):
        suv = max(FAINTEST_TUMOUR_SUV, primary_suv * (random.uniform(0.6, 1.1) if number else 1))
        box = grid.box_around(lesion.grid)
        uptake[box][lesion.array] = suv * mottle[box][lesion.array]
        truth[box][lesion.array] = FIRST_LESION_LABEL + number
    ct, pet = _scan_ct(hounsfield, grid, random), _scan_pet(Volume(uptake, grid), random)
    return Phantom(ct, pet, Volume(truth, grid), label_of(anatomy, lesions))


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
    for _ in range(random.integers(0, 4)):
        bowel = anatomy.at(random.uniform((0.3, 0.15, -0.8), (0.85, 0.45, -0.3)))
        uptake[anatomy.ellipsoid(bowel, random.uniform(8, 20, 3))] = random.uniform(3, 8)


def _scan_ct(hounsfield: Floats, grid: Grid, random: Generator) -> Volume:
    image = ndimage.gaussian_filter(hounsfield, 1.5 / grid.spacing_mm, truncate=2.5)
    image += random.uniform(6, 16) * random.standard_normal(grid.shape, np.float32)
    return Volume(np.rint(image.clip(-1024, 3000)).astype(np.int16), grid)


def _scan_pet(uptake: Volume, random: Generator) -> Volume:
    sigma = random.uniform(5, 7.5) / FWHM_PER_SIGMA / uptake.grid.spacing_mm
    grid = Grid.spanning(*uptake.grid.bounds_mm, PET_SPACING_MM)
    mean = uptake.holding(ndimage.gaussian_filter(uptake.array, sigma, truncate=3)).resampled(grid)
    noise = random.uniform(0.06, 0.22) * np.sqrt(mean.array * BLOOD_SUV) * _field(grid, 2.5, random)
    return Volume((mean.array + noise).clip(min=0).astype(np.float32), grid)


def _field(grid: Grid, sigma_mm: float, random: Generator) -> Floats:
    """Smooth noise of unit variance."""
    white = random.standard_normal(grid.shape, np.float32)
    field = ndimage.gaussian_filter(white, sigma_mm / grid.spacing_mm, truncate=2)
    return np.asarray(field / field.std())
