"""The shipped network on real projections.

python -m benchmarks.projections                   scores the test part
python -m benchmarks.projections FOLDER --out DIR  writes a mask for each PNG, under its name
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.data import unpacked
from benchmarks.timing import verdict
from casekin.segmentation.projection_network import chances, lesion_mask
from training.projections import TEST, Projection, read_parts, read_suv

LEAST_PIXELS = 25
TOUCHING = np.ones((3, 3))


def score(projections: list[Projection], masks: list[np.ndarray]) -> dict[str, float]:
    dice, touched, empty, false = [], [], [], {True: [], False: []}
    for projection, mask in zip(projections, masks, strict=True):
        truth = projection.lesions
        ours, count = ndimage.label(mask, TOUCHING)
        false[projection.is_control].append(count - len(np.unique(ours[truth & mask])))
        if not projection.is_control:
            theirs, _ = ndimage.label(truth, TOUCHING)
            large = np.flatnonzero(np.bincount(theirs.ravel())[1:] >= LEAST_PIXELS) + 1
            touched += np.isin(large, theirs[mask]).tolist()
            dice.append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
            empty.append(not mask.any())
    return {
        "Dice on patients": np.mean(dice),
        "components touched": np.mean(touched),
        "false foci a patient": np.mean(false[False]),
        "false foci a control": np.mean(false[True]),
        "patients with nothing found": np.mean(empty),
    }


def write_masks(folder: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for file in sorted(folder.glob("*.png")):
        mask = lesion_mask(chances(read_suv(file)))
        Image.fromarray(mask * np.uint8(255)).save(out / file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    if given.folder:
        if not given.out or given.out.resolve() == given.folder.resolve():
            parser.error("give another folder for the masks, with --out")
        return write_masks(given.folder, given.out)
    test = read_parts(unpacked("petct/autopet-projections"), {TEST})
    scores = score(test, [lesion_mask(chances(one.suv)) for one in test])
    print(f"{sum(not one.is_control for one in test)} patients among {len(test)} images")
    targets = {"at_least": 0.77}, {"at_least": 0.78}, {"at_most": 1}, {"at_most": 1}
    for name, target in zip(scores, targets, strict=False):
        verdict(name, scores[name], **target)
    return print(f"nothing found in {scores['patients with nothing found']:.0%} of the patients")


if __name__ == "__main__":
    main()
