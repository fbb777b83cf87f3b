"""A study's regions as a DICOM SEG, and its preview as a secondary capture."""

import io
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import highdicom
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from casekin.errors import InputError
from casekin.graphs.case import Case
from casekin.imaging.frames import sections
from casekin.imaging.label_maps import FIRST_LESION_LABEL, ORGAN_LABELS
from casekin.imaging.series import group_series
from casekin.imaging.tags import text
from casekin.imaging.volume import Grid, Volume
from casekin.status import MANUFACTURER

SERIES_NUMBER = 9000
ORGAN_CODES = {
    "right_lung": codes.SCT.Lung,
    "left_lung": codes.SCT.Lung,
    "mediastinum": codes.SCT.Mediastinum,
    "brain": codes.SCT.Brain,
}
# highdicom copies these, and fails where an anonymiser has removed them.
MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)


def exported(
    pet_images: Sequence[Dataset], labels: Volume, case: Case, preview: bytes, key: str
) -> list[Dataset]:
    """The same `key` gives the same UIDs, so that a repeated export replaces the first."""
    (pet,) = group_series(piece for image in pet_images for piece in sections(image))
    pieces = (
        pet.slices
        if pet.slices[0].tags is pet.slices[0].image
        else sorted(pet.slices, key=lambda piece: piece.frame)
    )
    sources = list({id(piece.image): piece.image for piece in pieces}.values())
    for image in sources:
        for keyword in MAY_BE_EMPTY:
            image.setdefault(keyword, None)
    planes = (
        Grid((1, *pet.grid.shape[1:]), piece.position_mm, pet.grid.steps_mm) for piece in pieces
    )
    numbered = np.concatenate([labels.resampled(plane, nearest=True).array for plane in planes])

    names = {
        ORGAN_LABELS[organ.name]: (organ.name, ORGAN_CODES[organ.name]) for organ in case.organs
    }
    names |= {
        FIRST_LESION_LABEL + i: (f"lesion {i + 1}", codes.SCT.Lesion)
        for i in range(len(case.lesions))
    }
    segments = np.zeros(256, np.uint8)
    segments[list(names)] = np.arange(1, len(names) + 1)
    algorithm = highdicom.AlgorithmIdentificationSequence(
        MANUFACTURER, codes.DCM.MorphologicalOperations, version("casekin")
    )
    descriptions = [
        highdicom.seg.SegmentDescription(
            number,
            name.replace("_", " "),
            codes.SCT.AnatomicalStructure
            if label < FIRST_LESION_LABEL
            else codes.SCT.MorphologicallyAbnormalStructure,
            code,
            "AUTOMATIC",
            algorithm,
        )
        for number, (label, (name, code)) in enumerate(names.items(), start=1)
    ]

    def identity(number: int) -> dict[str, Any]:
        series, instance = (
            uid.generate_uid(entropy_srcs=[pet.uid, key, str(number), part]) for part in "si"
        )
        return {
            "series_instance_uid": series,
            "sop_instance_uid": instance,
            "series_number": SERIES_NUMBER + number,
            "instance_number": 1,
            "manufacturer": MANUFACTURER,
            "specific_character_set": "ISO_IR 192",
        }

    try:
        seg = highdicom.seg.Segmentation(
            sources,
            segments[numbered],
            "BINARY",
            descriptions,
            manufacturer_model_name=MANUFACTURER,
            software_versions=version("casekin"),
            device_serial_number="1",
            series_description="Casekin regions, not for diagnosis",
            **identity(0),
        )
        picture = highdicom.sc.SCImage.from_ref_dataset(
            sources[0],
            np.asarray(Image.open(io.BytesIO(preview)).convert("RGB")),
            "RGB",
            8,
            "PATIENT",
            patient_orientation=("L", "F"),
            series_description="Casekin summary, not for diagnosis",
            **identity(1),
        )
    except (ValueError, AttributeError) as error:
        raise InputError(
            "The PET's headers lack what a DICOM SEG has to copy from them."
        ) from error
    for image in (seg, picture):
        image.IssuerOfPatientID = text(sources[0], "IssuerOfPatientID")
    return [seg, picture]
