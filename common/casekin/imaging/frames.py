"""Present classic and multi-frame images alike, as single slices with classic tags."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset, uid

from casekin.arrays import Floats
from casekin.imaging.limits import check_size
from casekin.imaging.tags import item, number, numbers, text, words

MODALITY_OF_CLASS: dict[str, str] = {
    uid.CTImageStorage: "CT",
    uid.EnhancedCTImageStorage: "CT",
    uid.LegacyConvertedEnhancedCTImageStorage: "CT",
    uid.PositronEmissionTomographyImageStorage: "PT",
    uid.EnhancedPETImageStorage: "PT",
    uid.LegacyConvertedEnhancedPETImageStorage: "PT",
}
LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
MASK_CLASSES = {uid.SegmentationStorage, LABEL_MAP_STORAGE, uid.RTStructureSetStorage}
NOT_SECTIONS = {"LOCALIZER", "MIP", "MAX_IP", "PROJECTION IMAGE", "REPROJECTION", "SCREEN SAVE"}
CALIBRATED_UNITS = {"BQML", "GML", "CM2ML", "CNTS"}
# Enhanced PET names its units by UCUM code: the classic Units and SUVType of each.
UNITS_OF_CODE = {
    "Bq/ml": ("BQML", ""),
    "g/ml{SUVbw}": ("GML", "BW"),
    "{SUVbw}g/ml": ("GML", "BW"),
    "g/ml{SUVlbm}": ("GML", "LBM"),
    "g/ml{SUVlbm(James128)}": ("GML", "LBMJAMES128"),
    "g/ml{SUVlbm(Janma)}": ("GML", "LBMJANMA"),
    "g/ml{SUVibw}": ("GML", "IBW"),
    "cm2/ml{SUVbsa}": ("CM2ML", "BSA"),
}


@dataclass(frozen=True)
class Slice:
    tags: Dataset
    image: Dataset
    frame: int
    position_mm: Floats
    plane: tuple[float, ...]  # Row cosines, column cosines, pixel spacing, rows and columns.


def sections(image: Dataset) -> list[Slice]:
    """Return a CT or PET image's cross-sections. Scouts, projections and the like have none."""
    kinds = {*words(image, "ImageType"), *words(image, "SeriesType")}
    if text(image, "SOPClassUID") not in MODALITY_OF_CLASS or kinds & NOT_SECTIONS:
        return []
    return slices_of(image) if number(image, "SamplesPerPixel") == 1 else []


def slices_of(image: Dataset) -> list[Slice]:
    rows, columns = int(number(image, "Rows") or 0), int(number(image, "Columns") or 0)
    check_size(int(number(image, "NumberOfFrames") or 1), rows, columns, what="An image")
    found = []
    for frame, tags in enumerate(_frame_tags(image)):
        position = numbers(tags, "ImagePositionPatient")
        plane = (*numbers(tags, "ImageOrientationPatient"), *numbers(tags, "PixelSpacing"))
        if len(position) == 3 and len(plane) == 8 and rows and columns:
            found.append(Slice(tags, image, frame, np.array(position), (*plane, rows, columns)))
    return found


def is_corrected(tags: Dataset) -> bool:
    """Uncorrected series can list ATTN too, so the units have to agree."""
    return "ATTN" in words(tags, "CorrectedImage") and text(tags, "Units") in CALIBRATED_UNITS


def _frame_tags(image: Dataset) -> list[Dataset]:
    if "PerFrameFunctionalGroupsSequence" not in image:
        return [image]
    common = Dataset({tag: image[tag] for tag in image.keys() if tag.group < 0x7FE0})  # noqa: SIM118
    _lift(item(image, "SharedFunctionalGroupsSequence"), common)
    frames = []
    for groups in image.PerFrameFunctionalGroupsSequence:
        tags = Dataset(dict(common.items()))
        _lift(groups, tags)
        if "DecayCorrected" in tags:
            _translate_enhanced_pet(tags)
        frames.append(tags)
    return frames


def _lift(groups: Dataset, tags: Dataset) -> None:
    for macro in groups:
        if macro.VR == "SQ" and macro.value and not macro.is_private:
            for element in min(macro.value, key=_unit_rank):
                tags[element.tag] = element


def _unit_rank(mapping: Dataset) -> int:
    """Of several mappings to real values, the one to Bq/ml is best, and then any that is known."""
    code = text(item(mapping, "MeasurementUnitsCodeSequence"), "CodeValue")
    return [*UNITS_OF_CODE, code].index(code)


def _translate_enhanced_pet(tags: Dataset) -> None:
    decayed = text(tags, "DecayCorrected") == "YES"
    attenuation = ["ATTN"] if text(tags, "AttenuationCorrected") == "YES" else []
    classic: dict[str, object] = {
        "CorrectedImage": attenuation + (["DECY"] if decayed else []),
        "DecayCorrection": "START" if decayed else "NONE",
    }
    code = text(item(tags, "MeasurementUnitsCodeSequence"), "CodeValue")
    if code in UNITS_OF_CODE and "RealWorldValueSlope" in tags:
        classic["Units"], classic["SUVType"] = UNITS_OF_CODE[code]
        classic["RescaleSlope"] = number(tags, "RealWorldValueSlope")
        classic["RescaleIntercept"] = number(tags, "RealWorldValueIntercept")
    elif "Units" not in tags:
        classic["Units"] = text(tags, "RescaleType")
    for keyword, value in classic.items():
        tags.pop(keyword, None)  # The element may be shared with other frames.
        setattr(tags, keyword, value)
