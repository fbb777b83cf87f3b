"""Analyse a study that came as NIfTI volumes, or as a table of lesions."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from casekin.anatomy.organs import ORGAN_LABELS
from casekin.anatomy.sites import ELSEWHERE, LUNGS
from casekin.api.findings import Assessment, Case, Lesion, Point
from casekin.arrays import as_point
from casekin.errors import InputError
from casekin.findings.borders import Borders, unnotched_lungs
from casekin.findings.measuring import heights_of, outlined_organ, with_sites
from casekin.imaging.ct import isotropic_ct
from casekin.imaging.label_maps import known_roles, parse_legend, role_masks
from casekin.imaging.masks import NamedMask
from casekin.imaging.nifti import label_names, read_grid, read_label_map, read_nifti
from casekin.imaging.structures import NOT_READ
from casekin.imaging.tracer import tracer_name
from casekin.imaging.volume import Grid, Volume
from casekin.pipeline.analysis import Analysis, Review, entered_masks, segment_scan
from casekin.pipeline.pushed_masks import replaced_roles
from casekin.segmentation import morphology as morph
from casekin.segmentation.regions import segment
from casekin.wording import listed

SMALLEST_LUNG_ML = 500  # Without a legend, a smaller label is not believed to be a lung.
HOTTEST_SUV = 2000
SHADES_FROM = 100  # A mask that reaches this may have soft edges, whose values are no labels.
PARTIAL = "Only a part of the body was scanned."
NOT_PLACED = "It has no organ mask, so its lesions cannot be placed in the body."


@dataclass(frozen=True)
class ImportedStudy:
    """As `studies.imported` holds it."""

    tracer: str
    files: dict[str, str]
    legend: str
    lesions: list[dict[str, float]]
    assessment: Assessment = "mask"
    only_seen: list[str] | None = None
    omits_mask: bool = False  # As an export says.


def analyse_import(folder: Path, source: ImportedStudy, review: Review) -> Analysis:
    """With a PET it is segmented, and `measured` comes next. Otherwise it is complete."""
    files = {column: folder / name for column, name in source.files.items()}
    analysis = Analysis(tracer=tracer_name(review.entries.tracer or "") or source.tracer)
    analysis.unheeded += [NOT_READ] * source.omits_mask
    with analysis.stage("segment"):
        organs = _organ_masks(files.get("organ_mask"), source.legend, analysis.notes)
        analysis.ct = ct = isotropic_ct(read_nifti(files["ct"])) if "ct" in files else None
        if "suv" in files:
            analysis.suv = suv = _suv(files["suv"])
            given = organs + _lesion_masks(files.get("lesion_mask"), suv.grid)
            entered = entered_masks(analysis, review, [one.grid for one in (ct, suv) if one])
            replaced = replaced_roles(entered)
            kept = [mask for mask in given if mask.role not in replaced]
            segment_scan(analysis, kept + entered, review)
            return analysis
        scan = ct.grid if ct else read_grid(files["organ_mask"]) if organs else None
        analysis.outlines = segment(ct, None, organs).body.organs
        case = _case(analysis.outlines, scan, source.lesions)
        if source.only_seen is not None:
            case = replace(case, seen=source.only_seen, limits={"partial": PARTIAL})
        case = replace(case, assessment=source.assessment, unheeded=analysis.unheeded)
        analysis.case = with_sites(replace(case, sex=review.sex))
        analysis.notes += [NOT_PLACED] * (not analysis.outlines)
    return analysis


def _suv(file: Path) -> Volume:
    suv = read_nifti(file)
    values = np.nan_to_num(suv.array.astype(np.float32, copy=False), copy=False)
    if not 0 < values.max() < HOTTEST_SUV:
        raise InputError(
            f"The suv volume reaches {values.max():.3g}, which is no SUV. Is it Bq/ml?"
        )
    return suv.holding(values)


def _lesion_masks(file: Path | None, scan: Grid) -> list[NamedMask]:
    if file is None:
        return []
    labels = read_label_map(file)
    drawn = labels.holding(labels.array > 0)
    if drawn.array.any() and morph.union([drawn], scan).volume_ml < drawn.volume_ml / 2:
        raise InputError("The lesion_mask lies outside the suv volume. Is it this study's mask?")
    numbers = np.unique(labels.array[drawn.array]).tolist()
    if not numbers or numbers[-1] >= SHADES_FROM:
        return [NamedMask("lesion", drawn)]
    return role_masks(labels, dict.fromkeys(numbers, "lesion"))  # Two that touch stay two.


def _organ_masks(file: Path | None, legend: str, notes: list[str]) -> list[NamedMask]:
    if file is None:
        return []
    names = parse_legend(legend) or label_names(file)
    is_named, names = bool(names), names or {label: name for name, label in ORGAN_LABELS.items()}
    roles = {label: role for label, role in known_roles(names).items() if role != "lesion"}
    if legend and (unused := [name for label, name in names.items() if label not in roles]):
        notes.append(f"These organs of the legend are not used: {listed(unused)}.")
    masks = [one for one in role_masks(read_label_map(file), roles) if one.voxels.array.any()]
    if not (is_named or shows_both_lungs([one.voxels for one in masks if one.role in LUNGS])):
        raise InputError(
            'Say what the organ_mask\'s labels mean, in an organ legend such as "5=lungs".'
        )
    if not masks:
        raise InputError("The organ_mask has none of the labels that the legend names.")
    return masks


def shows_both_lungs(labelled: list[Volume]) -> bool:
    """The right one, and then the left."""
    lungs = [one.grid.origin_mm[0] for one in labelled if one.volume_ml > SMALLEST_LUNG_ML]
    return len(lungs) == 2 and bool(lungs[0] < lungs[1])


def _case(organs: dict[str, Volume], scan: Grid | None, rows: list[dict[str, float]]) -> Case:
    centres = np.array([[row[f"{axis}_mm"] for axis in "xyz"] for row in rows]).reshape(-1, 3)
    within = Borders(organs | unnotched_lungs(organs)).within(centres)
    lesions = [*map(_listed, rows, map(as_point, centres), within, strict=True)]
    lesions.sort(key=lambda lesion: -lesion.volume_ml)
    outlined = [outlined_organ(name, mask, scan) for name, mask in organs.items() if scan]
    lungs = [organ for organ in outlined if organ.name in LUNGS] or outlined
    ends = [end[0] for organ in lungs for end in (organ.low_mm, organ.high_mm)] or [0]
    midline_mm = (min(ends) + max(ends)) / 2
    case = Case(outlined, {}, lesions, [], midline_mm, assessment="mask", seen=[])
    return replace(case, heights_mm=heights_of(scan) if scan else None)


def _listed(row: dict[str, float], centre: Point, within: dict[str, float]) -> Lesion:
    return Lesion(
        site=ELSEWHERE,
        volume_ml=row["volume_ml"],
        suv_max=row["suv_max"],
        suv_mean=row.get("suv_mean"),
        suv_peak=row.get("suv_peak"),
        centroid_mm=centre,
        peak_mm=centre,
        within={name[3:]: row[name] for name in row if name.startswith("in_")} or within,
        kind="primary" if "is_primary" in row else "node" if "is_node" in row else None,
    )
