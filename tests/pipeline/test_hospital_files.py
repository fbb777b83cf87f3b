"""Headers, series and masks as hospitals have them."""

import itertools

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import uid

from casekin.api.studies import NO_ENTRIES, Entries
from casekin.archive.maintenance import backup, erasure, restoration
from casekin.archive.studies import views
from casekin.errors import InputError
from casekin.imaging.choice import choose_series
from casekin.imaging.contours import Contour, filled
from casekin.imaging.ct import ct_volume
from casekin.imaging.files import dicom_files
from casekin.imaging.identity import Identity, read_images
from casekin.imaging.layers import Layers
from casekin.imaging.nifti import read_nifti
from casekin.imaging.structures import kind_of, role_of
from casekin.imaging.suv import suv_volume
from casekin.imaging.tags import moment, private_text
from casekin.imaging.tracer import tracer_of
from casekin.imaging.volume import Grid
from casekin.pipeline.analysis import analyse
from casekin.pipeline.export import exported
from casekin.segmentation import morphology as morph
from tests.support import edited, header, holders_of, push, send, tags, work

SCAN = Grid.spanning(np.full(3, -100.0), np.full(3, 100.0), (2, 2, 3))
UNEVEN_MM = [*np.arange(-30, 0, 6.5), *np.arange(2.5, 30, 3.25)]


@pytest.fixture
def images(phantoms):
    """A phantom's CT and PET, each from the feet up."""
    every = read_images(phantoms[0], [])
    return [[one for one in every if one.Modality == kind] for kind in ("CT", "PT")]


def again(phantoms, kind, **changes):
    """A fresh copy, as another series."""
    copies = [one for one in read_images(phantoms[0], []) if one.Modality == kind]
    for image in copies:
        image.SOPInstanceUID = uid.generate_uid()
        image.update(changes)
    return copies


def injected(images, **changes):
    for image in images:
        image.RadiopharmaceuticalInformationSequence[0].update(changes)
    return images


def suv_of(pet, entries=NO_ENTRIES):
    return suv_volume(choose_series(pet, entries).pet, entries, [])


@pytest.mark.parametrize(
    ("dose", "weight", "cause"),
    [(8.1, 70, "times the injected dose"), (3e5, 70, "injected dose"), (3e8, 1, "mean SUV")],
    ids=["mCi", "kBq", "1 kg"],
)
def test_an_implausible_suv_waits_for_the_right_value(images, dose, weight, cause):
    right, entries = suv_of(images[1]), Entries(weight_kg=images[1][0].PatientWeight, dose_mbq=300)
    for image in injected(images[1], RadionuclideTotalDose=dose):
        image.PatientWeight = weight
    with pytest.raises(InputError, match=cause):
        suv_of(images[1])
    assert suv_of(images[1], entries).array.max() == right.array.max()


def test_every_missing_value_is_named_at_once(images):
    for image in injected(images[1], RadionuclideTotalDose=None, RadiopharmaceuticalStartTime=None):
        image.PatientWeight = None
    with pytest.raises(InputError, match=r"Enter the weight.*Enter the dose.*Enter the injection"):
        suv_of(images[1])


def test_times_keep_their_offsets_and_must_agree(images):
    scanner = tags(DecayCorrectionDateTime="20240101100000+0100")
    assert moment("20240101080000+0000", scanner).hour == 9
    day = images[1][0].StudyDate
    with pytest.raises(InputError, match="disagree"):
        suv_of(injected(images[1], RadiopharmaceuticalStartDateTime=f"{day}080000"))


def test_a_tracer_is_known_by_its_code_and_may_not_be_two():
    def of(**more):
        code = tags(CodeValue="35321007", CodingSchemeDesignator="SCT", CodeMeaning="18F-glucosa")
        injection = tags(RadiopharmaceuticalCodeSequence=[code], **more)
        return tracer_of(tags(RadiopharmaceuticalInformationSequence=[injection]))

    assert of() == "FDG"
    for contradiction in ({"Radiopharmaceutical": "PSMA-11"}, {"RadionuclideHalfLife": 4060}):
        with pytest.raises(InputError, match="Enter"):
            of(**contradiction)


def test_a_private_block_is_found_wherever_it_lies_and_a_placeholder_is_no_age():
    image = header("1.2", PatientAge="999Y")
    image.private_block(0x7053, "Other", create=True).add_new(0, "DS", "7")
    image.private_block(0x7053, "Philips", create=True).add_new(0, "DS", "0.5")
    assert private_text(image, 0x7053, 0x1000, "Philips") == "0.5"
    assert Identity.of(image).age_years is None


def thinned(ct):
    return ct[:20:2] + ct[20:]


def with_narrower_field(ct):
    for image in ct[:20]:
        image.PixelData = image.pixel_array[8:-8, 8:-8].tobytes()
        image.Rows = image.Columns = image.Rows - 16
        image.ImagePositionPatient = np.add(image.ImagePositionPatient, [28, 28, 0]).tolist()
    return ct


