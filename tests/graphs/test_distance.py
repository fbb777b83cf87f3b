import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import norm
from scipy.optimize import linear_sum_assignment

from casekin.api.findings import ORGAN_PAIRS, ORGANS
from casekin.errors import InputError
from casekin.graphs import layout
from casekin.graphs.distance import EditDistance, edit_distance
from casekin.graphs.explanation import explain
from casekin.graphs.layout import Graphs
from casekin.graphs.prototypes import Prototypes, fragments_of, targetsphere
from casekin.graphs.spaces import EditSpace, EmbeddedSpace, Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights
from casekin.trees import ClusterTree
from casekin.trees.search import Sieve
from tests.support import random_graph, random_graphs

seeds = st.integers(0, 9999)
FORBIDDEN = 1e6


def random_weights(random, zeros=0.2):
    sizes = layout.ANATOMY_SIZE, layout.HOST
    return Weights(*(random.uniform(0, 2, n) * (random.random(n) > zeros) for n in sizes))


def as_network(graph, weights):
    network, anatomy = nx.Graph(), graph[: layout.ANATOMY_SIZE] * weights.anatomy
    for name, values in zip(ORGANS, anatomy[: layout.PAIRS_START].reshape(4, -1), strict=True):
        network.add_node(name, kind=name, x=values)
    for pair, values in zip(ORGAN_PAIRS, anatomy[layout.PAIRS_START :].reshape(6, -1), strict=True):
        network.add_edge(*pair, kind=pair, x=values)
    for number, record in enumerate(layout.records_of(graph)):
        vertex, edge = np.split(record[: layout.HOST] * weights.lesion, [layout.VERTEX_SIZE])
        network.add_node(number, kind="lesion", x=vertex)
        network.add_edge(number, ORGANS[int(record[layout.HOST])], kind="hangs", x=edge)
    return network


