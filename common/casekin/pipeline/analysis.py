"""Analyse one study."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from pydicom import Dataset

from casekin.api.findings import Case
from casekin.api.review import Correction
from casekin.api.studies import NO_ENTRIES, Entries, SeriesChoice
from casekin.errors import InputError, all_of
from casekin.findings.measuring import measure_case
from casekin.imaging.choice import Selection, choose_series
from casekin.imaging.ct import ct_volume
from casekin.imaging.identity import check_one_study, read_images
from casekin.imaging.label_maps import label_masks
from casekin.imaging.masks import NamedMask
from casekin.imaging.nifti import label_names, read_label_map
from casekin.imaging.samples import without_samples
from casekin.imaging.structures import NOT_COUNTED
from casekin.imaging.suv import lean_share, suv_volume, uptake_minutes
from casekin.imaging.tags import decoding, text
from casekin.imaging.tracer import tracer_name, tracer_of
from casekin.imaging.volume import Grid, Volume
from casekin.pipeline.pushed_masks import read_mask_files, replaced_roles, warnings_on, with_verdict
from casekin.segmentation.external import Scan, Segmenters
from casekin.segmentation.quality import check_uptake_time
from casekin.segmentation.regions import Detector, Regions, Segmentation, segment
from casekin.status import Status

NOT_ASSESSED = "Not assessed."
SEGMENTER_FAILED = "segmenter_failed"


@dataclass(frozen=True)
class KeptScan:
    """The volumes of an earlier analysis, for a study whose originals have been dropped."""

    ct: Volume | None
    suv: Volume
    tracer: str
    frame_of_reference: str
    grids: list[Grid]
    uptake_minutes: float | None = None
    sul_per_suv: float | None = None


@dataclass(frozen=True)
class Review:
    """What people have added to the images."""

    entries: Entries = NO_ENTRIES
    corrections: Sequence[Correction] = ()
    label_map: Path | None = None
    legend: str = ""
    detector: Detector = Detector()
    segmenters: Segmenters = Segmenters()
    kept: KeptScan | None = None
    sex: str = ""  # As the archive has it, where no header is at hand.


@dataclass
class Analysis:
    """Whatever could be computed. Only a searchable study has all of it."""

    status: Status = Status.SEARCHABLE
    reason: str | None = None
    series: list[SeriesChoice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unheeded: list[str] = field(default_factory=list)  # Of the masks. It stands by the findings.
    tracer: str | None = None
    suv: Volume | None = None
    ct: Volume | None = None
    segmentation: Segmentation | None = None
    stored: dict[str, Any] | None = None  # Where the archive keeps the CT and the PET.
    basis: Analysis | None = None  # As it was before the corrections.
    regions: Regions | None = None
    outlines: dict[str, Volume] = field(default_factory=dict)  # The organs, where no scan is.
    case: Case | None = None
    frame_of_reference: str = ""
    grids: list[Grid] = field(default_factory=list)  # The series' own, on which contours lie.
    seconds: dict[str, float] = field(default_factory=dict)
    uptake_minutes: float | None = None
    sul_per_suv: float | None = None
    sex: str = ""
    inputs: str | None = None  # Stands for the voxels and masks that it was made from.
    without_ct: str = ""  # Why a CT was not used.

    @property
    def lattice(self) -> Grid:
        """Of its label map."""
        scan = self.ct or self.suv
        assert scan
        return scan.grid

    @property
    def is_result(self) -> bool:
        """A study that was not assessed is one too: it replaces what was said of it before."""
        return self.status == Status.SEARCHABLE or str(self.reason).startswith(NOT_ASSESSED)

    @property
    def fell_back(self) -> bool:
        return bool(self.case and SEGMENTER_FAILED in self.case.limits)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, and take what it refuses as the reason."""
        start = time.perf_counter()
        try:
            yield
        except InputError as error:
            self.refuse(error)
        self.seconds[name] = time.perf_counter() - start

    def refuse(self, reason: object, status: Status = Status.NEEDS_ATTENTION) -> None:
        if self.reason is None:
            self.status, self.reason = status, str(reason)


def analyse(files: Sequence[Path], review: Review = Review()) -> Analysis:
    """Turn a study's files into its case. A study that cannot be used gets a reason instead."""
    return measured(segmented(files, review), review.corrections)


def segmented(files: Sequence[Path], review: Review) -> Analysis:
    """All that no correction can change."""
    analysis = Analysis()
    masks = None
    with analysis.stage("assemble"):
        masks = _assemble(analysis, files, review)
    if (analysis.ct or analysis.suv) and masks is not None:
        with analysis.stage("segment"):
            segment_scan(analysis, masks, review)
    return analysis


def segment_scan(analysis: Analysis, masks: list[NamedMask], review: Review) -> None:
    """The masks that people gave win over those of the site's segmenters."""
    ct, suv, tracer = analysis.ct, analysis.suv, analysis.tracer or "unnamed"
    analysis.sex = review.entries.sex or review.sex or analysis.sex
    analysis.inputs = _checksum(ct, suv, masks)
    made, failures = review.segmenters.masks(Scan(ct, suv), analysis.notes) if suv else ([], [])
    masks = [mask for mask in made if mask.role not in replaced_roles(masks)] + masks
    analysis.segmentation = segment(ct, suv, masks, tracer, review.detector)
    quality = analysis.segmentation.quality
    check_uptake_time(analysis.uptake_minutes, tracer, quality)
    quality.sul_per_suv = analysis.sul_per_suv
    if quality.sul_per_suv is None:
        quality.lacks["sul"] = "SUL needs the patient's height, weight and sex."
    if failures:
        quality.note(SEGMENTER_FAILED, " ".join(failures))
    analysis.notes += [analysis.without_ct] * bool(analysis.without_ct)