@pytest.mark.parametrize("change", [thinned, with_narrower_field, "overlapping", "twice"])
def test_a_ct_of_several_passes_is_one_volume(images, phantoms, change):
    whole, second = ct_volume(choose_series(images[0], NO_ENTRIES).ct), {"AcquisitionNumber": 2}
    other = again(phantoms, "CT", AcquisitionTime="100100", **second)
    passes = {"overlapping": images[0][:45] + other[35:], "twice": images[0] + other}
    series = choose_series(passes.get(change) or change(images[0]), NO_ENTRIES).ct
    joined = ct_volume(series).resampled(whole.grid, fill=-1000)
    assert np.median(abs(joined.array - whole.array)) < 8
    assert (joined.array > -300).sum() == pytest.approx((whole.array > -300).sum(), rel=0.03)
    assert series.left_out == {"overlapping": 10, "twice": len(other)}.get(change, 0)
    assert bool(series.left_out) == ("left out" in "".join(series.remarks))


def test_a_pet_with_a_repeated_position_or_fewer_slices_than_its_most_says_so(images, phantoms):
    repeat = again(phantoms, "PT", AcquisitionTime="100300")[9:10]
    assert "1 more image" in choose_series(images[1] + repeat, NO_ENTRIES).pet.remarks[0]
    assert "1 slice fewer" in choose_series(images[1][:-1], NO_ENTRIES).pet.remarks[0]


def test_a_pet_gets_the_ct_that_was_acquired_with_it(images, phantoms):
    late = {"AcquisitionTime": "110000", "SeriesNumber": 0}
    other_ct = again(phantoms, "CT", SeriesInstanceUID="1.8", **late)
    other_pet = again(phantoms, "PT", SeriesInstanceUID="1.9", NumberOfSlices=30, **late)
    chosen = choose_series([*itertools.chain(*images), *other_ct, *other_pet[:30]], NO_ENTRIES)
    assert (chosen.pet.uid, chosen.ct.uid) == tuple(
        one[0].SeriesInstanceUID for one in images[::-1]
    )


def test_the_trunk_is_chosen_over_longer_legs(images, phantoms):
    legs = again(phantoms, "PT", SeriesInstanceUID="1.9", FrameOfReferenceUID="1.7")
    y, x = np.indices(legs[0].pixel_array.shape) - legs[0].Rows / 2
    for number, image in enumerate(legs):
        image.PixelData = np.int16(9000 * (np.hypot(abs(x) - 20, y) < 14)).tobytes()
        image.ImagePositionPatient[2] = 8.0 * number
    assert choose_series(images[1] + legs, NO_ENTRIES).reasons["1.9"].endswith("less of the trunk.")


def ball(heights_mm, radius_mm=25, x_mm=0, toggles=False):
    turn = np.exp(2j * np.pi * np.arange(60) / 60)
    cuts = [
        (z, x_mm + turn * np.sqrt(radius_mm**2 - z**2)) for z in heights_mm if abs(z) < radius_mm
    ]
    return [Contour(np.c_[ring.real, ring.imag, [z] * 60], toggles) for z, ring in cuts]


@pytest.mark.parametrize(
    ("contours", "volume_ml"),
    [
        (ball(np.arange(-30.7, 30, 5)), 65.4),
        (ball(UNEVEN_MM), 65.4),
        ([Contour(one.points_mm[:, ::-1], False) for one in ball(range(-30, 30, 2))], 65.4),
        (ball(range(-30, 30, 2), 20) + ball(range(-30, 30, 2), 20, x_mm=10), 45.8),
        (ball(range(-30, 30, 2)) + ball(range(-30, 30, 2), 15), 65.4 - 14.1),
    ],
    ids=["another CT", "uneven", "sagittal", "crossing", "a hole"],
)
def test_contours_fill_one_whole_lesion_whatever_they_were_drawn_on(contours, volume_ml):
    (lesion,) = morph.components(morph.union([filled(contours, [SCAN])], SCAN), connectivity=26)
    assert lesion.volume_ml == pytest.approx(volume_ml, rel=0.05)


def test_a_segmentations_planes_are_as_thick_as_they_are_far_apart_but_an_empty_one_stays():
    layers = Layers.of(np.array([0.0, 5, 10, 20, 25]), stated_mm=0, usual_mm=3.27)
    assert (layers.step_mm, [span.start for span in layers.spans]) == (5, [0, 1, 2, 4, 5])


def test_names_are_read_as_tg_263_has_them():
    assert {role_of(name) for name in ("Lung~_R", "GTVsb", "zGTV", "_GTV")} == {None}
    assert {role_of(name) for name in ("GTVpar", "GTVvas")} == {"lesion"}
    assert [*map(kind_of, ("GTVp1", "GTVn_2", "GTV"))] == ["primary", "node", None]
    assert [*map(kind_of, ("GTV-T1", "GTV_T11", "GTV_T2-4"))] == [None] * 3


