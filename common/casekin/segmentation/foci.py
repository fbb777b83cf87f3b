"""Find the spots of a PET that stand out, and outline each at a share of its maximum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

import numpy as np
from scipy import ndimage

from casekin.arrays import Floats, Integers, Mask
from casekin.errors import InputError
from casekin.imaging.volume import Grid, Volume, bounding_box
from casekin.segmentation import morphology as morph
from casekin.segmentation.flooding import FREE, WALL, flood, hottest_around, local_maxima

DEFAULT_FRACTION = 0.4
SMOOTHING_MM = 2.5  # Only for deciding what stands out. Outlines and SUVs use the PET as it is.
FAINTEST_SUV = 1.3
TYPICAL_BLOOD_SUV = 1.7
BLOOD_SUVS = (0.7, 2.5)  # Beyond these, lung or tumour lies where the blood was expected.
TYPICAL_NOISE = 0.12
LARGEST_FOCUS_ML = 2500
CORE_SHARE = 0.68  # A peak must fall this far before it meets a hotter one, or it is part of it.
LEAST_CONTRAST = 1.45
MASS_SHARE, MASS_CONTRAST = 0.45, 2.6
SURROUNDINGS_MM = (5, 15)
NOISE_MARGIN = 3.5  # Standard deviations.
NOISY_END_SLICES, END_NOISE = 3, 5  # A scanner sees few counts at the ends of its field.
CLICK_REACH_MM = 8


@dataclass(frozen=True, eq=False)
class Peak:
    voxel: int
    suv: float  # Smoothed.
    background_suv: float
    core: Volume
    reach_mm: float = np.inf  # To its hottest voxel. One that does not stand out has no edge.


class Uptake:
    """A PET, and which of its voxels regions have claimed."""

    def __init__(self, suv: Volume, blood_mm: Floats):
        body = suv.array[::2, ::2, ::2] > FAINTEST_SUV / 4
        box = tuple(slice(2 * (s.start or 0), 2 * s.stop) for s in bounding_box(body, margin=6))
        self.whole, self._box = suv, box if body.any() else (slice(None),) * 3
        self.grid = suv.grid.cropped(self._box)
        self._owners = np.zeros(self.grid.shape, np.int8)
        self._made: dict[str, Floats] = {}  # Copies share it.
        self._most = int(LARGEST_FOCUS_ML / self.grid.voxel_ml)
        self.blood_suv, self.noise = self._blood_pool(blood_mm)

    def __getstate__(self) -> dict[str, Any]:
        """It smooths the PET again only if it needs to."""
        return vars(self) | {"_made": {}}

    def __copy__(self) -> Uptake:
        """With claims of its own."""
        other = object.__new__(Uptake)
        vars(other).update(vars(self), _owners=self._owners.copy())
        return other

    @property
    def suv(self) -> Volume:
        if "suv" not in self._made:
            self._made["suv"] = np.ascontiguousarray(self.whole.array[self._box], np.float32)
        return Volume(self._made["suv"], self.grid)

    @property
    def smooth(self) -> Floats:
        if "smooth" not in self._made:
            sigmas = SMOOTHING_MM / self.grid.spacing_mm
            self._made["smooth"] = ndimage.gaussian_filter(self.suv.array, sigmas, truncate=3)
        return self._made["smooth"]

    def peaks(self, least_suv: float) -> Iterator[Peak]:
        """Yield those that stand out, hottest first. Their cores never overlap."""
        maxima = local_maxima(self.smooth * (self._owners != WALL), max(least_suv, FAINTEST_SUV))
        flooded = np.zeros(self.smooth.size, np.bool_)  # A cooler peak in there is no peak.
        for voxel in maxima[np.argsort(-self.smooth.flat[maxima], kind="stable")].tolist():
            if self._owners.flat[voxel] == FREE and not flooded[voxel]:
                peak = self._with_core(voxel, CORE_SHARE, flooded)
                if peak := peak and self._standing_out(peak):
                    yield peak

    def _standing_out(self, peak: Peak) -> Peak | None:
        voxel = peak.voxel
        # A mottled mass is its own peaks' background, and stands out only as a whole.
        if 2 * self.blood_suv < peak.suv < MASS_CONTRAST * peak.background_suv and (
            whole := self._with_core(voxel, MASS_SHARE)
        ):
            is_hot = np.median(self.smooth_at(whole.core.points_mm())) > 1.8 * self.blood_suv
            if is_hot and whole.suv > MASS_CONTRAST * whole.background_suv:
                peak = replace(peak, background_suv=whole.background_suv)
        z = voxel // self.smooth[0].size
        at_end = min(z, self.grid.shape[0] - 1 - z) < NOISY_END_SLICES
        noise = self.sigma(peak.background_suv) * (END_NOISE if at_end else 1)
        is_spike = at_end and peak.core.grid.shape[0] == 1
        stands_out = peak.suv > LEAST_CONTRAST * peak.background_suv + NOISE_MARGIN * noise
        return peak if stands_out and not is_spike else None

    def _with_core(self, voxel: int, share: float, flooded: Mask | None = None) -> Peak | None:
        """None if it meets a hotter peak before it has fallen to that share of its height."""
        height = float(self.smooth.flat[voxel])
        voxels, _, spill, _ = flood(
            self.smooth, self._owners, voxel, share * height, height, self._most
        )
        if flooded is not None:
            flooded[voxels] = True
        if spill > -np.inf:
            return None
        return Peak(voxel, height, self._background(core := self._mask(voxels)), core)

    def peak_near(self, point_mm: Floats) -> Peak:
        """The peak that a person chose, or the hottest voxel near it, off any region's flanks."""
        centre = np.rint(self.grid.to_index(point_mm)).astype(int)
        reach = np.ceil(CLICK_REACH_MM / self.grid.spacing_mm).astype(int)
        if ((centre < 0) | (centre >= self.grid.shape)).any():
            raise InputError("The point lies outside the patient.")
        box = tuple(map(slice, np.maximum(0, centre - reach), centre + reach + 1, strict=True))
        free = np.where(self._owners[box] == FREE, self.suv.array[box], 0)
        if free.max() <= 0:
            raise InputError("There is no uptake at the point, other than a known lesion's.")
        hot = np.argwhere(free > free.max() / 2)
        places = hot[np.argsort(-free[tuple(hot.T)], kind="stable")] + [one.start for one in box]
        apart = next(filterfalse(self._leads_into_a_region, places.tolist()), None)
        top = self._climbed(centre.tolist())
        is_near = self._owners[top] == FREE and (abs(top - centre) <= reach).all()
        is_chosen = not apart or (not (top - centre).any() and [*top] in places.tolist())
        place = top if is_near and is_chosen else apart or places[0]
        voxel = int(np.ravel_multi_index(tuple(place), self.grid.shape))
        height = float(self.smooth.flat[voxel])
        voxels, *_ = flood(
            self.smooth, self._owners, voxel, CORE_SHARE * height, 1.1 * height, self._most
        )
        core = self._mask(voxels)
        return Peak(voxel, height, self._background(core), core, CLICK_REACH_MM)

    def summit_over(self, peak: Peak, fraction: float) -> Peak:
        """The peak whose outline takes this one in, so that any click in a lesion gives one result.

        A lesser peak's surroundings are the lesion itself, which would raise its threshold.
        """
        point_mm = self.grid.to_mm(np.array(np.unravel_index(peak.voxel, self.grid.shape)))
        for share in (fraction, CORE_SHARE):
            voxels, *_ = flood(
                self.smooth, self._owners, peak.voxel, share * peak.suv, np.inf, self._most
            )
            top = self._with_core(int(voxels[self.smooth.flat[voxels].argmax()]), CORE_SHARE)
            top = top and self._standing_out(top)
            if top and self.outline(top, fraction).at(point_mm)[0]:
                return top
        return peak

    def uphill_from(self, point_mm: Floats) -> Floats:
        """Where the way up ends: at a peak, or in a region."""
        place = np.rint(self.grid.to_index(point_mm)).astype(int)
        is_inside = ((place >= 0) & (place < self.grid.shape)).all()
        return self.grid.to_mm(np.array(self._climbed(place.tolist()))) if is_inside else point_mm

    def is_on_a_flank(self, peak: Peak) -> bool:
        return self._leads_into_a_region([*map(int, np.unravel_index(peak.voxel, self.grid.shape))])

    def _leads_into_a_region(self, place: Sequence[int]) -> bool:
        return bool(self._owners[self._climbed(place)] != FREE)

    def _climbed(self, place: Sequence[int]) -> tuple[int, ...]:
        here = tuple(place)
        while self._owners[here] == FREE:
            if (higher := hottest_around(self.suv.array, *here)) == here:
                break
            here = higher
        return here

    def outline(
        self,
        peak: Peak,
        fraction: float,
        *,
        exactly: bool = False,
        alone: bool = False,
        least_suv: float | None = None,
    ) -> Volume:
        """The voxels connected to the peak's hottest, down to a fraction of its SUV.

        Unless a person asked for `exactly` this fraction, the threshold rises where that would
        spill into another region or the background. `alone`, it also stops short of a hotter
        neighbour that nobody has claimed.
        """
        place = hottest_around(
            self.suv.array, *map(int, np.unravel_index(peak.voxel, self.grid.shape))
        )
        seed = int(np.ravel_multi_index(place, self.grid.shape))
        seed = seed if self._owners.flat[seed] == FREE else peak.voxel
        clear = 1.2 * peak.background_suv + 2 * self.sigma(peak.background_suv)
        # The core may hold a hotter voxel than the one under the smoothed peak.
        core, *_ = flood(
            self.smooth, self._owners, peak.voxel, 0.85 * peak.suv, 1.1 * peak.suv, self._most
        )
        steps = np.transpose(np.unravel_index(core, self.grid.shape)) - place
        near = core[np.linalg.norm(steps @ self.grid.steps_mm, axis=1) <= peak.reach_mm]
        seeds = np.append(seed, near)
        seed = int(seeds[self.suv.array.flat[seeds].argmax()])
        hottest = float(self.suv.array.flat[seed])
        if least_suv:
            if least_suv > hottest:
                raise InputError(f"Its hottest voxel is under SUV {least_suv:g}.")
            fraction = least_suv / hottest
        floor = max(fraction * hottest, 0 if exactly else min(clear, 0.8 * hottest))
        owners = (
            np.where(self._owners > FREE, np.int8(WALL), self._owners) if exactly else self._owners
        )
        ceiling = 1.25 * hottest if alone else np.inf
        voxels, levels, spill, _ = flood(self.suv.array, owners, seed, floor, ceiling, self._most)
        if exactly and spill > -np.inf:
            raise InputError(
                f"At that threshold it spreads over more than {LARGEST_FOCUS_ML:,} ml."
            )
        own = levels > spill  # Beyond the valley lies a neighbour's flank, perhaps a hotter one.
        hottest = hottest if exactly else self.suv.array.flat[voxels[own]].max(initial=hottest)
        keep = own & (levels >= (least_suv or fraction * hottest))
        region = self._mask(voxels[keep] if keep.any() else voxels[:1])
        return self._without_flanks(region, seed) if exactly else region

    def _without_flanks(self, region: Volume, seed: int) -> Volume:
        """Less what lies beyond the valley between its seed and each region that it touches."""
        box = self.grid.box_around(morph.padded(region, 1).grid)
        grid, others = self.grid.cropped(box), self._owners[box] > FREE
        inside, own = morph.placed(region, grid), morph.placed(self._mask(np.array([seed])), grid)
        theirs = morph.share_of(others, own, self.suv.array[box], inside | others)
        return Volume(inside & ~theirs, grid).trimmed()

    def mark(self, region: Volume, state: int) -> None:
        morph.paint(self._owners, self.grid, region, state)

    def is_free(self, peak: Peak) -> bool:
        return bool(self._owners.flat[peak.voxel] == FREE)

    def free_on(self, grid: Grid) -> Mask:
        owners = self.suv.holding(self._owners).resampled(grid, nearest=True)
        return np.asarray(owners.array == FREE)

    def smooth_at(self, points_mm: Floats) -> Floats:
        return self.suv.holding(self.smooth).at(points_mm)

    def _mask(self, voxels: Integers) -> Volume:
        indices = np.array(np.unravel_index(voxels, self.grid.shape))
        first = indices.min(axis=1)
        grid = self.grid.cropped(tuple(map(slice, first, indices.max(axis=1) + 1, strict=True)))
        array = np.zeros(grid.shape, np.bool_)
        array[tuple(indices - first[:, None])] = True
        return Volume(array, grid)

    def _background(self, core: Volume) -> float:
        """The warmer side of the surroundings, so that an organ's edge does not stand out."""
        around = morph.shell(core, *SURROUNDINGS_MM).points_mm()
        free = around[self.suv.holding(self._owners).at(around, fill=1) == FREE]
        return float(np.quantile(self.suv.holding(self.smooth).at(free), 0.7)) if len(free) else 0.0

    def sigma(self, suv: float) -> float:
        """Counting noise, scaled from the blood pool's."""
        return float(self.noise * np.sqrt(max(suv, 0) * self.blood_suv))

    def _blood_pool(self, points: Floats) -> tuple[float, float]:
        """Its median SUV, and its relative noise from differences between nearby voxels."""
        smooth = self.suv.holding(self.smooth)
        here, beside = smooth.at(points, np.nan), smooth.at(points + np.array([0, 10, 0]), np.nan)
        seen = np.isfinite(here + beside) & (here > 0)
        if seen.sum() < 100:
            return TYPICAL_BLOOD_SUV, TYPICAL_NOISE
        level = float(np.median(here[seen]))
        deviation = 1.48 * np.median(abs(here - beside)[seen]) / np.sqrt(2)
        return float(np.clip(level, *BLOOD_SUVS)), float(deviation / level)
