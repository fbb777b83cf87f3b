"""From the real study's files to its graph, against pyradiomics on the same organs."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pydicom

from benchmarks.data import ROOT, real_study
from benchmarks.timing import timed, verdict
from casekin.graphs.encoding import encode
from casekin.imaging.nifti import write_nifti
from casekin.pipeline.analysis import analyse

PEER = """
import sys, time, SimpleITK as sitk
from radiomics import featureextractor, setVerbosity
setVerbosity(60)
extractor = featureextractor.RadiomicsFeatureExtractor(binWidth=25)
extractor.disableAllFeatures()
extractor.enableFeaturesByName(
    shape=["VoxelVolume", "SurfaceArea", "MajorAxisLength"],
    glcm=["JointEntropy", "Contrast", "Correlation", "JointEnergy", "Id"],
)
ct, *organs = map(sitk.ReadImage, sys.argv[1:])
start = time.perf_counter()
surfaces = [extractor.execute(ct, organ)["original_shape_SurfaceArea"] for organ in organs]
print(time.perf_counter() - start, *surfaces)
"""


def main() -> None:
    files = real_study()
    analysis = analyse(files)
    ours_s, _ = timed(lambda: encode(analyse(files).case), repeats=3)
    reading_s, _ = timed(lambda: [pydicom.dcmread(file).pixel_array for file in files], repeats=3)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{name}.nii" for name in ("ct", *analysis.regions.outlined)]
        write_nifti(analysis.ct, paths[0])
        for path, organ in zip(paths[1:], analysis.regions.outlined.values(), strict=True):
            mask = organ.resampled(analysis.ct.grid)
            write_nifti(mask.holding(mask.array.astype(np.uint8)), path)
        command = [ROOT / ".venv-radiomics/bin/python", "-c", PEER, *paths]
        peer_s, *surfaces = map(float, subprocess.check_output(command, text=True).split())
    np.testing.assert_allclose(
        [o.surface_mm2 for o in analysis.case.organs if not o.estimated], surfaces, rtol=0.01
    )
    print(f"files to graph {ours_s:.2f} s; reading and decoding alone {reading_s:.2f} s")
    print(f"pyradiomics, organ features alone {peer_s:.2f} s")
    verdict("speed-up", peer_s / ours_s, at_least=3)


if __name__ == "__main__":
    main()
