import re
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from casekin.api.review import Correction
from casekin.findings.measuring import measure_case
from casekin.findings.summary import summarise
from casekin.graphs.distance import EditDistance
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.imaging.masks import NamedMask
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin.imaging.tags import PLAIN, read_header, texts
from casekin.pipeline.analysis import Review, analyse
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import Detector, segment
from tests.support import real_files, unpacked

HILAR_MM, INLET_MM, HEART_MM = (-39, -15, -118), (-10, -38, 15), (37, -54, -193)
TRACHEA_MM = (4, -26, -33)


def mask_file(suffix):
    return next(unpacked("petct/acrin-nsclc-042").glob(f"masks/*{suffix}"))


def near(foci, point_mm, reach_mm=12):
    return next(
        (x for x in foci if np.linalg.norm(np.subtract(x.centroid_mm, point_mm)) < reach_mm), None
    )


def resegmented(real, ct=None, suv=None, corrections=(), **options):
    ct, suv = ct or real.ct, suv or real.suv
    return measure_case(ct, suv, segment(ct, suv, **options).corrected(corrections))


def with_focus(suv, centre_mm, height=12):
    x, y, z = (axis - c for axis, c in zip(suv.grid.coordinates_mm(), centre_mm, strict=True))
    return suv.holding((suv.array + height * np.exp(-(x**2 + y**2 + z**2) / 72)).astype("f"))


def test_both_foci_are_found_and_normal_uptake_is_not(real):
    hilar, inlet = near(real.case.lesions, HILAR_MM), near(real.case.lesions, INLET_MM)
    assert (hilar.organ, hilar.outside, inlet.organ) == ("right_lung", False, "mediastinum")
    assert hilar.suv_max == pytest.approx(42.2, abs=0.1)
    assert [hilar.volume_ml, inlet.volume_ml] == pytest.approx([14.4, 10.2], rel=0.2)
    assert len(real.case.lesions) <= 3
    assert sum(focus.centroid_mm[2] < -160 for focus in real.case.candidates) <= 2
    assert all(lesion.centroid_mm[2] > -160 for lesion in real.case.lesions)
    assert near(real.case.normal_uptake, HEART_MM).organ == "heart"
    assert max(real.case.normal_uptake, key=lambda focus: focus.suv_max).organ == "kidney"
    assert [*real.case.limits] == ["partial", "uptake_time"]
    assert summarise(real.case).partial
    assert "unreviewed candidate" in summarise(real.case).text


def test_the_lungs_match_the_coarse_mask_without_the_trachea(real):
    truth = read_nifti(mask_file(".nii.gz"))
    right, left = real.regions.organs["right_lung"], real.regions.organs["left_lung"]
    ours, theirs = (
        morph.placed(morph.union([right, left], real.ct.grid), truth.grid),
        truth.array == 1,
    )
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) >= 0.96
    assert right.points_mm()[:, 0].max() < 25
    assert left.points_mm()[:, 0].min() > -20
    assert real.ct.at(TRACHEA_MM) < -900
    assert not right.at(TRACHEA_MM)
    assert not left.at(TRACHEA_MM)


def test_the_choice_of_series_is_explained(real):
    reasons = {choice.description: (choice.used, choice.reason) for choice in real.series}
    assert [name for name, (used, _) in sorted(reasons.items()) if used] == ["CT IMAGES", "PET AC"]
    assert "PROPCNTS" in reasons["PET NAC"][1]
    assert real.tracer == "FDG"


@pytest.mark.parametrize(
    ("site", "near_mm"),
    [("spine", (4, 30, -170)), ("chest_wall", (-143, -20, -150)), ("chest_wall", (90, 78, -110))],
)
def test_a_hot_bone_is_a_lesion_outside_the_lungs(real, site, near_mm):
    bone = real.ct.holding(real.ct.array > 200).points_mm()
    centre = bone[np.linalg.norm(bone - near_mm, axis=1).argmin()]
    case = resegmented(real, suv=with_focus(real.suv, centre))
    lesion = near(case.lesions, centre)
    assert (lesion.site, lesion.outside) == (site, True)
    assert re.search(f"one lesion in the [a-z ]*{site.replace('_', ' ')}", summarise(case).text)