@pytest.mark.parametrize("seed", range(12))
def test_the_edit_distance_equals_networkx(seed):
    random = np.random.default_rng(seed)
    weights = random_weights(random)
    first, second = random_graph(random, seed % 4), random_graph(random, seed // 4 + 1)

    def substitute(a, b):
        return np.linalg.norm(a["x"] - b["x"]) if a["kind"] == b["kind"] else FORBIDDEN

    def remove(a):
        return np.linalg.norm(a["x"]) if a["kind"] in ("lesion", "hangs") else FORBIDDEN

    expected = nx.graph_edit_distance(
        as_network(first, weights),
        as_network(second, weights),
        node_subst_cost=substitute,
        node_del_cost=remove,
        node_ins_cost=remove,
        edge_subst_cost=substitute,
        edge_del_cost=remove,
        edge_ins_cost=remove,
        upper_bound=FORBIDDEN / 2,
    )
    assert edit_distance(first, second, weights) == pytest.approx(expected, rel=1e-9)


def plain_distance(first, second, weights):
    """By SciPy's assignment, in which each lesion may also be paired with nothing."""
    ours, theirs = layout.records_of(first), layout.records_of(second)
    ours, theirs = (np.pad(a, ((0, len(b)), (0, 0))) for a, b in ((ours, theirs), (theirs, ours)))
    a, b = ours[:, None, : layout.HOST] * weights.lesion, theirs[:, : layout.HOST] * weights.lesion
    vertices, edges = np.split(a - b, [layout.VERTEX_SIZE], axis=-1)
    apart = sum(norm(side[..., layout.VERTEX_SIZE :], axis=-1) for side in (a, b))
    same_organ = ours[:, None, layout.HOST] == theirs[:, layout.HOST]
    costs = norm(vertices, axis=-1) + np.where(same_organ, norm(edges, axis=-1), apart)
    anatomy = np.subtract(first[: layout.ANATOMY_SIZE], second[: layout.ANATOMY_SIZE], dtype=float)
    organs, pairs = np.split(anatomy * weights.anatomy, [layout.PAIRS_START])
    blocks = [*organs.reshape(4, -1), *pairs.reshape(6, -1)]
    return costs[linear_sum_assignment(costs)].sum() + sum(map(norm, blocks))


@given(seeds, st.sampled_from([0, 1, 3, 30, 200]))
def test_the_explained_costs_sum_to_the_distance(seed, ours):
    random, sizes = np.random.default_rng(seed), (2, 0, 200, 30)
    query, weights = random_graph(random, ours), random_weights(random)
    others = [random_graph(random, size) for size in sizes]
    explanations = explain(query, layout.Graphs.of(others), weights)
    for other, size, explanation in zip(others, sizes, explanations, strict=True):
        costs = [part.cost for part in explanation.lesions] + list(explanation.anatomy.values())
        assert sum(costs) == pytest.approx(plain_distance(query, other, weights))
        assert sum(costs) == pytest.approx(edit_distance(query, other, weights))
        for side, count in (("query_lesion", ours), ("match_lesion", size)):
            named = [getattr(part, side) for part in explanation.lesions]
            assert sorted(number for number in named if number is not None) == list(range(count))
    assert edit_distance(query, query, weights) == 0


@given(seeds, st.integers(0, 600), st.integers(1, 3), st.sampled_from([1, 0.5, 0.01]))
def test_the_tree_equals_a_scan_under_weights_filters_examples_and_patients(
    seed, size, examples, share
):
    random = np.random.default_rng(seed)
    graphs = random_graphs(random, size)
    asked = random_graphs(random, examples, most_lesions=6)
    query = Query(
        [asked.graph(i) for i in range(examples)],
        random_weights(random),
        random.random(examples) + 0.1,
    )
    sieve = Sieve(random.random(size) < share, random.integers(size // 3 + 1, size=size), 0)
    each = [
        [plain_distance(e, graphs.graph(i), query.weights) for e in query.examples]
        for i in range(min(size, 5))
    ]
    distances = EditDistance.of(graphs, query.examples, query.weights, query.shares).to_all()
    np.testing.assert_allclose(
        distances[:5], [np.average(row, weights=query.shares) for row in each]
    )

    expected = {}
    for row in np.argsort(distances, kind="stable"):
        if sieve.allowed[row] and sieve.groups[row] != sieve.barred_group:
            expected.setdefault(sieve.groups[row], row)
    found = EditSpace.build(graphs).search(query, 10, sieve=sieve)
    assert found.rows.tolist() == list(expected.values())[:10]


def test_a_cluster_tree_searches_by_edit_distance_alone():
    random = np.random.default_rng(1)
    graphs = random_graphs(random, 300)
    tree = ClusterTree.build(graphs.size, lambda row: EditDistance.of(graphs, [graphs.graph(row)]))
    for _ in range(10):
        measure = EditDistance.of(graphs, [random_graph(random, 2)])
        assert tree.nearest(measure).rows.tolist() == np.argsort(measure.to_all())[:10].tolist()


@pytest.mark.parametrize("method", ["prototypes", "fragments"])
def test_an_embedding_never_exceeds_the_edit_distance_and_is_searched_exactly(method):
    graphs = random_graphs(np.random.default_rng(2), 200)
    prototypes = Prototypes.fit(graphs, method)
    vectors = prototypes.embed(graphs)
    embedded = np.linalg.norm(vectors.astype(float) - vectors[7], axis=1)
    assert vectors.shape == (200, 20)
    assert (embedded <= EditDistance.of(graphs, [graphs.graph(7)]).to_all() + 1e-4).all()
    found = EmbeddedSpace.build(prototypes, vectors).search(Query([graphs.graph(7)]))
    assert found.rows.tolist() == np.argsort(embedded)[:10].tolist()


def test_targetsphere_takes_the_centre_and_then_the_farthest():
    def at(position):
        return layout.graph_of(np.eye(layout.ANATOMY_SIZE)[0] * position, np.empty(0))

    assert targetsphere(Graphs.of([at(p) for p in (0, 1, 4, 5, 9, 9)]), 20) == [2, 4, 0, 1, 3]


def test_a_graph_has_a_fragment_for_each_edge():
    fragments = fragments_of(random_graph(np.random.default_rng(3), 2))
    assert [len(layout.records_of(fragment)) for fragment in fragments] == [0] * 6 + [1, 1]
    assert np.count_nonzero(fragments[0]) == 2 * layout.ORGAN_SIZE + layout.PAIR_SIZE


def test_nan_and_too_many_lesions_are_refused():
    random = np.random.default_rng(4)
    graph = random_graph(random, 1)
    with pytest.raises(InputError, match="NaN"):
        edit_distance(graph, graph * np.nan)
    with pytest.raises(InputError, match="NaN"):
        edit_distance(
            graph, graph, DEFAULT_WEIGHTS._replace(lesion=DEFAULT_WEIGHTS.lesion * np.nan)
        )
    with pytest.raises(InputError, match="more than 200"):
        edit_distance(graph, random_graph(random, 201))
