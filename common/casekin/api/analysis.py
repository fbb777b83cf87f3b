"""The settings that decide what an analysis finds."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field


def _checked(command: str) -> str:
    if not shlex.split(command):
        raise ValueError("give a program and its options")
    return command


CommandLine = Annotated[str, AfterValidator(_checked)]


class AnalysisSettings(BaseModel):
    lesion_fraction: float = Field(0.4, ge=0.1, le=0.95)
    noncommercial_models: bool = True
    totalsegmentator: CommandLine | None = None
    nnunet_model: Path | None = None
    nnunet_command: CommandLine = "nnUNetv2_predict_from_modelfolder"
    segmenter_command: CommandLine | None = Field(None, pattern=r"\{out\}")
    segmenter_legend: str = ""
    segmenter_seconds: float = Field(1800, gt=0)

    @property
    def has_segmenters(self) -> bool:
        return bool(self.totalsegmentator or self.nnunet_model or self.segmenter_command)

    @property
    def recipe(self) -> str:
        """An analysis that was made by another is out of date."""
        deciding = AnalysisSettings.model_fields.keys() - {"segmenter_seconds"}
        return self.model_dump_json(include=deciding, exclude_defaults=True)
