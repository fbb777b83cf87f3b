"""What the default ranking must respect, besides the lobe."""

import numpy as np
import pytest

from benchmarks.synthetic_graphs import synthetic_graphs
from casekin.graphs import layout
from casekin.graphs.distance import edit_distance
from casekin.graphs.encoding import encode
from casekin.graphs.sketch import sketch_case
from casekin.graphs.spaces import EditSpace, Query
from tests.support import shared

PRIMARY = "30 ml SUV 12 RUL"


def apart(first, second):
    return edit_distance(encode(sketch_case(first)), encode(sketch_case(second)))


@pytest.mark.parametrize(
    ("query", "nearer", "farther"),
    [
        (PRIMARY, "40 ml SUV 14 RUL", "2 ml SUV 12 RUL"),
        (PRIMARY, "40 ml SUV 14 RUL", "30 ml SUV 3 RUL"),
        (PRIMARY, "90 ml SUV 6 RUL", "30 ml SUV 12 LUL"),
        (PRIMARY, "90 ml SUV 6 RUL", "30 ml SUV 12 right rib"),
        (PRIMARY, f"{PRIMARY}, 0.2 ml RLL", "30 ml SUV 12 RLL"),
        (PRIMARY, "60 ml SUV 8 RUL", f"{PRIMARY}, 0.5 ml right node"),
        (f"{PRIMARY}, 1 ml right node", "60 ml SUV 8 RUL, 3 ml right node", PRIMARY),
        (
            f"{PRIMARY}, 1 ml right node",
            "60 ml SUV 8 RUL, 3 ml right node",
            f"{PRIMARY}, 1 ml left node",
        ),
        (f"{PRIMARY}, 1 ml left node", f"{PRIMARY}, 1 ml right node", PRIMARY),
    ],
)
def test_size_uptake_site_and_nodes_all_count(query, nearer, farther):
    assert apart(query, nearer) < 0.8 * apart(query, farther)


def test_scans_with_cut_off_lungs_are_found_no_more_than_their_share():
    shared()
    graphs = synthetic_graphs(3000)
    unseen = layout.ORGAN_FEATURES.index("unseen")
    is_cut = graphs.values[graphs.starts[:-1] + unseen] > 0
    space = EditSpace.build(graphs)
    found = np.array([space.search(Query([graphs.graph(i)]), 11).rows[1:] for i in range(3000)])
    assert is_cut[found].mean() <= 1.05 * is_cut.mean()
    assert 0 < is_cut[found[~is_cut]].mean() < is_cut.mean()
