from dataclasses import replace

import numpy as np
import pytest

from benchmarks import data
from casekin.evaluation.reviewers import Reviewer
from casekin.feedback import studies
from casekin.feedback.domains import Labelling, OutlineDomain
from casekin.feedback.learning import Judged
from casekin.feedback.profiles import balanced
from casekin.graphs.distance import EditDistance
from casekin.graphs.weights import FEATURES, Weights
from casekin.outlines.procrustes import preshapes, procrustes_mean
from casekin.outlines.space import OutlineSpace
from tests.support import random_graph, random_graphs, shared


@pytest.fixture(scope="module")
def reviewer():
    shared()
    catalogue = data.vertebrae()
    domain = OutlineDomain(
        OutlineSpace(catalogue.points, procrustes_mean(preshapes(catalogue.points)))
    )
    fractured = Labelling.of(catalogue, ["label>0"])
    return Reviewer(domain, fractured.labels, catalogue.subjects, fractured.asked)


@pytest.mark.parametrize("searches", [1, 3])
def test_the_learners_terms_add_up_to_the_edit_distance(searches):
    random = np.random.default_rng(0)
    weights = Weights.of(random.random(len(FEATURES)))
    judged = [
        Judged(random_graph(random, n), random_graphs(random, 20), np.ones(20, bool))
        for n in (2, 0, 5)[:searches]
    ]
    terms = studies._terms(judged, weights)
    expected = np.concatenate(
        [EditDistance.of(j.items, [j.query], weights).to_all() for j in judged]
    )
    np.testing.assert_allclose(
        np.bincount(terms.items, np.sqrt(terms.squares @ weights.by_feature() ** 2)),
        expected,
        rtol=1e-5,
    )


def test_feedback_finds_real_fractures(reviewer):
    gains = replace(reviewer).gains()
    assert gains.search_gain >= 0.45
    assert gains.profile_gain >= 1


def test_a_profile_survives_errors_and_refuses_noise(reviewer):
    first, *_, last = replace(reviewer, wrong_share=0.2).teach()[0].values()
    assert last > first
    assert replace(reviewer, wrong_share=0.5).teach()[1] == 0


def test_no_reviewer_outweighs_the_next_by_volume():
    searches = [
        Judged(None, None, np.array([True]), name) for name in "a" * 1000 + "b" * 30 + "c" * 3
    ]
    weights = {
        name: sum(s.weight for s in balanced(searches) if s.reviewer == name) for name in "abc"
    }
    assert weights["a"] == pytest.approx(weights["b"]) == pytest.approx(10 * weights["c"])
