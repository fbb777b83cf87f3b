import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import norm
from scipy.optimize import linear_sum_assignment

from casekin.errors import InputError
from casekin.graphs import layout
from casekin.graphs.distance import EditDistance
from casekin.graphs.explanation import explain
from casekin.graphs.layout import Graphs, pattern_of, records_of
from casekin.graphs.prototypes import Prototypes, fragments_of, targetsphere
from casekin.graphs.spaces import EmbeddedSpace, PatternSpace, Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, FEATURES, OF_AXES, OF_RECORDS
from casekin.trees import ClusterTree
from casekin.trees.search import Sieve
from tests.support import random_graph, random_graphs

seeds = st.integers(0, 9999)


def random_weights(random, zeros=0.2):
    return random.uniform(0, 2, len(FEATURES)) * (random.random(len(FEATURES)) > zeros)


def edit_distance(first, second, weights=DEFAULT_WEIGHTS):
    return EditDistance.of(Graphs.of([second]), first, weights).to_all()[0]


def between_patterns(first, second, weights):
    return norm(np.subtract(pattern_of(first), pattern_of(second), dtype=float) * weights[OF_AXES])


def substitution(a, b, weights):
    apart = norm((a[..., 1:6] - b[..., 1:6]) * weights[OF_RECORDS][1:], axis=-1)
    shares = a[..., 0], b[..., 0]
    return abs(np.subtract(*shares)) + np.minimum(*shares) * np.minimum(apart, 2)


def plain_distance(first, second, weights):
    """By SciPy's assignment, in which each lesion may also be paired with nothing."""
    ours, theirs = records_of(first).astype(float), records_of(second).astype(float)
    ours, theirs = (np.pad(a, ((0, len(b)), (0, 0))) for a, b in ((ours, theirs), (theirs, ours)))
    costs = substitution(ours[:, None], theirs, weights) * weights[OF_RECORDS][0]
    return costs[linear_sum_assignment(costs)].sum() + between_patterns(first, second, weights)


