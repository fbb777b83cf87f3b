"""How many lesions are found, and how many invented, on phantoms painted on real anatomy.

Patients fall into a tuning half and a held-out half by a hash of their id.
"""

import sys
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.data import ORGAN_LEGEND, unpacked
from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.imaging.ct import AIR_HU, SPACING_MM
from casekin.imaging.volume import Grid
from casekin.phantoms.simulation import Recipe, recipes
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import segment

HALVES = ("tuning", "held out")
PER_SOURCE_AND_HALF = 50
TOUCHING_MM = 5


def half_of(patient: str) -> str:
    return HALVES[zlib.crc32(patient.encode()) % 2]


def cohort(half: str, count: int = PER_SOURCE_AND_HALF) -> list[Recipe]:
    with_tumours = recipes(None, anatomy=unpacked("petct/aimi-lung-masks") / "ai")
    with_organs = recipes(None, anatomy=unpacked("petct/organ-masks"), legend=ORGAN_LEGEND)
    chosen = []
    for source, patient in (
        (with_tumours, lambda name: name.rsplit("_", 2)[0]),
        (with_organs, lambda name: name.split("_")[1]),
    ):
        ours = [recipe for recipe in source if half_of(patient(recipe.patient_id)) == half]
        chosen += ours[:: max(1, len(ours) // count)][:count]
    return chosen


def segmented(phantom):
    grid = Grid.spanning(*phantom.ct.grid.bounds_mm, SPACING_MM)
    ct = phantom.ct.resampled(grid, fill=AIR_HU)
    return ct, segment(ct, phantom.suv).corrected([])


def score(recipe: Recipe) -> dict[str, float]:
    """A lesion is found if a graph lesion overlaps it. One that touches none is false."""
    phantom = recipe.phantom()
    truth, (_, regions) = phantom.truth, segmented(phantom)
    lungs = truth.holding((truth.array == 1) | (truth.array == 2))
    low, high = lungs.trimmed().grid.bounds_mm
    hits = [set(truth.at(lesion.voxels.points_mm()).tolist()) for lesion in regions.lesions]
    wanted = set()
    for label in np.unique(truth.array[truth.array >= FIRST_LESION_LABEL]).tolist():
        lesion = truth.holding(truth.array == label)
        if lesion.volume_ml > 1 and low[2] < lesion.points_mm()[:, 2].mean() < high[2] + 20:
            wanted.add(label)
    near = (truth.at(morph.dilated(x.voxels, TOUCHING_MM).points_mm()) for x in regions.lesions)
    found = [mask for name, mask in regions.organs.items() if name.endswith("lung")]
    ours = morph.placed(morph.union(found, truth.grid), truth.grid) & (
        truth.array < FIRST_LESION_LABEL
    )
    return {
        "lesions": len(wanted),
        "found": len(wanted & set().union(*hits)),
        "false": sum(labels.max() < FIRST_LESION_LABEL for labels in near),
        "dice": 2 * (ours & lungs.array).sum() / (ours.sum() + lungs.array.sum()),
        "brains": (truth.array == 4).any(),
        "brains_found": "brain" in regions.organs,
    }


def main() -> None:
    for half in sys.argv[1:] or HALVES:
        with ProcessPoolExecutor() as pool:
            scores = list(pool.map(score, cohort(half)))
        total = {name: sum(row[name] for row in scores) for name in scores[0]}
        print(
            f"{half}: {len(scores)} phantoms, {total['found']} of {total['lesions']} thoracic "
            f"lesions over 1 ml found ({total['found'] / total['lesions']:.1%}), "
            f"{total['false'] / len(scores):.2f} false a study, lung Dice "
            f"{total['dice'] / len(scores):.3f} (least {min(row['dice'] for row in scores):.3f}), "
            f"{total['brains_found']} of {total['brains']} brains"
        )


if __name__ == "__main__":
    main()
