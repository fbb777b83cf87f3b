"""Convert a PET's stored values to body-weight SUV, or refuse. No value is ever assumed."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset

from casekin.api.studies import NO_ENTRIES, Entries
from casekin.arrays import Floats
from casekin.errors import InputError, all_of
from casekin.imaging.decay import decay_times_s, made_by, uptake_s
from casekin.imaging.plausibility import check_plausible
from casekin.imaging.series import Series
from casekin.imaging.tags import INJECTIONS, item, named, number, private_text, text, words
from casekin.imaging.volume import Volume

PHILIPS = "Philips PET Private Group"
SMALLEST_DOSE_BQ = 10_000  # Smaller numbers are MBq.
LARGEST_WEIGHT_KG = 1000  # Larger numbers are grams.
TALLEST_M = 3


def suv_volume(pet: Series, entries: Entries, notes: list[str]) -> Volume:
    """Stack a PET as SUV on its own grid. Repairs and choices are added to `notes`."""
    slices = [piece.tags for piece in pet.slices]
    if any(number(tags, "RescaleIntercept") for tags in slices):
        raise _refusal("RescaleIntercept", "is not zero")
    slopes = np.array([_positive(tags, "RescaleSlope") for tags in slices])
    scales = slopes * suv_factors(slices, entries, notes)
    suv = pet.stack(lambda i, stored: stored * scales[i], np.float32)
    check_plausible(suv, entries.weight_kg or as_kg(number(slices[0], "PatientWeight") or 0))
    return suv


def suv_factors(
    slices: Sequence[Dataset], entries: Entries = NO_ENTRIES, notes: list[str] | None = None
) -> Floats:
    """Return, for each slice, what its rescaled values are multiplied by to give SUV."""
    notes = [] if notes is None else notes
    tags, units = slices[0], text(slices[0], "Units")
    for keyword in ("Units", "SUVType", "DecayCorrection"):
        if any(text(other, keyword) != text(tags, keyword) for other in slices):
            raise _refusal(keyword, "differs between slices")
    corrections, decayed = words(tags, "CorrectedImage"), text(tags, "DecayCorrection")
    if "ATTN" not in corrections:
        raise _refusal("CorrectedImage", "lacks ATTN")
    if decayed in ("START", "ADMIN") and "DECY" not in corrections:
        raise _refusal("CorrectedImage", f"lacks DECY although DecayCorrection is {decayed}")

    if units == "BQML":
        return _from_activity(slices, entries, notes)
    if units == "CNTS" and made_by(tags, "PHILIPS"):
        if (to_activity := _philips_factors(slices, 0x1009)).all():
            return to_activity * _from_activity(slices, entries, notes)
        if (to_suv := _philips_factors(slices, 0x1000)).all() and decayed != "NONE":
            return to_suv * _reweighing(tags, entries, notes)
    if units == "GML" and text(tags, "SUVType") in ("", "BW"):
        return np.full(len(slices), _reweighing(tags, entries, notes))
    if units in ("GML", "CM2ML"):
        # The scanner normalised with the header's weight, whatever has been entered since.
        weight = _weight_kg(slices, NO_ENTRIES if number(tags, "PatientWeight") else entries, notes)
        mass = _normalising_mass(tags, weight, entries)
        return np.full(len(slices), weight / mass * _reweighing(tags, entries, notes))
    raise _refusal("Units", f"is {units or 'empty'}, with no factor that calibrates it")


def uptake_minutes(pet: Series, entries: Entries) -> float | None:
    """From the injection to the scan's start, where the headers tell."""
    tags = [piece.tags for piece in pet.slices]
    injection = item(tags[0], INJECTIONS)
    try:
        half_life_s = _positive(injection, "RadionuclideHalfLife")
        return uptake_s(tags, injection, half_life_s, entries.injection_time) / 60
    except InputError:
        return None


def lean_share(tags: Dataset, entries: Entries) -> float | None:
    """Lean mass over weight, after Janmahasatian, which holds for the obese too."""
    weight = entries.weight_kg or as_kg(number(tags, "PatientWeight") or 0)
    height = entries.height_cm or 100 * (number(tags, "PatientSize") or 0)
    sex = entries.sex or text(tags, "PatientSex")
    if not (weight > 0 and 20 < height < 100 * TALLEST_M and sex in ("M", "F")):
        return None
    return _janmahasatian(weight, height)[sex == "F"] / weight


def _janmahasatian(weight: float, height_cm: float) -> tuple[float, float]:
    bmi = weight / (height_cm / 100) ** 2
    return 9270 * weight / (6680 + 216 * bmi), 9270 * weight / (8780 + 244 * bmi)


def as_kg(weight: float) -> float:
    return weight / 1000 if weight >= LARGEST_WEIGHT_KG else weight


def as_bq(dose: float) -> float:
    return dose * 1e6 if dose < SMALLEST_DOSE_BQ else dose


