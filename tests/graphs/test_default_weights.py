"""What the default ranking must respect, by either exact method."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from benchmarks import whole_body
from benchmarks.real_cohort import real_cohort
from casekin.anatomy.body import STANDARD_LUNGS
from casekin.anatomy.placing import Places
from casekin.anatomy.sites import LEAVES, lineage
from casekin.api.findings import Case, Lesion
from casekin.graphs.encoding import encode
from casekin.graphs.explanation import likeness
from casekin.graphs.layout import Graphs
from casekin.graphs.sketch import UNSKETCHED, sketch_case
from casekin.graphs.spaces import PatternSpace, Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, scaled
from tests.support import shared

PRIMARY = "30 ml SUV 12 RUL"
AS_SKETCHED = scaled(DEFAULT_WEIGHTS, UNSKETCHED)
sites, volumes, uptakes = st.sampled_from(LEAVES), st.floats(1, 300), st.floats(2, 40)
moves = st.tuples(*[st.floats(-1, 1)] * 3).map(np.array)


def apart(first, second, weights=DEFAULT_WEIGHTS):
    """By pattern, and by edits."""
    space, query = PatternSpace.build(Graphs.of([encode(second)])), Query(encode(first), weights)
    return np.array([one.search(query).distances[0] for one in (space, space.by_edits())])


def at(site, ml, suv=10, moved=0):
    centre = tuple(np.add(site.patches[0].centre, moved))
    return Lesion(site="", volume_ml=ml, suv_max=suv, centroid_mm=centre, peak_mm=centre, within={})


def having(*lesions):
    return Case(STANDARD_LUNGS, {}, [*lesions], [], 0)


def unrelated(*chosen):
    regions = {lineage(site.name)[-1] for site in chosen}
    centres = np.array([site.patches[0].centre for site in chosen])
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2) + 999 * np.eye(len(chosen))
    return len(regions) == len(chosen) and gaps.min() > 120


@given(sites, volumes, moves, moves)
def test_a_small_move_changes_the_distance_little(site, ml, place, step):
    here, there = (having(at(site, ml, moved=25 * place + move)) for move in (0, 2.3 * step))
    assert (apart(here, there) < 0.2 * apart(here, having())).all()


@given(sites, sites, volumes, uptakes)
def test_a_tumour_is_nearer_to_a_like_tumour_anywhere_than_to_none(site, other, ml, suv):
    query = having(at(site, ml, suv))
    assert (apart(query, having(at(other, ml, suv))) < apart(query, having())).all()


@given(sites, sites, volumes, st.lists(moves, min_size=2, max_size=6))
def test_region_outweighs_count(site, other, ml, places):
    assume(unrelated(site, other))
    query, several = having(at(site, ml)), having(*(at(site, ml / 3, moved=12 * p) for p in places))
    assert (apart(query, several) < apart(query, having(at(other, ml)))).all()


@given(sites, sites, sites, volumes, st.floats(0.05, 1))
def test_an_unrelated_lesion_makes_up_for_little_of_a_missing_one(main, like, other, ml, share):
    assume(unrelated(main, like, other))
    query, alone = having(at(main, ml), at(like, share * ml)), having(at(main, ml))
    assert (
        apart(query, having(at(main, ml), at(other, share * ml))) > 0.9 * apart(query, alone)
    ).all()


@pytest.mark.parametrize(
    ("query", "nearer", "farther"),
    [
        (PRIMARY, "40 ml SUV 14 RUL", "2 ml SUV 12 RUL"),
        (PRIMARY, "40 ml SUV 14 RUL", "30 ml SUV 3 RUL"),
        (PRIMARY, "90 ml SUV 6 RUL", "30 ml SUV 12 LUL"),
        (PRIMARY, "90 ml SUV 6 RUL", "30 ml SUV 12 right rib"),
        (PRIMARY, f"{PRIMARY}, 0.2 ml RLL", "30 ml SUV 12 RLL"),
        (f"{PRIMARY}, 3 ml right node", "40 ml SUV 10 RUL, 3 ml right node", PRIMARY),
        (f"{PRIMARY}, 1 ml left node", f"{PRIMARY}, 1 ml right node", PRIMARY),
        ("pharynx, left neck", "pharynx, left neck, right neck", "RUL, one node"),
    ],
)
def test_size_uptake_site_and_nodes_all_count(query, nearer, farther):
    query, nearer, farther = map(sketch_case, (query, nearer, farther))
    assert (apart(query, nearer, AS_SKETCHED) < 0.8 * apart(query, farther, AS_SKETCHED)).all()


def test_the_next_lobe_is_nearer_than_the_other_lung_or_the_liver_and_those_than_nothing():
    others = [*(f"30 ml SUV 12 {place}" for place in ("RLL", "LLL", "liver")), "no lesions"]
    distances = [apart(sketch_case(PRIMARY), sketch_case(one), AS_SKETCHED)[0] for one in others]
    assert distances[0] < distances[1] < distances[3]
    assert distances[0] < distances[2] < distances[3]


def test_a_match_is_called_close_only_if_it_is():
    others = [
        "20 ml SUV 9 RUL",
        "2 ml SUV 12 RUL",
        f"{PRIMARY}, 30 ml liver",
        "pharynx",
        "no lesions",
    ]
    graphs = Graphs.of([encode(sketch_case(text)) for text in others])
    words, overlaps = zip(*likeness(encode(sketch_case(PRIMARY)), graphs), strict=True)
    assert words == ("close", "partial", "partial", "poor", "poor")
    assert overlaps == pytest.approx([1, 1, 0.5, 0, 0])


def test_each_site_is_named_at_its_own_middle():
    case = having(*(at(site, 5) for site in LEAVES))
    named = zip(Places.of(case, case.lesions).names, LEAVES, strict=True)
    assert [site.name for name, site in named if name not in lineage(site.name)] == []


def test_a_lesion_between_two_sites_is_named_by_what_holds_both():
    (upper,) = sketch_case("RUL").lesions
    on_fissure = replace(upper, centroid_mm=(-90, 55, 166), within={"right_lung": 1})
    assert Places.of(having(), [on_fissure]).names == ["right_lung"]


def test_a_study_that_cannot_be_placed_attracts_nobody():
    query, elsewhere = sketch_case(PRIMARY), sketch_case("30 ml SUV 12 liver")
    unplaced = replace(query, organs=[])
    assert (apart(query, unplaced, AS_SKETCHED) > 0.9 * apart(query, elsewhere, AS_SKETCHED)).all()


def test_real_patients_find_their_diagnosis_and_their_own_scan():
    shared()
    fdg, psma = real_cohort("FDG"), real_cohort("PSMA")
    assert whole_body.precisions(fdg, whole_body.ranked(fdg))[fdg.is_tuning].mean() >= 0.63
    order = whole_body.ranked(psma, whole_body.WITHOUT_ANATOMY)
    assert np.nanmean(whole_body.own_scan_first(psma, order)[psma.is_tuning]) >= 0.5
    assert whole_body.learned_by_uptake(fdg).is_better
