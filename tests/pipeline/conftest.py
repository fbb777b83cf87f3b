import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.imaging.test_masks import tags
from tests.support import header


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