def test_a_vertebral_focus_costs_less_to_move_than_to_remove(real):
    bone = real.ct.holding(real.ct.array > 200).points_mm()
    centre = bone[np.linalg.norm(bone - (4, 30, -170), axis=1).argmin()]
    scans = [*(with_focus(real.suv, np.add(centre, (x, 0, 0))) for x in (-2, 2)), real.suv]
    steady = Detector(with_network=False)  # Or a doubtful node elsewhere may come and go.
    here, there, without = (resegmented(real, suv=suv, detector=steady) for suv in scans)
    moved, removed = EditDistance.of(
        Graphs.of([encode(there), encode(without)]), encode(here)
    ).to_all()
    assert moved < 0.25 * removed


@pytest.mark.parametrize("kept", [slice(110, None), slice(0, 140), slice(100, 150)])
def test_lungs_cut_by_the_scans_edge_keep_their_sides(real, kept):
    ct = real.ct.cropped((kept, slice(None), slice(None)))
    regions = segment(ct, real.suv).corrected([])
    case = measure_case(ct, real.suv, regions)
    for name in ("right_lung", "left_lung"):
        whole = morph.union([real.regions.organs[name]], ct.grid)
        assert regions.organs[name].volume_ml == pytest.approx(whole.volume_ml, rel=0.06)
        assert case.organ(name).cut_off
    assert near(case.lesions, HILAR_MM).organ == "right_lung"
    assert not near(case.lesions, HEART_MM, 30)


def test_a_scan_with_no_lungs_has_none_despite_bowel_gas_and_the_couch(real):
    assert (
        segment(real.ct.cropped((slice(0, 46), slice(None), slice(None))), None).body.organs == {}
    )


def test_lungs_that_touch_are_parted(real):
    x, y, z = real.ct.grid.coordinates_mm()
    bridge = (abs(x - 3) < 25) & (y > -118) & (y < -95) & (z > -150) & (z < -100)
    organs = segment(
        real.ct.holding(np.where(bridge, np.int16(-850), real.ct.array)), None
    ).body.organs
    for name in ("right_lung", "left_lung"):
        assert organs[name].volume_ml == pytest.approx(
            real.regions.organs[name].volume_ml, rel=0.04
        )


def test_a_solid_board_with_foam_pockets_is_not_a_lung(real):
    x, y, _ = real.ct.grid.coordinates_mm()
    board, pockets = (
        (abs(x) < 200) & (y > 100) & (y < 150),
        (abs(abs(x) - 90) < 70) & (abs(y - 125) < 12),
    )
    ct = real.ct.holding(np.where(pockets, -850, np.where(board, 100, real.ct.array)).astype("h"))
    assert (
        max(organ.points_mm()[:, 1].max() for organ in segment(ct, None).body.organs.values()) < 95
    )


def test_a_large_tumour_against_the_chest_wall_belongs_to_its_lung(real):
    def ball(volume):
        x, y, z = volume.grid.coordinates_mm()
        return (x - 100) ** 2 + (y - 10) ** 2 + (z + 120) ** 2 < 42**2

    lung = real.regions.organs["left_lung"]
    ct = real.ct.holding(
        np.where(ball(real.ct) & morph.placed(lung, real.ct.grid), np.int16(35), real.ct.array)
    )
    suv = real.suv.holding(
        np.where(ball(real.suv) & morph.placed(lung, real.suv.grid), np.float32(11), real.suv.array)
    )
    case = resegmented(real, ct, suv)
    assert (case.lesions[0].organ, case.lesions[0].outside) == ("left_lung", False)
    assert case.lesions[0].volume_ml > 200
    assert case.organ("left_lung").volume_ml == pytest.approx(lung.volume_ml, rel=0.03)


def test_the_8_mm_ct_gives_two_lungs_from_its_softer_kernel():
    analysis = analyse(sorted(unpacked("petct/ct-lungdx-a0002").glob("CT*/*.dcm")))
    assert analysis.status == "stored"
    assert ["B40f" in choice.description for choice in analysis.series if choice.used] == [True]
    right, left = analysis.case.organ("right_lung"), analysis.case.organ("left_lung")
    assert right.centroid_mm[0] + 100 < left.centroid_mm[0]
    assert 900 < right.volume_ml < left.volume_ml < 1900
    for lung in ("right_lung", "left_lung"):
        apex = analysis.regions.organs[lung].points_mm()
        assert abs(apex[apex[:, 2] > apex[:, 2].max() - 20, 0] - analysis.case.midline_mm).min() > 5


