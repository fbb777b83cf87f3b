"""Check that a study's PET series tell of one weight and one injection."""

from collections.abc import Sequence

from pydicom import Dataset

from casekin.api.studies import Entries
from casekin.errors import InputError
from casekin.imaging.suv import as_bq, as_kg
from casekin.imaging.tags import INJECTIONS, item, named, number, text
from casekin.wording import listed

ROUNDING = 0.02  # Two series may give one weight or dose to different precision.


def check_agreement(series: Sequence[Dataset], entries: Entries) -> None:
    """A PET that was reconstructed again with a mended header leaves two SUVs to choose from."""
    injections = [item(tags, INJECTIONS) for tags in series]
    weights = [*map(as_kg, _all(series, "PatientWeight"))]
    doses = [*map(as_bq, _all(injections, "RadionuclideTotalDose"))]
    times_differ = _clocks_differ(injections, "RadiopharmaceuticalStartTime") or _clocks_differ(
        injections, "RadiopharmaceuticalStartDateTime"
    )
    if _differ(doses) and times_differ and _clocks_differ(series, "AcquisitionTime"):
        doses, times_differ = [], False  # There were two injections.
    doubts = {
        "PatientWeight": _differ(weights) and not entries.weight_kg,
        "RadionuclideTotalDose": _differ(doses) and not entries.dose_mbq,
        "RadiopharmaceuticalStartTime": times_differ and not entries.injection_time,
    }
    if names := [named(keyword) for keyword, is_open in doubts.items() if is_open]:
        raise InputError(
            f"{listed(names)} differ{'s' * (len(names) == 1)} between the PET series, so SUV "
            "cannot be computed. Enter what is right, or choose the series."
        )


def _all(series: Sequence[Dataset], keyword: str) -> list[float]:
    return [value for tags in series if (value := number(tags, keyword))]


def _differ(values: list[float]) -> bool:
    return bool(values) and max(values) > min(values) * (1 + ROUNDING)


def _clocks_differ(series: Sequence[Dataset], keyword: str) -> bool:
    minutes = slice(8, 12) if keyword.endswith("DateTime") else slice(4)
    return len({text(tags, keyword)[minutes] for tags in series} - {""}) > 1
