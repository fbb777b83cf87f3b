"""Combine the SEG and RTSTRUCT files of a study, and account for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydicom import Dataset

from casekin.anatomy.organs import PAIRS
from casekin.api.studies import SeriesChoice
from casekin.errors import InputError
from casekin.imaging.frames import MASK_CLASSES
from casekin.imaging.masks import NamedMask, dicom_masks, structure_names
from casekin.imaging.structures import role_of
from casekin.imaging.tags import text
from casekin.imaging.volume import Grid

NAMES_SHOWN = 40
# Readers name a reference sphere after its organ. No whole one is as small as this.
LEAST_ML = dict.fromkeys(("liver", "brain", "heart", "mediastinum", "lung", *PAIRS["lung"]), 100)
LEAST_ML |= dict.fromkeys(("spleen", "kidney", *PAIRS["kidney"]), 15)
EDGE_MM = 10


@dataclass
class MaskFile:
    series_uid: str
    masks: list[NamedMask] = field(default_factory=list)  # Those that still hold.
    names: list[str] = field(default_factory=list)
    problem: str | None = None
    samples: list[str] = field(default_factory=list)  # Too small for the organs that they name.
    was_replaced: bool = False

    def give_way(self, roles: set[str]) -> None:
        self.was_replaced |= any(mask.role in roles for mask in self.masks)
        self.masks = [mask for mask in self.masks if mask.role not in roles]

    def remarks(self) -> list[str]:
        roles = ", ".join(sorted({mask.role.replace("_", " ") for mask in self.masks}))
        ignored = [name for name in self.names if not role_of(name)]
        names = ", ".join(ignored[:NAMES_SHOWN]) + " and more" * bool(ignored[NAMES_SHOWN:])
        remarks = (
            roles and f"Gives the regions: {roles}.",
            self.was_replaced and "A newer mask replaces regions of it.",
            names and f"Not taken for an organ or a lesion: {names}.",
            self.samples and f"Too small to be the whole organ: {', '.join(self.samples)}.",
            self.problem,
        )
        return [str(remark) for remark in remarks if remark] or ["Outlines nothing."]


def read_mask_files(images: list[Dataset], frame: str, grids: Sequence[Grid]) -> list[MaskFile]:
    """Where several files give one organ, the newest holds.

    Some tools write a file for each lesion, so lesions add up unless a newer file redraws one.
    """
    files: list[MaskFile] = []
    drawn = [image for image in images if text(image, "SOPClassUID") in MASK_CLASSES]
    for image in sorted(drawn, key=_creation):
        newer = _read(image, frame, grids)
        roles = replaced_roles(newer.masks)
        for older in files:
            older.give_way(roles if _redraws(newer, older) else roles - {"lesion"})
        files.append(newer)
    return files


def replaced_roles(masks: list[NamedMask]) -> set[str]:
    """An empty lesion says that there is none. An empty organ says nothing."""
    roles = {mask.role for mask in masks if mask.role == "lesion" or mask.voxels.array.any()}
    return roles | {"right_lung", "left_lung"} if "lung" in roles else roles


def with_verdict(choice: SeriesChoice, files: list[MaskFile]) -> SeriesChoice:
    if not (own := [file for file in files if file.series_uid == choice.series_uid]):
        return choice
    remarks = dict.fromkeys(remark for file in own for remark in file.remarks())
    return choice.with_verdict(any(file.masks for file in own), " ".join(remarks))


def _read(image: Dataset, frame: str, grids: Sequence[Grid]) -> MaskFile:
    uid = text(image, "SeriesInstanceUID")
    try:
        masks, names = dicom_masks(image, frame, grids), [*structure_names(image).values()]
    except InputError as error:
        return MaskFile(uid, problem=str(error))
    samples = {role for role in LEAST_ML if _is_sample([m for m in masks if m.role == role], grids)}
    left = [str(mask.name) for mask in masks if mask.role in samples]
    return MaskFile(uid, [mask for mask in masks if mask.role not in samples], names, samples=left)


def _is_sample(parts: list[NamedMask], grids: Sequence[Grid]) -> bool:
    """Of one organ. One that the scan cuts off may be as small as it likes."""
    drawn = [part.voxels for part in parts if part.voxels.array.any()]
    volume_ml = sum(np.count_nonzero(one.array) * one.grid.voxel_ml for one in drawn)
    if not drawn or volume_ml >= LEAST_ML[parts[0].role]:
        return False
    ends = [end[2] for grid in grids for end in grid.bounds_mm]
    heights = [end[2] for one in drawn for end in one.grid.bounds_mm]
    return bool(np.abs(np.subtract.outer(ends, heights)).min() > EDGE_MM)


def _redraws(newer: MaskFile, older: MaskFile) -> bool:
    new, old = ([one for one in file.masks if one.role == "lesion"] for file in (newer, older))
    says_none = not any(lesion.voxels.array.any() for lesion in new)
    if says_none or {one.name for one in new} & {one.name for one in old}:
        return True
    return any(one.voxels.at(other.voxels.points_mm()).any() for one in old for other in new)


def _creation(image: Dataset) -> str:
    events = ("Content", "StructureSet", "InstanceCreation")
    return max(text(image, f"{event}Date") + text(image, f"{event}Time") for event in events)