def _checksum(ct: Volume | None, suv: Volume | None, masks: list[NamedMask]) -> str:
    """The same, however the files are encoded or their headers retouched."""

    def of(volume: Volume) -> str:
        place = np.round([volume.grid.origin_mm, *volume.grid.steps_mm], 2).tobytes()
        return f"{crc32(volume.array.ravel(), crc32(place)):08x}"

    drawn = sorted(f"{mask.role}:{of(mask.voxels)}" for mask in masks)
    return " ".join([*(of(volume) for volume in (ct, suv) if volume), *drawn])


def measured(basis: Analysis, corrections: Sequence[Correction]) -> Analysis:
    analysis = replace(basis, notes=[*basis.notes], basis=basis)
    if not basis.segmentation:
        return analysis
    with analysis.stage("measure"):
        regions = basis.segmentation.corrected(corrections)
        analysis.regions = regions = replace(regions, unheeded=basis.unheeded + regions.unheeded)
        analysis.case = measure_case(basis.ct, basis.suv, regions, basis.sex)
        analysis.notes += regions.notes + regions.unheeded
    if regions.assessment == "none":
        remedy = "It joins the search once a reviewer has read it, or a mask gives its lesions."
        analysis.refuse(" ".join([NOT_ASSESSED, *regions.quality.unfit, remedy]))
    return analysis


def _assemble(analysis: Analysis, files: Sequence[Path], review: Review) -> list[NamedMask]:
    images = read_images(files, analysis.notes)
    check_one_study(images)
    with decoding("An image's header"):
        chosen = choose_series(images, review.entries)
        analysis.series = chosen.choices(images)
    # A PET that was sent again may be a correction, so the kept one must not stand in for it.
    if chosen.problem and not chosen.pet and (kept := review.kept):
        analysis.ct, analysis.suv, analysis.tracer = kept.ct, kept.suv, kept.tracer
        analysis.frame_of_reference, analysis.grids = kept.frame_of_reference, kept.grids
        analysis.uptake_minutes, analysis.sul_per_suv = kept.uptake_minutes, kept.sul_per_suv
        analysis.notes.append("The originals have been dropped, so the kept volumes are used.")
    else:
        _read_volumes(analysis, chosen, review.entries)
        analysis.grids = [series.grid for series in chosen.both]
        if (
            not chosen.ct
            and (kept := review.kept)
            and kept.frame_of_reference == analysis.frame_of_reference
        ):
            analysis.ct, analysis.without_ct = kept.ct, ""
    analysis.tracer = tracer_name(review.entries.tracer or "") or analysis.tracer
    return _given_masks(analysis, images, review)


def _read_volumes(analysis: Analysis, chosen: Selection, entries: Entries) -> None:
    if not chosen.has_pet:
        analysis.refuse("The study has no PET, so there is nothing to analyse.", Status.STORED)
    elif chosen.problem:
        analysis.refuse(chosen.problem)
    for series in chosen.both:
        analysis.frame_of_reference = text(series.tags, "FrameOfReferenceUID")
        analysis.notes += series.remarks
    analysis.without_ct = chosen.ct_problem
    if chosen.ct:
        analysis.ct = ct_volume(chosen.ct)
    if chosen.pet:
        pet, analysis.sex = chosen.pet, text(chosen.pet.tags, "PatientSex")

        def name_tracer() -> None:
            analysis.tracer = tracer_of(pet.tags, entries.tracer)

        def convert() -> None:
            analysis.suv = suv_volume(pet, entries, analysis.notes)
            analysis.uptake_minutes = uptake_minutes(pet, entries)
            analysis.sul_per_suv = lean_share(pet.tags, entries)

        try:
            with decoding("The PET's header"):
                all_of(convert, name_tracer)
        except InputError as error:
            analysis.refuse(error)


def entered_masks(analysis: Analysis, review: Review, grids: Sequence[Grid]) -> list[NamedMask]:
    """Those of a reviewer's label map. The notes say which are left out."""
    if not (file := review.label_map):
        return []
    named, on_labels, omits_tumour = label_masks(
        read_label_map(file), review.legend, analysis.ct, label_names(file)
    )
    analysis.unheeded += [NOT_COUNTED] * omits_tumour
    entered, on_samples = without_samples(named, grids)
    analysis.notes += filter(None, (on_labels, on_samples))
    return entered


def _given_masks(analysis: Analysis, images: list[Dataset], review: Review) -> list[NamedMask]:
    """An entered label map wins over the masks that were pushed."""
    grids = analysis.grids
    files = read_mask_files(images, analysis.frame_of_reference, grids) if grids else []
    entered = entered_masks(analysis, review, grids)
    for file in files:
        file.give_way(entered)
    analysis.notes += [f"A mask was left out. {file.problem}" for file in files if file.problem]
    analysis.unheeded += warnings_on(files, entered)
    analysis.series = [with_verdict(choice, files) for choice in analysis.series]
    return [mask for file in files for mask in file.masks] + entered
