"""Each variant of the real study gives the clean study's graph, or is refused by name."""

import copy
import random
import subprocess
import zipfile

import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy import ndimage

from casekin.api.studies import Entries
from casekin.errors import InputError
from casekin.graphs.distance import EditDistance
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.imaging.files import dicom_files
from casekin.imaging.identity import read_images
from casekin.pipeline.analysis import Review, analyse
from tests.support import edited, header, program, real_files


def series(name):
    return [file for file in real_files() if file.parent.name == name]


def pet_and_ct():
    return series("PT_PET_AC") + series("CT_CT_IMAGES")


def assert_same_graph(files, real):
    analysis = analyse(files)
    assert analysis.reason is None
    assert EditDistance.of(Graphs.of([encode(analysis.case)]), encode(real.case)).to_all() < 2e-3
    assert [x.suv_max for x in analysis.case.lesions] == pytest.approx(
        [x.suv_max for x in real.case.lesions]
    )
    return analysis


def turn(image, rows, columns):
    """Store the same voxels flipped along the given axes."""
    cosines, position = (
        np.array(image.ImageOrientationPatient, float),
        np.array(image.ImagePositionPatient, float),
    )
    for flipped, axis, count in (
        (columns, slice(0, 3), image.Columns),
        (rows, slice(3, 6), image.Rows),
    ):
        if flipped:
            position += cosines[axis] * (count - 1) * image.PixelSpacing[0]
            cosines[axis] *= -1
    image.PixelData = image.pixel_array[:: -1 if rows else 1, :: -1 if columns else 1].tobytes()
    image.ImageOrientationPatient, image.ImagePositionPatient = (
        cosines.tolist(),
        position.round(6).tolist(),
    )


def test_every_lossless_syntax_in_one_study(real, tmp_path):
    """The slices take the syntaxes in turn."""
    by_dcmtk = [
        ("dcmconv", "+ti"), ("dcmconv", "+tb"), ("dcmconv", "+td"), ("dcmcjpeg", "+e1"),
        ("dcmcjpeg", "+el"), ("dcmcjpls", "+el"), ("dcmcrle",),
    ]  # fmt: skip
    files = []
    for number, file in enumerate(pet_and_ct()):
        files.append(tmp_path / f"{number}.dcm")
        if number % 8 == 7:
            image = pydicom.dcmread(file)
            image.compress(uid.JPEG2000Lossless, generate_instance_uid=False)
            image.save_as(files[-1])
        else:
            name, *options = by_dcmtk[number % 8]
            subprocess.run([program(name), *options, file, files[-1]], check=True)
    assert len({image.file_meta.TransferSyntaxUID for image in read_images(files, [])}) == 8
    assert_same_graph(files, real)


@pytest.mark.parametrize(
    ("rows", "columns", "position"),
    [(False, True, "FFS"), (True, True, "HFP"), (True, False, "FFP")],
)
def test_any_orientation_order_and_numbering(real, tmp_path, rows, columns, position):
    shuffler = random.Random(0)

    def edit(image):
        turn(image, rows, columns)
        image.PatientPosition, image.InstanceNumber = position, shuffler.randrange(999)
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 192", "合成^見本"

    files = edited(pet_and_ct(), tmp_path, edit)
    shuffler.shuffle(files)
    assert_same_graph(files, real)


@pytest.mark.parametrize("declared", [True, False])
def test_unsigned_ct_and_padding(real, tmp_path, declared):
    def edit(image):
        stored = image.pixel_array.astype(int)
        is_padding = stored < -1100
        del image.PixelPaddingValue
        if declared:
            image.PixelRepresentation, image.RescaleIntercept = 0, image.RescaleIntercept - 1100
            image.PixelData = np.where(is_padding, 63536, stored + 1100).astype("<u2").tobytes()
            image.add_new("PixelPaddingValue", "US", 63536)

    assert_same_graph(series("PT_PET_AC") + edited(series("CT_CT_IMAGES"), tmp_path, edit), real)


def macro(**tags):
    item = pydicom.Dataset()
    for keyword, value in tags.items():
        setattr(item, keyword, value)
    return [item]


