"""Check an SUV against what any patient must show, whatever the header says."""

import numpy as np

from casekin.errors import InputError
from casekin.imaging.volume import Volume

MOST_OF_DOSE = 1.4  # All of it, and room for calibration and scatter.
BODY_SUVS = (0.12, 9)  # From fat legs with a tracer that clears fast, to a head alone.
FLESH_SHARE = 0.1  # Of the body's mean.


def check_plausible(suv: Volume, weight_kg: float) -> None:
    """`weight_kg` is zero where the scanner gave SUVs without it."""
    values = suv.array[::2, ::2, ::2]
    share = 8 * float(values.sum()) * suv.grid.voxel_ml / (1000 * weight_kg) if weight_kg else 0
    mean = 0.0
    for _ in range(3):
        flesh = values[values > FLESH_SHARE * mean]
        mean = float(np.minimum(flesh, np.quantile(flesh[::7], 0.99)).mean()) if flesh.size else 0
    doubts = [f"The image holds {share:.3g} times the injected dose."] * (share > MOST_OF_DOSE)
    if not BODY_SUVS[0] < mean < BODY_SUVS[1]:
        doubts.append(f"The body's mean SUV would be {mean:.3g}, and it should be near 1.")
    if doubts:
        suspects = "dose and the injection time" if share > MOST_OF_DOSE else "weight and the dose"
        raise InputError(
            f"{' '.join(doubts)} So the SUV is not used. Check the {suspects}, and their units, "
            "and enter what is right."
        )
