"""How steeply an image darkens outwards, around a box."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import ndimage

from casekin.arrays import Array, Complex, Floats
from casekin.errors import InputError
from casekin.outlines.cavity import RAYS, cavity_radii
from casekin.outlines.pictures import Picture
from casekin.outlines.procrustes import stretched

Inside = Literal["bright", "dark", "cavity"]
Box = tuple[float, float, float, float]  # Left, top, right, bottom, in pixels.
RESOLUTION = 96  # Samples a unit.
MARGIN = 0.45 + 0.45j
SATURATION = 1.5


@dataclass(frozen=True)
class Window:
    """Coordinates from a box's centre, in units of its size, with square pixels."""

    picture: Picture
    centre: complex
    unit: float
    half: complex  # The box's corner.

    @classmethod
    def of(cls, picture: Picture, box: Box) -> Window:
        (left, top, right, bottom), (rows, columns) = box, picture.values.shape
        centre, width, height = complex(left + right, top + bottom) / 2, right - left, bottom - top
        is_on_image = 0 <= centre.real < columns and 0 <= centre.imag < rows
        if not (is_on_image and 4 <= width <= 2 * columns and 4 <= height <= 2 * rows):
            raise InputError(
                "The box must be left, top, right, bottom: on the image, and 4 pixels or more."
            )
        height *= picture.aspect
        unit = max(np.sqrt(width * height), max(width, height) / 4)
        return cls(picture, centre, unit, complex(width, height) / (2 * unit))

    def flipped(self) -> Window:
        """On the picture's mirror image."""
        picture = replace(self.picture, values=np.fliplr(self.picture.values))
        return replace(
            self, picture=picture, centre=picture.values.shape[1] - self.centre.conjugate()
        )

    def in_pixels(self, z: Complex) -> Complex:
        return self.centre + stretched(z, self.unit, self.unit / self.picture.aspect)

    def brightness(self, z: Complex) -> Floats:
        blur = 0.4 * self.unit / RESOLUTION / np.array([self.picture.aspect, 1])
        return _sampled(
            ndimage.gaussian_filter(self.picture.values, blur), self.in_pixels(z) - 0.5 - 0.5j
        )


class Edges:
    def __init__(self, window: Window, blurs: list[float], *, of_cavity: bool):
        self.half, self._corner = window.half, -window.half - MARGIN
        size = -2 * self._corner * RESOLUTION
        y, x = np.mgrid[: int(size.imag), : int(size.real)]
        places = self._corner + (x + 1j * y) / RESOLUTION
        patch = _cavity(window, places) if of_cavity else window.brightness(places)
        self._slopes = {
            blur: ndimage.gaussian_filter(patch, blur * RESOLUTION, (0, 1))
            + 1j * ndimage.gaussian_filter(patch, blur * RESOLUTION, (1, 0))
            for blur in blurs
        }
        self._typical = {
            blur: np.quantile(abs(one[::3, ::3]), 0.9) for blur, one in self._slopes.items()
        }

    def along(self, curves: Complex, blur: float) -> Floats:
        """Evidence from -1 to 1. It saturates, so that one glaring edge cannot outvote the rest."""
        slopes = _sampled(self._slopes[blur], (curves - self._corner) * RESOLUTION)
        outward = np.gradient(curves, axis=1)
        fall = -(slopes * outward.conj()).real / np.maximum(abs(outward), 1e-9)
        typical = self._typical[blur]
        return np.asarray(np.tanh(fall / max(SATURATION * typical, 0.2 * abs(slopes).max(), 1e-12)))


def _cavity(window: Window, places: Complex) -> Floats:
    """The cavity as a reader would outline it, filled."""
    width, height = window.half.real, window.half.imag
    radii = cavity_radii(lambda z: window.brightness(stretched(z, width, height)))
    round_places = stretched(places, 1 / width, 1 / height)
    border = np.interp(np.angle(round_places), np.angle(RAYS), radii, period=2 * np.pi)
    return np.asarray(abs(round_places) < border, np.float32)


def _sampled(values: Array, places: Complex) -> Array:
    rows_and_columns = [places.imag, places.real]
    return np.asarray(ndimage.map_coordinates(values, rows_and_columns, order=1, mode="nearest"))
