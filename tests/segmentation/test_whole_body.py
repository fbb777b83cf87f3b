from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, signal

from benchmarks import detection, psma
from casekin.api.review import Correction
from casekin.findings.measuring import measure_case
from casekin.findings.peak import RADIUS_MM, suv_peak
from casekin.findings.summary import summarise
from casekin.imaging.ct import isotropic_ct
from casekin.imaging.masks import NamedMask
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.shapes import blob
from casekin.phantoms.simulation import CLEAR, Hardship, Recipe
from casekin.pipeline.analysis import analyse
from casekin.segmentation import atlas_fit, projection_network
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import Detector, segment
from tests.support import shared, unpacked

FINISH = Correction("finish")


def case_of(ct, suv, corrections=(), **options):
    return measure_case(ct, suv, segment(ct, suv, **options).corrected(corrections))


def between(volume, low_mm, high_mm):
    first, stop = np.searchsorted(volume.grid.coordinates_mm()[2].ravel(), [low_mm, high_mm])
    return volume.cropped(np.s_[first:stop, :, :])


def with_ball(suv, centre_mm, volume_ml, height):
    ball = morph.placed(blob(suv.grid, np.array(centre_mm), np.cbrt(volume_ml * 239)), suv.grid)
    glow = ndimage.gaussian_filter(np.float32(height) * ball, 2.5 / suv.grid.spacing_mm)
    return suv.holding(np.maximum(suv.array, glow))


@pytest.fixture(scope="module")
def sarcoma():
    return analyse(sorted(unpacked("petct/sts-001-petonly").glob("PT*/*.dcm")))


@pytest.fixture(scope="module")
def healthy():
    phantom = Recipe("HEALTHY", disease=CLEAR, hardship=Hardship(lures=0)).phantom()
    return isotropic_ct(phantom.ct), phantom.suv


def test_a_thigh_sarcoma_is_a_lesion_in_a_pet_alone_and_no_ureter_is(sarcoma):
    (mass,) = sarcoma.case.lesions
    assert (mass.site, round(mass.suv_max, 1)) == ("left_leg", 7.9)
    assert mass.volume_ml > 100
    named = {focus.organ for focus in sarcoma.case.normal_uptake}
    assert named >= {"ureter", "bladder", "kidney", "heart", "brain"}
    assert (sarcoma.status, [*sarcoma.case.limits]) == ("searchable", ["no_ct"])


@pytest.mark.parametrize(
    ("centre_mm", "volume_ml", "suv"), [((28, -55, -65), 17, 19), ((55, -25, -100), 2, 8)]
)
def test_a_tumour_or_a_node_in_a_real_neck_is_a_lesion(sarcoma, centre_mm, volume_ml, suv):
    lesions = case_of(None, with_ball(sarcoma.suv, centre_mm, volume_ml, suv)).lesions
    assert [one.centroid_mm for one in lesions[1:]] == [pytest.approx(centre_mm, abs=5)]


@pytest.mark.parametrize("with_map", [True, False])
def test_the_psma_control_has_its_organs_and_no_lesions(with_map):
    shared()
    suv, labels = psma.control()
    regions = psma.found_in(suv, with_map=with_map)
    assert len(regions.lesions) + len(regions.candidates) <= 2
    assert {"kidney", "bladder", "salivary glands"} <= {focus.source for focus in regions.normal}
    errors = detection.organ_errors_mm(regions, labels)
    assert np.mean([mm < detection.CLOSE_MM for mm in errors.values()]) >= 0.9


def test_a_prostate_cancer_under_a_hot_bladder_is_found():
    shared()
    suv, labels = psma.control()
    centre_mm = labels.holding(labels.array == 9).points_mm().mean(axis=0) + np.array([8, 12, -8])
    (lesion,) = psma.found_in(with_ball(suv, centre_mm, 5, 20), with_map=False).lesions
    assert lesion.voxels.points_mm().mean(axis=0) == pytest.approx(centre_mm, abs=4)


