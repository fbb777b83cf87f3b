"""Studies, and what reviewers add to them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, Self

from annotated_types import Interval, Len
from pydantic import BeforeValidator, Field

from casekin.anatomy.sites import SITES
from casekin.api.base import MAX_RESULTS, Conditions, Contract, Encoding, Model, RowId, Text, one_of
from casekin.api.findings import Case, Summary
from casekin.api.review import Correction, Millimetres, Step
from casekin.status import Status


@dataclass(frozen=True)
class SeriesChoice:
    """What became of a series."""

    series_uid: str
    modality: str
    description: str
    images: int
    used: bool
    reason: str

    def with_verdict(self, used: bool, reason: str) -> SeriesChoice:
        return replace(self, used=used, reason=reason)


def _with_hour(value: object) -> object:
    """A day alone would be read as its midnight."""
    if value is not None and ":" not in str(value):
        raise ValueError("give the hour and the minute, such as 09:30")
    return value


@dataclass(frozen=True)
class Entries:
    """An entered value wins over the header's. The files are never changed."""

    __pydantic_config__ = {"extra": "forbid"}

    weight_kg: Annotated[float, Interval(ge=0.3, le=500)] | None = None
    height_cm: Annotated[float, Interval(ge=20, le=280)] | None = None
    dose_mbq: Annotated[float, Interval(ge=1, le=9999)] | None = None
    injection_time: Annotated[time | datetime | None, BeforeValidator(_with_hour)] = None
    sex: Literal["F", "M"] | None = None  # For SUL.
    tracer: Annotated[str, Len(1, 64)] | None = None
    pet_series: Annotated[str, Len(1, 64)] | None = None
    ct_series: Annotated[str, Len(1, 64)] | None = None

    def __post_init__(self) -> None:
        if self.injection_time and self.injection_time.tzinfo:
            raise ValueError("give injection_time by the scanner's clock, without a UTC offset")


NO_ENTRIES = Entries()


IDENTIFYING = ("study_uid", "patient_id", "issuer", "patient_name", "accession", "study_date")
OLDEST_SHOWN = 90


class BorneId(Model):
    """An id that a study has had. `records` were imported for it, and wait for its return."""

    patient_id: str
    issuer: str
    patient_name: str
    images: int  # That are current.
    records: list[str]


class OtherRecord(Model):
    """A value of an outcome's field that lies with a study, which shows another or none."""

    field: str
    value: str
    day: date | None  # Of its row.


class Study(Model):
    """`searchable` stays true while a study is reprocessed, whatever its status."""

    id: int
    pseudonym: str
    study_uid: str | None
    patient_id: str | None
    issuer: str | None
    patient_name: str | None
    accession: str | None
    study_year: int | None
    study_date: date | None
    sex: str
    age_years: float | None
    status: Status
    reason: str | None
    searchable: bool
    is_held: bool  # Until a reviewer says whose it is.
    instances: int
    tracer: str | None
    summary: Summary | None
    has_preview: bool
    synthetic: bool
    records: dict[str, str] = {}

    @classmethod
    def of(cls, row: Mapping[Any, Any], **more: Any) -> Self:
        year = row["study_date"] and row["study_date"].year
        return cls(**{**row, **more}, pseudonym=f"CK-{row['patient']}", study_year=year)

    def for_reader(self, shared_fields: Collection[str]) -> Self:
        """Without names, hospital ids, UIDs, exact dates or free text."""
        hidden: dict[str, Any] = dict.fromkeys(IDENTIFYING)
        hidden["age_years"] = self.age_years and min(int(self.age_years), OLDEST_SHOWN)
        hidden["records"] = {k: v for k, v in self.records.items() if k in shared_fields}
        if isinstance(self, StudyDetail):
            hidden |= {"series": [], "notes": [], "entries": Entries(), "ids": [], "issuers": []}
            hidden |= {"history": [], "other_records": []}
            if case := self.findings:
                unnamed = [replace(lesion, name=None) for lesion in case.lesions]
                hidden["findings"] = replace(case, lesions=unnamed)
        return self.model_copy(update=hidden)


class StudyDetail(Study):
    findings: Case | None
    revision: int | None  # Of the findings. A correction gives it as `seen`.
    series: list[SeriesChoice]
    notes: list[str]
    entries: Entries
    corrections: dict[int, Correction]
    history: list[Step]
    report: str  # The findings, as a paragraph.
    has_originals: bool
    has_label_map: bool
    has_volumes: bool
    is_imported: bool
    other_records: list[OtherRecord]
    ids: list[BorneId]
    issuers: list[str]  # That use its patient id.
    places: dict[str, list[str]]  # Where each of the `lesions` and `candidates` lies, in words.


class StudyListing(Contract):
    status: Status | None = None
    before: RowId | None = Field(None, description="The last page's `next`.")
    limit: int = Field(100, ge=1, le=10_000)


class CohortFilter(Contract):
    words: Text | None = Field(None, description="Part of a name, id or accession, or a pseudonym.")
    status: Status | None = None
    date_from: date | None = None
    date_to: date | None = None
    site: Annotated[str, one_of([*SITES])] | None = Field(None, description="Has a lesion there.")
    tracer: Text | None = None
    volume_min: float | None = Field(None, description="Of all its lesions, in ml.")
    volume_max: float | None = None
    review: Literal["reviewed", "unreviewed", "candidates", "not_assessed"] | None = None
    where: Conditions = ()


class CohortExport(CohortFilter):
    masks: bool = False


class StudyLookup(StudyListing, CohortFilter):
    """Sent in a body, to keep it out of addresses and their logs."""

    study_uid: Text | None = None
    ids: list[RowId] | None = Field(None, max_length=1000)
    sort: Text | None = Field(
        None, description='"date", "site", "tracer", "review", "volume", or a record field.'
    )
    descending: bool = False
    offset: int = Field(0, ge=0, lt=2**31, description="The last page's `next`, with `sort`.")


class StudyPage(Model):
    studies: list[Study]
    next: int | None


class ChosenPatient(Contract):
    patient_id: Text
    issuer: str = Field("", pattern=r"^[^\x00]{0,256}$")


class Legend(Contract):
    legend: str = Field("", max_length=2000, description='Such as "1=lung,2=tumour".')


class TableOptions(Contract):
    organ_legend: str = Field("", max_length=8000, description='Such as "3=liver,5=lungs".')
    dates: Literal["day-first", "month-first"] | None = None
    encoding: Encoding = None
    erased_too: bool = Field(False, description="Bring back studies and patients that were erased.")


class Voxels(Model):
    """An array indexed (z, y, x). Row i of `steps_mm` is the move along axis i, in LPS."""

    file: str
    dtype: str
    shape: list[int]
    origin_mm: list[float]
    steps_mm: list[list[float]]
    is_averaged: bool = False  # Into coarser voxels than were measured, as it is too large to view.


class Height(Contract):
    z_mm: Millimetres


class Position(Height):
    x_mm: Millimetres
    y_mm: Millimetres


class Arrived(Contract):
    ids: list[RowId] = Field(max_length=MAX_RESULTS)


class Reprocessing(Contract):
    everything: bool = Field(False, description="Also the studies that are up to date.")


class Uploaded(Model):
    studies: list[int]
    refused: list[str]
    unchanged: list[int] = []  # The studies that had all of these images already.
    passed_over: list[str] = []  # The files that are not DICOM.