@pytest.mark.parametrize("seed", range(12))
def test_the_lesions_edit_equals_networkx(seed):
    random = np.random.default_rng(seed)
    weights = random_weights(random)
    first, second = random_graph(random, seed % 4), random_graph(random, seed // 4 + 1)
    networks = [nx.Graph(), nx.Graph()]
    for network, graph in zip(networks, (first, second), strict=True):
        network.add_nodes_from((i, {"x": x}) for i, x in enumerate(records_of(graph).astype(float)))
    expected = nx.graph_edit_distance(
        *networks,
        node_subst_cost=lambda a, b: substitution(a["x"], b["x"], weights),
        node_del_cost=lambda a: a["x"][0],
        node_ins_cost=lambda a: a["x"][0],
    )
    assert edit_distance(first, second, weights) == pytest.approx(
        expected * weights[OF_RECORDS][0] + between_patterns(first, second, weights), rel=1e-9
    )


@given(seeds)
def test_the_edit_distance_is_a_metric(seed):
    random = np.random.default_rng(seed)
    weights = random_weights(random) * np.isin(np.arange(len(FEATURES)), OF_RECORDS)
    a, b, c = (random_graph(random, count) for count in random.integers(5, size=3))
    assert edit_distance(a, a, weights) == 0
    assert edit_distance(a, b, weights) == pytest.approx(edit_distance(b, a, weights))
    detour = edit_distance(a, b, weights) + edit_distance(b, c, weights)
    assert edit_distance(a, c, weights) <= detour + 1e-9


@given(seeds, st.sampled_from([0, 1, 3, 30, 200]), st.booleans())
def test_the_explained_costs_sum_to_the_distance(seed, ours, by_edits):
    random, sizes = np.random.default_rng(seed), (2, 0, 200, 30)
    query, weights = random_graph(random, ours), random_weights(random)
    others = [random_graph(random, size) for size in sizes]
    plain = plain_distance if by_edits else between_patterns
    distances = np.array([plain(query, other, weights) for other in others])
    explanations = explain(Query(query, weights), Graphs.of(others), distances, by_edits)
    for other, size, distance, found in zip(others, sizes, distances, explanations, strict=True):
        costs = [part.cost for part in found.lesions] + list(found.anatomy.values())
        assert sum(costs) == pytest.approx(distance) == sum(found.parts.values())
        assert min(*costs, *found.parts.values()) > -1e-9
        edits = distance - between_patterns(query, other, weights)
        assert found.parts.get("lesion by lesion", 0) == pytest.approx(edits, abs=1e-6)
        for side, count in (("query_lesion", ours), ("match_lesion", size)):
            named = [getattr(part, side) for part in found.lesions]
            assert sorted(number for number in named if number is not None) == list(range(count))


@given(seeds, st.integers(0, 600), st.booleans(), st.sampled_from([1, 0.5, 0.01]))
def test_the_tree_equals_a_scan_under_weights_filters_and_patients(seed, size, by_edits, share):
    random = np.random.default_rng(seed)
    graphs, query = (
        random_graphs(random, size),
        Query(random_graph(random, 4), random_weights(random)),
    )
    sieve = Sieve(random.random(size) < share, random.integers(size // 3 + 1, size=size), 0)
    plain = plain_distance if by_edits else between_patterns
    distances = [plain(query.graph, graphs.graph(i), query.weights) for i in range(size)]
    expected = {}
    for row in np.argsort(distances, kind="stable"):
        if sieve.allowed[row] and sieve.groups[row] != sieve.barred_group:
            expected.setdefault(sieve.groups[row], row)
    space = PatternSpace.build(graphs)
    found = (space.by_edits() if by_edits else space).search(query, 10, sieve=sieve)
    assert found.rows.tolist() == list(expected.values())[:10]
    np.testing.assert_allclose(found.distances, [distances[row] for row in found.rows])


def test_a_cluster_tree_searches_by_edit_distance_alone():
    random = np.random.default_rng(1)
    graphs = random_graphs(random, 300)
    tree = ClusterTree.build(graphs.size, lambda row: EditDistance.of(graphs, graphs.graph(row)))
    for _ in range(10):
        measure = EditDistance.of(graphs, random_graph(random, 2))
        assert tree.nearest(measure).rows.tolist() == np.argsort(measure.to_all())[:10].tolist()


@pytest.mark.parametrize("method", ["prototypes", "fragments"])
def test_an_embedding_never_exceeds_the_edit_distance_and_is_searched_exactly(method):
    graphs = random_graphs(np.random.default_rng(2), 200)
    prototypes = Prototypes.fit(graphs, method)
    vectors = prototypes.embed(graphs)
    embedded = np.linalg.norm(vectors.astype(float) - vectors[7], axis=1)
    assert vectors.shape == (200, 20)
    assert (embedded <= EditDistance.of(graphs, graphs.graph(7)).to_all() + 1e-4).all()
    found = EmbeddedSpace.build(prototypes, vectors).search(Query(graphs.graph(7)))
    assert found.rows.tolist() == np.argsort(embedded)[:10].tolist()


def test_targetsphere_takes_the_centre_and_then_the_farthest():
    def at(position):
        return layout.graph_of(np.eye(layout.PATTERN_SIZE)[0] * position, np.empty(0))

    assert targetsphere(Graphs.of([at(p) for p in (0, 1, 4, 5, 9, 9)]), 20) == [2, 4, 0, 1, 3]


def test_a_graph_has_a_fragment_for_the_whole_and_for_each_lesion():
    fragments = fragments_of(random_graph(np.random.default_rng(3), 2))
    assert [len(records_of(fragment)) for fragment in fragments] == [0, 1, 1]
    assert np.count_nonzero(fragments[0]) == len(layout.DISEASE)


def test_nan_and_too_many_lesions_are_refused():
    random = np.random.default_rng(4)
    graph = random_graph(random, 1)
    with pytest.raises(InputError, match="NaN"):
        edit_distance(graph, graph * np.nan)
    with pytest.raises(InputError, match="NaN"):
        edit_distance(graph, graph, DEFAULT_WEIGHTS * np.nan)
    with pytest.raises(InputError, match="over 200"):
        edit_distance(graph, random_graph(random, 201))
