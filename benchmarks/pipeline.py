"""From the real study's files to its graph, and its organs' features against pyradiomics.

Only texture is compared for speed: with any feature of shape, pyradiomics also finds the largest
diameters, which takes most of its time and which Casekin does not do.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pydicom

from benchmarks.data import ROOT, real_study
from benchmarks.timing import timed, verdict
from casekin.findings.measuring import CT_BINS
from casekin.findings.texture import measure_texture
from casekin.graphs.encoding import encode
from casekin.imaging.nifti import write_nifti
from casekin.pipeline.analysis import analyse
from casekin.segmentation import morphology as morph

PEER = """
import sys, time, SimpleITK as sitk
from radiomics import featureextractor, setVerbosity
setVerbosity(60)
ct, *organs = map(sitk.ReadImage, sys.argv[1:])

def extracted(**features):
    extractor = featureextractor.RadiomicsFeatureExtractor(binWidth=25, additionalInfo=False)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(**features)
    start = time.perf_counter()
    found = [extractor.execute(ct, organ) for organ in organs]
    return time.perf_counter() - start, found

texture_s, _ = extracted(glcm=["JointEntropy", "Contrast", "Correlation", "JointEnergy", "Id"])
shape_s, shapes = extracted(shape=["VoxelVolume", "SurfaceArea", "MajorAxisLength"])
print(texture_s, shape_s, *(one["original_shape_SurfaceArea"] for one in shapes))
"""


def organ_texture(ct, organ):
    scanned = ct.cropped(ct.grid.box_around(organ.grid))
    return measure_texture(scanned.array, morph.placed(organ, scanned.grid), **CT_BINS)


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
        texture_s, shape_s, *surfaces = map(
            float, subprocess.check_output(command, text=True).split()
        )
    np.testing.assert_allclose(
        [o.surface_mm2 for o in analysis.case.organs if not o.estimated], surfaces, rtol=0.01
    )
    print(f"files to graph {ours_s:.2f} s; reading and decoding alone {reading_s:.2f} s")
    print(f"pyradiomics: texture {texture_s:.2f} s; shape, with its diameters, {shape_s:.2f} s")
    own_s, _ = timed(
        lambda: [organ_texture(analysis.ct, one) for one in analysis.regions.outlined.values()], 3
    )
    print(f"Casekin: texture {own_s:.2f} s")
    verdict("speed-up of texture", texture_s / own_s, at_least=2)


if __name__ == "__main__":
    main()