def test_a_node_at_the_livers_edge_does_not_take_in_the_liver():
    shared()
    suv = with_ball(psma.control()[0], (-8, -178, -1282), 4, 10)
    (node,) = psma.found_in(suv, with_map=False).lesions
    assert 3 < node.voxels.volume_ml < 8


def test_a_bulky_mass_in_the_liver_does_not_shrink_another(sarcoma):
    suv = with_ball(with_ball(sarcoma.suv, (-70, 25, -385), 520, 7), (0, -35, -370), 24, 13)
    lesions = segment(None, suv).corrected([]).lesions
    (lesser,) = (one.voxels for one in lesions if one.voxels.at(np.array([0, -35, -370]))[0])
    assert lesser.volume_ml == pytest.approx(24, rel=0.3)


def test_a_hot_spot_in_the_brain_does_not_take_in_the_cortex(sarcoma):
    suv = with_ball(sarcoma.suv, (45, -45, -20), 3, 14)
    foci = segment(None, suv).corrected([]).candidates
    (spot,) = (one.voxels for one in foci if one.voxels.at(np.array([45, -45, -20]))[0])
    assert spot.volume_ml < 5


def test_a_node_beside_a_hot_kidney_is_added_and_not_the_kidneys_flank():
    shared()
    node_mm = (-93.5, -157.5, -1431.5)
    suv = with_ball(psma.control()[0], node_mm, 2, 9)
    (node,) = segment(None, suv, [], "PSMA").corrected([Correction("add", node_mm)]).lesions
    assert suv.at(node.voxels.points_mm()).max() == suv.at(np.array(node_mm))[0]


def test_a_scan_of_the_head_and_neck_alone_is_placed():
    phantom = Recipe("NECK", disease="head and neck", hardship=Hardship(lures=0)).phantom()
    case = case_of(between(isotropic_ct(phantom.ct), 80, 999), between(phantom.suv, 80, 999))
    assert case.seen == ["head", "neck"]
    node = case.lesions[0]
    assert phantom.truth.at(node.peak_mm)[0] >= 10
    assert summarise(case).text.startswith(f"{'left' if node.peak_mm[0] > 0 else 'right'} neck")
    primary = phantom.truth.holding(phantom.truth.array == 10).points_mm().mean(axis=0)
    assert any(
        np.linalg.norm(one.centroid_mm - primary) < 15 for one in case.lesions + case.candidates
    )
    assert "chest, abdomen and pelvis" in case.limits["partial"]


def test_legs_alone_are_searched_but_a_scan_of_nothing_known_is_not(sarcoma):
    grid = Grid.spanning(np.array([-200, -100, 0]), np.array([200, 100, 600]), 5)
    x, y, z = grid.coordinates_mm()
    legs = Volume(np.float32(0.6) * (np.hypot(abs(x) - 90, y) + 0 * z < 60), grid)
    case = case_of(None, with_ball(legs, (90, 0, 300), 30, 9))
    assert (len(case.lesions), case.seen) == (1, ["legs"])
    assert case_of(None, between(sarcoma.suv, -900, -740)).assessment == "none"


def test_only_a_reviewer_or_a_mask_makes_a_scan_clear(healthy):
    ct, suv = healthy
    found = segment(ct, suv)
    unread, read = (measure_case(ct, suv, found.corrected(made)) for made in ([], [FINISH]))
    assert summarise(unread).text.startswith("none found automatically (head to pelvis)")
    assert (summarise(read).text, read.candidates) == ("no lesions", [])
    nothing = NamedMask("lesion", suv.holding(suv.array < 0))
    assert summarise(case_of(ct, suv, masks=[nothing])).text.startswith("no lesions")
    by_a_model = case_of(ct, suv, masks=[replace(nothing, is_automatic=True)])
    assert summarise(by_a_model).text.startswith("none found automatically")


