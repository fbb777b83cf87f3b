"""Analyse one study."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from casekin.errors import InputError
from casekin.graphs.case import Case
from casekin.graphs.measuring import measure_case
from casekin.imaging.choice import Selection, choose_series
from casekin.imaging.ct import ct_volume
from casekin.imaging.entries import NO_ENTRIES, Entries
from casekin.imaging.frames import MASK_CLASSES
from casekin.imaging.identity import check_one_study, read_images
from casekin.imaging.label_maps import label_masks
from casekin.imaging.masks import NamedMask, dicom_masks
from casekin.imaging.nifti import read_nifti
from casekin.imaging.suv import suv_volume
from casekin.imaging.tags import decoding, text
from casekin.imaging.tracer import tracer_name, tracer_of
from casekin.imaging.verdicts import SeriesChoice
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation.corrections import Correction
from casekin.segmentation.foci import DEFAULT_FRACTION
from casekin.segmentation.regions import Regions, segment
from casekin.status import Status


@dataclass(frozen=True)
class KeptScan:
    """The volumes of an earlier analysis, for a study whose originals have been dropped."""

    ct: Volume
    suv: Volume
    tracer: str
    frame_of_reference: str


@dataclass(frozen=True)
class Guidance:
    """What people have added to the images."""

    entries: Entries = NO_ENTRIES
    corrections: Sequence[Correction] = ()
    label_map: Path | None = None
    legend: str = ""
    fraction: float = DEFAULT_FRACTION
    kept: KeptScan | None = None


@dataclass
class Analysis:
    """Whatever could be computed. Only a searchable study has all of it."""

    status: Status = Status.SEARCHABLE
    reason: str | None = None
    series: list[SeriesChoice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tracer: str | None = None
    suv: Volume | None = None
    ct: Volume | None = None
    regions: Regions | None = None
    case: Case | None = None
    frame_of_reference: str = ""
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - start

    def refuse(self, reason: object, status: Status = Status.NEEDS_ATTENTION) -> None:
        if self.reason is None:
            self.status, self.reason = status, str(reason)


def analyse(files: Sequence[Path], guidance: Guidance = Guidance()) -> Analysis:
    """Turn a study's files into its case. A study that cannot be used gets a reason instead."""
    analysis = Analysis()
    try:
        with analysis.stage("assemble"):
            masks = _assemble(analysis, files, guidance)
        if ct := analysis.ct:
            with analysis.stage("segment"):
                regions = segment(ct, analysis.suv, masks, guidance.corrections, guidance.fraction)
            with analysis.stage("measure"):
                analysis.regions, analysis.case = regions, measure_case(ct, analysis.suv, regions)
            analysis.notes += regions.notes
            if not regions.organs:
                analysis.refuse(
                    "The CT shows neither lungs nor brain, so there is nothing to compare by. "
                    "If the lungs are in view, send a mask of them."
                )
    except InputError as error:
        analysis.refuse(error)
    return analysis


def _assemble(analysis: Analysis, files: Sequence[Path], guidance: Guidance) -> list[NamedMask]:
    images = read_images(files)
    check_one_study(images)
    with decoding("An image's header"):
        chosen = choose_series(images, guidance.entries)
        analysis.series = chosen.choices(images)
    if chosen.problem and (kept := guidance.kept):
        analysis.ct, analysis.suv, analysis.tracer = kept.ct, kept.suv, kept.tracer
        analysis.frame_of_reference, grids = kept.frame_of_reference, [kept.suv.grid]
        analysis.notes.append("The originals have been dropped, so the kept volumes are used.")
    else:
        _read_volumes(analysis, chosen, guidance.entries)
        grids = [series.grid for series in chosen.both]
    analysis.tracer = tracer_name(guidance.entries.tracer or "") or analysis.tracer
    masks = _pushed_masks(analysis, images, grids) if grids else []
    if guidance.label_map:
        entered = label_masks(read_nifti(guidance.label_map), guidance.legend, analysis.ct)
        masks = _replacing(masks, entered)
    return masks


def _read_volumes(analysis: Analysis, chosen: Selection, entries: Entries) -> None:
    if not chosen.has_pet:
        analysis.refuse("The study has no PET, so there is nothing to analyse.", Status.STORED)
    elif chosen.problem:
        analysis.refuse(chosen.problem)
    for series in chosen.both:
        analysis.frame_of_reference = text(series.tags, "FrameOfReferenceUID")
        analysis.notes += [f"{series.name} has lossy compression."] * series.is_lossy
    if chosen.ct:
        analysis.ct = ct_volume(chosen.ct)
    if chosen.pet:
        try:
            with decoding("The PET's header"):
                analysis.tracer = tracer_of(chosen.pet.tags)
                analysis.suv = suv_volume(chosen.pet, entries, analysis.notes)
        except InputError as error:
            analysis.refuse(error)


def _pushed_masks(analysis: Analysis, images: list[Dataset], grids: list[Grid]) -> list[NamedMask]:
    """Where several files name one region, the newest holds."""
    masks: list[NamedMask] = []
    drawn = [image for image in images if text(image, "SOPClassUID") in MASK_CLASSES]
    for image in sorted(drawn, key=_creation):
        try:
            found = dicom_masks(image, analysis.frame_of_reference, grids)
            roles = ", ".join(sorted({mask.role.replace("_", " ") for mask in found}))
            reason = f"Gives the regions: {roles}." if found else "Names no lung, brain or lesion."
        except InputError as error:
            found, reason = [], str(error)
            analysis.notes.append(f"A mask was left out. {error}")
        masks = _replacing(masks, found)
        analysis.series = [
            choice.with_verdict(bool(found), reason)
            if choice.series_uid == text(image, "SeriesInstanceUID")
            else choice
            for choice in analysis.series
        ]
    return masks


def _creation(image: Dataset) -> str:
    events = ("Content", "StructureSet", "InstanceCreation")
    return max(text(image, f"{event}Date") + text(image, f"{event}Time") for event in events)


def _replacing(older: list[NamedMask], newer: list[NamedMask]) -> list[NamedMask]:
    roles = {mask.role for mask in newer}
    roles |= {"right_lung", "left_lung"} if "lung" in roles else set()
    return [mask for mask in older if mask.role not in roles] + newer
