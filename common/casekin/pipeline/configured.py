"""The segmenters and the detector that a site's settings ask for."""

from pathlib import Path

from casekin.api.analysis import AnalysisSettings
from casekin.segmentation.external import Command, NnUnet, Segmenter, Segmenters, TotalSegmentator
from casekin.segmentation.regions import Detector


def detector_of(settings: AnalysisSettings) -> Detector:
    allowed = settings.noncommercial_models
    return Detector(settings.lesion_fraction, with_atlas=allowed, with_network=allowed)


def segmenters_of(settings: AnalysisSettings, cache: Path | None = None) -> Segmenters:
    each: list[Segmenter] = []
    if settings.totalsegmentator:
        each.append(TotalSegmentator(settings.totalsegmentator))
    if settings.nnunet_model:
        each.append(NnUnet(settings.nnunet_command, settings.nnunet_model))
    if settings.segmenter_command:
        each.append(Command(settings.segmenter_command, settings.segmenter_legend))
    return Segmenters(each, settings.segmenter_seconds, cache)