def test_a_reference_sphere_is_not_the_organ_that_it_is_named_after(phantoms, drawn):
    plain, marked = (analyse([*phantoms[0], *more]) for more in ([], [drawn(Lung=60, Liver=-60)]))
    assert marked.case.organs == plain.case.organs
    assert any("not used: liver, lung" in one.reason for one in marked.series)


def test_the_name_that_gives_a_kind_outlasts_a_joining(phantoms, drawn):
    (lesion,) = analyse([*phantoms[0], drawn(GTV=60, GTVn=60, GTVp=60)]).case.lesions
    assert (lesion.name, lesion.kind) == ("GTVp", "primary")


def test_a_file_without_a_preamble_is_read_and_any_other_is_listed(phantoms, drawn, tmp_path):
    image = pydicom.dcmread(file := drawn(GTVn=60))
    image.preamble, image.file_meta = None, pydicom.FileMetaDataset()
    image.save_as(file, implicit_vr=True, little_endian=True)
    (tmp_path / "tumour.nii").write_text("?")
    with dicom_files([tmp_path], passed_over := []) as files:
        (lesion,) = analyse([*phantoms[0], *files]).case.lesions
    assert (lesion.name, lesion.kind, passed_over) == ("GTVn", "node", ["tumour.nii"])


def move(image):
    image.StudyInstanceUID, image.IssuerOfPatientID = "1.2.3", "CASEKIN-SYNTHETIC"


@pytest.mark.parametrize("comes_first", [True, False])
def test_contours_in_a_study_of_their_own_reach_their_scan(
    site, phantoms, drawn, tmp_path, comes_first
):
    sends = [edited([drawn(GTV_Doe=60)], tmp_path / "own", move), phantoms[0]]
    for files in sends[:: 1 if comes_first else -1]:
        push(site.archive, files)
        work(site.archive)
    (scan,) = views.list_studies(site.archive, status="searchable")
    assert site.call("get", f"/studies/{scan.id}")["findings"]["lesions"][0]["name"] == "GTV_Doe"
    reader = site.as_role("reader")
    assert "Doe" not in reader.get(f"/api/v1/studies/{scan.id}").text
    assert "Doe" not in reader.post("/api/v1/search", json={"sketch": "RUL"}).text


def test_a_review_outlasts_a_key_image_and_the_scan_follows_lent_contours(
    site, phantoms, drawn, tmp_path
):
    def finish():
        site.call("post", "/studies/1/corrections", json={"action": "finish"})

    def assessment():
        work(archive)
        return views.study_detail(archive, 1).summary.assessment

    push(archive := site.archive, phantoms[0])
    assert assessment() == "automatic"
    finish()
    scan = views.study_detail(archive, 1)
    for version in "12":
        send(archive, scan.study_uid, scan.patient_id, scan.issuer, ImageComments=version)
    assert assessment() == "reviewer"
    backup.back_up(archive, tmp_path / "backup")
    push(archive, edited([drawn(GTV_Doe=60)], tmp_path / "own", move))
    assert assessment() == "mask"
    restoration.restore(archive, tmp_path / "backup", replace=True)
    assert assessment() == "mask"
    finish()
    send(archive, scan.study_uid, "STRAY", number=5)  # The scan is held during the erasure.
    erasure.erase(archive, erasure.study(2))
    site.call("put", "/studies/1/patient", json={"patient_id": scan.patient_id})
    assert assessment() == "automatic"
    archive.scrub()
    assert holders_of(archive, "GTV_Doe") == []


def test_contours_beside_a_damaged_image_are_lent_until_they_prove_anothers(
    archive, phantoms, drawn, tmp_path
):
    def assessment_after(files):
        push(archive, files)
        work(archive)
        return views.study_detail(archive, 1).summary.assessment

    own = edited([drawn(GTV=60), phantoms[0][0]], tmp_path / "own", move)
    own[1:] = edited(own[1:], tmp_path / "damaged", lambda image: setattr(image, "Rows", 65535))
    others = edited(own, tmp_path / "others", lambda image: setattr(image, "PatientID", "OTHER"))
    said = [*map(assessment_after, (phantoms[0], own, others))]
    assert said == ["automatic", "mask", "automatic"]


def test_nifti_2_is_read(tmp_path):
    nibabel.Nifti2Image(np.ones((4, 5, 6), np.uint8), np.diag([2, 2, 3, 1])).to_filename(
        tmp_path / "a.nii"
    )
    assert read_nifti(tmp_path / "a.nii").volume_ml == pytest.approx(1.44)


def test_a_pet_with_two_fields_of_view_is_not_exported(phantoms):
    images = [pydicom.dcmread(file) for file in phantoms[0] if file.parent.name == "pet"]
    for image in images[:10]:
        image.PixelSpacing = [f"{0.8 * mm:.4f}" for mm in image.PixelSpacing]
    with pytest.raises(InputError, match="two fields of view"):
        exported(images, None, None, b"", "key")
