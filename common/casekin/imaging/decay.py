"""How long the dose had decayed when a PET's values were valid, after QIBA and IBSI."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta

from pydicom import Dataset

from casekin.errors import InputError
from casekin.imaging.tags import dated, moment, named, number, private_text, scanners_zone, text

CLOCK_JITTER = timedelta(seconds=1)
NEAR_ACQUISITION = timedelta(hours=1)  # De-identification shifts some dates and not others.
AGREEMENT = timedelta(minutes=5)
EARLIEST_UPTAKE_S = -3600  # An injection later than this belongs to the day before.
USUAL_UPTAKE_HALF_LIVES = 2
LONGEST_UPTAKE_HALF_LIVES = 5  # Late imaging reaches about three.
REPAIRABLE_HALF_LIFE_S = 41_400  # Above it, a scan may really be days after its injection.
PRIVATE_REFERENCES = {
    "SIEMENS": (0x0071, 0x1022, "SIEMENS MED PT"),
    "GE": (0x0009, 0x100D, "GEMS_PETD_01"),
}


def made_by(tags: Dataset, vendor: str) -> bool:
    """Match whole words: "GE" also occurs inside "Image"."""
    names = re.findall("[A-Z]+", text(tags, "Manufacturer").upper().replace("GEMS", "GE"))
    return vendor in names


def decay_times_s(
    slices: Sequence[Dataset],
    injection: Dataset,
    half_life_s: float,
    entered: time | datetime | None,
    notes: list[str],
) -> list[float]:
    """Return, for each slice, the seconds from the injection to its values' reference time."""
    correction = text(slices[0], "DecayCorrection")
    if correction == "ADMIN":
        if entered:
            raise InputError(
                "The scanner already corrected this PET to its injection time, so an entered one "
                "cannot be applied. Clear the entry, or have the PET reconstructed again."
            )
        return [0.0] * len(slices)
    if correction == "NONE":
        options = iter([("each slice's own time", [_mid_frame(s, half_life_s) for s in slices])])
    elif correction == "START":
        options = ((source, [at] * len(slices)) for source, at in _starts(slices, half_life_s))
    else:
        raise InputError(f"{named('DecayCorrection')} is not START, ADMIN or NONE, so no SUV.")
    for source, references in options:
        injected = _injected(slices[0], injection, min(references), half_life_s, entered)
        elapsed = [(reference - injected).total_seconds() for reference in references]
        if min(elapsed) >= 0 and max(elapsed) < LONGEST_UPTAKE_HALF_LIVES * half_life_s:
            notes.append(
                f"Decay is reckoned to {source}, {min(elapsed) / 60:.0f} min after injection."
            )
            return elapsed
    given = "The entered injection time" if entered else named("RadiopharmaceuticalStartTime")
    raise InputError(
        f"{given} is after the scan, or implausibly long before it, so SUV cannot be computed. "
        "Enter the injection time."
    )


def uptake_s(
    slices: Sequence[Dataset],
    injection: Dataset,
    half_life_s: float,
    entered: time | datetime | None,
) -> float:
    began = min(map(_acquired, slices))
    return (began - _injected(slices[0], injection, began, half_life_s, entered)).total_seconds()


def _starts(slices: Sequence[Dataset], half_life_s: float) -> Iterator[tuple[str, datetime]]:
    """Yield the times that the values may have been corrected to, most trusted first."""
    if "DecayCorrected" in slices[0]:
        yield "DecayCorrectionDateTime", _required(slices[0], "DecayCorrectionDateTime")
        return
    first = min(slices, key=lambda s: (_acquired(s), number(s, "FrameReferenceTime") or 0))
    acquired = _acquired(first)
    for vendor, place in PRIVATE_REFERENCES.items():
        private = moment(private_text(first, *place), first) if made_by(first, vendor) else None
        if private and abs(private - acquired) <= NEAR_ACQUISITION:
            yield f"the {vendor} private scan time", private
    series = dated(first, "Series")
    if series and -CLOCK_JITTER <= acquired - series <= NEAR_ACQUISITION:
        # A dummy series time can fall just before the scan. The frame's offset gives it away.
        checkable = (
            acquired - series > AGREEMENT and number(first, "FrameReferenceTime") is not None
        )
        if not checkable or abs(_frame_origin(first, half_life_s) - series) <= AGREEMENT:
            yield "the series time", series
    yield "the acquisition time less FrameReferenceTime", _frame_origin(first, half_life_s)


