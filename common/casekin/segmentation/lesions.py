"""Sort a PET's foci into lesions, candidates and normal uptake."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from casekin.anatomy.sites import LUNGS
from casekin.anatomy.tracers import Tracer, Verdict
from casekin.api.findings import MAX_LESIONS, MAX_LISTED_LESIONS
from casekin.arrays import Floats
from casekin.errors import InputError
from casekin.imaging.masks import NamedMask
from casekin.imaging.structures import kind_of
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.body_map import BodyMap
from casekin.segmentation.evidence import Evidence, Scene
from casekin.segmentation.flooding import CLAIMED, FREE, WALL
from casekin.segmentation.foci import Peak, Uptake
from casekin.segmentation.judging import Ruling, judge
from casekin.segmentation.locating import locate
from casekin.segmentation.projection_network import Projections
from casekin.segmentation.zones import Zone

GREAT_VESSELS_MM = np.mgrid[-20:21:4, -20:21:4, -25:26:5].reshape(3, -1).T + np.array([0, -25, 25])
HALO_MM = 6  # A bright organ's uptake blurs beyond its outline.
HOTTER_THAN_BRAIN = 1.6
LEAK_ML = 5  # A smaller outline has not run into the liver.
OVER_LIVER = 1.5  # What is cooler than this multiple of the healthy liver may be liver.
SPECK_ML = 0.02  # A drawn piece that is smaller is a slip of the brush, if the PET misses it.
SAME_LESION = 0.2  # The share of the smaller of two outlines that lies in the other.


@dataclass(frozen=True, eq=False)
class Focus:
    voxels: Volume
    site: Zone
    verdict: Verdict
    source: str | None = None  # Of normal uptake.
    first: Volume | None = None  # Its outline before any redrawing, so that trials leave no trace.
    is_chosen: bool = False  # By a reviewer.
    is_drawn: bool = False  # By a person's mask.
    name: str | None = None
    kind: Literal["primary", "node"] | None = None
    named_site: str | None = None  # By a reviewer.


class Lesions:
    def __init__(
        self, ct: Volume | None, suv: Volume, body: BodyMap, tracer: Tracer, fraction: float
    ):
        self._ct, self._suv, self._body, self.fraction = ct, suv, body, fraction
        self.uptake, self._most_liver_suv = Uptake(suv, _blood_mm(body)), tracer.liver_suv[1]
        self.foci: list[Focus] = []
        self.notes: list[str] = []
        self.unheeded: list[str] = []

    def draw(self, masks: list[NamedMask]) -> None:
        for mask in masks:
            parts = [*morph.components(self._on_pet(mask.voxels), connectivity=26)]
            if len(parts) + len(self.foci) > MAX_LISTED_LESIONS:
                raise InputError(
                    f"The lesion mask is over the limit of {MAX_LISTED_LESIONS:,} pieces."
                )
            for part in parts:
                self._draw_part(part, mask)

    def _on_pet(self, drawn: Volume) -> Volume:
        """A piece that falls between the voxels' centres keeps the nearest voxel."""
        grid = self._suv.grid
        pieces = [morph.union([drawn], grid)]
        for piece in morph.components(drawn, SPECK_ML, connectivity=26):
            if not piece.resampled(grid.cropped(grid.box_around(piece.grid))).array.any():
                index = np.rint(grid.to_index(piece.points_mm().mean(axis=0))).astype(int)
                if ((index < 0) | (index >= grid.shape)).any():
                    self.unheeded.append("A lesion of the mask lies outside the PET.")
                else:
                    voxel = grid.cropped(tuple(map(slice, index, index + 1, strict=True)))
                    pieces.append(Volume(np.ones(voxel.shape, np.bool_), voxel))
        return morph.union(pieces, grid)

    def _draw_part(self, part: Volume, mask: NamedMask) -> None:
        """Two outlines of one lesion are joined. A slight overlap stays with the first."""
        name, others = mask.name, [] if mask.is_label else self.foci
        if not self.uptake.free_on(part.grid)[part.array].all():
            same = [focus for focus in others if _overlap(focus.voxels, part) > SAME_LESION]
            for focus in same:
                self.drop(focus)
            part = morph.joined([part, *(focus.voxels for focus in same)])
            taken = morph.union([focus.voxels for focus in self.foci], part.grid)
            part = part.holding(part.array & ~morph.placed(taken, part.grid)).trimmed()
            names = [*(focus.name for focus in same), name]
            name = min(names, key=lambda one: ["primary", "node", None].index(kind_of(one)))
        if part.array.any():
            lesion, is_drawn = self.outlined(part, "lesion"), not mask.is_automatic
            self.keep(replace(lesion, is_drawn=is_drawn, name=name, kind=kind_of(name)))

    def detect(self, tracer: Tracer, *, with_network: bool, trusting: bool) -> None:
        """Unless `trusting`, what would be a lesion is only a candidate."""
        uptake, drawn = self.uptake, [*self.foci]
        halos = {name: morph.dilated(mask, HALO_MM) for name, mask in self._body.lit.items()}
        for halo in halos.values():
            uptake.mark(halo, WALL)
        for focus in drawn:
            uptake.mark(focus.voxels, CLAIMED)
        network = Projections(uptake.suv) if with_network and tracer.has_network else None
        scene = Scene(self._ct, self._body, uptake, network)
        peaks = uptake.peaks(uptake.blood_suv * tracer.lung_bar.doubtful_over_blood)
        rulings = {
            peak: ruling for peak in peaks if (ruling := judge(Evidence(peak, scene), tracer))
        }
        self._outline(rulings, trusting)
        for halo in halos.values():
            uptake.mark(halo, FREE)
        for focus in self.foci:
            uptake.mark(focus.voxels, CLAIMED)
        for name, organ in self._body.lit.items():
            self._list_organ(name, organ)

    def _outline(self, rulings: dict[Peak, Ruling], trusting: bool) -> None:
        """A lesion takes in the foci that it touches, but stops short of normal uptake."""
        normal = [peak for peak, ruling in rulings.items() if ruling.verdict == "normal"]
        for peak in normal:
            self.uptake.mark(peak.core, CLAIMED)
        for verdict in ("lesion", "candidate", "normal"):
            for peak in normal * (verdict == "normal"):
                self.uptake.mark(peak.core, FREE)
            for peak, ruling in rulings.items():
                if ruling.verdict == verdict and self.uptake.is_free(peak):
                    voxels = self.outline(peak)
                    is_doubted = verdict == "lesion" and not trusting
                    self.keep(
                        self.outlined(
                            voxels, "candidate" if is_doubted else ruling.verdict, ruling.source
                        )
                    )

    def outline(self, peak: Peak) -> Volume:
        """At the liver's edge most surroundings are cold, and an outline could run on into it."""
        voxels, liver = self.uptake.outline(peak, self.fraction), self._body.organs.get("liver")
        if not liver or voxels.volume_ml <= LEAK_ML:
            return voxels
        points, healthy = voxels.points_mm(), self._healthy_liver_suv
        within = self._suv.at(points[liver.at(points)])
        leak = within[within < OVER_LIVER * healthy]
        most = min(peak.suv / OVER_LIVER, self._most_liver_suv)  # Or it is mostly tumour.
        if len(leak) <= len(points) / 2 or not peak.background_suv < healthy < most:
            return voxels
        peak = replace(peak, background_suv=float(np.median(leak)))
        return self.uptake.outline(peak, self.fraction)

    @cached_property
    def _healthy_liver_suv(self) -> float:
        values = self._suv.at(morph.halved(self._body.organs["liver"]).points_mm())
        return float(min(np.quantile(values, 0.75), OVER_LIVER * np.median(values)))

    def _list_organ(self, name: str, organ: Volume) -> None:
        """As normal uptake, less any spot in the brain that is far hotter than its cortex."""
        voxels = morph.union([organ], self._suv.grid)
        if name == "brain" and len(points := voxels.points_mm()):
            self._list_hot_spot(points)
        free = voxels.holding(voxels.array & self.uptake.free_on(voxels.grid))
        if free.array.any():
            self.keep(self.outlined(free.trimmed(), "normal", name.split("_")[-1]))

    def _list_hot_spot(self, brain_mm: Floats) -> None:
        values = self.uptake.smooth_at(brain_mm)
        if values.max() > HOTTER_THAN_BRAIN * (cortex := float(np.quantile(values, 0.9))):
            spot = replace(self.uptake.peak_near(brain_mm[values.argmax()]), background_suv=cortex)
            self.keep(self.outlined(self.uptake.outline(spot, self.fraction), "candidate"))

    def copy(self) -> Lesions:
        other = copy(self)
        other.foci, other.uptake = [*self.foci], copy(self.uptake)
        other.notes, other.unheeded = [*self.notes], [*self.unheeded]
        return other

    def ranked(self) -> dict[Verdict, list[Focus]]:
        """Largest first, except that the hottest candidate is the most suspicious."""
        foci = sorted(self.foci, key=lambda focus: -focus.voxels.volume_ml)
        lesions = [focus for focus in foci if focus.verdict == "lesion"]
        lesions.sort(key=lambda focus: not focus.is_chosen)
        if beyond := lesions[MAX_LESIONS:]:
            self.notes.append(
                f"A study has at most {MAX_LESIONS} lesions: those that a reviewer chose, and then "
                "the largest. The rest are listed as candidates."
            )
            if beyond[0].is_chosen:
                self.unheeded.append(f"Confirming more than {MAX_LESIONS} lesions has no effect.")
        kept = set(lesions[:MAX_LESIONS])
        doubted = [one for one in foci if one not in kept and one.verdict != "normal"]
        doubted.sort(key=lambda focus: -self._suv.at(focus.voxels.points_mm()).max())
        return {
            "lesion": [focus for focus in foci if focus in kept],
            "candidate": doubted,
            "normal": [focus for focus in foci if focus.verdict == "normal"],
        }

    def outlined(self, voxels: Volume, verdict: Verdict, source: str | None = None) -> Focus:
        site = locate(voxels, self._ct, self._body.chest, self._body.organs.get("brain"))
        return Focus(voxels, site, verdict, source)

    def keep(self, focus: Focus) -> None:
        self.foci.append(focus)
        self.uptake.mark(focus.voxels, CLAIMED)

    def drop(self, focus: Focus) -> None:
        self.foci.remove(focus)
        self.uptake.mark(focus.voxels, FREE)

    def swap(self, old: Focus, new: Focus) -> None:
        """For one with the same voxels."""
        self.foci[self.foci.index(old)] = new

    def focus_at(self, point_mm: Floats, reach_mm: float) -> Focus | None:
        def gap_mm(focus: Focus) -> float:
            if focus.voxels.at(point_mm)[0]:
                return 0.0
            return float(np.linalg.norm(focus.voxels.points_mm() - point_mm, axis=1).min())

        def is_near(focus: Focus) -> bool:
            low, high = focus.voxels.grid.bounds_mm
            return bool(((low - reach_mm <= point_mm) & (point_mm <= high + reach_mm)).all())

        nearest = min(filter(is_near, self.foci), key=gap_mm, default=None)
        return nearest if nearest and gap_mm(nearest) <= reach_mm else None


def _overlap(first: Volume, second: Volume) -> float:
    smaller, larger = sorted((first, second), key=lambda one: one.volume_ml)
    return float(larger.at(smaller.points_mm()).mean())


def _blood_mm(body: BodyMap) -> Floats:
    """Points that mostly lie in the blood."""
    if mediastinum := body.organs.get("mediastinum"):
        return morph.halved(mediastinum).points_mm()
    lungs = [body.centres_mm[name] for name in LUNGS & body.centres_mm.keys()]
    return np.mean(lungs, axis=0) + GREAT_VESSELS_MM if lungs else np.empty((0, 3))
