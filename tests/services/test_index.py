import threading

import numpy as np
import pytest

from casekin.api.sketches import SketchedLesion
from casekin.archive.studies.changes import all_cases
from casekin.graphs.distance import pattern_distance
from casekin.trees.search import measure_rows
from casekin_index.studies import live
from tests.support import add_case, on_both_databases, work

pytestmark = on_both_databases


def fill(archive, count, seed=0):
    random = np.random.default_rng(seed)
    lobes = ["RUL", "RML", "RLL", "LUL", "LLL"]
    return [
        add_case(archive, f"{random.uniform(1, 90):.1f} ml {random.choice(lobes)}")
        for _ in range(count)
    ]


def scanned(archive, study, k=10):
    cases = all_cases(archive)
    ids = cases.columns["study_id"]
    query = cases.graphs.graph(ids.tolist().index(study))
    distances = measure_rows(pattern_distance(cases.graphs, query), np.arange(len(ids)))
    order = ids[np.argsort(distances, kind="stable")]
    return order[order != study][:k].tolist()


def test_results_leave_out_the_own_patient_and_show_each_other_once(site):
    sketches = [
        ("30 ml RUL", "A"),
        ("30 ml RUL", "A"),
        ("20 ml RUL", "B"),
        ("29 ml RUL", "B"),
        ("LLL", "C"),
    ]
    ids = [add_case(site.archive, *sketch) for sketch in sketches[:3]]
    site.index._reload()
    ids += [add_case(site.archive, *sketch) for sketch in sketches[3:]]
    assert site.found(study=ids[0]) == [ids[2], ids[4]]
    assert site.found(study=ids[0], filters={"scan": "any"}) == [ids[3], ids[4]]
    assert site.found(study=ids[0], filters={"scan": "any"}, radius=1) == [ids[3]]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, [3, 4, 6]),
        ({"scan": "any"}, [2, 3, 4]),
        ({"sex": "F", "scan": "follow_up"}, [2]),
        ({"date_from": "2021-06-01", "date_to": "2022-01-01"}, [3]),
        ({"age_min": 60, "age_max": 70}, [3]),
        ({"lesions_min": 2}, [4]),
        ({"lesions_max": 0}, []),
        ({"suv_min": 15}, [3]),
        ({"site": "mediastinum"}, [4]),
        ({"first_scan": True}, [3, 4, 6]),
        ({"tracer": "Ga68-PSMA"}, [5]),
        ({"tracer": "any"}, [5, 3, 4, 6]),
    ],
)
def test_filters(site, filters, expected):
    add_case(site.archive, "20 ml RUL")
    add_case(
        site.archive, "22 ml RUL", "twice", PatientSex="F", StudyDate="20230101", PatientAge="050Y"
    )
    add_case(
        site.archive,
        "SUV 20 RUL",
        PatientSex="M",
        StudyDate="20220101",
        PatientBirthDate="19510601",
    )
    add_case(site.archive, "RUL, one node")
    add_case(site.archive, "20 ml RUL", tracer="PSMA")
    add_case(site.archive, "LLL", "twice", PatientSex="M", StudyDate="20200101")
    assert site.found(study=1, filters=filters) == expected


def test_search_stays_exact_through_inserts_deletions_merges_and_adaptation(site, monkeypatch):
    monkeypatch.setattr(live, "RECENT_LIMITS", (20, 20))
    ids, stop, failures = fill(site.archive, 30), threading.Event(), []

    def keep_searching():
        while not stop.wait(0.02):
            response = site.client(site.api.environ_base["HTTP_AUTHORIZATION"][7:]).post(
                "/api/v1/search", json={"study": ids[0]}
            )
            failures.extend([response.text] * (response.status_code != 200))

    searcher = threading.Thread(target=keep_searching)
    searcher.start()
    try:
        for step in range(1, 4):
            ids += fill(site.archive, 40, step)
            gone = scanned(site.archive, ids[0])[0]
            site.call("delete", f"/studies/{gone}")
            assert site.found(study=ids[0]) == scanned(site.archive, ids[0])
            site.index.follow()
            site.index.maintain()
            assert site.found(study=ids[0]) == scanned(site.archive, ids[0])
    finally:
        stop.set()
        searcher.join()
    status = site.call("get", "/system")["index"]
    assert (failures, status["studies"], site.index.snapshot.recent_rows) == ([], 147, {})
    assert status["trees"]["pattern"]["tests_before"] > 1
    assert status["trees"]["pattern"]["intrinsic_dimension"] > 0


