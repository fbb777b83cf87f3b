"""The picture of a study without images: its lesions on its organs, from the front and the side."""

import numpy as np
from PIL import Image, ImageDraw

from casekin.api.findings import Case
from casekin.arrays import Array
from casekin.imaging.volume import Volume

MARGIN_MM = 60
SMALLEST_FIELD_MM = 440
ORGAN_FILL, ORGAN_EDGE = (46, 66, 84, 110), (110, 140, 165)
BRIGHTEST_SUV = 15
DETAIL = 2  # It is drawn this much larger, so that shrinking smooths its edges.


def diagram_panels(case: Case, organs: dict[str, Volume], side: int) -> list[Array]:
    corners = [corner for organ in case.organs for corner in (organ.low_mm, organ.high_mm)]
    points = np.array(corners + [lesion.centroid_mm for lesion in case.lesions] or [(0, 0, 0)])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    field_mm = max(SMALLEST_FIELD_MM, np.ptp(points, axis=0).max() + 2 * MARGIN_MM)
    size = DETAIL * side

    def pixels(points_mm: Array, across: int) -> Array:
        return np.asarray(
            (points_mm - centre)[..., [across, 2]] * [1, -1] * size / field_mm + size / 2
        )

    def panel(across: int) -> Array:
        pen = ImageDraw.Draw(picture := Image.new("RGB", (size, size)), "RGBA")
        for name, mask in organs.items():
            if name != "mediastinum":
                pen.polygon(
                    pixels(_silhouette_mm(mask, across), across).ravel().tolist(),
                    ORGAN_FILL,
                    ORGAN_EDGE,
                    DETAIL,
                )
        for lesion in case.lesions:
            radius = max(2 * DETAIL, np.cbrt(750 * lesion.volume_ml / np.pi) * size / field_mm)
            heat = min(1, lesion.suv_max / BRIGHTEST_SUV)
            colour = (int(200 + 55 * heat), int(70 + 150 * heat), int(40 + 50 * heat), 225)
            pen.circle(
                pixels(np.array(lesion.centroid_mm), across).tolist(), radius, colour, "black"
            )
        return np.asarray(picture.reduce(DETAIL))

    return [panel(0), panel(1)]


def _silhouette_mm(mask: Volume, across: int) -> Array:
    """Up one side of an upright mask, and down the other."""
    flat = np.asarray(mask.array.any(axis=1 + across))
    levels = np.flatnonzero(flat.any(axis=1))
    ends = flat.argmax(axis=1) - 0.5, flat.shape[1] - 0.5 - flat[:, ::-1].argmax(axis=1)
    indices = np.zeros((2 * len(levels), 3))
    indices[:, 0] = np.append(levels, levels[::-1])
    indices[:, 2 - across] = np.append(ends[0][levels], ends[1][levels[::-1]])
    return mask.grid.to_mm(indices)
