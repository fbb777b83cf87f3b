import csv

import numpy as np
import pytest
from skimage.measure import marching_cubes, mesh_surface_area

from casekin.findings.measuring import measure_case
from casekin.findings.shape import measure_shape
from casekin.findings.texture import measure_texture
from casekin.imaging.nifti import read_nifti
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation.body_map import BodyMap
from casekin.segmentation.lesions import Focus
from casekin.segmentation.quality import Quality
from casekin.segmentation.regions import Regions
from casekin.segmentation.zones import Zone
from tests.support import shared


def test_the_features_meet_ibsis_digital_phantom():
    folder = shared("conformance/ibsi1_digital_phantom")
    image, mask = (
        read_nifti(folder / "nifti/image/phantom.nii.gz"),
        read_nifti(folder / "nifti/mask/mask.nii.gz"),
    )
    mask = mask.holding(mask.array > 0)
    shape, texture = measure_shape(mask), measure_texture(image.array, mask.array, 1, 1, 6)
    regions = Regions(
        {"right_lung": mask}, BodyMap({}, 0), Quality(), [Focus(mask, Zone.RIGHT_LUNG, "lesion")]
    )
    lesion = measure_case(image, image, regions).lesions[0]
    ours = {
        "morph_volume": shape.mesh_volume_mm3,
        "morph_vol_approx": lesion.volume_ml * 1000,
        "morph_area_mesh": lesion.surface_mm2,
        "morph_sphericity": lesion.sphericity,
        "morph_pca_maj_axis": lesion.length_mm,
        "stat_mean": lesion.suv_mean,
        "stat_var": (lesion.suv_variation * lesion.suv_mean) ** 2,
        "loc_peak_glob": lesion.suv_peak,
        "stat_max": lesion.suv_max,
        "cm_joint_entr_3D_avg": texture.entropy,
        "cm_contrast_3D_avg": texture.contrast,
        "cm_corr_3D_avg": texture.correlation,
        "cm_energy_3D_avg": texture.energy,
        "cm_inv_diff_3D_avg": texture.homogeneity,
    }
    with (folder / "reference_values.csv").open() as file:
        references = {row["tag"]: row for row in csv.DictReader(file)}
    for tag, value in ours.items():
        expected, tolerance = (float(references[tag][c]) for c in ("reference", "test_tolerance"))
        assert value == pytest.approx(expected, abs=tolerance), tag


@pytest.mark.parametrize("seed", range(5))
def test_a_shape_measures_as_its_whole_mesh_does(seed):
    random = np.random.default_rng(seed)
    voxels, steps_mm = random.random((9, 8, 7)) < 0.2 * seed + 0.1, random.normal(size=(3, 3))
    vertices, faces, *_ = marching_cubes(np.pad(voxels, 1), 0.5, method="lorensen")
    vertices = vertices @ steps_mm
    shape = measure_shape(Volume(voxels, Grid(voxels.shape, np.zeros(3), steps_mm)))
    assert shape.surface_mm2 == pytest.approx(mesh_surface_area(vertices, faces))
    assert shape.mesh_volume_mm3 == pytest.approx(abs(np.linalg.det(vertices[faces]).sum()) / 6)
