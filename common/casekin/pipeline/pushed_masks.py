"""Combine the SEG and RTSTRUCT files of a study, and account for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydicom import Dataset

from casekin.anatomy.organs import PAIRS
from casekin.api.studies import SeriesChoice
from casekin.errors import InputError
from casekin.imaging.frames import MASK_CLASSES
from casekin.imaging.masks import NamedMask, Reading, dicom_masks, structure_names
from casekin.imaging.samples import without_samples
from casekin.imaging.structures import DOUBTFUL, NOT_COUNTED, NOT_READ, reading_of, role_of
from casekin.imaging.tags import text
from casekin.imaging.volume import Grid
from casekin.wording import first_few

NAMES_SHOWN = 40
UNCOVERED_ML = 0.1  # Two fillings of one contour may differ at its edge.


@dataclass
class MaskFile:
    series_uid: str
    masks: list[NamedMask] = field(default_factory=list)  # Those that still hold.
    names: list[str] = field(default_factory=list)
    doubtful: list[NamedMask] = field(default_factory=list)
    problem: str | None = None
    on_samples: str = ""
    replaced: set[str] = field(default_factory=set)  # The roles that a newer mask has taken.

    def give_way(self, newer: list[NamedMask], *, keeping_lesions: bool = False) -> None:
        """An empty lesion takes back only the one of its name."""
        roles = replaced_roles(newer) - ({"lesion"} if keeping_lesions else set())
        empty = {one.name for one in newer if one.role == "lesion" and not one.voxels.array.any()}
        self.replaced |= roles & {mask.role for mask in self.masks}
        self.masks = [one for one in self.masks if one.role not in roles and one.name not in empty]

    @property
    def ignored(self) -> list[str]:
        return [name for name in self.names if role_of(name) is None]

    @property
    def lesions(self) -> list[NamedMask]:
        return _drawn_lesions(self.masks)

    def remarks(self) -> list[str]:
        roles = ", ".join(sorted({mask.role.replace("_", " ") for mask in self.masks}))
        names = first_few(self.ignored, NAMES_SHOWN)
        remarks = (
            roles and f"Gives the regions: {roles}.",
            bool(self.replaced) and "A newer mask replaces regions of it.",
            names and f"Not taken for an organ or a lesion: {names}.",
            self.on_samples,
            self.problem,
        )
        return [remark for remark in remarks if remark] or ["Outlines nothing."]


def read_mask_files(images: list[Dataset], frame: str, grids: Sequence[Grid]) -> list[MaskFile]:
    """Where several files give one organ, the newest holds.

    Some tools write a file for each lesion, so lesions add up unless a newer file redraws one.
    """
    files: list[MaskFile] = []
    drawn = [image for image in images if text(image, "SOPClassUID") in MASK_CLASSES]
    for image in sorted(drawn, key=_creation):
        newer = _read(image, frame, grids)
        for older in files:
            older.give_way(newer.masks, keeping_lesions=not _redraws(newer, older))
        files.append(newer)
    return files


def replaced_roles(masks: list[NamedMask]) -> set[str]:
    """Those that are drawn. A map with nothing but an empty lesion says that there is none."""
    roles = {mask.role for mask in masks if mask.voxels.array.any()}
    roles = roles or {mask.role for mask in masks} & {"lesion"}
    return roles.union(*(PAIRS.get(role, ()) for role in roles))


def warnings_on(files: list[MaskFile], entered: list[NamedMask]) -> list[str]:
    """Readers see these, so they quote no name."""
    lesions = _drawn_lesions([mask for file in files for mask in file.masks] + entered)
    standing = (file for file in files if "lesion" not in file.replaced)
    is_counted = all(_is_covered(one, lesions) for file in standing for one in file.doubtful)
    return [NOT_COUNTED] * (not is_counted) + [NOT_READ] * any(file.problem for file in files)


def _drawn_lesions(masks: list[NamedMask]) -> list[NamedMask]:
    return [mask for mask in masks if mask.role == "lesion" and mask.voxels.array.any()]


def _is_covered(structure: NamedMask, lesions: list[NamedMask]) -> bool:
    """As when it is their sum, or has been sent again under a name that is understood."""
    points = structure.voxels.points_mm()
    inside = np.any([lesion.voxels.at(points) for lesion in lesions], axis=0)
    left = len(points) - inside.sum()
    return bool(left <= min(len(points) / 2, UNCOVERED_ML / structure.voxels.grid.voxel_ml))


def with_verdict(choice: SeriesChoice, files: list[MaskFile]) -> SeriesChoice:
    if not (own := [file for file in files if file.series_uid == choice.series_uid]):
        return choice
    remarks = dict.fromkeys(remark for file in own for remark in file.remarks())
    return choice.with_verdict(any(file.masks for file in own), " ".join(remarks))


def _read(
    image: Dataset, frame: str, grids: Sequence[Grid], read: Reading = reading_of
) -> MaskFile:
    uid = text(image, "SeriesInstanceUID")
    try:
        masks, names = dicom_masks(image, frame, grids, read), [*structure_names(image).values()]
    except InputError as error:  # A doubtful structure must not spoil the others.
        rest = MaskFile(uid) if read is role_of else _read(image, frame, grids, role_of)
        return replace(rest, problem=str(error))
    doubtful = [mask for mask in masks if mask.role == DOUBTFUL]
    masks, remark = without_samples([mask for mask in masks if mask.role != DOUBTFUL], grids)
    return MaskFile(uid, masks, names, doubtful, on_samples=remark)


def _redraws(newer: MaskFile, older: MaskFile) -> bool:
    old, new = older.lesions, newer.lesions
    if {one.name for one in old} & {one.name for one in new}:
        return True
    places = (one.voxels.points_mm() for one in new if old)
    return any(one.voxels.at(points).any() for points in places for one in old)


def _creation(image: Dataset) -> str:
    events = ("Content", "StructureSet", "InstanceCreation")
    return max(text(image, f"{event}Date") + text(image, f"{event}Time") for event in events)