def noisy(suv):
    grain = np.random.default_rng(0).normal(0, 0.8, suv.grid.shape)
    return suv.holding((suv.array + grain * np.sqrt(suv.array.clip(0))).clip(0).astype("f"))


def moved(suv):
    return Volume(suv.array, replace(suv.grid, origin_mm=suv.grid.origin_mm + np.array([0, 45, 0])))


@pytest.mark.parametrize(
    ("limit", "spoil", "tracer"),
    [
        ("clipped", lambda suv: suv.holding(suv.array.clip(max=7)), "FDG"),
        ("noisy", noisy, "FDG"),
        ("implausible_liver", lambda suv: suv.holding(suv.array * 6), "FDG"),
        ("misaligned", moved, "FDG"),
        ("unknown_tracer", lambda suv: suv, "choline"),
    ],
)
def test_a_poor_scan_is_not_assessed_and_says_why(real, limit, spoil, tracer):
    case = case_of(real.ct, spoil(real.suv), tracer=tracer)
    assert limit in case.limits
    assert (case.assessment, case.lesions) == ("none", [])
    assert summarise(case).text.startswith("not assessed")
    assert any(abs(focus.centroid_mm[2] + 118) < 25 for focus in case.candidates)


def test_without_the_noncommercial_files_the_chest_is_still_searched(real, monkeypatch):
    monkeypatch.setattr(projection_network, "chances", None)
    monkeypatch.setattr("casekin.segmentation.regions.shipped_atlas", None)
    case = case_of(real.ct, real.suv, detector=Detector(with_atlas=False, with_network=False))
    assert [round(lesion.suv_max) for lesion in case.lesions[:2]] == [42, 13]
    assert all(lesion.centroid_mm[2] > -160 for lesion in case.lesions)
    assert case.seen == ["chest"]


def test_a_second_removal_spares_the_neighbour(real):
    inlet = real.case.lesions[1]
    twice = real.segmentation.corrected([Correction("remove", inlet.peak_mm)] * 2)
    assert len(twice.lesions) == len(real.case.lesions) - 1
    assert [focus.source for focus in twice.normal].count("dismissed by a reviewer") == 1


def test_suv_peak_is_the_best_sphere_of_a_plain_search(real):
    lesion = real.regions.lesions[1].voxels
    near = real.suv.cropped(real.suv.grid.box_around(lesion.grid, 20))
    points = near.holding(np.ones(near.grid.shape, bool)).points_mm()
    means = [
        near.array.ravel()[np.linalg.norm(points - centre, axis=1) <= RADIUS_MM].mean()
        for centre in lesion.points_mm()
    ]
    assert suv_peak(real.suv, lesion) == pytest.approx(max(means), rel=1e-5)


def test_the_network_is_small_and_takes_any_size():
    assert projection_network.FILE.stat().st_size < 5_000_000
    blank = projection_network.chances(np.zeros((45, 70)))
    assert (blank.shape, projection_network.lesion_mask(blank).any()) == ((45, 70), False)


@pytest.mark.parametrize("radius_mm", [0, 1, 2, 4, 7, 21.5, 30])
def test_nearness_is_that_of_the_distance_map(radius_mm):
    grid = Grid.spanning(np.zeros(3), np.array([70, 50, 8]), 2)
    mask = Volume(np.random.default_rng(0).random(grid.shape) < 0.002, grid)
    assert (morph.near(mask, radius_mm) == (morph.distance_to(mask) <= radius_mm)).all()


@pytest.mark.parametrize("size", [(1, 2, 3), (4, 7, 30)])
def test_the_atlas_is_convolved_as_scipy_does(size):
    values, kernel = map(np.random.default_rng(0).random, ((9, 8, 6), size))
    assert atlas_fit._convolved(values, kernel) == pytest.approx(
        signal.fftconvolve(values, kernel, "same")
    )
