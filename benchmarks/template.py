"""Template fitting from boxes that are off by up to 10% in place and size.

The template comes from the tuning half of the patients alone.
"""

import numpy as np
import shapely

from benchmarks.data import unpacked, vertebrae
from benchmarks.detection import HALVES
from benchmarks.timing import verdict
from casekin.outlines.conforming import conformed
from casekin.outlines.outlines import Outlines
from casekin.outlines.pictures import Picture, read_picture
from casekin.outlines.procrustes import preshapes, procrustes_mean
from casekin.outlines.reading import read_outlines
from casekin.outlines.space import OutlineSpace
from casekin.outlines.template import Template, fit_template
from casekin.phantoms.spines import radiograph

BOXES_EACH = 3


def template_of(points: np.ndarray) -> Template:
    return Template.of(OutlineSpace(points, procrustes_mean(preshapes(points))), closed=True)


def real_cases(folder_name: str, is_wanted, patient_of, image_of):
    """The template, and each half's (picture, true outline) pairs. Patients alternate."""
    folder = unpacked(f"shapes/{folder_name}")
    outlines = read_outlines([folder / "outlines.csv.gz"])
    named = {n: p for n, p in zip(outlines.names, outlines.points, strict=True) if is_wanted(n)}
    patients = sorted({patient_of(name) for name in named})
    halves = {
        half: [n for n in named if patient_of(n) in patients[i::2]] for i, half in enumerate(HALVES)
    }
    names = halves["tuning"]
    tuning = conformed(Outlines(names, [named[n] for n in names], names), closed=True, resample=64)
    cases = {
        half: [(read_picture(folder / image_of(n)), named[n]) for n in halves[half]]
        for half in HALVES
    }
    return template_of(tuning.catalogue.points), cases


def sunnybrook():
    return real_cases(
        "images_sunnybrook",
        lambda n: n.endswith("endo"),
        lambda n: n[:10],
        lambda n: f"{n[:15]}.dcm",
    )


def hc18():
    return real_cases("images_hc18", bool, lambda n: n.split("_")[0], lambda n: f"{n}.png")


def radiographs(count: int = 60):
    """Half of the vertebrae are fractured. Each is painted among its real neighbours."""
    catalogue, random, cases = vertebrae(), np.random.default_rng(0), {}
    grades, codes = catalogue.column("label")
    is_fractured = np.array(grades)[codes] != "0"
    for parity, half in enumerate(HALVES):
        rows = [
            random.permutation(np.flatnonzero((catalogue.subjects % 2 == parity) & kind))[
                : count // 2
            ]
            for kind in (is_fractured, ~is_fractured)
        ]
        cases[half] = []
        for row in np.concatenate(rows):
            own = catalogue.points[row]
            spine = (
                (catalogue.points[catalogue.subjects == catalogue.subjects[row]] - own.mean())
                * 64
                / np.ptp(own.real)
                + 96
                + 96j
            )
            near = sorted(spine, key=lambda outline: abs(outline.mean() - 96 - 96j))[:5]
            cases[half].append((Picture(radiograph(near, 192, random)), near[0]))
    return template_of(catalogue.points[catalogue.subjects % 2 == 0]), cases


def rough_box(outline: np.ndarray, random: np.random.Generator) -> tuple:
    low, high = (np.array([f(outline.real), f(outline.imag)]) for f in (np.min, np.max))
    centre = (low + high) / 2 + (high - low) * random.uniform(-0.1, 0.1, 2)
    half = (high - low) / 2 * random.uniform(0.9, 1.1, 2)
    return (*(centre - half), *(centre + half))


def agreement(outline: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Dice, and the mean distance between the boundaries as a share of the true width."""
    ours, theirs = (shapely.Polygon(np.column_stack([z.real, z.imag])) for z in (outline, truth))
    gaps = [
        shapely.distance(
            b.exterior,
            shapely.line_interpolate_point(a.exterior, np.linspace(0, 1, 100), normalized=True),
        )
        for a, b in ((ours, theirs), (theirs, ours))
    ]
    ours, theirs = ours.buffer(0), theirs.buffer(0)
    return 2 * (ours & theirs).area / (ours.area + theirs.area), np.mean(gaps) / np.ptp(truth.real)


def score(template: Template, cases: list, inside: str, boxes_each: int = BOXES_EACH) -> np.ndarray:
    """Mean Dice and boundary error, fitted and then unfitted."""
    random, rows = np.random.default_rng(1), []
    for picture, truth in cases * boxes_each:
        left, top, right, bottom = box = rough_box(truth, random)
        unfitted = (
            template.placed(complex(right - left, bottom - top) / 2)[0]
            + complex(left + right, top + bottom) / 2
        )
        rows.append(
            [
                *agreement(fit_template(template, picture, box, inside), truth),
                *agreement(unfitted, truth),
            ]
        )
    return np.mean(rows, axis=0)


def main() -> None:
    for load, inside, target in (
        (sunnybrook, "cavity", 0.88),
        (hc18, "bright", 0.96),
        (radiographs, "bright", 0.93),
    ):
        template, cases = load()
        for half in HALVES:
            dice, error, unfitted_dice, unfitted_error = score(template, cases[half], inside)
            print(
                f"{load.__name__}, {half}: Dice {dice:.3f} (unfitted {unfitted_dice:.3f}), error "
                f"{error / unfitted_error:.2f} of unfitted"
            )
        verdict("held-out Dice", dice, at_least=target)
        verdict("boundary error against unfitted", error / unfitted_error, at_most=0.5)


if __name__ == "__main__":
    main()
