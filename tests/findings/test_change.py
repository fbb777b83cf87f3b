"""Two scans of one patient. The later ones are the real study, changed in known ways."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from casekin.api.changes import LesionChange, Sighting
from casekin.api.findings import Case, Reference
from casekin.api.review import Correction
from casekin.findings.change import lesion_changes
from casekin.findings.measuring import measure_case
from casekin.findings.registration import Pictured, register
from casekin.findings.response import caveats, deauville, percist
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import segment

SHIFT_MM = np.array([12.0, -9, 340])


@pytest.fixture(scope="module")
def earlier(real):
    return Pictured(real.case, "FDG", real.ct, real.suv, real.regions.labels_on(real.suv.grid))


def scanned_again(real, uptake, corrections=()):
    ct, suv = (
        Volume(array, Grid(grid.shape, grid.origin_mm + SHIFT_MM, grid.steps_mm))
        for array, grid in ((real.ct.array, real.ct.grid), (uptake, real.suv.grid))
    )
    regions = segment(ct, suv, [], "FDG").corrected(corrections)
    return Pictured(measure_case(ct, suv, regions), "FDG", ct, suv, regions.labels_on(suv.grid))


def around(real, row, mm):
    return morph.placed(morph.dilated(real.regions.lesions[row].voxels, mm), real.suv.grid)


def test_a_faded_lesion_shrinks_an_unlisted_one_persists_and_a_vanished_one_is_resolved(
    real, earlier
):
    uptake, (primary, node, third) = real.suv.array.copy(), real.case.lesions
    uptake[around(real, 0, 12) & ~around(real, 1, 4)] /= 3
    gone = around(real, 2, 14)
    uptake[gone] = np.minimum(uptake[gone], 1.5)
    spot = np.zeros_like(uptake)
    spot[
        tuple(np.rint(real.suv.grid.to_index(np.add(primary.peak_mm, (130, 40, 20)))).astype(int))
    ] = 1
    spot = ndimage.gaussian_filter(spot, 7 / real.suv.grid.spacing_mm)
    unlisted = Correction("remove", tuple(node.peak_mm + SHIFT_MM), exact=True)
    rejected = scanned_again(real, uptake + 15 * spot / spot.max(), [unlisted])
    later = replace(
        rejected, case=replace(rejected.case, normal_uptake=[])
    )  # As if it were missed.

    warp = register(earlier, later)
    assert warp.forward(np.array([third.peak_mm]))[0] == pytest.approx(
        third.peak_mm + SHIFT_MM, abs=5
    )
    changes = lesion_changes(earlier, later, warp)
    assert [one.change for one in changes[:4]] == ["persistent", "persistent", "resolved", "new"]
    assert changes[0].suv_change == pytest.approx(-2 / 3, abs=0.02)
    assert changes[0].later.volume_ml < changes[0].earlier.volume_ml
    assert "not listed" in changes[1].remark

    assert lesion_changes(earlier, rejected, warp)[1].change == "resolved"

    said = Correction("pair", changes[3].later.point_mm, earlier=1, earlier_point_mm=third.peak_mm)
    mended = lesion_changes(earlier, later, warp, [said])
    assert {one.change for one in mended} == {"persistent"}
    # Each names a place where no lesion is outlined any more, though a wide one is near.
    wide = replace(later.case.lesions[0], volume_ml=1e5)
    widened = replace(later, case=replace(later.case, lesions=[wide, *later.case.lesions[1:]]))
    for stale in (
        Correction("pair", unlisted.point_mm, earlier=1),
        Correction("pair", wide.peak_mm, earlier=1, earlier_point_mm=(0, 0, 1e4)),
    ):
        assert lesion_changes(earlier, widened, warp, [stale])[0].later.lesions == [0]
    short = replace(later.case, heights_mm=(third.centroid_mm[2] + SHIFT_MM[2] + 1, 1e4))
    unread = replace(later.case, assessment="none")
    for case in (short, unread):
        assert (
            lesion_changes(earlier, replace(later, case=case), warp)[2].change == "not_comparable"
        )


def scan(liver=2.5, minutes=60.0, sul=0.8):
    spheres = {"liver": (liver, 0.25, 3), "blood_pool": (1.5, 0.2, 2)}
    references = {name: Reference(*one, (0, 0, 0), 15) for name, one in spheres.items()}
    return Case([], {}, [], [], 0, references=references, sul_per_suv=sul, uptake_minutes=minutes)


def lesion(then, now, change="persistent"):
    return LesionChange(
        change, "", *(Sighting([0], (0, 0, 0), suv, suv, 1) for suv in (then, now)), None
    )


@pytest.mark.parametrize(
    ("changes", "category"),
    [
        ([lesion(10, 6.9)], "partial"),
        ([lesion(10, 7.1)], "stable"),
        ([lesion(10, 13.1)], "progressive"),
        ([lesion(10, 3), lesion(5, 9)], "stable"),  # The hottest of each scan need not be the same.
        ([lesion(10, 2, "resolved")], "complete"),
        ([lesion(10, 2, "resolved"), lesion(1, 4, "new")], "progressive"),
    ],
)
def test_percist(changes, category):
    assert percist(scan(), scan(), changes).category == category


@pytest.mark.parametrize(
    ("later", "change", "cause"),
    [
        (scan(liver=3), lesion(10, 3), "livers differ"),
        (scan(minutes=80), lesion(10, 3), "uptake times"),
        (replace(scan(), candidates=[object()]), lesion(10, 2, "resolved"), "unreviewed"),
        (scan(sul=None), lesion(10, 3), "In the later scan"),
        (scan(), lesion(4.2, 9), "measurable"),  # The least is 4.25.
        (scan(), lesion(10, None, "not_comparable"), "Not every lesion"),
    ],
)
def test_percist_is_withheld(later, change, cause):
    result = percist(scan(), later, [change])
    assert result.category is None
    assert cause in " ".join(result.withheld)


@pytest.mark.parametrize(
    ("change", "score", "category"),
    [
        (lesion(20, 1, "resolved"), 1, "complete"),
        (lesion(20, 1.9), 2, "complete"),
        (lesion(20, 2.9), 3, "complete"),
        (lesion(20, 4), 4, "partial"),
        (lesion(8, 8), 5, "stable"),
        (lesion(8, 20), 5, "progressive"),
    ],
)
def test_deauville(change, score, category):
    result = deauville(scan(), scan(), [change])
    assert (result.score, result.category) == (score, category)


def test_no_score_rests_on_a_liver_whose_sphere_may_lie_in_a_mass():
    result = deauville(scan(), replace(scan(), limits={"implausible_liver": ""}), [lesion(8, 9)])
    assert (result.score, "sphere" in result.withheld[0]) == (None, True)


def test_one_lesion_that_rises_above_the_liver_is_progression():
    mixed = [lesion(22, 1, "resolved"), replace(lesion(5, 14), suv_change=1.8)]
    assert deauville(scan(), scan(), mixed).category == "progressive"


def test_a_comparison_says_what_each_scan_may_lack():
    unread, doubted = replace(scan(), assessment="none"), replace(scan(), candidates=[None])
    assert caveats(unread, doubted, [lesion(5, None, "not_comparable")]) == [
        "No total includes the 1 lesion that cannot be compared.",
        "The earlier scan was not assessed.",
        "The later scan has 1 unreviewed candidate besides.",
    ]
