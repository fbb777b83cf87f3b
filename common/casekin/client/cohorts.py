"""Cohorts, and answers as tables."""

import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from casekin.api.outcomes import CohortSummary
from casekin.client.connection import ApiConnection
from casekin.errors import InputError


@dataclass(frozen=True)
class CohortsClient:
    _api: ApiConnection

    def describe(self, **filters: Any) -> CohortSummary:
        """Counts and outcomes. The filters are those of `CohortFilter`."""
        return self._api.call(CohortSummary, "POST /cohort", json=filters)

    def export(self, folder: Path | str, *, masks: bool = False, **filters: Any) -> list[Path]:
        """Write studies.csv, lesions.csv and any masks into a new or empty folder."""
        if any(Path(folder).glob("*")):
            raise InputError(f"{folder} is not empty. Name a new folder.")
        with tempfile.TemporaryFile() as file:
            file.writelines(self._api.stream("POST /cohort.zip", json=filters | {"masks": masks}))
            with zipfile.ZipFile(file) as bundle:
                return [Path(bundle.extract(name, folder)) for name in bundle.namelist()]


def as_frame(answers: Iterable[object]) -> Any:
    """A pandas DataFrame, with a row for each and columns such as "summary.suv_max"."""
    import pandas as pd  # Casekin does not install it.

    return pd.json_normalize(to_jsonable_python([*answers]))
