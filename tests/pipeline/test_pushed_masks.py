import numpy as np
import pydicom
import pytest
from pydicom import uid

from casekin.archive.studies.volumes import kept_scan, store_scan
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin.pipeline.analysis import Review, analyse
from tests.imaging.test_masks import tags
from tests.support import edited, header

RIGHT_MM, LEFT_MM = -60, 60
BALL_ML = 4 / 3 * np.pi * 2**3


@pytest.fixture
def drawn(phantoms, tmp_path):
    """Writes an RTSTRUCT of balls 4 cm across, each newer than the last, on a phantom's PET."""
    pet = [pydicom.dcmread(file) for file in phantoms[0] if file.parent.name == "pet"]
    heights = np.sort([float(image.ImagePositionPatient[2]) for image in pet])
    middle, turn = heights[len(heights) // 2], np.exp(2j * np.pi * np.arange(40) / 40)

    def ball(x_mm, every):
        for z in heights[::every][abs(heights[::every] - middle) < 20]:
            ring = x_mm + turn * np.sqrt(400 - (z - middle) ** 2)
            points = np.c_[ring.real, ring.imag, [z] * 40].round(3).ravel().tolist()
            yield tags(ContourGeometricType="CLOSED_PLANAR", ContourData=points)

    def write(every=1, **balls):
        number, frame = len(list(tmp_path.glob("*.dcm"))), pet[0].FrameOfReferenceUID
        image = header(pet[0].StudyInstanceUID, pet[0].PatientID, Modality="RTSTRUCT")
        image.SOPClassUID, image.StructureSetTime = uid.RTStructureSetStorage, f"120{number}"
        image.SOPInstanceUID = image.SeriesInstanceUID = f"1.{number}"
        image.StructureSetROISequence = [
            tags(ROINumber=i, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for i, name in enumerate(balls)
        ]
        image.ROIContourSequence = [
            tags(ReferencedROINumber=i, ContourSequence=list(ball(x_mm, every)))
            for i, x_mm in enumerate(balls.values())
        ]
        image.save_as(tmp_path / f"{number}.dcm", enforce_file_format=True)
        return tmp_path / f"{number}.dcm"

    return write


def places(analysis):
    return sorted(round(lesion.centroid_mm[0], -1) for lesion in analysis.case.lesions)


def verdicts(analysis):
    return [(one.used, one.reason) for one in analysis.series if one.modality == "RTSTRUCT"]


@pytest.mark.parametrize("every", [1, 2])
def test_contours_from_a_coarser_series_give_one_whole_lesion(phantoms, drawn, every):
    (lesion,) = analyse([*phantoms[0], drawn(every, GTV=RIGHT_MM)]).case.lesions
    assert lesion.volume_ml == pytest.approx(BALL_ML, rel=0.2)


def test_a_file_for_each_lesion_gives_them_all(phantoms, drawn):
    analysis = analyse([*phantoms[0], drawn(GTVp=RIGHT_MM), drawn(GTVn=LEFT_MM, Cord=0)])
    assert places(analysis) == [RIGHT_MM, LEFT_MM]
    assert [used for used, _ in verdicts(analysis)] == [True, True]
    assert verdicts(analysis)[1][1].endswith("lesion: Cord.")


def test_a_file_that_redraws_a_lesion_replaces_the_older_files(phantoms, drawn):
    analysis = analyse([*phantoms[0], drawn(GTVp=RIGHT_MM, GTVn=LEFT_MM), drawn(GTV=RIGHT_MM + 10)])
    assert places(analysis) == [RIGHT_MM + 10]
    assert verdicts(analysis)[0] == (False, "A newer mask replaces regions of it.")


def test_a_lesion_that_is_drawn_again_elsewhere_has_moved(phantoms, drawn):
    assert places(analyse([*phantoms[0], drawn(GTV=RIGHT_MM), drawn(GTV=LEFT_MM)])) == [LEFT_MM]


def test_contours_on_the_ct_hold_once_the_originals_are_gone(phantoms, drawn, tmp_path):
    def lift(image):
        if image.Modality == "CT":
            image.ImagePositionPatient[2] += 1
        for roi in image.get("ROIContourSequence", []):
            for contour in roi.ContourSequence:
                contour.ContourData = (
                    np.add(np.reshape(contour.ContourData, (-1, 3)), [0, 0, 1])
                    .round(3)
                    .ravel()
                    .tolist()
                )

    *scan, mask = edited([*phantoms[0], drawn(GTV=RIGHT_MM)], tmp_path / "lifted", lift)
    whole = analyse([*scan, mask])
    kept = kept_scan(tmp_path, store_scan(tmp_path, whole), whole.tracer)
    assert places(whole) == places(analyse([mask], Review(kept=kept))) == [RIGHT_MM]


def test_an_organ_that_is_only_in_the_legend_is_found_as_usual(phantoms, phantom_folder, tmp_path):
    truth = read_nifti(next(phantom_folder.glob("*1/truth.nii.gz")))
    write_nifti(truth.holding((truth.array >= 10) * np.uint8(2)), tmp_path / "tumour.nii")
    review = Review(label_map=tmp_path / "tumour.nii", legend="1=lung,2=tumour")
    assert {"right_lung", "left_lung"} <= analyse(phantoms[0], review).regions.organs.keys()