def _frame_origin(tags: Dataset, half_life_s: float) -> datetime:
    offset_ms = number(tags, "FrameReferenceTime")
    if offset_ms is None or abs(offset_ms) > 86_400_000:
        raise InputError(
            f"{named('SeriesTime')} does not fit the scan, and {named('FrameReferenceTime')} is "
            "empty or invalid, so SUV cannot be computed."
        )
    from_start = made_by(tags, "GE") or offset_ms == 0
    frame = _acquired(tags) if from_start else _mid_frame(tags, half_life_s)
    return frame - timedelta(milliseconds=offset_ms)


def _mid_frame(tags: Dataset, half_life_s: float) -> datetime:
    """The moment at which the activity equalled its mean over the frame."""
    if "DecayCorrected" in tags:
        return _required(tags, "FrameReferenceDateTime")
    duration_ms, rate = number(tags, "ActualFrameDuration") or 0, math.log(2) / half_life_s
    if duration_ms <= 0:
        raise InputError(f"{named('ActualFrameDuration')} is empty, so SUV cannot be computed.")
    decays = rate * duration_ms / 1000
    return _acquired(tags) + timedelta(seconds=math.log(decays / -math.expm1(-decays)) / rate)


def _acquired(tags: Dataset) -> datetime:
    date = text(tags, "AcquisitionDate") or text(tags, "SeriesDate")
    whole = text(tags, "FrameAcquisitionDateTime") or text(tags, "AcquisitionDateTime")
    if acquired := moment(date + text(tags, "AcquisitionTime"), tags) or moment(whole, tags):
        return acquired
    raise InputError(
        f"{named('AcquisitionDate')} or {named('AcquisitionTime')} is empty or invalid, "
        "so SUV cannot be computed."
    )


def _required(tags: Dataset, keyword: str) -> datetime:
    if value := moment(text(tags, keyword), tags):
        return value
    raise InputError(f"{named(keyword)} is empty or invalid, so SUV cannot be computed.")


def _injected(
    tags: Dataset,
    injection: Dataset,
    reference: datetime,
    half_life_s: float,
    entered: time | datetime | None,
) -> datetime:
    if isinstance(entered, datetime):
        return entered
    written = text(injection, "RadiopharmaceuticalStartDateTime")
    whole = moment(written, tags)
    clock = moment("20000101" + text(injection, "RadiopharmaceuticalStartTime"), tags)
    if clock and re.search("[+-]", written) and scanners_zone(tags) is None:
        # The offset cannot be related to the scanner's clock, but the plain time is on it.
        whole = whole and datetime.combine(whole.date(), clock.time())
    if half_life_s >= REPAIRABLE_HALF_LIFE_S:
        if whole and not entered:
            return whole
        raise InputError(
            f"This nuclide needs the injection's date, as in "
            f"{named('RadiopharmaceuticalStartDateTime')}. Enter the injection's date and time."
        )
    if entered:
        return _before(reference, entered)
    stated = [_before(reference, one.time()) for one in (whole, clock) if one]
    usual_s = USUAL_UPTAKE_HALF_LIVES * half_life_s
    usual = [one for one in stated if (reference - one).total_seconds() < usual_s]
    # Some systems write midnight for a time that they do not know.
    if not (credible := usual or [one for one in stated if one.time() != time()]):
        raise InputError(
            f"{named('RadiopharmaceuticalStartTime')} is empty, invalid or a placeholder, so SUV "
            "cannot be computed. Enter the injection time."
        )
    told = [one for one in stated if one in credible or one.time() != time()]
    if max(told) - min(told) > AGREEMENT:
        raise InputError(
            f"{named('RadiopharmaceuticalStartTime')} and "
            f"{named('RadiopharmaceuticalStartDateTime')} disagree, "
            "so SUV cannot be computed. Enter the injection time."
        )
    return credible[0]


def _before(reference: datetime, clock: time) -> datetime:
    """The date is the reference's or the day before: the header's may have been shifted."""
    injected = datetime.combine(reference.date(), clock)
    too_late = (reference - injected).total_seconds() < EARLIEST_UPTAKE_S
    return injected - timedelta(days=too_late)
