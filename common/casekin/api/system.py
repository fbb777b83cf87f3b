"""Background work, and the state of the services."""

from datetime import date
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, computed_field, model_validator

from casekin.api.base import Contract, Model
from casekin.api.search import Method
from casekin.status import Status

BACKFILL_REMARK = "Back to {reached} of {first}: {fetched} fetched, {failed} failed."


class Kind(StrEnum):
    ANALYSE = "analyse"
    CORRECT = "correct"  # An analysis that reuses the last one's segmentation.
    REFIT_PROTOTYPES = "refit_prototypes"
    FIT_COLLECTION = "fit_collection"
    FIT_TEMPLATE = "fit_template"
    TEACH_TEMPLATE = "teach_template"
    LEARN_PROFILE = "learn_profile"
    TEACH_LABELS = "teach_labels"
    FETCH = "fetch"
    BACKFILL = "backfill"
    EXPORT = "export"
    SCRUB = "scrub"


class Task(Model):
    """Until it ends, `result` may hold its progress, and `error` what it is waiting for."""

    id: int
    kind: Kind
    owner: str
    status: Literal["waiting", "running", "done", "failed"]
    result: dict[str, Any] | None
    error: str | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remark(self) -> str:
        """How it is going, in a line."""
        result = self.result or {}
        progress = BACKFILL_REMARK.format(**result) if self.kind == Kind.BACKFILL and result else ""
        failure = result["last_failure"] if result.get("failed") else ""
        return " ".join(filter(None, [progress, failure, result.get("outcome"), self.error]))

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")


class Activity(Model):
    studies: dict[Status, int]
    inbox: int
    oldest_queued_seconds: float
    workers: dict[str, int]  # Each one's processes.
    stage_seconds: dict[str, float]  # Means over the latest analyses.
    free_bytes: int
    faults: list[str]  # Of the machine.
    notices: list[str]


class TreeReport(Model):
    """Mean node tests of held-out queries, before and after adaptation."""

    tests_before: float
    tests_after: float
    adapted: bool
    trained_on: Literal["data", "queries"]
    intrinsic_dimension: float | None


class IndexStatus(Model):
    studies: int
    change: int
    prototypes_version: int | None
    trees: dict[Method, TreeReport]


class SystemState(Model):
    activity: Activity
    index: IndexStatus | None
    tasks: list[Task]


# Printable, and free of the wildcards and separators of a DICOM query.
Exact = Annotated[str, Field(pattern=r"^[ -)+->@-\[\]-~]{1,64}$")]


class WantedStudy(Contract):
    accession: Exact | None = None
    study_uid: Exact | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if not any(map(str.strip, filter(None, (self.accession, self.study_uid)))):
            raise ValueError("give an accession or a study_uid")
        return self


class Days(Contract):
    first: Annotated[date, Field(ge=date(1950, 1, 1))]
    last: Annotated[date, Field(le=date(2200, 1, 1))]
