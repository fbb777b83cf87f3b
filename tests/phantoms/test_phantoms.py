import csv

import numpy as np
import pydicom
import pytest

from casekin.imaging.ct import isotropic_ct
from casekin.imaging.nifti import read_nifti
from casekin.imaging.volume import Volume
from casekin.phantoms.anatomy import invented_anatomy
from casekin.phantoms.body import build_body
from casekin.phantoms.painter import paint
from casekin.phantoms.simulation import recipes
from casekin.phantoms.tumours import invent_tumours
from casekin.pipeline.analysis import analyse
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import segment
from tests.support import unpacked


def test_a_recipe_always_gives_the_same_files(phantoms, tmp_path):
    recipes(1)[0].write(tmp_path)
    assert [f.read_bytes() for f in sorted(tmp_path.rglob("*.dcm"))] == [
        f.read_bytes() for f in phantoms[0]
    ]


def test_the_pipeline_recovers_a_phantoms_truth(phantoms, phantom_folder):
    truth, case = (
        read_nifti(next(phantom_folder.glob("*2/truth.nii.gz"))),
        analyse(phantoms[1]).case,
    )
    tumour = truth.holding(truth.array == 10)
    assert case.lesions[0].volume_ml == pytest.approx(tumour.volume_ml, rel=0.15)
    assert case.lesions[0].centroid_mm == pytest.approx(tumour.points_mm().mean(axis=0), abs=2)


def test_a_label_map_names_its_patient(tmp_path):
    recipe = recipes(1, anatomy=unpacked("petct/aimi-lung-masks") / "ai")[0]
    recipe.write(tmp_path)
    assert (
        f"{pydicom.dcmread(next(tmp_path.rglob('*.dcm'))).PatientID}.nii.gz"
        == recipe.label_map.name
    )


def test_invented_lesions_resemble_the_real_cohort():
    with (unpacked("petct/aimi-lung-masks") / "lesions.csv").open() as file:
        real = [float(row["volume_ml"]) for row in csv.DictReader(file)]
    random = np.random.default_rng(0)
    anatomy = invented_anatomy(random)
    body = build_body(anatomy, random)
    studies = [Volume(invent_tumours(anatomy, body, random), anatomy.grid) for _ in range(120)]
    volumes = [
        part.volume_ml for study in studies for part in morph.components(study, connectivity=26)
    ]
    assert len(volumes) / 120 == pytest.approx(len(real) / 736, rel=0.25)
    assert 0.5 < np.median(volumes) / np.median(real) < 2


@pytest.fixture(scope="module")
def healthy():
    random = np.random.default_rng(0)
    while not (anatomy := invented_anatomy(random)).parts["brain"].any():
        pass
    anatomy.parts["tumour"] = np.zeros(anatomy.grid.shape, bool)
    return paint(anatomy, random)


@pytest.mark.parametrize("ct_ends_mm", [999, 350, 200])
def test_a_healthy_body_has_a_brain_and_no_lesions_wherever_its_ct_ends(healthy, ct_ends_mm):
    ct = isotropic_ct(healthy.ct)
    slices = int((ct.grid.coordinates_mm()[2] < ct_ends_mm).sum())
    regions = segment(ct.cropped((slice(slices), slice(None), slice(None))), healthy.suv).corrected(
        []
    )
    brain = healthy.truth.holding(healthy.truth.array == 4)
    assert regions.organs["brain"].volume_ml == pytest.approx(brain.volume_ml, rel=0.2)
    assert regions.lesions == []
    assert not any(brain.at(focus.voxels.points_mm()).any() for focus in regions.candidates)
