"""Read a 2-D image to fit a template to: DICOM, PNG or JPEG."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.misc import is_dicom
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array

from casekin.arrays import Floats
from casekin.errors import InputError
from casekin.imaging.tags import decoding, item, number, numbers, read_header, text

MAX_PIXELS = 36_000_000
CENTIMETRES = 3  # An ultrasound region's code for them.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Picture:
    """Higher values are those shown brighter. As in DICOM, the image's corner is (0, 0)."""

    values: Floats
    aspect: float = 1.0  # A pixel's height over its width.
    modality: str = ""

    def as_png(self) -> bytes:
        """Windowed to all but its most extreme values."""
        window, png = np.quantile(self.values[::4, ::4], [0.005, 0.995]), io.BytesIO()
        grey = np.interp(self.values, window, (0, 255)).astype(np.uint8)
        Image.fromarray(grey).save(png, "PNG", compress_level=1)
        return png.getvalue()


def read_picture(path: Path, frame: int = 0) -> Picture:
    with decoding("The image"):
        picture = _dicom(path, frame) if is_dicom(path) else _photo(path)
    if min(picture.values.shape) < 8 or not 0.05 < picture.aspect < 20:
        raise InputError("The image is too small, or its pixels have an impossible aspect.")
    return replace(picture, values=np.nan_to_num(picture.values, posinf=0, neginf=0))


def pixel_mm(path: Path) -> float | None:
    """A pixel's width in the patient, where the file says."""
    if not is_dicom(path):
        return None
    with decoding("The image"):
        measures, region = _scaling_items(image := read_header(path))
        in_cm = number(region, "PhysicalUnitsXDirection") == CENTIMETRES
        scales = [*numbers(image, "PixelSpacing")[1:], *numbers(measures, "PixelSpacing")[1:]]
        scales += [10 * abs(size) for size in numbers(region, "PhysicalDeltaX") if in_cm]
    return next(filter(None, scales), None)


def _scaling_items(image: Dataset) -> tuple[Dataset, Dataset]:
    measures = item(item(image, "SharedFunctionalGroupsSequence"), "PixelMeasuresSequence")
    return measures, item(image, "SequenceOfUltrasoundRegions")


def _check(rows: float, columns: float) -> None:
    if rows * columns > MAX_PIXELS:
        raise InputError(f"The image claims more than the limit of {MAX_PIXELS:,} pixels.")


def _photo(path: Path) -> Picture:
    with Image.open(path, formats=["PNG", "JPEG"]) as image:
        _check(*image.size)
        across, down = image.info.get("dpi") or image.info.get("aspect") or (1, 1)
        upright = ImageOps.exif_transpose(image)
        if upright.has_transparency_data and not upright.mode.startswith("I"):
            paper = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(paper, upright.convert("RGBA"))
        grey = upright if upright.mode.startswith("I") else upright.convert("RGB").convert("F")
        return Picture(
            np.asarray(grey, np.float32), float(across / down) if across and down else 1.0
        )


def _dicom(path: Path, frame: int) -> Picture:
    image = read_header(path)
    _check(number(image, "Rows") or 0, number(image, "Columns") or 0)
    if "PixelData" not in image or frame >= (number(image, "NumberOfFrames") or 1):
        raise InputError(f"The file has no image with a frame {frame}.")
    pixels, colours = pixel_array(image, index=frame), text(image, "PhotometricInterpretation")
    pixels = apply_color_lut(pixels, image) if colours == "PALETTE COLOR" else pixels
    values = (pixels[..., :3] @ LUMA if pixels.ndim == 3 else pixels).astype(np.float32)
    is_inverted = colours == "MONOCHROME1" or text(image, "PresentationLUTShape") == "INVERSE"
    values *= (number(image, "RescaleSlope") or 1) * (-1 if is_inverted else 1)

    measures, region = _scaling_items(image)
    sizes = [
        numbers(image, keyword)
        for keyword in ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio")
    ]
    sizes += [
        numbers(measures, "PixelSpacing"),
        numbers(region, "PhysicalDeltaY") + numbers(region, "PhysicalDeltaX"),
    ]
    height, width = next((size for size in sizes if len(size) == 2 and all(size)), (1, 1))
    return Picture(values, abs(height / width), text(image, "Modality"))
