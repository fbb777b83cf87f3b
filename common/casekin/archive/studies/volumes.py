"""A study's volumes on disk: gzipped voxels, which a browser can take as they are."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from isal import igzip

from casekin.anatomy.organs import CANDIDATE_LABEL
from casekin.api.findings import Point
from casekin.durable import write_durably
from casekin.imaging.volume import Grid, Volume

if TYPE_CHECKING:  # The gateway reads volumes too, and the pipeline takes seconds to import.
    from casekin.pipeline.analysis import Analysis, KeptScan

MOST_VIEWED = {"ct": 32_000_000, "suv": 12_000_000}  # Voxels. A larger volume is shown coarser.
COARSE_MM = 4
FROM_HEADERS = ("uptake_minutes", "sul_per_suv")


def store_scan(folder: Path, analysis: Analysis) -> dict[str, Any] | None:
    """`ct` and `suv` are whole, for reprocessing. `view` has what the viewer loads."""
    if not analysis.suv:
        return None
    volumes = {name: one for name, one in (("ct", analysis.ct), ("suv", analysis.suv)) if one}
    whole = {name: _store(folder, volume) for name, volume in volumes.items()}
    view = whole | {
        name: _store(folder, volume.binned(COARSE_MM + 1))
        for name, volume in volumes.items()
        if volume.array.size > MOST_VIEWED[name]
    }
    grids = [*map(place_of, analysis.grids)]
    about: dict[str, Any] = {
        "view": view,
        "frame_of_reference": analysis.frame_of_reference,
        "grids": grids,
    }
    about |= {name: getattr(analysis, name) for name in FROM_HEADERS}
    return {"ct": None} | whole | about


def with_labels(folder: Path, analysis: Analysis) -> dict[str, Any] | None:
    """The stored scan, and in its `view` the corrected regions, on the very voxels measured."""
    scan, regions = analysis.basis and analysis.basis.stored, analysis.regions
    if not (scan and analysis.suv and regions):
        return None
    foci = [focus.voxels for focus in regions.lesions + regions.candidates]
    shown = _around([*regions.outlined.values(), *foci], analysis.suv.grid)
    labels = _store(folder, regions.labels_on(shown, CANDIDATE_LABEL))
    normal = regions.normal_on(_around([one.voxels for one in regions.normal], analysis.suv.grid))
    return scan | {"view": scan["view"] | {"labels": labels}, "normal": _store(folder, normal)}


def _around(masks: list[Volume], scan: Grid) -> Grid:
    corners = [end for mask in masks for end in mask.grid.bounds_mm] or [scan.origin_mm]
    span = Grid.spanning(np.min(corners, axis=0), np.max(corners, axis=0), 1)
    return scan.cropped(scan.box_around(span, margin_mm=COARSE_MM))


def load_volume(folder: Path, stored: dict[str, Any]) -> Volume:
    array = np.empty(stored["shape"], stored["dtype"])
    with igzip.open(folder / stored["file"]) as file:
        if file.readinto(array) < array.nbytes or file.read():  # Its end holds the checksum.
            raise OSError(f"The volume {stored['file']} is damaged.")
    return Volume(array, _grid(stored))


def voxel_at(folder: Path, stored: dict[str, Any], point_mm: Point) -> float | None:
    """Without holding the volume in memory."""
    index = np.rint(_grid(stored).to_index(np.array(point_mm))).astype(int)
    if not ((index >= 0) & (index < stored["shape"])).all():
        return None
    kind = np.dtype(stored["dtype"])
    with igzip.open(folder / stored["file"]) as file:
        file.seek(int(np.ravel_multi_index(index, stored["shape"])) * kind.itemsize)
        return float(np.frombuffer(file.read(kind.itemsize), kind)[0])


def kept_scan(folder: Path, volumes: dict[str, Any], tracer: str) -> KeptScan:
    from casekin.pipeline.analysis import KeptScan

    ct, suv = (
        volumes["ct"] and load_volume(folder, volumes["ct"]),
        load_volume(folder, volumes["suv"]),
    )
    place = volumes["frame_of_reference"], [*map(_grid, volumes["grids"])]
    return KeptScan(ct, suv, tracer, *place, *map(volumes.get, FROM_HEADERS))


def _store(folder: Path, volume: Volume) -> dict[str, Any]:
    """Named by content, so that another analysis does not store the scan again."""
    voxels = np.ascontiguousarray(volume.array).data
    file = folder / f"{hashlib.sha256(voxels).hexdigest()[:32]}.voxels.gz"
    if not file.exists():
        write_durably(file, igzip.compress(voxels.cast("B"), 1))
    return place_of(volume.grid) | {"file": file.name, "dtype": volume.array.dtype.name}


def place_of(grid: Grid) -> dict[str, Any]:
    return {
        "shape": grid.shape,
        "origin_mm": grid.origin_mm.tolist(),
        "steps_mm": grid.steps_mm.tolist(),
    }


def _grid(place: dict[str, Any]) -> Grid:
    return Grid(tuple(place["shape"]), np.array(place["origin_mm"]), np.array(place["steps_mm"]))
