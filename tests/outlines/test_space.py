import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import data
from casekin.evaluation.outlines import outline_methods
from casekin.evaluation.retrieval import evaluate
from casekin.feedback.domains import Labelling
from casekin.outlines import browsing
from casekin.outlines.catalogue import part_weights
from casekin.outlines.conforming import conformed
from casekin.outlines.distortion import measure_distortion
from casekin.outlines.procrustes import preshapes, procrustes_mean
from casekin.outlines.reading import read_outlines
from casekin.outlines.scan import Procrustes
from casekin.outlines.space import OutlineSpace
from casekin.trees import ClusterTree
from casekin.trees.search import Sieve
from tests.support import shared

TURNS = np.exp(1j * np.linspace(0, 2 * np.pi, 3600))


def space_of(points):
    return OutlineSpace(points, procrustes_mean(preshapes(points)))


def noisy_rings(random, count, noise):
    return np.exp(2j * np.pi * np.arange(12) / 12) + noise * random.normal(size=(count, 12, 2)) @ [
        1,
        1j,
    ]


@pytest.fixture(scope="module")
def vertebrae():
    shared()
    catalogue = data.vertebrae()
    return catalogue, space_of(catalogue.points)


@given(
    st.integers(0, 999),
    st.sampled_from([0.02, 0.3, 5]),
    st.sampled_from(["whole", "part", "in place"]),
    st.booleans(),
)
def test_search_equals_a_plain_scan_however_far_shapes_are_from_the_mean(
    seed, noise, kind, in_range
):
    random = np.random.default_rng(seed)
    space = space_of(noisy_rings(random, 300, noise))
    query, allowed = space.embed(noisy_rings(random, 1, noise))[0], random.random(300) < 0.8
    weights = (
        np.ones(12) if kind == "whole" else random.uniform(0.2, 1, 12) * (np.arange(12) % 3 > 0)
    )
    a, b = (
        preshapes(z, weights if kind == "part" else None) * weights for z in (query, space.shapes)
    )
    expected = np.sqrt(
        np.maximum(
            0, np.linalg.norm(a) ** 2 + np.linalg.norm(b, axis=1) ** 2 - 2 * abs(b @ a.conj())
        )
    )
    assert np.linalg.norm(a - TURNS[:, None] * b[0], axis=1).min() == pytest.approx(
        expected[0], abs=1e-3
    )
    order = [row for row in np.argsort(expected) if allowed[row]]
    limits = (None, expected[order[30]] + 1e-9) if in_range else (31, np.inf)
    found = space.search(
        query,
        *limits,
        "procrustes",
        None if kind == "whole" else weights,
        kind == "in place",
        Sieve(allowed),
    )
    assert found.rows.tolist() == order[:31]
    np.testing.assert_allclose(found.distances, expected[order[:31]], atol=1e-7)


def test_distances_ignore_translation_rotation_and_scale_but_not_reflection():
    random = np.random.default_rng(0)
    points = noisy_rings(random, 50, 0.1)
    moved = points * random.uniform(0.1, 90, (50, 1)) * random.choice(
        TURNS, (50, 1)
    ) + 1e3 * random.normal(size=(50, 1))
    one, other = space_of(points), space_of(moved)
    for distance in ("procrustes", "embedded"):
        np.testing.assert_allclose(
            *(s.search(s.shapes[0], 50, distance=distance).distances for s in (one, other)),
            atol=1e-7,
        )
    assert one.search(one.embed(points[:1].conj())[0], 1).distances[0] > 1


def test_a_cluster_tree_searches_by_procrustes_alone():
    space = space_of(noisy_rings(np.random.default_rng(1), 400, 0.2))
    tree = ClusterTree.build(400, lambda row: Procrustes.of(space.shapes, space.shapes[row]))
    for query in space.shapes[:10]:
        assert (
            tree.nearest(Procrustes.of(space.shapes, query)).rows.tolist()
            == space.search(query).rows.tolist()
        )


def test_the_same_front_wall_on_a_stretched_body_ranks_first(vertebrae):
    catalogue, _ = vertebrae
    wall, stretched = part_weights("17-27", {}, 54), catalogue.points[0].copy()
    stretched[wall == 0] += 0.6 * (stretched[wall == 0] - stretched[22]).real
    space = space_of(np.vstack([catalogue.points, stretched]))
    assert set(space.search(space.shapes[0], 2, weights=wall).rows) == {0, len(catalogue.names)}
    assert (
        len(catalogue.names)
        not in space.search(space.shapes[0], 100, weights=wall, in_place=True).rows
    )


def test_the_embedding_of_real_vertebrae_is_faithful(vertebrae):
    distortion = measure_distortion(vertebrae[1].shapes, vertebrae[1].mean)
    assert distortion.mean < 4.6e-4
    assert distortion.overlap_at_10 >= 0.99
    assert distortion.default_distance == "embedded"
    unlike = space_of(noisy_rings(np.random.default_rng(2), 300, 3))
    assert measure_distortion(unlike.shapes, unlike.mean).default_distance == "procrustes"


@pytest.mark.parametrize(
    ("label", "baseline", "tolerance"), [("level", 0.365, 0.02), ("label>0", 0.291, 0.01)]
)
def test_the_vertebrae_baselines(vertebrae, label, baseline, tolerance):
    catalogue, space = vertebrae
    labelling, subjects = Labelling.of(catalogue, [label]), catalogue.subjects
    queries = np.random.default_rng(0).permutation(np.flatnonzero(labelling.asked))[:3000]
    found = np.array(
        [space.search(space.shapes[q], sieve=Sieve(subjects != subjects[q])).rows for q in queries]
    )
    assert (labelling.labels[found] == labelling.labels[queries, None]).mean() == pytest.approx(
        baseline, abs=tolerance
    )


@pytest.mark.parametrize(
    ("file", "baseline", "tolerance"),
    [
        ("vertebrae/graded_subset54", 0.763, 0.01),
        ("mice_t2_outline60", 0.587, 0.01),
        ("cells_raw", 0.280, 0.02),
    ],
)
def test_the_map_baselines(file, baseline, tolerance):
    catalogue = conformed(read_outlines([shared(f"shapes/{file}.csv.gz")])).catalogue
    labelling = Labelling.of(catalogue, ["label"])
    scores = evaluate(
        outline_methods(space_of(catalogue.points), labelling.known),
        labelling.labels,
        catalogue.subjects,
        subjects_once=False,
    )
    assert scores["procrustes"].map == pytest.approx(baseline, abs=tolerance)
    assert catalogue.closed


def test_a_path_leads_from_one_outline_to_the_other_and_a_mode_across_the_collection(vertebrae):
    space = vertebrae[1]
    every = np.ones(len(space.vectors), np.bool_)
    along = browsing.along_mode(space, 1, 7, every)
    assert (np.diff(browsing.map_of(space)[along, 0]) > 0).all()
    path = browsing.path_between(space, along[0], along[-1], 6, every)
    assert (path[0], path[-1], len(set(path))) == (along[0], along[-1], 6)
    assert (np.diff(np.linalg.norm(space.vectors[path] - space.vectors[path[0]], axis=1)) > 0).all()
