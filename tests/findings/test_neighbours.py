"""Lesions that lie beside other uptake, on a phantom whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from casekin.anatomy.organs import FIRST_LESION_LABEL, NORMAL_LABEL, ORGAN_LABELS
from casekin.anatomy.placing import Places
from casekin.anatomy.sites import LEAVES
from casekin.api.review import Correction
from casekin.findings.burden import THRESHOLD_SUV
from casekin.findings.change import lesion_changes
from casekin.findings.measuring import measure_case
from casekin.findings.pairing import Foci
from casekin.findings.registration import Pictured, register
from casekin.findings.sighting import Side
from casekin.findings.summary import places_of
from casekin.graphs.sketch import sketch_case
from casekin.imaging.masks import NamedMask
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.simulation import Hardship, Recipe
from casekin.pipeline import analysis
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import segment

UP = np.array([0, 0, 1])


class Body:
    def __init__(self):
        phantom = Recipe("X", disease="clear", hardship=Hardship(lures=0)).phantom()
        self.ct, self.suv = phantom.ct, phantom.suv
        self.regions = segment(self.ct, self.suv).corrected([])
        self.clear = self.pictured(self.suv, self.regions)
        self.warp = register(self.clear, self.clear)
        self.lung_mm = self.regions.organs["right_lung"].points_mm().mean(axis=0)

    def blob(self, centre_mm, suv, sigma_mm):
        axes = zip(self.suv.grid.coordinates_mm(), centre_mm, strict=True)
        squares = sum((axis - middle) ** 2 for axis, middle in axes)
        return (suv * np.exp(-squares / 2 / sigma_mm**2)).astype(np.float32)

    def pictured(self, suv, regions):
        labels = regions.labels_on(suv.grid)
        return Pictured(
            measure_case(self.ct, suv, regions),
            "FDG",
            self.ct,
            suv,
            labels,
            regions.normal_on(suv.grid),
        )

    def scanned(self, uptake, *corrections):
        suv = self.suv.holding(self.suv.array + uptake)
        found = analysis.segment(self.ct, suv)  # Which the fixtures remember.
        return self.pictured(suv, found.corrected(corrections))

    def changes(self, earlier, later):
        return [one.change for one in lesion_changes(earlier, later, self.warp)]


@pytest.fixture(scope="module")
def body():
    return Body()


def test_the_bladder_is_not_taken_for_a_node_beside_it(body):
    points = next(one for one in body.regions.normal if one.source == "bladder").voxels.points_mm()
    points = points[body.suv.at(points) > body.suv.at(points).max() / 2]
    node_mm = points[points[:, 0].argmax()] + (16, 0, 0)
    ill = body.scanned(body.blob(node_mm, 9, 6), Correction("confirm", tuple(node_mm), exact=True))
    assert body.changes(body.clear, ill) + body.changes(ill, body.clear) == ["new", "resolved"]


def test_a_nodule_beside_a_mass_is_new_and_no_voxel_counts_twice(body):
    mass, nodule_mm = body.blob(body.lung_mm, 25, 10), body.lung_mm + 30 * UP
    both = mass + body.blob(nodule_mm, 8, 5)
    later = body.scanned(both, Correction("add", tuple(nodule_mm)))
    assert later.case.lesions[1].peak_mm == pytest.approx(nodule_mm, abs=5)
    changes = lesion_changes(body.scanned(mass), later, body.warp)
    assert [one.change for one in changes] == ["persistent", "new"]
    hot = (later.suv.array >= THRESHOLD_SUV) & (both > 0.1)
    assert sum(one.later.volume_ml for one in changes) == pytest.approx(
        hot.sum() * body.suv.grid.voxel_ml, rel=0.02
    )


def test_half_of_a_split_lesion_is_redrawn_at_the_threshold_that_was_asked_for(body):
    uptake = body.blob(body.lung_mm, 25, 8) + body.blob(body.lung_mm + 26 * UP, 22, 8)
    suv, point = body.suv.holding(body.suv.array + uptake), tuple(body.lung_mm)
    found, split = segment(body.ct, suv), Correction("split", point)
    redrawn, other = found.corrected([split, Correction("threshold", point, suv=2.5)]).lesions
    assert suv.at(redrawn.voxels.points_mm()).min() == pytest.approx(2.5, abs=0.2)
    assert redrawn.voxels.points_mm()[:, 2].max() < other.voxels.points_mm()[:, 2].mean()
    flooded = found.corrected([Correction("threshold", point, suv=0.2)])
    assert "spreads over more than" in flooded.unheeded[0]


@pytest.mark.parametrize(("gap_mm", "count"), [(16, 1), (34, 2)])
def test_outlines_that_overlap_count_each_voxel_once(body, gap_mm, count):
    balls = [body.blob(body.lung_mm + z * UP, 1, 20) > np.exp(-0.5) for z in (0, gap_mm)]
    masks = [NamedMask("lesion", body.suv.holding(ball).trimmed(), "GTV") for ball in balls]
    lesions = segment(body.ct, body.suv, masks).corrected([]).lesions
    assert len(lesions) == count
    assert sum(one.voxels.array.sum() for one in lesions) == np.logical_or(*balls).sum()


def test_a_moved_liver_is_judged_afresh_and_one_outside_the_scan_is_refused(body):
    found = segment(body.ct, body.suv)
    in_lung, outside = (
        found.corrected([Correction("liver", tuple(body.lung_mm + z * UP))]) for z in (0, 5000)
    )
    assert "implausible_liver" in in_lung.quality.limits.keys() - outside.quality.limits.keys()
    assert outside.unheeded == ["The liver cannot be measured outside the scan."]


def test_a_mass_is_measured_beyond_its_hot_part_and_through_an_organs_label(body):
    mass = 7 * (body.blob(body.lung_mm, 1, 36) > np.exp(-0.5))
    ill = body.scanned(mass.astype(np.float32), Correction("add", tuple(body.lung_mm)))
    core = body.blob(body.lung_mm, 30, 5)
    spot = np.where(core > 10, FIRST_LESION_LABEL, ORGAN_LABELS["stomach"] * (mass > 0))
    hot = replace(ill, suv=ill.suv.holding(ill.suv.array + core), labels=ill.suv.holding(spot))
    seen = Side(hot, Foci.of(hot), "earlier").seen([0], by_threshold=True)
    assert seen.volume_ml == pytest.approx((mass > 0).sum() * body.suv.grid.voxel_ml, rel=0.03)


def test_a_drawn_nodule_between_the_voxels_is_kept_and_a_split_keeps_its_names(body):
    corner_mm = body.suv.grid.to_mm(np.rint(body.suv.grid.to_index(body.lung_mm)) + 0.5)
    grid = Grid.spanning(corner_mm - 1.5, corner_mm + 1.5, 1)
    nodule = NamedMask("lesion", Volume(np.ones(grid.shape, bool), grid), "GTVn")
    assert len(segment(body.ct, body.suv, [nodule]).corrected([]).lesions) == 1
    uptake = body.blob(body.lung_mm, 25, 8) + body.blob(body.lung_mm + 26 * UP, 22, 8)
    drawn = NamedMask("lesion", body.suv.holding(uptake > 8).trimmed(), "GTVn")
    found = segment(body.ct, body.suv.holding(body.suv.array + uptake), [drawn])
    parts = found.corrected([Correction("split", tuple(body.lung_mm))]).lesions
    assert [(one.name, one.kind) for one in parts] == [("GTVn", "node")] * 2


def test_a_lesion_at_the_skulls_base_does_not_take_the_brain(body):
    points = next(one for one in body.regions.normal if one.source == "brain").voxels.points_mm()
    points = points[body.suv.at(points) > THRESHOLD_SUV]
    base_mm = points[points[:, 2].argmin()] - 10 * UP
    ill = body.scanned(body.blob(base_mm, 18, 7), Correction("confirm", tuple(base_mm)))
    side = Side(ill, Foci.of(ill), "earlier")
    assert 4 < side.seen([0], by_threshold=True).volume_ml < 12
    assert side.seen([0], by_threshold=True).volume_ml == 0, "no voxel is counted twice"


def test_a_tumour_that_is_drawn_beyond_the_pet_does_not_clear_the_scan(body):
    above_mm = body.suv.grid.bounds_mm[1] + 60
    grid = Grid.spanning(above_mm, above_mm + 10, 1)
    drawn = NamedMask("lesion", Volume(np.ones(grid.shape, bool), grid), "GTV")
    assert segment(body.ct, body.suv, [drawn]).assessment == "automatic"


def test_rejecting_a_focus_leaves_its_neighbours_volume(body):
    spot_mm = body.lung_mm + 22 * UP
    uptake = body.blob(body.lung_mm, 10, 11) + body.blob(spot_mm, 25, 4)
    added = Correction("add", tuple(body.lung_mm)), Correction("confirm", tuple(spot_mm))
    volumes = []
    for last in ("confirm", "remove"):
        ill = body.scanned(uptake, *added, Correction(last, tuple(spot_mm), exact=True))
        row = (foci := Foci.of(ill)).at(body.lung_mm)
        volumes.append(Side(ill, foci, "earlier").seen([row], by_threshold=True).volume_ml)
    assert volumes[1] == pytest.approx(volumes[0], rel=0.1)


@pytest.mark.parametrize(("organ", "mass_mm", "most_ml"), [("liver", 30, None), ("spleen", 0, 15)])
def test_only_an_avid_organ_bounds_a_lesion_in_it(body, organ, mass_mm, most_ml):
    mask, centre_mm = body.regions.organs[organ], np.array(body.clear.case.organ(organ).centroid_mm)
    if mass_mm:
        around = 4.0 * (body.blob(centre_mm, 1, mass_mm) > np.exp(-0.5))
    else:
        around = 3.0 * morph.placed(mask, body.suv.grid)
    spot_mm = centre_mm + 16 * UP
    uptake = (around + body.blob(spot_mm, 16, 6)).astype(np.float32)
    ill = body.scanned(uptake, Correction("threshold", tuple(spot_mm), suv=10))
    seen = Side(ill, foci := Foci.of(ill), "earlier").seen([foci.at(spot_mm)], by_threshold=True)
    assert seen.volume_ml < most_ml if most_ml else seen.volume_ml == pytest.approx(113, rel=0.1)


def test_normal_and_rejected_uptake_are_no_residual_tumour(body):
    ill = body.scanned(body.blob(body.lung_mm, 15, 7))
    patchy = body.blob(body.lung_mm, 4.5, 10) + body.blob(hot_mm := body.lung_mm + 30 * UP, 6, 10)
    inflamed = body.scanned(patchy, Correction("remove", tuple(hot_mm)))
    assert body.changes(ill, inflamed) == ["resolved"]
    labels = inflamed.normal.holding(np.minimum(inflamed.normal.array, NORMAL_LABEL))
    normal = replace(inflamed, normal=labels)
    assert body.changes(ill, normal) == body.changes(normal, ill) == ["not_comparable"]


def test_a_rejected_focus_hides_no_other_at_a_lesions_place(body):
    ill = body.scanned(9 * (body.blob(body.lung_mm, 1, 32) > np.exp(-0.5)).astype(np.float32))
    two = body.blob(body.lung_mm + 18 * UP, 2.2, 6) + body.blob(hot := body.lung_mm - 18 * UP, 4, 6)
    assert body.changes(ill, body.scanned(two, Correction("remove", tuple(hot)))) == ["persistent"]


def test_a_lesion_beside_an_avid_heart_counts_none_of_it(body):
    wall = body.regions.organs["heart"].points_mm()
    spot_mm = wall[wall[:, 0] > wall[:, 0].max() - 2].mean(axis=0) + np.array([6, 0, 0])
    ill = body.scanned(body.blob(spot_mm, 25, 5), Correction("confirm", tuple(spot_mm)))
    (change,) = lesion_changes(body.clear, ill, body.warp)
    assert 1 < change.later.volume_ml < 10


def test_a_mass_with_a_hot_core_is_not_taken_for_the_heart_below_it(body):
    heart_mm, suv = np.array(body.clear.case.organ("heart").centroid_mm), body.suv.array
    is_near = body.blob(heart_mm, 1, 75) > np.exp(-0.5)
    mass = body.blob(heart_mm + 45 * UP, 1, 35) > np.exp(-0.5)
    uptake = is_near * (np.minimum(suv, 2) - suv) + 4.5 * mass
    core_mm = heart_mm + 57 * UP
    uptake = (uptake + body.blob(core_mm, 22, 8)).astype(np.float32)
    ill = body.scanned(uptake, Correction("confirm", tuple(core_mm)))
    counted_ml = sum(one.later.volume_ml or 0 for one in lesion_changes(ill, ill, body.warp))
    assert counted_ml == pytest.approx(mass.sum() * body.suv.grid.voxel_ml, rel=0.15)


def test_a_site_that_a_reviewer_gives_is_not_narrowed_to_another_organ(body):
    named = Correction("site", tuple(body.lung_mm), site="bone")
    case = body.scanned(body.blob(body.lung_mm, 15, 7), named).case
    assert places_of(case)["lesions"] == ["bone"]


def test_redrawing_keeps_every_part_that_is_above_the_threshold(body):
    matted = body.blob(body.lung_mm, 8, 9) + body.blob(body.lung_mm + 30 * UP, 7, 9)
    higher, lower = (Correction("threshold", tuple(body.lung_mm), suv=suv) for suv in (7.5, 6))
    redrawn = body.scanned(matted, higher, lower)
    assert len(body.scanned(matted).case.lesions) == 1
    above_ml = ((matted > 1) & (redrawn.suv.array >= 6)).sum() * body.suv.grid.voxel_ml
    assert [one.volume_ml for one in redrawn.case.lesions] == [pytest.approx(above_ml)]
    three = matted + body.blob(body.lung_mm - 30 * UP, 7, 9)
    whole, split = (
        body.scanned(three, lower, *more).case.lesions
        for more in ([], [Correction("split", tuple(body.lung_mm))])
    )
    assert sum(one.volume_ml for one in split) == pytest.approx(whole[0].volume_ml)


def test_a_removed_part_does_not_take_the_whole_lesion_with_it(body):
    matted = body.blob(body.lung_mm, 8, 9) + body.blob(body.lung_mm + 30 * UP, 7, 9)
    parts = body.scanned(matted, Correction("split", tuple(body.lung_mm))).case.lesions
    cooler = min(parts, key=lambda one: one.suv_max)
    case = body.scanned(matted, Correction("remove", cooler.peak_mm, exact=True)).case
    assert (len(case.lesions), "hotter lesion" in case.unheeded[0]) == (1, True)
    hotter = max(parts, key=lambda one: one.suv_max)
    removal = Correction("remove", hotter.peak_mm, exact=True, lesions_mm=(cooler.peak_mm,))
    case = body.scanned(matted, removal).case
    assert (len(case.lesions), "was kept" in case.unheeded[0]) == (1, True)
    both = removal, Correction("remove", cooler.peak_mm, exact=True)
    assert body.scanned(matted, *both).case.lesions == []


def test_a_lung_is_the_near_one_and_a_woman_has_no_prostate(body):
    named = Correction("site", tuple(body.lung_mm), site="lung")
    case = body.scanned(body.blob(body.lung_mm, 15, 7), named).case
    assert places_of(case)["lesions"][0].startswith("right")
    low = sketch_case("prostate")
    low = replace(low, lesions=[replace(one, within={}) for one in low.lesions])
    assert [places_of(replace(low, sex=sex))["lesions"] for sex in "MF"] == [
        ["prostate"],
        ["pelvis"],
    ]


@pytest.mark.parametrize("place", ["left rib", "right femur", "lumbar spine"])
def test_what_a_reviewer_calls_bone_is_searched_where_it_lies(place):
    case = sketch_case(place)
    (lesion,) = case.lesions
    places = Places.of(case, [replace(lesion, within={"bone": 1.0})])
    assert (places.names, LEAVES[places.leaves.argmax()].name) == (["bone"], *lesion.within)


def test_the_pubis_is_no_leg():
    case = sketch_case("left ilium")
    pubis = replace(case.lesions[0], centroid_mm=(20, -35, -330), within={"bone": 1.0})
    assert LEAVES[Places.of(case, [pubis]).leaves.argmax()].name == "left_pelvic_bone"


@pytest.mark.parametrize(("later_suv", "change"), [(3, "persistent"), (12, "new")])
def test_a_faint_peak_does_not_make_a_far_hotter_mass_persistent(body, later_suv, change):
    faint = body.suv.holding(body.suv.array + body.blob(body.lung_mm, 2.2, 6))
    mass = later_suv * (body.blob(body.lung_mm, 1, 20) > np.exp(-0.5)).astype(np.float32)
    later = body.scanned(mass, Correction("confirm", tuple(body.lung_mm)))
    assert body.changes(replace(body.clear, suv=faint), later) == [change]
