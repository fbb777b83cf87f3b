from dataclasses import replace

import numpy as np
import pytest

from benchmarks import data
from casekin.evaluation.reviewers import Reviewer
from casekin.feedback import studies
from casekin.feedback.domains import Labelling, OutlineDomain
from casekin.feedback.learning import Judged
from casekin.feedback.profiles import balanced
from casekin.graphs.distance import pattern_distance
from casekin.graphs.weights import FEATURES
from casekin.outlines.procrustes import preshapes, procrustes_mean
from casekin.outlines.space import OutlineSpace
from casekin.trees.search import measure_rows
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


def test_the_learner_measures_as_the_search_does():
    random = np.random.default_rng(0)
    weights, query, items = (
        random.random(len(FEATURES)),
        random_graph(random, 2),
        random_graphs(random, 20),
    )
    np.testing.assert_allclose(
        studies.StudyLearner().distances(weights, Judged(query, items, np.ones(20, bool))),
        measure_rows(pattern_distance(items, query, weights), np.arange(20)),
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
