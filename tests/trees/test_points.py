import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from casekin.errors import InputError
from casekin.trees import ClusterTree, KDTree
from casekin.trees.points import Euclidean


def exhaustive(points, query, weights=1):
    distances = np.linalg.norm((points - query) * weights, axis=1)
    order = np.argsort(distances, kind="stable")
    return distances[order], order


def cluster_tree(points, **options):
    ones = np.ones(points.shape[1])
    return ClusterTree.build(
        len(points), lambda row: Euclidean(points, points[row], ones), **options
    )


@given(
    st.integers(0, 999), st.integers(1, 900), st.integers(1, 24), st.sampled_from([2, 5, 16, 40])
)
def test_neighbours_equal_an_exhaustive_scan_under_any_weights(seed, size, axes, fan_out):
    random = np.random.default_rng(seed)
    points, queries = random.normal(size=(size, axes)), random.normal(size=(5, axes))
    weights = random.uniform(0, 3, queries.shape) * (random.random(queries.shape) < 0.7)
    tree = KDTree(points, leaf_size=int(random.choice([1, 7, 64])), fan_out=fan_out)
    for given_weights, each in ((None, np.ones_like(weights)), (weights, weights)):
        distances, rows = tree.nearest(queries, 7, given_weights)
        for i, query in enumerate(queries):
            expected, order = exhaustive(points, query, each[i])
            np.testing.assert_array_equal(rows[i, :size], order[:7])
            np.testing.assert_allclose(distances[i, :size], expected[:7], rtol=1e-12)


@given(st.integers(0, 999), st.floats(0, 2))
def test_both_trees_find_everything_within_a_radius(seed, radius):
    random = np.random.default_rng(seed)
    points, query = random.normal(size=(300, 3)), random.normal(size=3)
    distances, order = exhaustive(points, query)
    expected = order[distances <= radius]
    measure = Euclidean(points, query, np.ones(3))
    np.testing.assert_array_equal(KDTree(points).within(query, radius)[1], expected)
    np.testing.assert_array_equal(cluster_tree(points).within(measure, radius).rows, expected)
    np.testing.assert_array_equal(cluster_tree(points).nearest(measure, 9).rows, order[:9])


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e25), (0, 1e-30)])
def test_ties_go_to_the_lower_index_whatever_float32_makes_of_them(offset, scale):
    random = np.random.default_rng(1)
    scale = 2.0 ** np.round(np.log2(scale))
    points = random.integers(4, size=(2000, 3)) * scale + offset
    for weights in (None, [1, 2, 0]):
        _, rows = KDTree(points).nearest(points[:20], 50, weights)
        for query, found in zip(points[:20], rows, strict=True):
            np.testing.assert_array_equal(found, exhaustive(points, query, weights or 1)[1][:50])


@pytest.mark.parametrize("size", [0, 1, 3])
@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("shape", [(2,), (4, 2), (0, 2)])
def test_small_trees_answer_as_scipy_does(size, k, shape):
    random = np.random.default_rng(2)
    points, queries = random.random((size, 2)), random.random(shape)
    for ours, theirs in zip(
        KDTree(points).nearest(queries, k), cKDTree(points).query(queries, k), strict=True
    ):
        assert ours.shape == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs)


def test_a_batch_on_several_threads_equals_one_on_a_single_thread():
    points = np.random.default_rng(3).normal(size=(3000, 6))
    tree = KDTree(points)
    np.testing.assert_array_equal(
        tree.nearest(points, workers=4)[1], tree.nearest(points, workers=1)[1]
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: KDTree([[0, np.nan]]),
        lambda: KDTree([1, 2]),
        lambda: KDTree([[0, 1]]).nearest([np.nan, 0]),
        lambda: KDTree([[0, 1]]).nearest([0, 0, 0]),
        lambda: KDTree([[0, 1]]).nearest([0, 0], weights=[np.inf, 1]),
        lambda: KDTree([[0, 1]]).nearest([0, 0], k=0),
        lambda: KDTree([[0, 1]]).within([0, 0], np.nan),
    ],
)
def test_meaningless_input_is_refused(call):
    with pytest.raises(InputError):
        call()


def test_each_ball_lies_inside_its_parent():
    points = np.random.default_rng(4).normal(size=(400, 4))
    built = cluster_tree(points, leaf_size=1)
    (centres, radii), parent = built.covers, built.tree.parent
    offsets = np.linalg.norm(points[centres] - points[centres[parent]], axis=1)
    assert (offsets + radii <= radii[parent] + 1e-12).all()


def test_a_cluster_tree_may_be_empty_or_all_duplicates():
    measure = Euclidean(np.zeros((50, 2)), np.zeros(2), np.ones(2))
    assert cluster_tree(np.zeros((0, 2))).nearest(measure).rows.size == 0
    assert cluster_tree(measure.points).nearest(measure, 4).rows.tolist() == [0, 1, 2, 3]