def enhanced(files, path):
    slices = [pydicom.dcmread(file) for file in files]
    image, is_pet = copy.deepcopy(slices[0]), slices[0].Modality == "PT"
    image.SOPClassUID = uid.EnhancedPETImageStorage if is_pet else uid.EnhancedCTImageStorage
    image.NumberOfFrames, image.PixelData = len(slices), b"".join(s.PixelData for s in slices)
    image.SharedFunctionalGroupsSequence = macro(
        PlaneOrientationSequence=macro(ImageOrientationPatient=image.ImageOrientationPatient),
        PixelMeasuresSequence=macro(PixelSpacing=image.PixelSpacing),
    )
    image.PerFrameFunctionalGroupsSequence = []
    for piece in slices:
        scale = {"RescaleSlope": piece.RescaleSlope, "RescaleIntercept": piece.RescaleIntercept}
        groups = {"PlanePositionSequence": macro(ImagePositionPatient=piece.ImagePositionPatient)}
        if is_pet:
            groups["RealWorldValueMappingSequence"] = macro(
                RealWorldValueSlope=float(piece.RescaleSlope),
                RealWorldValueIntercept=0,
                MeasurementUnitsCodeSequence=macro(CodeValue="Bq/ml"),
            )
        else:
            groups["PixelValueTransformationSequence"] = macro(**scale)
        image.PerFrameFunctionalGroupsSequence += macro(**groups)
    if is_pet:
        image.DecayCorrected = image.AttenuationCorrected = "YES"
        image.DecayCorrectionDateTime = image.SeriesDate + image.SeriesTime
        image.RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose = "588.802304"
    classic = (
        "ImagePositionPatient ImageOrientationPatient PixelSpacing RescaleSlope RescaleIntercept"
    )
    for keyword in [
        *classic.split(),
        "Units",
        "CorrectedImage",
        "DecayCorrection",
        "NumberOfSlices",
    ]:
        image.pop(keyword, None)
    image.save_as(path, enforce_file_format=True)
    return path


def test_enhanced_multi_frame(real, tmp_path):
    assert_same_graph(
        [enhanced(series(name), tmp_path / name) for name in ("PT_PET_AC", "CT_CT_IMAGES")], real
    )


def renew(image, series_uid="1.2.3"):
    image.SeriesInstanceUID, image.SOPInstanceUID = series_uid, uid.generate_uid()


def test_extra_reconstructions_scouts_captures_and_duplicates(real, tmp_path):
    ct = pydicom.dcmread(series("CT_CT_IMAGES")[0])

    def sharper(image):
        renew(image)
        image.ConvolutionKernel, image.SeriesNumber, image.RescaleIntercept = "LUNG", 0, -900

    def derived(image):
        renew(image, "1.2.4")
        image.ImageType, image.RescaleSlope = ["DERIVED", "SECONDARY"], 9

    header(ct.StudyInstanceUID, ct.PatientID).save_as(
        tmp_path / "capture", enforce_file_format=True
    )
    files = [
        *pet_and_ct(),
        *series("PT_PET_AC")[:9],
        *edited(
            series("PT_PET_AC")[:9], tmp_path / "copies", lambda i: renew(i, i.SeriesInstanceUID)
        ),
        *edited(series("CT_SCOUT"), tmp_path / "scout", lambda i: renew(i, ct.SeriesInstanceUID)),
        *edited(series("CT_CT_IMAGES"), tmp_path / "sharp", sharper),
        *edited(series("PT_PET_AC"), tmp_path / "derived", derived),
        tmp_path / "capture",
    ]
    reasons = {choice.series_uid: choice.reason for choice in assert_same_graph(files, real).series}
    assert "sharper kernel" in reasons["1.2.3"]
    assert "is derived" in reasons["1.2.4"]
    entered = analyse(files, Review(Entries(pet_series="1.2.4")))
    assert [choice.reason for choice in entered.series if choice.series_uid == "1.2.4"] == [
        "Entered by a reviewer."
    ]


def test_a_reconstruction_with_a_mended_weight(phantoms, tmp_path):
    def weighing(weight, number):
        def edit(image):
            image.PatientWeight, image.SeriesNumber = weight, number
            image.SeriesInstanceUID, image.SOPInstanceUID = f"1.{number}", uid.generate_uid()

        return edited(pet, tmp_path / str(number), edit)

    pet, ct = ([f for f in phantoms[0] if f.parent.name == name] for name in ("pet", "ct"))
    mended = ct + weighing(70, 9)
    reasons = {one.series_uid: one.reason for one in analyse(mended + weighing(None, 2)).series}
    assert reasons["1.2"].endswith("gives no SUV.")
    in_pounds = mended + weighing(154, 3)
    assert "differs between the PET series" in analyse(in_pounds).reason
    assert analyse(in_pounds, Review(Entries(pet_series="1.9"))).case == analyse(mended).case


def test_a_zip_with_a_dicomdir_stray_files_and_no_suffixes(real, tmp_path):
    with zipfile.ZipFile(tmp_path / "disc.zip", "w") as archive:
        for number, file in enumerate(pet_and_ct()):
            archive.write(file, f"../IMAGES/IM{number}")
        archive.writestr("DICOMDIR", bytes(128) + b"DICM")
        archive.writestr("__MACOSX/._IM0", b"\0\5\x16\7")
    (tmp_path / "README.txt").write_text("A viewer is on this disc.")
    with dicom_files([tmp_path], []) as files:
        assert_same_graph(files, real)
    assert not files[0].exists()


