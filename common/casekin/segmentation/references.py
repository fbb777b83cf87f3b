"""Sample the healthy tissue that readers compare lesions with."""

import numpy as np
from scipy import ndimage

from casekin.api.findings import Reference
from casekin.arrays import Floats, as_point
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.body_map import BodyMap
from casekin.segmentation.chest import Chest

RADII_MM = {"liver": 15, "blood_pool": 7}
LIVER_RADIUS_MM = RADII_MM["liver"]
AORTA_MM = 9  # It is at least this wide about its axis.
BLOOD_HU = (-10, 450)
COARSE_MM = 5


def find_references(
    ct: Volume | None, suv: Volume, body: BodyMap
) -> tuple[dict[str, Reference], dict[str, str]]:
    """Also why each that is missing is."""
    liver = body.organs.get("liver")
    found = {
        "liver": _liver(suv, liver) if liver else None,
        "blood_pool": _blood_pool(ct, suv, body.chest) if ct and body.chest else None,
    }
    lacks = {
        "liver": "Too little of the liver was found. A reviewer can place its sphere.",
        "blood_pool": "The aorta was not found in a CT. A reviewer can place its sphere.",
    }
    return {name: one for name, one in found.items() if one}, {
        n: lacks[n] for n in found if not found[n]
    }


def sphere(suv: Volume, centre_mm: Floats, radius_mm: float) -> Reference | None:
    """Of the voxels whose centres lie in it. None unless all of it was scanned."""
    around = Grid.spanning(centre_mm - radius_mm, centre_mm + radius_mm, radius_mm)
    low, high = suv.grid.bounds_mm
    if (centre_mm - radius_mm < low).any() or (centre_mm + radius_mm > high).any():
        return None
    near = suv.cropped(suv.grid.box_around(around))
    points = near.grid.to_mm(np.indices(near.grid.shape).reshape(3, -1).T)
    values = near.array.ravel()[np.linalg.norm(points - centre_mm, axis=1) <= radius_mm]
    if not values.size:
        return None
    return Reference(
        float(values.mean()),
        float(values.std()),
        float(values.max()),
        as_point(centre_mm),
        radius_mm,
    )


def _liver(suv: Volume, liver: Volume) -> Reference | None:
    """Deep in the right lobe, where the uptake is even and typical, and so clear of lesions."""
    grid = Grid.spanning(*liver.grid.bounds_mm, COARSE_MM)
    inside = morph.padded(liver.resampled(grid), COARSE_MM)
    deep = morph.eroded(inside, LIVER_RADIUS_MM + 1.5 * COARSE_MM)
    if not deep.array.any():
        return None
    values = suv.resampled(inside.grid).array
    means = ndimage.uniform_filter(values, 3)
    spans = (ndimage.maximum_filter(means, 5) - ndimage.minimum_filter(means, 5))[deep.array]
    astray = spans + 2 * abs(means[deep.array] - np.median(means[deep.array]))
    return sphere(suv, deep.points_mm()[astray.argmin()], LIVER_RADIUS_MM)


def _blood_pool(ct: Volume, suv: Volume, chest: Chest) -> Reference | None:
    """The descending aorta is the even column between the spine's front and the left lung."""
    low, high = chest.low_mm[2], chest.high_mm[2]
    bottom, top = low + 0.35 * (high - low), low + 0.7 * (high - low)
    fronts = chest.spine_front_mm(np.array([bottom, top]))
    first = np.array([chest.midline_mm - 5, fronts.min() - 35, bottom])
    last = np.array([chest.midline_mm + 70, fronts.max() + 50, top])
    near = ct.resampled(Grid.spanning(first, last, 2), fill=-1000)
    hounsfield = ndimage.gaussian_filter(near.array.astype(np.float32), 0.8)
    size = (7, *[AORTA_MM - 2] * 2)
    least, most = ndimage.minimum_filter(hounsfield, size), ndimage.maximum_filter(hounsfield, size)
    points = near.holding((least > BLOOD_HU[0]) & (most < BLOOD_HU[1])).points_mm()
    if not len(points):
        return None
    uptake = suv.resampled(near.grid).array
    hottest = near.holding(ndimage.maximum_filter(uptake, AORTA_MM)).at(points)
    aside = points[:, :2] - np.column_stack(
        [[chest.midline_mm + 24] * len(points), chest.spine_front_mm(points[:, 2]) + 4]
    )
    astray = (
        near.holding(most - least).at(points) / 40
        + (np.linalg.norm(aside, axis=1) / 16) ** 2
        + ((chest.lung_distance.at(points, fill=99) - 14) / 6) ** 2
        + hottest / np.median(hottest) * 3
    )
    return sphere(suv, points[astray.argmin()], RADII_MM["blood_pool"])
