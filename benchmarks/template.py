"""Template fitting from boxes that are off by up to 10% in place and size.

Each fifth of the patients, or each one where they are fewer, is fitted with a template and an
appearance from the others. The parameters were chosen on these same sets.
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from benchmarks.data import unpacked, vertebrae
from benchmarks.timing import timed, verdict
from casekin.outlines.appearance import Appearance, Example, learn
from casekin.outlines.conforming import conformed
from casekin.outlines.fitting import fit_template
from casekin.outlines.outlines import Outlines
from casekin.outlines.pictures import Picture, read_picture
from casekin.outlines.procrustes import preshapes, procrustes_mean
from casekin.outlines.reading import read_outlines
from casekin.outlines.space import OutlineSpace
from casekin.outlines.template import Template
from casekin.phantoms.spines import radiograph

BOXES_EACH, FOLDS = 3, 5


class Case(NamedTuple):
    picture: Picture
    truth: np.ndarray
    fold: int


def template_of(points: np.ndarray) -> Template:
    return Template.of(OutlineSpace(points, procrustes_mean(preshapes(points))), closed=True)


def real_cases(folder_name: str, is_wanted, patient_of, image_of) -> list[Case]:
    folder = unpacked(f"shapes/{folder_name}")
    outlines = read_outlines([*folder.glob("outlines.csv*")])
    named = {n: p for n, p in zip(outlines.names, outlines.points, strict=True) if is_wanted(n)}
    patients = sorted({patient_of(name) for name in named})
    return [
        Case(read_picture(folder / image_of(name)), truth, patients.index(patient_of(name)) % FOLDS)
        for name, truth in named.items()
    ]


def sunnybrook():
    return real_cases(
        "images_sunnybrook",
        lambda n: n.endswith("endo"),
        lambda n: n[:10],
        lambda n: f"{n[:15]}.dcm",
    )


def hc18():
    return real_cases("images_hc18", bool, lambda n: n.split("_")[0], lambda n: f"{n}.png")


def camus():
    return real_cases("images_camus", bool, lambda n: n[:11], lambda n: f"{n}.png")


def radiographs(count: int = 100) -> list[Case]:
    """Phantoms. Half of the vertebrae are fractured, and each is painted among its neighbours."""
    catalogue, random, cases = vertebrae(), np.random.default_rng(0), []
    grades, codes = catalogue.column("label")
    is_fractured = np.array(grades)[codes] != "0"
    rows = (
        random.permutation(np.flatnonzero(kind))[: count // 2]
        for kind in (is_fractured, ~is_fractured)
    )
    for row in np.concatenate([*rows]):
        own, subject = catalogue.points[row], catalogue.subjects[row]
        spine = (
            (catalogue.points[catalogue.subjects == subject] - own.mean()) * 64 / np.ptp(own.real)
        )
        near = sorted(spine + 96 + 96j, key=lambda outline: abs(outline.mean() - 96 - 96j))[:5]
        cases.append(Case(Picture(radiograph(near, 192, random)), near[0], subject % FOLDS))
    return cases


def split(cases: list[Case], fold: int) -> tuple[Template, list[Case], list[Case]]:
    """The template, the cases that it is of, and the fold's."""
    own, others = ([one for one in cases if (one.fold == fold) == side] for side in (True, False))
    truths, names = [one.truth for one in others], [*map(str, range(len(others)))]
    resample = None if len(set(map(len, truths))) == 1 and len(truths[0]) == 54 else 64
    found = conformed(Outlines(names, truths, names), closed=True, resample=resample)
    return template_of(found.catalogue.points), others, own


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


def score(template: Template, cases: list, boxes_each: int = BOXES_EACH, **options) -> np.ndarray:
    """Mean Dice and boundary error, fitted and then unfitted."""
    random, rows = np.random.default_rng(1), []
    for picture, truth, _ in cases * boxes_each:
        left, top, right, bottom = box = rough_box(truth, random)
        unfitted = (
            template.placed(complex(right - left, bottom - top) / 2)[0]
            + complex(left + right, top + bottom) / 2
        )
        rows.append(
            [
                *agreement(fit_template(template, picture, box, **options).points, truth),
                *agreement(unfitted, truth),
            ]
        )
    return np.mean(rows, axis=0)


def taught(template: Template, cases: list[Case]) -> Appearance:
    return learn(template, [Example.of(picture, truth, closed=True) for picture, truth, _ in cases])


def facings(template: Template, cases: list[Case], appearance: Appearance | None) -> Counter:
    """Every other image is turned over."""
    random, counts = np.random.default_rng(2), Counter()
    for number, (picture, truth, _) in enumerate(cases):
        if is_turned := bool(number % 2):
            picture = replace(picture, values=picture.values[:, ::-1])
            truth = picture.values.shape[1] - truth.conj()
        fit = fit_template(template, picture, rough_box(truth, random), None, None, appearance)
        outcome = "right" if fit.mirrored == is_turned else "wrong"
        counts["asked" if "mirrored" in fit.doubts else outcome] += 1
    return counts


def trial(load, fold: int) -> tuple[np.ndarray, list[Counter]]:
    """Untaught and taught: the sums of the scores and of the seconds, and the facings."""
    template, others, own = split(load(), fold)
    ways = None, taught(template, others)
    sums = [len(own) * score(template, own, appearance=way) for way in ways]
    faced = [timed(lambda way=way: facings(template, own, way)) for way in ways]
    told_s, _ = timed(
        lambda: score(template, own, inside="cavity" if load is sunnybrook else "bright")
    )
    times = [[seconds, told_s / BOXES_EACH] for seconds, _ in faced]
    return np.hstack([sums, times]), [counts for _, counts in faced]


def main() -> None:
    for load, target in ((camus, 0.92), (sunnybrook, 0.88), (hc18, 0.976), (radiographs, 0.93)):
        folds = {case.fold for case in load()}
        with ProcessPoolExecutor(2) as pool:
            sums, faced = zip(*pool.map(trial, [load] * len(folds), folds), strict=True)
        plain, learned = np.sum(sums, axis=0) / len(load())
        print(f"{load.__name__}: unfitted Dice {plain[2]:.3f}")
        for i, (name, row) in enumerate((("untaught", plain), ("taught", learned))):
            facing = dict(sum((one[i] for one in faced), Counter()))
            print(f"  {name}: {1000 * row[4]:.0f} ms, error {row[1] / row[3]:.2f}, facing {facing}")
        verdict(
            "time against a fit that is told facing and polarity",
            max(plain[4], learned[4]) / plain[5],
            at_most=2,
        )
        verdict("untaught Dice", plain[0], at_least=round(plain[2], 3))
        verdict("taught Dice", learned[0], at_least=target)
        if load is sunnybrook:
            verdict("taught boundary error against unfitted", learned[1] / learned[3], at_most=0.5)


if __name__ == "__main__":
    main()
