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

from casekin.anatomy.organs import FIRST_LESION_LABEL, ORGAN_LABELS, ORGANS
from casekin.api.findings import Case
from casekin.arrays import Array
from casekin.errors import InputError
from casekin.findings.summary import places_of
from casekin.imaging.frames import sections
from casekin.imaging.passes import group_series
from casekin.imaging.tags import moment, text
from casekin.imaging.volume import Grid, Volume
from casekin.status import MANUFACTURER

SERIES_NUMBER = 9000
SAME_SPACING_MM = 1e-3
NORMAL, ABNORMAL = codes.SCT.AnatomicalStructure, codes.SCT.MorphologicallyAbnormalStructure
ORGAN_CODES = {name: getattr(codes.SCT, organ.snomed) for name, organ in ORGANS.items()}
SIDES = {"right": codes.SCT.Right, "left": codes.SCT.Left}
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
    if np.ptp([piece.plane[6:] for piece in pet.slices], axis=0).max() > SAME_SPACING_MM:
        raise InputError("The PET has two fields of view, and a DICOM SEG can only have one.")
    is_classic = pet.slices[0].tags is pet.slices[0].image
    pieces = pet.slices if is_classic else sorted(pet.slices, key=lambda piece: piece.frame)
    sources = list({id(piece.image): piece.image for piece in pieces}.values())
    for image in sources:
        image.decode()  # Or its text would be copied as bytes, into another character set.
        for keyword in ("PatientBirthDate", "StudyDate"):
            if not moment(text(image, keyword) + "0000", image):
                image.pop(keyword, None)
        for keyword in MAY_BE_EMPTY:
            image.setdefault(keyword, None)
        # highdicom also refuses an unknown sex, and orientations that differ at all.
        image.PatientSex = image.PatientSex if image.PatientSex in ("M", "F", "O") else None
        if is_classic:
            image.ImageOrientationPatient = sources[0].ImageOrientationPatient
    shape = (1, *pet.grid.shape[1:])
    planes = (Grid(shape, piece.position_mm, pet.grid.steps_mm) for piece in pieces)
    on_pet = np.concatenate([labels.resampled(plane, nearest=True).array for plane in planes])
    try:
        made = [
            _segmentation(sources, on_pet, case, _identity(pet.uid, key, 0)),
            _capture(sources[0], preview, _identity(pet.uid, key, 1)),
        ]
    except InputError:
        raise
    except (ValueError, AttributeError) as error:
        raise InputError("The PET's headers lack what a DICOM SEG has to copy.") from error
    for image in made:
        image.IssuerOfPatientID = text(sources[0], "IssuerOfPatientID")
    return made


def _identity(pet_uid: str, key: str, number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": uid.generate_uid(entropy_srcs=[pet_uid, key, str(number), "s"]),
        "sop_instance_uid": uid.generate_uid(entropy_srcs=[pet_uid, key, str(number), "i"]),
        "series_number": SERIES_NUMBER + number,
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
        "specific_character_set": "ISO_IR 192",
    }


def _segmentation(
    sources: list[Dataset], labels: Array, case: Case, identity: dict[str, Any]
) -> Dataset:
    regions = {
        ORGAN_LABELS[organ.name]: (organ.name.replace("_", " "), NORMAL, ORGAN_CODES[organ.name])
        for organ in case.organs
        if not organ.estimated
    }
    for i, place in enumerate(places_of(case)["lesions"]):
        regions[FIRST_LESION_LABEL + i] = (f"lesion {i + 1}, {place}", ABNORMAL, codes.SCT.Lesion)
    if not regions:
        raise InputError(
            "The study has no outlined organ and no lesion, so there is nothing to send."
        )
    segment_of_label = np.zeros(256, np.uint8)
    segment_of_label[list(regions)] = np.arange(1, len(regions) + 1)
    algorithm = highdicom.AlgorithmIdentificationSequence(
        MANUFACTURER, codes.DCM.MorphologicalOperations, version("casekin")
    )
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, category, code, "AUTOMATIC", algorithm)
        for number, (name, category, code) in enumerate(regions.values(), start=1)
    ]
    for description in descriptions:
        if side := SIDES.get(description.SegmentLabel.split()[0]):
            kind = description.SegmentedPropertyTypeCodeSequence[0]
            kind.SegmentedPropertyTypeModifierCodeSequence = [
                highdicom.sr.CodedConcept.from_code(side)
            ]
    return highdicom.seg.Segmentation(
        sources,
        segment_of_label[labels],
        "BINARY",
        descriptions,
        manufacturer_model_name=MANUFACTURER,
        software_versions=version("casekin"),
        device_serial_number="1",
        series_description="Casekin regions, not for diagnosis",
        **identity,
    )


def _capture(source: Dataset, preview: bytes, identity: dict[str, Any]) -> Dataset:
    capture = highdicom.sc.SCImage.from_ref_dataset(
        source,
        np.asarray(Image.open(io.BytesIO(preview)).convert("RGB")),
        "RGB",
        "PATIENT",
        patient_orientation=("L", "F"),
        series_description="Casekin summary, not for diagnosis",
        **identity,
    )
    capture.Laterality = ""  # Required, and empty for a picture of both sides.
    return capture
