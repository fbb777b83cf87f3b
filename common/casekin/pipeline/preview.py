"""One picture of a study: the PET from the front, and a fused slice through the main lesion."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from casekin.arrays import Array, Mask
from casekin.imaging.ct import AIR_HU
from casekin.imaging.volume import Grid, Volume
from casekin.pipeline.analysis import Analysis
from casekin.pipeline.diagram import diagram_panels
from casekin.segmentation import morphology as morph
from casekin.segmentation.projection_network import from_the_front

SIDE = 400  # Pixels of each panel.
FIELD_MM = 440
BRIGHTEST_SUV = 8
WINDOW_HU = (-1000, 500)
LESION, CANDIDATE, ORGAN = (0, 160, 255), (150, 150, 110), (70, 120, 100)


def preview_png(analysis: Analysis) -> bytes | None:
    """The patient's right is on the left."""
    if analysis.case and not analysis.regions:
        return _labelled(diagram_panels(analysis.case, analysis.outlines, SIDE), ("RL", "AP"))
    image = analysis.suv or analysis.ct
    if image is None:
        return None
    centre = np.mean((analysis.ct or image).grid.bounds_mm, axis=0)
    case = analysis.case
    if case and case.organs:
        centre = np.mean([organ.centroid_mm for organ in case.organs[:2]], axis=0)
    height = case.lesions[0].peak_mm[2] if case and case.lesions else centre[2]
    panels = _front(analysis, image, centre), _axial(analysis, np.array([*centre[:2], height]))
    return _labelled(panels, ("RL", "RL"))


def _labelled(panels: Sequence[Array], ends: tuple[str, str]) -> bytes:
    picture = Image.fromarray(np.hstack(panels))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(15)
    for left, letters in zip((0, SIDE), ends, strict=True):
        pen.text((left + 8, SIDE // 2), letters[0], fill="silver", font=font, anchor="lm")
        pen.text((left + SIDE - 8, SIDE // 2), letters[1], fill="silver", font=font, anchor="rm")
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def _front(analysis: Analysis, image: Volume, centre_mm: Array) -> Array:
    low, high = image.grid.bounds_mm
    field_mm = max(FIELD_MM, high[2] - low[2])
    plane = _plane(np.array([centre_mm[0], 0, (low[2] + high[2]) / 2]), field_mm, flat_axis=1)

    def projected(volume: Volume) -> Array:
        if volume is analysis.ct:
            means = volume.array.mean(axis=1, keepdims=True) - AIR_HU
            volume = volume.cropped(np.s_[:, :1, :]).holding(means)
        return from_the_front(volume).resampled(plane).array[::-1, 0]

    grey = projected(image) / (BRIGHTEST_SUV if analysis.suv else 800)
    panel = np.repeat(255 * grey.clip(0, 1)[..., None] ** 0.8, 3, axis=2).astype(np.uint8)
    for colour, masks in _outlined(analysis):
        if colour != CANDIDATE:  # Projected, they would pile up over the lesions.
            _outline(panel, [projected(mask) for mask in masks], colour)
    return panel


def _axial(analysis: Analysis, centre_mm: Array) -> Array:
    plane = _plane(centre_mm, FIELD_MM, flat_axis=2)
    panel = np.zeros((SIDE, SIDE, 3))
    if analysis.ct:
        hounsfield = analysis.ct.resampled(plane, fill=AIR_HU).array[0]
        panel += 0.8 * np.interp(hounsfield, WINDOW_HU, (0, 1))[..., None] ** 1.6
    if analysis.suv:
        heat = (analysis.suv.resampled(plane).array[0] / BRIGHTEST_SUV).clip(0, 1)[..., None]
        opacity = (1.3 * heat).clip(0, 0.9)
        panel += opacity * ((np.array([3, 2.2, 4]) * heat - [0, 1.1, 3.4]).clip(0, 1) - panel)
    pixels = (255 * panel).astype(np.uint8)
    for colour, masks in _outlined(analysis):
        _outline(pixels, [morph.placed(mask, plane)[0] for mask in masks], colour)
    return pixels


def _plane(centre_mm: Array, field_mm: float, flat_axis: int) -> Grid:
    size = np.where(np.arange(3) == flat_axis, field_mm / SIDE, field_mm)
    return Grid.spanning(centre_mm - size / 2, centre_mm + size / 2, field_mm / SIDE)


def _outlined(analysis: Analysis) -> list[tuple[tuple[int, int, int], list[Volume]]]:
    if (regions := analysis.regions) is None:
        return []
    return [
        (ORGAN, [mask for name, mask in regions.outlined.items() if name != "mediastinum"]),
        (CANDIDATE, [focus.voxels for focus in regions.candidates]),
        (LESION, [focus.voxels for focus in regions.lesions]),
    ]


def _outline(panel: Array, masks: list[Mask], colour: tuple[int, int, int]) -> None:
    if masks:
        inside = np.any(masks, axis=0)
        panel[ndimage.binary_dilation(inside) & ~inside] = colour
