"""The real PSMA control, as it is and with the cohort's real lesions painted in.

Each lesion keeps its place in the standard body, its volume and its SUV maximum, and is a ball.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
from scipy import ndimage

from benchmarks.data import ORGAN_LEGEND, unpacked
from benchmarks.detection import CLOSE_MM, HALVES, Tally, organ_errors_mm, tally
from benchmarks.real_cohort import real_cohort
from benchmarks.timing import verdict
from casekin.anatomy.body import Placement
from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.anatomy.placing import Places
from casekin.api.findings import Case
from casekin.findings.measuring import measure_case
from casekin.imaging.label_maps import legend_roles, role_masks
from casekin.imaging.nifti import read_label_map, read_nifti
from casekin.imaging.volume import Volume
from casekin.phantoms.shapes import blob
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import Regions, segment

BLUR_MM = 2.5
MOST_LESIONS, STUDIES = 30, 50


@cache
def control() -> tuple[Volume, Volume]:
    folder = unpacked("petct/psma-control")
    return read_nifti(folder / "suv.nii.gz"), read_label_map(folder / "organs.nii.gz")


def found_in(suv: Volume, *, with_map: bool) -> Regions:
    masks = role_masks(control()[1], legend_roles(ORGAN_LEGEND)) if with_map else []
    return segment(None, suv, masks, "PSMA").corrected([])


@cache
def _placement() -> Placement:
    return Placement.of(measure_case(None, control()[0], found_in(control()[0], with_map=True)))


def painted(case: Case) -> tuple[Volume, Volume, list[str]]:
    """A lesion that would fall outside this man's body is left out."""
    (suv, _), body = control(), _placement()
    lesions = case.lesions[:: 1 + len(case.lesions) // MOST_LESIONS]
    places, sites = Places.of(case, lesions), []
    uptake, truth = suv.array.copy(), np.zeros(suv.grid.shape, np.uint8)
    for lesion, place, site in zip(lesions, places.points, places.names, strict=True):
        centre = body.own(place)
        ball = blob(suv.grid, centre, np.cbrt(lesion.volume_ml * 750 / np.pi))
        if ball.array.any() and suv.at(centre)[0] > 0.15:
            box = suv.grid.box_around(ball.grid, margin_mm=12)
            inside = morph.placed(ball, suv.grid.cropped(box))
            glow = ndimage.gaussian_filter(1.0 * inside, BLUR_MM / suv.grid.spacing_mm)
            glow /= glow.max()
            uptake[box] += glow * (lesion.suv_max - uptake[box]).clip(0)
            truth[box][inside] = FIRST_LESION_LABEL + len(sites)
            sites.append(site.removeprefix("right_").removeprefix("left_"))
    return suv.holding(uptake), suv.holding(truth), sites


def cases(half: str, count: int = STUDIES) -> Iterator[Case]:
    cohort = real_cohort("PSMA")
    rows = np.flatnonzero(cohort.is_tuning == (half == HALVES[0]))
    return (cohort.cases[row] for row in rows[:: max(1, len(rows) // count)][:count])


def score(case: Case) -> list[Tally]:
    suv, truth, sites = painted(case)
    return [tally(found_in(suv, with_map=one), truth, sites) for one in (True, False)]


def main() -> None:
    with ProcessPoolExecutor() as pool:
        scores = list(pool.map(score, cases(" ".join(sys.argv[1:]) or HALVES[1])))
    for number, with_map in enumerate((True, False)):
        regions, total = (
            found_in(control()[0], with_map=with_map),
            sum((one[number] for one in scores), Tally()),
        )
        print(f"{'With' if with_map else 'Without'} its organ map: {dict(total.studies)}")
        print(
            "  "
            + ", ".join(
                f"{site} {total.found[site]}/{n}" for site, n in total.lesions.most_common()
            )
        )
        print(
            f"  {total.offered.total()} of {total.lesions.total()} with the candidates"
            f"; {total.false.total()} false"
        )
        verdict("false lesions in the control", len(regions.lesions), at_most=2)
        verdict("painted lesions found", total.found.total() / total.lesions.total(), at_least=0.85)
    errors = organ_errors_mm(regions, control()[1])
    print({name: round(mm) for name, mm in errors.items()})
    verdict(
        "centres within 25 mm", np.mean([mm < CLOSE_MM for mm in errors.values()]), at_least=0.9
    )


if __name__ == "__main__":
    main()
