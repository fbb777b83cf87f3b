"""How lesions are paired between two scans: on phantoms that move, and on the real PSMA pairs.

python -m benchmarks.change [HALF]. The patients are those of benchmarks.detection.
"""

import csv
import statistics
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.data import ORGAN_LEGEND, unpacked
from benchmarks.detection import HALVES, cohort
from benchmarks.timing import timed, verdict
from casekin.anatomy.organs import FIRST_LESION_LABEL, ORGAN_LABELS
from casekin.findings.change import lesion_changes
from casekin.findings.measuring import measure_case
from casekin.findings.registration import Pictured, register
from casekin.imaging.ct import AIR_HU, isotropic_ct
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.painter import Phantom
from casekin.phantoms.simulation import CLEAR, Hardship, Recipe
from casekin.pipeline.analysis import Review
from casekin.pipeline.imported import ImportedStudy, analyse_import
from casekin.segmentation.regions import segment
from casekin.tabular.studies import read_lesions, read_studies


def moved(phantom: Phantom, random: np.random.Generator) -> Phantom:
    """Elsewhere on the couch, a little askew, at another breath and with the arms lowered."""
    truth = phantom.truth
    lung = truth.holding(truth.array == ORGAN_LABELS["right_lung"]).points_mm()
    base, apex, middle = lung[:, 2].min(), lung[:, 2].max(), np.mean(truth.grid.bounds_mm, axis=0)
    turn = Rotation.from_rotvec(random.uniform(-4, 4, 3), degrees=True)
    breath_mm, shrug_mm = random.uniform(-20, 20), random.uniform(-30, 30)
    table_mm = random.uniform((-20, -20, -600), (20, 20, 600))

    def scanned(volume: Volume, fill: float, arm: float, order: int) -> Volume:
        grid = volume.grid
        now = grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1))
        then = turn.apply((now - middle).reshape(-1, 3)).reshape(now.shape) + middle
        aside, height = abs(then[..., 0] - middle[0]), then[..., 2].copy()
        then[..., 2] += breath_mm * np.exp(-(((height - base - 30) / 110) ** 2))
        then[..., 2] += shrug_mm * np.exp(-(((height - apex) / 90) ** 2)) * (aside / 170) ** 2
        places = np.moveaxis(grid.to_index(then), -1, 0)
        array = ndimage.map_coordinates(volume.array, places, order=order, cval=fill)
        beside = np.hypot(
            aside - np.ptp(grid.bounds_mm, axis=0)[0] / 2 + 45, then[..., 1] - middle[1]
        )
        array[(beside < 38) & (height < apex - 40) & (height > base - 250) & (array < arm / 2)] = (
            arm
        )
        return Volume(array, Grid(grid.shape, grid.origin_mm + table_mm, grid.steps_mm))

    ct, suv = scanned(phantom.ct, AIR_HU, 35, 1), scanned(phantom.suv, 0, 0.7, 1)
    return replace(phantom, ct=ct, suv=suv, truth=scanned(truth, 0, 0, 0))


def pictured(phantom: Phantom) -> Pictured:
    ct = isotropic_ct(phantom.ct)
    regions = segment(ct, phantom.suv, [], phantom.tracer).corrected([])
    case = measure_case(ct, phantom.suv, regions)
    labels = regions.labels_on(phantom.suv.grid), regions.normal_on(phantom.suv.grid)
    return Pictured(case, phantom.tracer, ct, phantom.suv, *labels)


def tumours(phantom: Phantom, study: Pictured, unmoved: Phantom) -> list[set]:
    """The painted tumours that each lesion holds, named by their centres before any move."""
    truth, on_pet = unmoved.truth, phantom.truth.resampled(study.labels.grid, nearest=True).array
    rows = range(FIRST_LESION_LABEL, FIRST_LESION_LABEL + len(study.case.lesions))
    held = [set(np.unique(on_pet[study.labels.array == row]).tolist()) for row in rows]
    return [
        {
            tuple(truth.holding(truth.array == n).points_mm().mean(axis=0))
            for n in own
            if n >= FIRST_LESION_LABEL
        }
        for own in held
    ]


def trial(recipe: Recipe) -> tuple[Counter, float]:
    recipe = replace(recipe, hardship=Hardship())
    first, still = recipe.phantom(), replace(recipe, visit=1).phantom()
    last = moved(still, np.random.default_rng(list(recipe.patient_id.encode())))
    (analysis_s, earlier), later = timed(lambda: pictured(first)), pictured(last)
    seconds, changes = timed(lambda: lesion_changes(earlier, later, register(earlier, later)))
    then, now, counts = tumours(first, earlier, first), tumours(last, later, still), Counter()
    remaining = still.truth.array >= FIRST_LESION_LABEL

    def is_one(ours: set, theirs: set) -> bool:
        return any(np.linalg.norm(np.subtract(a, b)) < 6 for a in ours for b in theirs)

    for change in changes:
        for row in (row for row in change.earlier.lesions if then[row]):
            partners = {column for column, own in enumerate(now) if is_one(then[row], own)}
            is_right = bool(partners & {*change.later.lesions}) or not (
                partners or change.later.lesions
            )
            counts["rightly paired" if is_right else "wrongly paired"] += 1
            is_there = still.truth.holding(remaining).at(np.array([*then[row]])).any()
            counts[f"{'remains' if is_there else 'is gone'}, called {change.change}"] += 1
        if change.change == "new" and any(now[row] for row in change.later.lesions):
            counts["was there, called new"] += 1
    return counts, seconds / analysis_s


def real_pairs() -> Counter:
    """They have no images, so landmarks alone place their lesions. Nobody has paired them."""
    folder, scans, counts = unpacked("petct/autopet-cohort"), defaultdict(list), Counter()
    read_lesions(folder / "lesions.csv", studies := read_studies(folder / "studies.csv"))
    with (folder / "studies.csv").open(newline="") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: row["study_date"]):
            scans[row["patient_id"]].append(studies[row["accession"]])
    for own in (own for own in scans.values() if len(own) > 1):
        sources = (
            ImportedStudy(one.tracer, one.files, ORGAN_LEGEND, one.lesions) for one in own[:2]
        )
        pair = [Pictured(analyse_import(folder, one, Review()).case, "PSMA") for one in sources]
        warp = register(*pair)
        counts["pairs" if warp else "pairs without landmarks"] += 1
        counts.update(one.change for one in (lesion_changes(*pair, warp) if warp else []))
    return counts


def main() -> None:
    recipes = [
        one for one in cohort(sys.argv[1] if sys.argv[1:] else HALVES[1]) if one.disease != CLEAR
    ]
    with ProcessPoolExecutor(2) as pool:
        real = pool.submit(real_pairs)
        tallies, shares = zip(*pool.map(trial, recipes), strict=True)
    counts = sum(tallies, Counter())
    print(f"{len(recipes)} pairs of phantoms:", dict(sorted(counts.items())))
    right, wrong = counts["rightly paired"], counts["wrongly paired"]
    verdict("rightly paired", right / (right + wrong), at_least=0.95)
    verdict("time against one analysis, without its reading", statistics.median(shares), at_most=1)
    print("The real PSMA pairs:", dict(real.result()))


if __name__ == "__main__":
    main()
