"""Write a phantom as a scanner would."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element

from casekin.imaging.file_meta import file_meta
from casekin.imaging.volume import Volume
from casekin.status import MANUFACTURER, PHANTOM_ISSUER

HALF_LIFE_S = 6586.2
DOSE_BQ = 300e6
SPELLINGS = {"FDG": "Fluorodeoxyglucose", "PSMA": "PSMA-1007"}
INJECTED, SCANNED, UPTAKE_S = "090000", "100000", 3600
HEIGHT_M = 1.75


@dataclass(frozen=True)
class Patient:
    patient_id: str
    accession: str
    sex: str
    age_years: int
    weight_kg: int
    study_date: date
    fingerprint: str  # Equal only for equal images, as the UIDs derive from it.

    def uid(self, *role: object) -> uid.UID:
        return uid.generate_uid(entropy_srcs=[self.patient_id, self.fingerprint, repr(role)])


def write_study(
    ct: Volume, suv: Volume, patient: Patient, folder: Path, tracer: str = "FDG"
) -> list[Path]:
    to_activity = DOSE_BQ * 2 ** (-UPTAKE_S / HALF_LIFE_S) / (1000 * patient.weight_kg)
    files = _write(_ct_header(patient), ct, patient, folder / "ct")
    activity = suv.holding(suv.array * to_activity)
    return files + _write(
        _pet_header(patient, suv.grid.shape[0], tracer), activity, patient, folder / "pet"
    )


def _write(image: Dataset, volume: Volume, patient: Patient, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    thickness, *spacing = (f"{mm:.6f}" for mm in volume.grid.spacing_mm)
    image.SliceThickness, image.PixelSpacing = thickness, spacing
    image.Rows, image.Columns = volume.grid.shape[1:]
    shared, files = _encoded(image), []
    for z, values in enumerate(volume.array):
        own = Dataset()
        own.InstanceNumber, own.SOPInstanceUID = z + 1, patient.uid(image.Modality, z)
        own.ImagePositionPatient = [f"{mm:.4f}" for mm in volume.grid.to_mm([z, 0, 0])]
        if image.Modality == "PT":
            own.ImageIndex, own.RescaleSlope = z + 1, f"{max(values.max(), 1) / 32000:.6g}"
        stored = np.rint(values / float(own.get("RescaleSlope", 1))).astype("<i2")
        own.add_new("PixelData", "OW", stored.tobytes())
        elements = [content for _, content in sorted((shared | _encoded(own)).items())]
        meta = file_meta(image.SOPClassUID, own.SOPInstanceUID, uid.ExplicitVRLittleEndian)
        files.append(folder / f"{z + 1:04}.dcm")
        files[-1].write_bytes(b"".join([meta, *elements]))
    return files


def _encoded(tags: Dataset) -> dict[int, bytes]:
    """Element by element, so that those which the slices share are encoded once."""
    encoded = {}
    for element in tags:
        out = DicomBytesIO()
        out.is_little_endian, out.is_implicit_VR = True, False
        write_data_element(out, element, "utf-8")
        encoded[int(element.tag)] = out.getvalue()
    return encoded


def _header(patient: Patient, modality: str, **tags: object) -> Dataset:
    day = f"{patient.study_date:%Y%m%d}"
    image = Dataset()
    common = {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Synthetic^Phantom",
        "PatientID": patient.patient_id,
        "IssuerOfPatientID": PHANTOM_ISSUER,
        "PatientBirthDate": "",
        "PatientSex": patient.sex,
        "PatientAge": f"{patient.age_years:03}Y",
        "PatientWeight": patient.weight_kg,
        "PatientSize": HEIGHT_M,
        "StudyInstanceUID": patient.uid("study"),
        "StudyDate": day,
        "StudyTime": SCANNED,
        "StudyID": "1",
        "StudyDescription": "Synthetic PET-CT",
        "AccessionNumber": patient.accession,
        "ReferringPhysicianName": "",
        "Manufacturer": MANUFACTURER,
        "Modality": modality,
        "SeriesInstanceUID": patient.uid(modality),
        "SeriesDescription": f"Synthetic {modality}",
        "SeriesDate": day,
        "SeriesTime": SCANNED,
        "AcquisitionDate": day,
        "AcquisitionTime": SCANNED,
        "BodyPartExamined": "WHOLEBODY",
        "FrameOfReferenceUID": patient.uid("frame"),
        "PositionReferenceIndicator": "",
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleIntercept": 0,
        "RescaleSlope": 1,
    }
    for keyword, value in (common | tags).items():
        setattr(image, keyword, value)
    return image


def _ct_header(patient: Patient) -> Dataset:
    return _header(
        patient,
        "CT",
        SOPClassUID=uid.CTImageStorage,
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
        SeriesNumber=1,
        PatientPosition="HFS",
        KVP=120,
        AcquisitionNumber=1,
    )


def _pet_header(patient: Patient, slices: int, tracer: str) -> Dataset:
    injection = Dataset()
    injection.Radiopharmaceutical = SPELLINGS[tracer]
    injection.RadiopharmaceuticalStartTime = INJECTED
    injection.RadionuclideTotalDose = DOSE_BQ
    injection.RadionuclideHalfLife = HALF_LIFE_S
    injection.RadionuclideCodeSequence = []
    return _header(
        patient,
        "PT",
        SOPClassUID=uid.PositronEmissionTomographyImageStorage,
        ImageType=["ORIGINAL", "PRIMARY"],
        SeriesNumber=2,
        SeriesType=["WHOLE BODY", "IMAGE"],
        Units="BQML",
        CountsSource="EMISSION",
        CorrectedImage=["DECY", "ATTN", "SCAT"],
        DecayCorrection="START",
        DecayFactor=1,
        CollimatorType="NONE",
        NumberOfSlices=slices,
        FrameReferenceTime=0,
        ActualFrameDuration=120_000,
        PatientOrientationCodeSequence=[],
        PatientGantryRelationshipCodeSequence=[],
        RadiopharmaceuticalInformationSequence=[injection],
    )