def test_a_tilted_ct_is_put_back_in_place(phantoms, tmp_path):
    def tilt(image):
        image.ImagePositionPatient[1] += round(0.2 * image.ImagePositionPatient[2], 4)
        moved = 0.2 * image.ImagePositionPatient[2] / image.PixelSpacing[0]
        image.PixelData = ndimage.shift(
            image.pixel_array, (-moved, 0), order=1, cval=-1000
        ).tobytes()

    ct, pet = ([file for file in phantoms[0] if file.parent.name == name] for name in ("ct", "pet"))
    straight, tilted = analyse(phantoms[0]).case, analyse(pet + edited(ct, tmp_path, tilt)).case
    for one, other in zip(straight.organs[:2], tilted.organs[:2], strict=True):
        assert other.volume_ml == pytest.approx(one.volume_ml, rel=0.02)
        assert other.centroid_mm == pytest.approx(one.centroid_mm, abs=1)
    assert "gantry tilt" in analyse(ct + edited(pet, tmp_path / "pet", tilt)).reason


def second_frame(image):
    renew(image, image.SeriesInstanceUID)
    image.FrameReferenceTime, image.SeriesType = 60_000, ["DYNAMIC", "IMAGE"]


def setting(**tags):
    return lambda image: [setattr(image, keyword, value) for keyword, value in tags.items()]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda ct, pet, _: ct + pet[:30] + pet[31:], "PET series 2 has missing slices: a gap"),
        (lambda ct, pet, to: ct + pet + edited(pet, to, second_frame), "dynamic"),
        (lambda ct, pet, to: pet + edited(ct, to, setting(PatientID="other")), "two patients"),
        (lambda ct, pet, to: pet + edited(ct, to, setting(StudyInstanceUID="1.2")), "2 studies"),
        (lambda ct, pet, to: ct + edited(pet, to, setting(RescaleIntercept=5)), "RescaleIntercept"),
        (lambda ct, pet, to: ct + edited(pet, to, setting(Rows=60_000)), "The limits are"),
        (lambda ct, pet, to: ct + edited(pet, to, setting(NumberOfFrames=10**9)), "The limits are"),
        (lambda ct, pet, to: ct + edited(pet, to, setting(PixelData=b"\0\0")), "damaged"),
        (lambda ct, pet, to: ct + pet + edited(pet, to, setting(PatientWeight=1)), "but differ"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_by_name(phantoms, tmp_path, make, cause):
    ct, pet = ([file for file in phantoms[0] if file.parent.name == name] for name in ("ct", "pet"))
    analysis = analyse(make(ct, pet, tmp_path))
    assert analysis.status == "needs_attention"
    assert cause in analysis.reason


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda ct, _: ct[:30] + ct[31:], "CT series 1 has missing slices"),
        (lambda ct, _: [], "no CT series"),
        (lambda ct, to: edited(ct, to, setting(FrameOfReferenceUID="1.2")), "frames of reference"),
        (lambda ct, to: edited(ct, to, setting(PixelSpacing=[900, 900])), "limit"),
    ],
)
def test_a_pet_without_a_usable_ct_is_analysed_alone_and_says_why(phantoms, tmp_path, spoil, cause):
    ct, pet = ([file for file in phantoms[0] if file.parent.name == name] for name in ("ct", "pet"))
    analysis = analyse(spoil(ct, tmp_path) + pet)
    assert (analysis.status, analysis.ct) == ("searchable", None)
    assert "no_ct" in analysis.case.limits
    assert cause in " ".join(analysis.notes)
    assert analysis.case.lesions[0].site.endswith("lung")


def test_zips_within_a_zip_are_unpacked_up_to_a_limit(phantoms, tmp_path):
    inner = phantoms[0][0]
    for depth in range(1, 5):
        with zipfile.ZipFile(tmp_path / f"{depth}.zip", "w") as archive:
            archive.write(inner, inner.name)
            archive.write(phantoms[0][depth], "image")
        inner = tmp_path / f"{depth}.zip"
    with dicom_files([tmp_path / "3.zip"], []) as files:
        assert {f.read_bytes() for f in files} == {f.read_bytes() for f in phantoms[0][:4]}
    with pytest.raises(InputError, match="3 deep"), dicom_files([inner], []):
        pass


def test_a_folder_without_dicom_and_a_broken_zip_are_named(tmp_path):
    with pytest.raises(InputError, match="holds no DICOM"), dicom_files([tmp_path], []):
        pass
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("image", bytes(128) + b"DICM" + b"intact")
    (tmp_path / "a.zip").write_bytes(
        (tmp_path / "a.zip").read_bytes().replace(b"intact", b"broken")
    )
    with pytest.raises(InputError, match=r"a\.zip is damaged"), dicom_files([tmp_path], []):
        pass