def _from_activity(slices: Sequence[Dataset], entries: Entries, notes: list[str]) -> Floats:
    if len(slices[0].get(INJECTIONS) or []) > 1:
        raise _refusal(INJECTIONS, "lists several injections")
    injections = [item(tags, INJECTIONS) for tags in slices]
    weight_kg, dose_bq, growth = all_of(
        lambda: _weight_kg(slices, entries, notes),
        lambda: _dose_bq(injections, entries, notes),
        lambda: _decayed_by(slices, injections, entries, notes),
    )
    notes.append(f"SUV is for {weight_kg:g} kg and {dose_bq / 1e6:.4g} MBq.")
    return np.asarray(1000 * weight_kg / dose_bq * growth)


def _dose_bq(injections: list[Dataset], entries: Entries, notes: list[str]) -> float:
    if entries.dose_mbq:
        return entries.dose_mbq * 1e6
    stated = _agreed(injections, "RadionuclideTotalDose", "Enter the dose.")
    if as_bq(stated) != stated:
        notes.append(f"The dose, {stated:g}, is read as MBq.")
    return as_bq(stated)


def _decayed_by(
    slices: Sequence[Dataset], injections: list[Dataset], entries: Entries, notes: list[str]
) -> Floats:
    half_life_s = _agreed(injections, "RadionuclideHalfLife")
    if not entries.injection_time:
        for keyword in ("RadiopharmaceuticalStartTime", "RadiopharmaceuticalStartDateTime"):
            if len({text(injection, keyword) for injection in injections}) > 1:
                raise _refusal(keyword, "differs between slices", "Enter the injection time.")
    elapsed_s = decay_times_s(slices, injections[0], half_life_s, entries.injection_time, notes)
    return np.asarray(np.exp2(np.array(elapsed_s) / half_life_s))


def _reweighing(tags: Dataset, entries: Entries, notes: list[str]) -> float:
    """Bring values that the scanner already turned into SUV to an entered weight."""
    if entries.dose_mbq or entries.injection_time:
        raise InputError(
            "The scanner already converted this PET to SUV, so an entered dose or injection time "
            "cannot be applied. Clear the entry, or send the PET in Bq/ml."
        )
    if entries.weight_kg and number(tags, "PatientWeight"):
        return entries.weight_kg / _weight_kg([tags], NO_ENTRIES, notes)
    return 1.0


def _weight_kg(slices: Sequence[Dataset], entries: Entries, notes: list[str]) -> float:
    stated = entries.weight_kg or _agreed(slices, "PatientWeight", "Enter the weight.")
    if (weight_kg := as_kg(stated)) != stated:
        notes.append(f"The weight, {stated:g}, is read as grams.")
    return weight_kg


def _normalising_mass(tags: Dataset, weight: float, entries: Entries) -> float:
    """What the scanner divided by in place of the body weight. Entries only fill gaps."""
    height = 100 * (number(tags, "PatientSize") or 0)
    if not 0 < height <= 100 * TALLEST_M:
        height = entries.height_cm or 100 * _positive(tags, "PatientSize", "Enter the height.")
    if height > 100 * TALLEST_M:
        raise _refusal("PatientSize", "is not a height in metres", "Enter the height.")
    if text(tags, "Units") == "CM2ML":
        return float(10 * 0.007184 * height**0.725 * weight**0.425)
    ratio = (weight / height) ** 2
    male_and_female = {
        "LBM": (1.10 * weight - 120 * ratio, 1.07 * weight - 148 * ratio),
        "LBMJAMES128": (1.10 * weight - 128 * ratio, 1.07 * weight - 148 * ratio),
        "LBMJANMA": _janmahasatian(weight, height),
        "IBW": (48 + 1.06 * (height - 152), 45.5 + 0.91 * (height - 152)),
    }.get(text(tags, "SUVType"))
    if male_and_female is None:
        raise _refusal("SUVType", "is not one that can be converted")
    male, female = male_and_female
    masses = {"M": male, "F": female, "O": (male + female) / 2}
    mass = masses.get(text(tags, "PatientSex"), masses.get(entries.sex or ""))
    if mass is None:
        raise _refusal("PatientSex", "is not M, F or O")
    if mass <= 0:
        raise _refusal("SUVType", "names a formula that fails at this height and weight")
    return mass


def _philips_factors(slices: Sequence[Dataset], element: int) -> Floats:
    try:
        factors = [float(private_text(tags, 0x7053, element, PHILIPS) or 0) for tags in slices]
    except ValueError:
        return np.zeros(len(slices))
    return np.nan_to_num(factors, posinf=0).clip(min=0)


def _agreed(slices: Sequence[Dataset], keyword: str, remedy: str = "") -> float:
    values = [_positive(tags, keyword, remedy) for tags in slices]
    if max(values) > min(values) * (1 + 1e-4):
        raise _refusal(keyword, "differs between slices", remedy)
    return values[0]


def _positive(tags: Dataset, keyword: str, remedy: str = "") -> float:
    value = number(tags, keyword)
    if value is None or value <= 0:
        raise _refusal(
            keyword, "is not a positive number" if text(tags, keyword) else "is empty", remedy
        )
    return value


def _refusal(keyword: str, fault: str, remedy: str = "") -> InputError:
    return InputError(f"{named(keyword)} {fault}, so SUV cannot be computed. {remedy}".strip())
