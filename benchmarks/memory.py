"""Peak memory and time of `casekin describe` on a whole-body phantom, and on half its slices."""

import subprocess
import tempfile
from datetime import date
from pathlib import Path

import numpy as np

from benchmarks.data import ORGAN_LEGEND, unpacked
from benchmarks.running import CASEKIN
from benchmarks.timing import timed, verdict
from casekin.imaging.ct import AIR_HU
from casekin.imaging.volume import Grid
from casekin.phantoms.simulation import recipes
from casekin.phantoms.writer import Patient, write_study

# Run by a small process of its own, since a forked child starts from its parent's peak.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def main() -> None:
    phantom = recipes(1, anatomy=unpacked("petct/organ-masks"), legend=ORGAN_LEGEND)[0].phantom()
    low, high = phantom.ct.grid.bounds_mm
    low[2], noise = high[2] - 1800, np.random.default_rng(0)
    patient, seconds = Patient("LARGE", "1", "F", 60, 130, date(2024, 1, 1), ""), []
    for share in (0.5, 1):
        volumes = []
        for volume, shape, fill in (
            (phantom.ct, (512, 512, 600), AIR_HU),
            (phantom.suv, (400, 400, 400), 0),
        ):
            fine = volume.resampled(Grid.spanning(low, high, (high - low) / shape), fill=fill)
            # The phantom ends at the pelvis. Its last slices are repeated, in place of legs.
            legs = int((fine.grid.coordinates_mm()[2] < volume.grid.bounds_mm[0][2]).sum()) + 2
            fine.array[:legs] = fine.array[legs]
            volumes.append(
                fine.cropped((slice(int(shape[2] * (1 - share)), None), slice(None), slice(None)))
            )
        volumes[1].array[:] += 0.5 * noise.random(volumes[1].grid.shape, np.float32)
        with tempfile.TemporaryDirectory() as folder:
            write_study(*volumes, patient, Path(folder))
            command = [
                Path(CASEKIN).with_name("python"),
                "-c",
                MEASURE,
                CASEKIN,
                "describe",
                folder,
                "--out",
                f"{folder}/out",
            ]
            elapsed, peak_kb = timed(lambda command=command: subprocess.check_output(command))
        seconds.append(elapsed)
        shapes = " and ".join(str(volume.grid.shape) for volume in volumes)
        print(f"{shapes}: {elapsed:.1f} s, {int(peak_kb) / 1e6:.2f} GB")
    verdict("peak GB", int(peak_kb) / 1e6, at_most=1.5)
    verdict("time for twice the slices", seconds[1] / seconds[0], at_most=2.2)


if __name__ == "__main__":
    main()