def test_corrections_remove_confirm_add_and_redraw(real):
    heart, inlet, hilar = (
        near(real.case.normal_uptake, HEART_MM),
        near(real.case.lesions, INLET_MM),
        real.case.lesions[0],
    )
    faint_mm = (90, 20, -100)
    corrections = [
        Correction("remove", inlet.peak_mm),
        Correction("confirm", heart.peak_mm),
        Correction("add", faint_mm),
        Correction("threshold", hilar.peak_mm, 0.2),
    ]
    suv = with_focus(real.suv, faint_mm, 0.9)
    case = resegmented(real, suv=suv, corrections=corrections)
    assert not near(resegmented(real, suv=suv).lesions, faint_mm)
    assert not near(case.lesions + case.candidates, INLET_MM, 5)
    assert near(case.lesions, HEART_MM).volume_ml == heart.volume_ml
    assert near(case.lesions, faint_mm).organ == "left_lung"
    assert near(case.lesions, HILAR_MM).volume_ml > 1.8 * hilar.volume_ml


def test_masks_replace_the_regions_that_they_name(real, tmp_path):
    from_seg = analyse([*real_files(), mask_file(".dcm")])
    from_nifti = analyse(real_files(), Review(label_map=mask_file(".nii.gz")))
    for analysis in (from_seg, from_nifti):
        assert summarise(analysis.case).tumour_volume_ml == pytest.approx(157.6, abs=0.1)
        assert sum(organ.volume_ml for organ in analysis.case.organs[:2]) == pytest.approx(
            5796 + 116, rel=0.02
        )
    assert from_seg.case.lesions[0].name
    unnamed = [replace(one, name=None, kind=None) for one in from_seg.case.lesions]
    assert unnamed == from_nifti.case.lesions
    assert any(choice.used and choice.modality == "SEG" for choice in from_seg.series)

    write_nifti(real.regions.label_map(real.ct.grid), tmp_path / "own.nii.gz")
    own = analyse(real_files(), Review(label_map=tmp_path / "own.nii.gz")).case
    assert [x.volume_ml for x in own.lesions] == pytest.approx(
        [x.volume_ml for x in real.case.lesions], rel=0.1
    )


def test_a_lung_that_is_named_as_a_tumour_is_not_taken_for_one(real):
    regions = segment(
        real.ct, real.suv, [NamedMask("lesion", real.regions.organs["left_lung"])]
    ).corrected([])
    assert len(regions.lesions) == len(real.regions.lesions)
    assert any("mostly lung" in note for note in regions.notes)


def test_a_label_map_of_unknown_meaning_needs_a_legend(phantoms, phantom_folder, tmp_path):
    truth = read_nifti(next(phantom_folder.glob("*1/truth.nii.gz")))
    write_nifti(
        truth.holding((truth.array == 10) * np.uint8(7) + (truth.array == 11) * np.uint8(3)),
        tmp_path / "odd.nii",
    )
    assert "1=lung,2=tumour" in analyse(phantoms[0], Review(label_map=tmp_path / "odd.nii")).reason
    assert (
        len(
            analyse(
                phantoms[0], Review(label_map=tmp_path / "odd.nii", legend="7=GTV")
            ).case.lesions
        )
        == 1
    )


def test_remembered_values_are_those_that_pydicom_parses():
    for file in real_files()[::40]:
        for element in pydicom.dcmread(file, stop_before_pixels=True):
            if element.keyword and element.VR in PLAIN and element.VM:
                values = element.value if element.VM > 1 else [element.value]
                assert texts(read_header(file), element.keyword) == [*map(str, values)]


def test_a_nodes_threshold_is_a_share_of_its_own_maximum_and_not_of_its_neighbours(real):
    node_mm = (-39.8, -25.8, -69.1)  # Three centimetres above the primary.
    suv = with_focus(real.suv, node_mm, 6)
    found, hottest = segment(real.ct, suv), float(suv.at(np.array(node_mm))[0])

    def volume_ml(**level):
        steps = [Correction("threshold", node_mm, exact=True, **level)] * bool(level)
        lesions = found.corrected(steps).lesions
        return next(one.voxels.volume_ml for one in lesions if one.voxels.at(np.array(node_mm))[0])

    assert volume_ml(fraction=0.5) == volume_ml(suv=hottest / 2)
    assert 1 < volume_ml() <= volume_ml(fraction=0.4)
