"""What is found and what is invented, on phantoms painted on organ maps that the atlas never saw.

The patients fall into a tuning half and a held-out half: python -m benchmarks.detection [HALF]
"""

import itertools
import sys
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from benchmarks.data import ORGAN_LEGEND, unpacked
from benchmarks.timing import verdict
from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.anatomy.sites import BODY_PARTS
from casekin.imaging.ct import isotropic_ct
from casekin.imaging.nifti import read_label_map
from casekin.imaging.volume import Volume
from casekin.phantoms.diseases import DISEASES
from casekin.phantoms.painter import Scanner
from casekin.phantoms.simulation import CLEAR, Hardship, Recipe
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import Detector, Regions, segment
from training.atlas import centre_of, is_held_out, organs_of

HALVES = ("tuning", "held out")
HARDSHIPS = (
    Hardship(faint=0.25, lures=0.8),
    Hardship(faint=0.25, lures=0.8, scanner=Scanner(blur_mm=(9, 12))),
    Hardship(faint=0.25, lures=0.8, scanner=Scanner(noise=(0.22, 0.32))),
)
WAYS = {"with the network": Detector(), "without": Detector(with_network=False)}
TOUCHING_MM, CLOSE_MM = 6, 25
PART_BORDERS_MM = 245, 30, -360  # In the standard body.


@dataclass
class Tally:
    lesions: Counter = field(default_factory=Counter)  # By site, as are the next two.
    found: Counter = field(default_factory=Counter)
    offered: Counter = field(default_factory=Counter)  # Found, or listed as a candidate.
    false: Counter = field(default_factory=Counter)  # By part of the body.
    studies: Counter = field(default_factory=Counter)

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(own + vars(other)[name] for name, own in vars(self).items()))


def cohort(half: str, count: int = 36) -> list[Recipe]:
    maps = filter(is_held_out, sorted((unpacked("petct/autopet-cohort") / "organs").glob("fdg*")))
    ours = [file for file in maps if HALVES[zlib.crc32(file.name.encode()) % 2] == half][:count]
    kinds = itertools.cycle(itertools.product(HARDSHIPS, [*DISEASES, CLEAR]))
    return [
        Recipe(file.name, 0, file, ORGAN_LEGEND, disease, hardship=hardship)
        for file, (hardship, disease) in zip(ours, kinds, strict=False)
    ]


def tally(regions: Regions, truth: Volume, sites: list[str]) -> Tally:
    """A lesion is found if one of ours overlaps it. One of ours that touches none is false."""

    def hit(foci) -> Counter:
        labels = {n for focus in foci for n in np.unique(truth.at(focus.voxels.points_mm()))}
        return Counter(sites[n - FIRST_LESION_LABEL] for n in labels if n >= FIRST_LESION_LABEL)

    false = Counter()
    for lesion in regions.lesions:
        near = morph.dilated(lesion.voxels, TOUCHING_MM).points_mm()
        if truth.at(near).max() < FIRST_LESION_LABEL:
            height = regions.body.standard(near.mean(axis=0))[2]
            false[BODY_PARTS[np.digitize(height, PART_BORDERS_MM)]] += 1
    painted = np.unique(truth.array[truth.array >= FIRST_LESION_LABEL])
    lesions = Counter(sites[n - FIRST_LESION_LABEL] for n in painted)
    about = {
        "all": 1,
        "candidates": len(regions.candidates),
        "not assessed": regions.assessment == "none",
        "diseased with nothing found": bool(lesions) and not regions.lesions,
    }
    offered = hit(regions.lesions + regions.candidates)
    return Tally(lesions, hit(regions.lesions), offered, false, Counter(about))


def organ_errors_mm(regions: Regions, labels: Volume) -> dict[str, float]:
    """From the fitted centres to those of a map's organs."""
    fitted = regions.body.centres_mm
    return {
        name: float(np.linalg.norm(fitted.get(name, np.inf) - centre_of(name, mask)))
        for name, mask in organs_of(labels).items()
    }


def score(recipe: Recipe) -> tuple[dict[str, Tally], dict[str, dict[str, float]]]:
    phantom, labels = recipe.phantom(), read_label_map(recipe.label_map)
    ct = isotropic_ct(phantom.ct)
    found = {
        name: segment(ct, phantom.suv, [], phantom.tracer, way).corrected([])
        for name, way in WAYS.items()
    }
    tallies = {name: tally(one, phantom.truth, phantom.sites) for name, one in found.items()}
    alone = segment(None, phantom.suv, [], phantom.tracer, WAYS["without"]).corrected([])
    fits = {"PET and CT": found["without"], "PET alone": alone}
    return tallies, {name: organ_errors_mm(one, labels) for name, one in fits.items()}


def main() -> None:
    with ProcessPoolExecutor() as pool:
        tallies, errors = zip(
            *pool.map(score, cohort(" ".join(sys.argv[1:]) or HALVES[1])), strict=True
        )
    for way in WAYS:
        total = sum((one[way] for one in tallies), Tally())
        print(f"{way}: {dict(total.studies)}\n  false: {dict(total.false)}")
        for site, count in [("all", total.lesions.total()), *total.lesions.most_common()]:
            found, offered = (
                one[site] if site in total.lesions else one.total()
                for one in (total.found, total.offered)
            )
            print(f"  {site}: {found} of {count} found, {offered} with the candidates")
    for fit in errors[0]:
        rows = [one[fit] for one in errors]
        close = {
            name: [row[name] < CLOSE_MM for row in rows if name in row]
            for name in rows[0] | rows[1]
        }
        print(f"{fit}:", ", ".join(f"{name} {np.mean(own):.0%}" for name, own in close.items()))
        verdict("centres within 25 mm", np.concatenate([*close.values()]).mean(), at_least=0.9)


if __name__ == "__main__":
    main()