def test_recent_queries_retrain_the_trees(site, monkeypatch):
    fill(site.archive, 5)
    site.index._reload()
    site.index.maintain()
    assert site.index.status().trees["pattern"].trained_on == "data"
    for _ in range(live.TRAINING_QUERIES):
        site.found(study=1, k=1)
    site.index.maintain()
    assert site.index.status().trees["pattern"].trained_on == "queries"


@pytest.mark.parametrize("method", ["prototypes", "fragments"])
def test_embedded_methods_follow_versioned_refits(site, method):
    fill(site.archive, 25)
    assert site.api.post("/api/v1/search", json={"study": 1, "method": method}).status_code == 503
    for version in (1, 2):
        work(site.archive)
        site.index.maintain()
        twins = [add_case(site.archive, f"{version}00 ml RUL, two nodes") for _ in range(2)]
        result = site.api.post("/api/v1/search", json={"study": twins[0], "method": method}).json
        assert (result["prototypes_version"], result["matches"][0]["id"]) == (version, twins[1])
        assert all(
            m["distance"] <= m["explanation"]["edit_distance"] + 1e-5 for m in result["matches"]
        )
        assert None not in all_cases(site.archive, version).vectors
        site.api.post("/api/v1/prototypes")
    assert set(all_cases(site.archive, 1).vectors) == {None}


def test_a_sketch_finds_its_like(site):
    fill(site.archive, 10)
    wanted = add_case(site.archive, "33 ml SUV 11 RUL, one node")
    assert (
        site.found(sketch="30 ml at SUV 12 in the upper right lung, and one mediastinal node")[0]
        == wanted
    )
    assert (
        site.found(sketch=[{"place": "upper", "side": "right"}, {"place": "mediastinum"}])[0]
        == wanted
    )


def test_the_index_answers_only_the_gateway(site):
    for headers in ({}, {"Authorization": site.api.environ_base["HTTP_AUTHORIZATION"]}):
        assert site.index_app.test_client().post("/status", headers=headers).status_code == 401


def test_a_search_catches_up_without_waiting_for_the_index_to(site):
    first = add_case(site.archive, "RUL")
    site.index.follow()
    gone, added = add_case(site.archive, "LUL"), add_case(site.archive, "LLL")
    site.call("delete", f"/studies/{gone}")
    with site.index._swapping:  # As while the trees take in a batch.
        assert (site.found(study=first), site.found(study=added)) == ([added], [first])


@pytest.mark.parametrize("method", ["pattern", "edit", "prototypes", "fragments"])
@pytest.mark.parametrize("marks", [{}, {"relevant": [2], "not_relevant": [3]}])
def test_an_explanation_sums_to_the_distance_that_is_shown(site, method, marks):
    fill(site.archive, 8)
    work(site.archive)
    site.index.maintain()
    for match in site.search(study=1, method=method, **marks):
        why = match["explanation"]
        costs = sum(pair["cost"] for pair in why["lesions"]) + sum(why["anatomy"].values())
        assert [costs, sum(why["parts"].values())] == pytest.approx([match["distance"]] * 2)


def test_the_nearest_of_a_poor_archive_is_called_poor(site):
    for sketch in ("pharynx, left neck", "RUL", "LLL, one node", "liver"):
        add_case(site.archive, sketch)
    found = site.call("post", "/search", json={"study": 1})
    assert not found["has_close_match"]
    assert {match["likeness"] for match in found["matches"]} == {"poor"}
    assert site.call("post", "/search", json={"sketch": "25 ml liver"})["has_close_match"]
    for name, expected in {"chest": {2, 3}, "abdomen": {4}, "left_lower_lung": {3}}.items():
        assert set(site.found(study=1, filters={"site": name})) == expected


def test_filters_see_the_lesions_that_a_graph_has_no_room_for(site):
    lesions = [SketchedLesion("lower_spine", volume_ml=5)] * 230 + [
        SketchedLesion("liver", volume_ml=1)
    ]
    add_case(site.archive, lesions)
    assert site.found(sketch="liver", filters={"site": "liver"}) == [1]
    assert site.found(sketch="liver", filters={"lesions_max": 200}) == []
