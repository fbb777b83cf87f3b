"""Run the real nnU-Net on a tiny model trained here, and TotalSegmentator's real command line.

TotalSegmentator's weights are not used: its prediction is replaced by its published example.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import ROOT, unpacked
from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.imaging.ct import isotropic_ct
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.simulation import recipes
from casekin.segmentation import morphology as morph
from casekin.segmentation.external import NnUnet, Scan, Segmenters, TotalSegmentator

BIN = Path(os.environ.get("TRAINING_BIN", ROOT / ".venv-training" / "bin"))
TRAINING = """
import json, os, torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
folder = os.environ["nnUNet_preprocessed"] + "/Dataset001_Tiny/"
plans, about = (json.load(open(folder + name)) for name in ("nnUNetPlans.json", "dataset.json"))
sizes = plans["configurations"]["3d_fullres"]["architecture"]["arch_kwargs"]
sizes["features_per_stage"] = [8] * len(sizes["features_per_stage"])
plans["continue_training"] = False
trainer = nnUNetTrainer(plans, "3d_fullres", "all", about, torch.device("cpu"))
trainer.num_epochs, trainer.num_iterations_per_epoch = 2, 60
trainer.num_val_iterations_per_epoch = 1
trainer.run_training()
"""
TOTAL_SEGMENTATOR = """
import shutil, sys
from totalsegmentator import config
from totalsegmentator.bin import TotalSegmentator as program
example = sys.argv.pop(1)
def predict(source, target, ml, *_, **__):
    assert ml and source.exists() and config.setup_totalseg()["send_usage_stats"] is False
    shutil.copy(example, target)
program.totalsegmentator = predict
program.main()
"""


def small_scans() -> list[tuple[Scan, Volume]]:
    """Cubes around phantoms' tumours."""
    scans = []
    for phantom in (recipe.phantom() for recipe in recipes(7)):
        tumours = phantom.truth.holding(phantom.truth.array >= FIRST_LESION_LABEL)
        if tumours.array.any():
            centre = next(morph.components(tumours)).points_mm().mean(axis=0) + 15
            grid = Grid.spanning(centre - 80, centre + 80, 5)
            ct, suv, truth = (one.resampled(grid) for one in (phantom.ct, phantom.suv, tumours))
            scans.append((Scan(ct, suv), truth))
    return scans


def trained_model(folder: Path, scans: list[tuple[Scan, Volume]]) -> Path:
    raw = folder / "raw" / "Dataset001_Tiny"
    for part in ("imagesTr", "labelsTr"):
        (raw / part).mkdir(parents=True)
    for number, (scan, truth) in enumerate(scans):
        write_nifti(scan.ct, raw / f"imagesTr/scan{number}_0000.nii.gz")
        write_nifti(scan.suv, raw / f"imagesTr/scan{number}_0001.nii.gz")
        write_nifti(truth.holding(np.uint8(truth.array)), raw / f"labelsTr/scan{number}.nii.gz")
    about = {"channel_names": {"0": "CT", "1": "SUV"}, "labels": {"background": 0, "tumor": 1}}
    about |= {"numTraining": len(scans), "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(about))
    places = {f"nnUNet_{name}": str(folder / name) for name in ("raw", "preprocessed", "results")}
    environment = os.environ | places | {"nnUNet_n_proc_DA": "1", "OMP_NUM_THREADS": "1"}
    planning = ["-d", "1", "-c", "3d_fullres", "-np", "1", "-npfp", "1"]
    for command in (
        [BIN / "nnUNetv2_plan_and_preprocess", *planning],
        [BIN / "python", "-c", TRAINING],
    ):
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return next((folder / "results").glob("*/*"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, (*known, (scan, truth)) = Path(scratch), small_scans()
        model = NnUnet(str(BIN / "nnUNetv2_predict_from_modelfolder"), trained_model(folder, known))
        masks, failures = Segmenters([model], 300).masks(scan, [])
        assert not failures, failures
        ours = morph.placed(masks[0].voxels, truth.grid)
        dice = 2 * (ours & truth.array).sum() / (ours.sum() + truth.array.sum())
        print(
            f"nnU-Net gave a {masks[0].role} with Dice {dice:.2f} on a phantom that it had not seen"
        )
        assert dice > 0.5

        example = unpacked("petct/ct-totalseg-example")
        (folder / "run.py").write_text(TOTAL_SEGMENTATOR)
        os.environ["TOTALSEG_WEIGHTS_PATH"] = str(folder)
        command = f"{BIN / 'python'} {folder / 'run.py'} {example / 'labels.nii.gz'} --fast"
        ct = isotropic_ct(read_nifti(example / "ct.nii.gz"))
        masks, failures = Segmenters([TotalSegmentator(command)], 300).masks(Scan(ct, ct), [])
        assert not failures, failures
        print("TotalSegmentator gave", {one.role for one in masks if one.voxels.array.any()})


if __name__ == "__main__":
    main()
