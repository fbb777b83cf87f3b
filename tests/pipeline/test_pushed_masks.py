import numpy as np
import pydicom
import pytest

from casekin.archive.studies.volumes import kept_scan, store_scan
from casekin.errors import InputError
from casekin.findings.report import paragraph
from casekin.findings.summary import summarise
from casekin.imaging.label_maps import label_masks
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin.imaging.volume import Volume
from casekin.pipeline.analysis import Review, analyse
from tests.support import edited, tags

RIGHT_MM, LEFT_MM = -60, 60
BALL_ML = 4 / 3 * np.pi * 2**3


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


def test_what_a_label_map_holds_in_vain_is_named(phantoms, phantom_folder, tmp_path):
    truth = read_nifti(next(phantom_folder.glob("*1/truth.nii.gz")))
    labels, (z, y, x) = (truth.array >= 10) * np.uint8(2), np.array(truth.grid.shape) // 2
    labels[z : z + 2, y : y + 3, x : x + 3], labels[z, y + 6, x] = 1, 3
    write_nifti(truth.holding(labels), tmp_path / "map.nii")
    review = Review(label_map=tmp_path / "map.nii", legend="1=liver,2=GTVp")
    notes = " ".join((analysis := analyse(phantoms[0], review)).notes)
    assert analysis.case.lesions[0].kind == "primary"
    assert "a lesion: 3. Too small to be the whole organ, and not used: liver." in notes


def test_a_lone_label_is_tumour_unless_it_is_as_large_as_a_liver(phantom_folder):
    truth = read_nifti(next(phantom_folder.glob("*1/truth.nii.gz")))
    ct = truth.holding(np.zeros(truth.grid.shape, np.float32))
    (mask,), remark, _ = label_masks(truth.holding(np.uint8(truth.array == 10)), "", ct, {})
    assert (mask.role, "taken for tumour" in remark) == ("lesion", True)
    two = truth.holding(np.uint8(truth.array == 10) + 2 * np.uint8(truth.array == 11))
    assert label_masks(two, "", ct, {1: "Primary_tonsil", 2: "GTVn"})[2]
    assert label_masks(two, "1=tumour", ct, {2: "GTVn"})[2]
    assert not label_masks(two, "1=tumour", ct, {2: "aorta"})[2]
    with pytest.raises(InputError, match='calls its label "aorta"'):
        label_masks(truth.holding(np.uint8(truth.array == 10)), "", ct, {1: "aorta"})
    with pytest.raises(InputError, match="Say what its labels mean"):
        label_masks(truth.holding(np.uint8(truth.array == 1)), "", ct, {})


def test_a_structure_that_names_a_tumour_is_never_left_out_quietly(phantoms, drawn):
    analysis = analyse([*phantoms[0], drawn(GTVn=RIGHT_MM, Primary_tonsil=LEFT_MM)])
    assert "is not counted" in paragraph(analysis.case, "FDG")
    assert "mask_left_out" in summarise(analysis.case).quality
    planned = drawn(**{"GTVn": RIGHT_MM, "GTV+5": LEFT_MM, "Lungs-GTV": 0})
    assert analyse([*phantoms[0], planned]).case.unheeded == []


def test_a_structure_that_lesions_cover_is_not_warned_of(phantoms, drawn):
    files = drawn(GTVn=RIGHT_MM, Primary_tonsil=LEFT_MM), drawn(GTVp=LEFT_MM)
    analysis = analyse([*phantoms[0], *files])
    assert (places(analysis), analysis.case.unheeded) == ([RIGHT_MM, LEFT_MM], [])


def test_a_crooked_structure_that_is_not_counted_spoils_no_other(phantoms, drawn):
    image = pydicom.dcmread(file := drawn(GTVp=RIGHT_MM, Seroma=LEFT_MM))
    contour = image.ROIContourSequence[1].ContourSequence[3]
    points = np.reshape(contour.ContourData, (-1, 3))
    contour.ContourData = (points + np.outer(points[:, 1], [0, 0, 0.3])).round(3).ravel().tolist()
    image.save_as(file)
    assert places(analyse([*phantoms[0], file])) == [RIGHT_MM]


def test_a_mask_that_cannot_be_read_is_warned_of(phantoms, drawn):
    image = pydicom.dcmread(file := drawn(GTV=RIGHT_MM))
    image.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = "1.9"
    image.save_as(file)
    assert "could not be used" in paragraph(analyse([*phantoms[0], file]).case, "FDG")


@pytest.mark.parametrize(("name", "left"), [("Tumour", [RIGHT_MM, LEFT_MM]), ("GTVn", [RIGHT_MM])])
def test_an_empty_segment_takes_back_only_a_lesion_of_its_name(phantoms, drawn, name, left):
    contours, newer = drawn(GTVp=RIGHT_MM, GTVn=LEFT_MM), drawn(**{name: 0})
    image = pydicom.dcmread(newer)
    frame = image.StructureSetROISequence[0].ReferencedFrameOfReferenceUID
    del image.StructureSetROISequence, image.ROIContourSequence
    image.update({"Modality": "SEG", "SOPClassUID": pydicom.uid.SegmentationStorage})
    image.update({"FrameOfReferenceUID": frame, "Rows": 8, "Columns": 8, "NumberOfFrames": 1})
    image.update({"BitsAllocated": 1, "BitsStored": 1, "PixelRepresentation": 0})
    image.update({"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"})
    image.SegmentSequence = [tags(SegmentNumber=1, SegmentLabel=name)]
    plane = tags(
        PixelMeasuresSequence=[tags(PixelSpacing=[4, 4], SliceThickness=4)],
        PlaneOrientationSequence=[tags(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PlanePositionSequence=[tags(ImagePositionPatient=[0, 0, 0])],
        SegmentIdentificationSequence=[tags(ReferencedSegmentNumber=1)],
    )
    image.PerFrameFunctionalGroupsSequence = [plane]
    image.add_new("PixelData", "OB", bytes(8))
    image.save_as(newer, enforce_file_format=True)
    analysis = analyse([*phantoms[0], contours, newer])
    assert (places(analysis), analysis.case.assessment) == (left, "mask")
    assert not any("left out" in note for note in analysis.notes)


def test_a_maps_empty_label_leaves_the_pushed_lesions(phantoms, phantom_folder, drawn, tmp_path):
    truth = read_nifti(next(phantom_folder.glob("*1/truth.nii.gz")))
    write_nifti(truth.holding(np.uint8(truth.array == 1)), tmp_path / "lung.nii")
    review = Review(label_map=tmp_path / "lung.nii", legend="1=right lung,2=tumour")
    assert places(analyse([*phantoms[0], drawn(GTV=RIGHT_MM)], review)) == [RIGHT_MM]


def test_a_label_map_that_covers_a_doubtful_structure_ends_the_warning(phantoms, drawn, tmp_path):
    files = [*phantoms[0], drawn(Primary_tonsil=LEFT_MM)]
    grid = (doubted := analyse(files)).suv.grid
    assert doubted.case.unheeded
    whole = Volume(np.ones(grid.shape, np.bool_), grid)
    contours = pydicom.dcmread(files[-1]).ROIContourSequence[0].ContourSequence
    centre_mm = np.concatenate([one.ContourData for one in contours]).reshape(-1, 3).mean(axis=0)
    is_near = np.linalg.norm(whole.points_mm() - centre_mm, axis=1) < 30
    write_nifti(whole.holding(np.uint8(is_near.reshape(grid.shape))), tmp_path / "map.nii")
    review = Review(label_map=tmp_path / "map.nii", legend="1=tumour")
    assert analyse(files, review).case.unheeded == []
