import numpy as np
import pytest

from casekin.roles import Role
from tests.support import Site, add_case, on_both_databases, work


@pytest.fixture
def hot(site):
    """Forty studies, and which are hot. The default ranks them by lobe, not by that."""
    random = np.random.default_rng(0)
    lobes = ["RUL", "RLL", "LUL", "LLL"]
    return {
        add_case(
            site.archive, f"{random.uniform(2, 90):.1f} ml SUV {(4, 20)[i // 4 % 2]} {lobes[i % 4]}"
        ): i // 4 % 2
        for i in range(40)
    }


def precision(site, hot, **request):
    return np.mean(
        [
            hot[match] == hot[study]
            for study in list(hot)[:12]
            for match in site.found(study=study, **request)
        ]
    )


def judge(site, hot, client):
    for study in hot:
        marks = {match: hot[match] == hot[study] for match in site.found(study=study, k=20)}
        site.call(
            "post",
            "/judgements",
            client,
            json={"study": study, "profile": "Uptake", "marks": marks},
        )


def test_marks_refine_this_search_alone(site, hot):
    plain = site.found(study=1)
    alike, unlike = (
        [match for match in plain if (hot[match] == hot[1]) == same] for same in (True, False)
    )
    for marks in (
        {"relevant": alike[:1]},
        {"not_relevant": unlike[:1]},
        {"relevant": alike, "not_relevant": unlike},
    ):
        refined = site.search(study=1, **marks)
        assert [match["distance"] for match in refined] != [
            match["distance"] for match in site.search(study=1)
        ]
        assert not {match["id"] for match in refined} & {*marks.get("not_relevant", [])}
    unjudged = [match["id"] for match in refined if match["id"] not in plain]
    assert np.mean([hot[match] == hot[1] for match in unjudged]) > 0.6
    assert site.found(study=1) == plain


def test_weights_can_be_set_by_group(site, hot):
    assert (
        precision(site, hot, weights={"location": 0, "uptake": 5}) == 1 > precision(site, hot) + 0.3
    )


@on_both_databases
def test_a_profile_is_learned_rolled_back_and_withdrawn(site, hot):
    def version(replica=site):
        return replica.call("post", "/search", json={"study": 1, "profile": "uptake"})["weights"][
            "version"
        ]

    reviewer, replica = site.as_role(Role.REVIEWER), Site(site.archive)
    site.call(
        "post",
        "/judgements",
        reviewer,
        json={"study": 1, "profile": "uptake", "marks": {"9": False}},
    )
    work(site.archive)
    assert version() == 0
    judge(site, hot, reviewer)
    work(site.archive)
    assert version(replica) == 1
    assert precision(site, hot, profile="uptake") > precision(site, hot) + 0.3
    (profile,) = site.call("get", "/profiles")
    assert profile["judgements"] == {"token:reviewer": 800}
    features = site.call("get", "/profiles/weights?profile=uptake")["features"]
    assert max(features, key=lambda f: f["weight"] / f["default"])["group"] == "uptake"

    judge(site, hot, reviewer)
    work(site.archive)
    assert version() == 1, "the same judgements cannot beat themselves"
    for number in (0, 1):
        site.call("put", "/profiles/live", json={"profile": "uptake", "version": number})
        site.call("post", "/judgements", json={"study": 1, "profile": "uptake", "marks": {2: None}})
        work(site.archive)
        assert version(replica) == number, "learning must not undo a rollback"
    withdrawal = {"profile": "uptake", "reviewer": "token:reviewer"}
    assert (
        site.as_role(Role.REVIEWER, "other")
        .post("/api/v1/profiles/withdrawals", json=withdrawal)
        .status_code
        == 403
    )
    site.call("post", "/profiles/withdrawals", reviewer, json=withdrawal)
    assert version() == 0
    assert (
        site.api.put("/api/v1/profiles/live", json={"profile": "uptake", "version": 1}).status_code
        == 404
    )


def test_imported_labels_teach_a_profile_and_filter_a_search(site, hot, tmp_path):
    uids = {study["id"]: study["patient_id"] for study in site.call("get", "/studies")["studies"]}
    rows = [
        f"{uids[study]},{is_hot},{'Pleural effusion.' if study == 7 else 'No pleural disease.'}"
        for study, is_hot in hot.items()
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["patient_id,hot,report", *rows]))
    assert site.upload("/records", tmp_path / "labels.csv").json["studies"] == 40
    task = site.finish(
        site.call("post", "/profiles/labels", json={"profile": "hot", "labels": ["hot"]})
    )
    assert task["result"]["outcome"].startswith("Version 1 went live")
    assert site.call("get", "/profiles")[0]["last_attempt"] == task["result"]["outcome"]
    assert site.found(study=1, filters={"where": ["report~EFFUSION pleural"]}) == [7]
    result = site.call("post", "/search", json={"study": 1, "filters": {"where": ["hot>0"]}})
    assert [match["id"] for match in result["matches"]] == [
        s for s in site.found(study=1, k=40) if hot[s]
    ][:10]
    assert result["labels"][0] == {
        "field": "hot",
        "value": "1",
        "count": 10,
        "unknown": 0,
        "among_results": 1,
        "base_rate": 0.5,
    }


def test_marks_also_refine_an_embedded_method(site, hot):
    work(site.archive)
    site.index.maintain()
    plain = site.found(study=1, method="prototypes")
    assert site.found(study=1, method="prototypes", relevant=[4, 8, 12]) != plain
    assert (
        site.api.post(
            "/api/v1/search", json={"study": 1, "method": "prototypes", "weights": {"size": 2}}
        ).status_code
        == 422
    )
