import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from casekin.trees import adaptation, search
from casekin.trees.boxes import BoxTree, Probe
from casekin.trees.points import Euclidean


def queries_at(points, places):
    ones = np.ones(points.shape[1])
    return [(Probe.of(p, ones), Euclidean(points, p, ones)) for p in places]


def binary_tree(points):
    return BoxTree.build(points, np.ones(points.shape[1]), leaf_size=1, fan_out=2)


def cost_keeping(tree, passes, kept):
    adapted, nodes = tree.keeping(kept)
    return adaptation.cost(adapted, passes[nodes])


@given(st.integers(0, 999), st.integers(2, 9), st.floats(0, 0.6))
def test_the_optimum_is_the_cheapest_of_all_eliminations(seed, size, radius):
    random = np.random.default_rng(seed)
    points = random.random((size, 2))
    boxes = binary_tree(points)
    tree, passes = (
        boxes.tree,
        adaptation.count_passes(boxes, queries_at(points, random.random((30, 2))), None, radius),
    )
    inner, costs = np.flatnonzero(tree.child_count)[1:], []
    for choice in itertools.product([True, False], repeat=len(inner)):
        kept = np.ones(len(passes), bool)
        kept[inner] = choice
        costs.append(cost_keeping(tree, passes, kept))
    assert cost_keeping(tree, passes, adaptation.optimal(tree, passes)) == pytest.approx(min(costs))
    assert (
        min(costs) - 1e-9 <= cost_keeping(tree, passes, adaptation.greedy(tree, passes)) <= costs[0]
    )


def counted_tests(boxes, place, radius, node=0):
    """Walk the tree as the talk describes, counting each test."""
    gap = np.maximum(0, np.maximum(boxes.low[node] - place, place - boxes.high[node]))
    passed = node == 0 or np.linalg.norm(gap) <= radius
    first, count = boxes.tree.first_child[node], boxes.tree.child_count[node] * passed
    return 1 + sum(
        counted_tests(boxes, place, radius, child) for child in range(first, first + count)
    )


@pytest.mark.parametrize("strategy", [adaptation.greedy, adaptation.optimal])
def test_the_cost_formula_equals_counted_node_tests(strategy):
    random = np.random.default_rng(1)
    points, places = random.random((500, 2)), random.random((40, 2))
    boxes, queries = binary_tree(points), queries_at(points, places)
    passes = adaptation.count_passes(boxes, queries, None, 0.1)
    kept = strategy(boxes.tree, passes)
    counted = [
        np.mean([counted_tests(tree, place, 0.1) for place in places])
        for tree in (boxes, boxes.keeping(kept))
    ]
    assert adaptation.cost(boxes.tree, passes) == pytest.approx(counted[0], rel=2e-3)
    assert cost_keeping(boxes.tree, passes, kept) == pytest.approx(counted[1], rel=2e-3)
    assert counted[1] < 0.9 * counted[0]


def test_an_adapted_tree_gives_the_same_neighbours():
    random = np.random.default_rng(2)
    points = random.random((2000, 8))
    boxes, queries = binary_tree(points), queries_at(points, random.random((200, 8)))
    adapted, outcome = adaptation.adapt(boxes, queries, k=10)
    assert outcome.confirmed
    assert adapted.tree.child_count.max() > 16
    for probe, measure in queries[:20]:
        started = search.start(adapted.tree, 10, np.inf, search.EVERY_ROW, search.UNCOUNTED)
        expected = np.argsort(np.linalg.norm(points - measure.query, axis=1))[:10]
        np.testing.assert_array_equal(
            search.find(adapted.covers, probe, measure, started).rows, expected
        )


def test_an_adaptation_that_held_out_queries_contradict_is_dropped():
    points = np.random.default_rng(3).random((2000, 2))
    boxes = binary_tree(points)
    queries = queries_at(points, points[:100])
    # The training half can prune nothing, so it asks for a flat tree.
    queries[::2] = [(probe._replace(weights=probe.weights * 0), m) for probe, m in queries[::2]]
    kept, outcome = adaptation.adapt(boxes, queries, k=1)
    assert outcome.tests_after > outcome.tests_before
    assert kept is boxes


@pytest.mark.parametrize("dimension", [2, 5])
def test_the_intrinsic_dimension_ignores_the_embedding(dimension):
    random = np.random.default_rng(4)
    points = (
        random.random((5000, dimension)) @ np.linalg.qr(random.normal(size=(20, dimension)))[0].T
    )
    distances = [np.sort(np.linalg.norm(points - point, axis=1))[:20] for point in points[:200]]
    assert adaptation.intrinsic_dimension(distances) == pytest.approx(dimension, rel=0.15)
