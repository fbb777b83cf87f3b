import itertools

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage, stats

from benchmarks import template as trials
from casekin.outlines.conforming import conformed
from casekin.outlines.curves import best_path, orthogonal_curves
from casekin.outlines.fitting import fit_template
from casekin.outlines.heights import heights_of
from casekin.outlines.pictures import read_picture
from casekin.outlines.reading import read_outlines
from casekin.phantoms.spines import invented_vertebrae, radiograph
from tests.support import header, shared


@pytest.mark.parametrize("closed", [True, False])
def test_dynamic_programming_finds_the_global_optimum(closed):
    random = np.random.default_rng(0)
    gains, stiffness = random.random((5, 4)), random.random(5) / 3

    def worth(path):
        jumps = stiffness * (np.array(path) - np.roll(path, 1)) ** 2
        return gains[range(5), path].sum() - jumps[0 if closed else 1 :].sum()

    assert tuple(best_path(gains, stiffness, closed)) == max(
        itertools.product(range(4), repeat=5), key=worth
    )


def test_orthogonal_curves_never_cross():
    outline = invented_vertebrae(1).points[0] / 35
    lines = [
        shapely.LineString(np.column_stack([c.real, c.imag]))
        for c in orthogonal_curves(outline, 0.2, True)
    ]
    assert not any(a.crosses(b) for a, b in itertools.combinations(lines, 2))


@pytest.mark.parametrize(("load", "least"), [(trials.sunnybrook, 0.88), (trials.hc18, 0.96)])
def test_an_untaught_template_on_real_images(load, least):
    shared()
    template, _, cases = trials.split(load(), 0)
    dice, error, _, unfitted_error = trials.score(template, cases)
    assert dice >= least
    assert error < 0.72 * unfitted_error


def test_teaching_finds_a_real_ventricle_and_which_way_it_faces():
    shared()
    template, others, cases = trials.split(trials.camus(), 0)
    appearance = trials.taught(template, others)
    (plain, _, unfitted, _), (taught, *_) = (
        trials.score(template, cases, 1, appearance=one) for one in (None, appearance)
    )
    assert unfitted <= plain < 0.91 < taught
    facings = trials.facings(template, cases, appearance)
    assert (facings["wrong"], facings["right"] > 4) == (0, True)


def test_a_transparent_background_is_white(tmp_path):
    drawing = Image.new("RGBA", (16, 16))
    drawing.paste("black", (4, 4, 12, 12))
    drawing.save(tmp_path / "drawing.png")
    assert read_picture(tmp_path / "drawing.png").values.diagonal()[[0, 8]].tolist() == [255, 0]


def test_pixel_aspect_and_inverted_grey_scales_are_honoured(tmp_path):
    catalogue = conformed(invented_vertebrae(20)).catalogue
    template, truth = (
        trials.template_of(catalogue.points),
        2 * (catalogue.points[3] - catalogue.points[3].mean()) + 96 + 96j,
    )
    values = (
        (40 * radiograph([truth], 192, np.random.default_rng(0)) + 90).clip(0, 255).astype(np.uint8)
    )
    Image.fromarray(values).save(tmp_path / "plain.png")
    squashed = header("1.2", PixelSpacing=[2, 1])
    squashed.set_pixel_data(
        255 - ndimage.zoom(values, (0.5, 1), grid_mode=True, mode="nearest"), "MONOCHROME1", 8
    )
    squashed.save_as(tmp_path / "squashed", enforce_file_format=True)
    for name, aspect in (("plain.png", 1), ("squashed", 2)):
        picture = read_picture(tmp_path / name)
        points = fit_template(template, picture, (54, 62 / aspect, 146, 134 / aspect)).points
        assert picture.aspect == aspect
        assert trials.agreement(points.real + 1j * aspect * points.imag, truth)[0] > 0.94


def test_the_height_ratios_of_real_vertebrae_fall_with_their_fractures_grade():
    table = shared("shapes/vertebrae/graded_subset54.csv.gz")
    catalogue = conformed(read_outlines([table])).catalogue
    parts = {"upper endplate": "1-13", "lower endplate": "31-45", "front wall": "17-27"}
    grades, codes = catalogue.column("label")
    heights = [heights_of(points, parts) for points in catalogue.points]
    least = np.array([min(one.front_ratio, one.middle_ratio) for one in heights])
    medians = [np.median(least[codes == grades.index(grade)]) for grade in "0123"]
    print(
        medians,
        stats.mannwhitneyu(
            least[codes == grades.index("0")], least[codes != grades.index("0")]
        ).statistic
        / (codes == grades.index("0")).sum()
        / (codes != grades.index("0")).sum(),
    )
    assert (np.diff(medians) < -0.04).all()
    is_normal = codes == grades.index("0")
    assert np.greater.outer(least[is_normal], least[~is_normal]).mean() > 0.9
