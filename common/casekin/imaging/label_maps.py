"""Regions drawn by other tools: NIfTI label maps, whose numbers carry no names."""

import re
from dataclasses import replace

import numpy as np
from scipy import ndimage

from casekin.anatomy.organs import FIRST_LESION_LABEL, ORGAN_LABELS
from casekin.errors import InputError
from casekin.imaging.limits import MAX_LABELLED_VOXELS
from casekin.imaging.masks import NamedMask
from casekin.imaging.structures import ROLES, may_be_tumour, role_of
from casekin.imaging.volume import Volume
from casekin.wording import first_few

MOST_LABELS, LABELS_SHOWN = 1000, 10
SAMPLED_VOXELS = 2_000_000
AERATED_HU = -400
SMALLEST_LUNG_ML = 150  # An aerated label below this could be a tumour in a breathing patient.
LARGE_ORGAN_ML = 1000  # A lone label above this is more often a liver than a tumour.
LOBE = r"lung_(upper|middle|lower)_lobe_(right|left)"  # As TotalSegmentator names them.
LOBE_COUNTS = {"right": 3, "left": 2}
LONE_LABEL = "The mask has one label and no legend, so it is taken for tumour."
HOW_TO_NAME = 'Say what its labels mean, such as "1=lung,2=tumour".'


def parse_legend(legend: str) -> dict[int, str]:
    """Read "1=lung,2=tumour"."""
    names = {}
    for pair in filter(None, legend.replace(";", ",").split(",")):
        label, _, name = (part.strip() for part in pair.partition("="))
        if not label.isdecimal() or not name:
            raise InputError(f'"{pair}" is not a label and a name, such as "2=tumour".')
        names[int(label)] = name
    return names


def label_masks(
    labels: Volume, legend: str, ct: Volume | None, own_names: dict[int, str]
) -> tuple[list[NamedMask], str, bool]:
    """Name a map's regions by the legend, its own names, or a convention that the CT confirms.

    Also returns a remark on what was presumed or left out, and whether that may be a tumour.
    """
    regions = {label: _sample(around, label) for label, around in _boxed(labels).items()}
    if ct is not None and not all(
        ct.at(r.points_mm(), 9999).min() < 9999 for r in regions.values()
    ):
        raise InputError("The mask has regions outside the scan. Is it this study's mask?")
    named = legend_roles(legend) or known_roles(own_names)
    roles = named or _conventional_roles(regions, ct)
    presumed = [label for label, role in roles.items() if role == "lesion" and not named]
    if called := [own_names[label] for label in presumed if label in own_names]:
        raise InputError(f'The mask calls its label "{called[0]}". {HOW_TO_NAME}')
    unnamed = sorted(regions.keys() - roles.keys())
    if legend and unnamed and len(unnamed) == len(regions):
        raise InputError(f"The mask's labels, {unnamed}, are not in the legend.")
    remark = LONE_LABEL if presumed and len(roles) == 1 else _left_out(unnamed)
    names = parse_legend(legend) or own_names if named else {}
    masks = zip(roles, role_masks(labels, roles), strict=True)
    omits_tumour = any(may_be_tumour(own_names.get(label, "")) for label in unnamed)
    return [replace(mask, name=names.get(label)) for label, mask in masks], remark, omits_tumour


def _left_out(labels: list[int]) -> str:
    shown = first_few(labels, LABELS_SHOWN)
    return shown and f"Labels of the mask that are not taken for an organ or a lesion: {shown}."


def role_masks(labels: Volume, roles: dict[int, str]) -> list[NamedMask]:
    boxed = _boxed(labels)
    nothing = labels.cropped((slice(0),) * 3).holding(np.zeros((0, 0, 0), np.bool_))
    if sum(boxed[label].array.size for label in roles.keys() & boxed.keys()) > MAX_LABELLED_VOXELS:
        raise InputError(
            f"The boxes around the mask's regions are over the limit of {MAX_LABELLED_VOXELS:,} "
            "voxels together. Send it at a coarser resolution."
        )
    whole = {n: around.holding(around.array == n) for n, around in boxed.items() if n in roles}
    return [
        NamedMask(role, whole.get(label, nothing), is_label=True) for label, role in roles.items()
    ]


def _boxed(labels: Volume) -> dict[int, Volume]:
    boxes = [] if 0 in labels.grid.shape else ndimage.find_objects(labels.array)
    if sum(map(bool, boxes)) > MOST_LABELS:
        raise InputError("The mask must hold whole-number labels, not an image or probabilities.")
    return {label: labels.cropped(box) for label, box in enumerate(boxes, 1) if box}


def _sample(around: Volume, label: int) -> Volume:
    """A region on a coarser lattice, if it is large. That is enough to tell what it is."""
    step = int(np.ceil(np.cbrt(around.array.size / SAMPLED_VOXELS)))
    first = np.unravel_index((around.array[0] == label).argmax(), around.grid.shape)
    coarse = around.cropped(tuple(slice(start % step, None, step) for start in first))
    return coarse.holding(coarse.array == label)


def legend_roles(legend: str) -> dict[int, str]:
    roles = known_roles(names := parse_legend(legend))
    if unknown := [name for label, name in names.items() if label not in roles]:
        raise InputError(f'"{unknown[0]}" is none of: {", ".join(ROLES)}.')
    return roles


def known_roles(names: dict[int, str]) -> dict[int, str]:
    """Lobes stand for a lung only if none is missing."""
    roles = {label: role for label, name in names.items() if (role := role_of(name))}
    lobes = {label: m for label, name in names.items() if (m := re.fullmatch(LOBE, name.lower()))}
    for side, count in LOBE_COUNTS.items():
        own = {label: lobe[1] for label, lobe in lobes.items() if lobe[2] == side}
        if len(set(own.values())) == count:
            roles |= dict.fromkeys(own, f"{side}_lung")
    return roles


def is_lung_like(region: Volume, ct: Volume, over_ml: float) -> bool:
    if region.volume_ml <= over_ml:
        return False
    return bool(np.median(ct.at(_sample(region.trimmed(), True).points_mm())) < AERATED_HU)


def _conventional_roles(regions: dict[int, Volume], ct: Volume | None) -> dict[int, str]:
    if ct is None or not regions:
        raise InputError(f"The mask is empty, or there is no CT to check it against. {HOW_TO_NAME}")
    lungs = {
        label: region.points_mm()[:, 0].mean()
        for label, region in regions.items()
        if is_lung_like(region, ct, SMALLEST_LUNG_ML)
    }
    own = {label: "lesion" for label in regions if label >= FIRST_LESION_LABEL}
    own |= {label: role for role, label in ORGAN_LABELS.items() if label in regions}
    if lungs.keys() == {1, 2} and lungs[1] < lungs[2] and own.keys() == regions.keys():
        return own
    if lungs.keys() == {1} and regions.keys() <= {1, 2}:
        return {label: "lung" if label == 1 else "lesion" for label in regions}
    if not lungs and len(regions) == 1 and next(iter(regions.values())).volume_ml < LARGE_ORGAN_ML:
        return dict.fromkeys(regions, "lesion")
    raise InputError(f"The mask's labels follow no convention that is known. {HOW_TO_NAME}")
