from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from casekin.archive.collections import teaching
from casekin.archive.jobs import queueing
from casekin.outlines.conforming import conformed
from casekin.outlines.procrustes import as_pairs
from casekin.phantoms.spines import PARTS, invented_vertebrae, radiograph
from casekin.roles import Role
from tests.support import add_case, as_text, header, on_both_databases, unpacked, work

CATALOGUE = conformed(invented_vertebrae(60)).catalogue


@pytest.fixture
def owner(site, tmp_path):
    client = site.as_role(Role.REVIEWER, "owner")
    (tmp_path / "spines.csv").write_text(as_text(CATALOGUE))
    assert (
        site.upload("/collections/spines/import", tmp_path / "spines.csv", client=client).json[
            "added"
        ]
        == 300
    )
    work(site.archive)
    site.call("patch", "/collections/spines", client, json={"parts": PARTS})
    return client


def search(site, **request):
    return site.call("post", "/collections/spines/search", json=request)


def ids(result):
    return [match["id"] for match in result["matches"]]


@pytest.mark.parametrize(
    "options_",
    [{}, {"distance": "procrustes"}, {"part": "front wall"}, {"part": "12-24", "in_place": True}],
)
def test_results_lie_over_the_query_with_shares_and_base_rates(site, owner, options_):
    result = search(site, outline="1-L1", k=50, **options_)
    weights = np.array(result["part"] or [1] * 48)[:, None]
    for match in result["matches"]:
        gaps = ((np.array(match["points"]) - result["query"]["points"]) * weights) ** 2
        assert match["shares"] == pytest.approx(gaps.sum(axis=1) / gaps.sum(), abs=2e-3)
        assert match["fields"]["subject_id"] != "PHANTOM-1"
    assert {share["base_rate"] for share in result["labels"] if share["field"] == "level"} == {0.2}


def test_a_flipped_upload_gives_the_same_neighbours(site, owner):
    flipped = search(site, points=as_pairs(CATALOGUE.points[0].conj()), subject="PHANTOM-1")
    assert flipped["mirrored"]
    assert ids(flipped) == ids(search(site, outline="1-L1"))


def test_filters_ranges_and_browsing(site, owner):
    everything = search(site, outline="1-L1", k=300)["matches"]
    wanted = [
        m["id"]
        for m in everything
        if m["fields"]["level"] == "L5" and int(m["fields"]["label"]) >= 2
    ]
    assert ids(search(site, outline="1-L1", k=5, where=["level=l5", "label>=2"])) == wanted[:5]
    assert len(ids(search(site, outline="1-L1", k=300, radius=everything[20]["distance"]))) == 21
    assert (
        len(
            site.call("post", "/collections/spines/browse", json={"start": "1-L1", "end": "2-L5"})[
                "outlines"
            ]
        )
        == 9
    )
    assert len(site.call("get", "/collections/spines/map")["places"]) == 300


@pytest.mark.parametrize("walk", [{"mode": 1}, {"start": "1-L5", "end": "2-L5"}])
def test_a_walk_keeps_to_its_filter(site, owner, walk):
    found = site.call("post", "/collections/spines/browse", json=walk | {"where": ["level=L5"]})
    assert [outline["fields"]["level"] for outline in found["outlines"]] == ["L5"] * 9


def test_outlines_at_another_angle_do_not_turn_the_mean(site, owner, tmp_path):
    before = site.call("get", "/collections/spines/map")["mean"]
    names = [f"turned {name}" for name in CATALOGUE.names]
    turned = replace(CATALOGUE, names=names, points=CATALOGUE.points * 1j, fields={})
    (tmp_path / "turned.csv").write_text(as_text(turned))
    site.upload("/collections/spines/import", tmp_path / "turned.csv")
    work(site.archive)
    assert site.call("get", "/collections")[0]["mean_version"] == 2
    assert np.allclose(site.call("get", "/collections/spines/map")["mean"], before, atol=1e-3)


def test_marks_on_an_outline_fitted_to_a_study_go_with_that_study(site, owner):
    def judgements():
        work(site.archive)
        return site.call("get", "/profiles?collection=spines")[0]["judgements"]

    study = add_case(site.archive, "RUL")
    query = {"points": as_pairs(CATALOGUE.points[0]), "image": f"study-{study}-1"}
    marks = {"marks": {"2-L1": True, "3-L1": False}}
    site.call("post", "/collections/spines/judgements", owner, json=query | marks)
    assert sum(judgements().values()) == 2
    assert {task.error for task in queueing.recent_tasks(site.archive)} <= {None}
    site.call("delete", f"/studies/{study}")
    assert judgements() == {}


@on_both_databases
def test_an_import_is_whole_or_nothing_and_never_overwrites_unasked(site, owner, tmp_path):
    text = as_text(CATALOGUE)
    (tmp_path / "mixed.csv").write_text(text.replace("\n1-L1,", "\nnew,"))
    assert (
        'option "replace"'
        in site.upload("/collections/spines/import", tmp_path / "mixed.csv").json["error"]
    )
    assert site.call("get", "/collections")[0]["size"] == 300
    assert (
        site.upload("/collections/spines/import?replace=true", tmp_path / "mixed.csv").json[
            "replaced"
        ]
        == 299
    )
    (tmp_path / "fields.csv").write_text("shape_id,note\nnew,checked\nabsent,x\n")
    assert (
        site.upload("/collections/spines/import", tmp_path / "fields.csv").json["unmatched_fields"]
        == 1
    )
    nearest = search(site, outline="1-L1", include_subject=True)["matches"][0]
    assert (nearest["id"], nearest["fields"]["note"], nearest["distance"]) == ("new", "checked", 0)
    work(site.archive)
    assert search(site, outline="new")["mean_version"] == 2


def test_the_owner_chooses_who_sees_a_collection(site, owner):
    clients = [site.as_role(Role.READER), site.as_role(Role.REVIEWER)]

    def statuses(**sharing):
        site.call("patch", "/collections/spines", owner, json=sharing)
        return [client.get("/api/v1/collections/spines/export").status_code for client in clients]

    assert statuses() == [404, 404]
    assert statuses(audience="reviewers") == [404, 200]
    assert statuses(audience="owner", shared_with=["token:reader"]) == [200, 404]
    assert clients[0].delete("/api/v1/collections/spines").status_code == 403


@pytest.mark.parametrize("part", [None, "0-40"])
def test_marks_and_a_profile_find_the_grade(site, owner, part):
    grades = CATALOGUE.fields["label"]

    def hits(name, **request):
        return {
            match: grades[match] == grades[name]
            for match in ids(search(site, outline=name, part=part, **request))
        }

    before, after = [], []
    for name in CATALOGUE.names[:40]:
        marks = hits(name, k=20)
        site.call(
            "post",
            "/collections/spines/judgements",
            json={"outline": name, "part": part, "marks": marks},
        )
        sides = {
            "relevant": [m for m in marks if marks[m]],
            "not_relevant": [m for m in marks if not marks[m]],
        }
        before += [*hits(name, k=30).values()][20:]
        after += [hit for match, hit in hits(name, k=30, **sides).items() if match not in marks][
            :10
        ]
    assert np.mean(after) > np.mean(before) + 0.05
    work(site.archive)
    default, learned = (
        np.mean([[*hits(n, profile=p).values()] for n in CATALOGUE.names[-40:]])
        for p in ("default", "general")
    )
    assert learned > default
    heat = site.call("get", "/profiles/weights?collection=spines&profile=general")["heat"][
        "part" if part else "whole"
    ]
    assert 10 <= np.argmax(heat) <= 26


def test_a_reader_never_learns_the_subjects_of_a_shared_collection(site, owner):
    site.call("patch", "/collections/spines", owner, json={"audience": "everyone"})
    reader, path = site.as_role(Role.READER), "/api/v1/collections/spines"
    for client, is_shown in ((owner, True), (reader, False)):
        answers = [
            client.post(f"{path}/search", json={"outline": "1-L1"}),
            client.post(f"{path}/browse", json={}),
            client.get(f"{path}/export"),
        ]
        assert [(a.status_code, "PHANTOM" in a.text) for a in answers] == [(200, is_shown)] * 3
    for route, asked in (("search", {"outline": "1-L1"}), ("browse", {})):
        asked["where"] = ["Subject ID=PHANTOM-1"]
        assert reader.post(f"{path}/{route}", json=asked).status_code == 403


def test_an_outline_is_fitted_searched_and_added(site, owner, tmp_path):
    truth = 2 * (CATALOGUE.points[0] - CATALOGUE.points[0].mean()) + 96 + 96j
    Image.fromarray(
        (40 * radiograph([truth], 192, np.random.default_rng(0)) + 90).clip(0, 255).astype(np.uint8)
    ).save(tmp_path / "film.jpg")
    image = site.upload("/images", tmp_path / "film.jpg").json["image"]
    fitted = site.finish(
        site.call(
            "post", "/collections/spines/fit", json={"image": image, "box": [56, 62, 140, 132]}
        )
    )["result"]
    assert np.abs(np.array(fitted["points"]) - as_pairs(truth)).mean() < 2.5
    site.call(
        "post", "/collections/spines/outlines", json={"id": "film", "points": fitted["outline"]}
    )
    assert ids(search(site, points=fitted["outline"]))[0] == "film"


def test_real_echocardiograms_teach_a_template_until_their_patient_is_erased(site, tmp_path):
    def fit():
        image = site.upload("/images", images[-1]).json["image"]
        asked = {"image": image, "box": [85, 40, 150, 150]}
        return site.finish(site.call("post", "/collections/hearts/fit", json=asked))["result"]

    folder = unpacked("shapes/images_camus")
    images = sorted(folder.glob("*.png"))
    site.upload("/collections/hearts /import?resample=48", folder / "outlines.csv")
    assert fit()["inside"] is not None
    scan = header("1.2", "PAT-X")
    scan.set_pixel_data(np.asarray(Image.open(images[9]).convert("L")), "MONOCHROME2", 8)
    scan.save_as(named := tmp_path / f"{images[9].stem}.dcm", enforce_file_format=True)
    taught = site.upload(
        "/collections/hearts/teach", *images[:9], named, folder / "outlines.csv"
    ).json
    assert (taught["examples"], taught["passed_over"]) == (10, ["outlines.csv"])
    assert "learned from 10" in site.finish({"id": taught["task"]})["result"]["outcome"]
    assert fit()["inside"] is None

    (tmp_path / "again.csv").write_bytes(site.api.get("/api/v1/collections/hearts/export").data)
    assert (
        site.upload("/collections/hearts/import?replace=true", tmp_path / "again.csv").json[
            "replaced"
        ]
        == 100
    )
    assert len(teaching.stored_examples(site.archive, 1)) == 10

    site.call("post", "/erasures", json={"patient_id": "PAT-X"})
    assert teaching.stored_appearance(site.archive, 1) is None
    site.call("delete", f"/collections/hearts/outlines?id={images[0].stem}")
    assert len(teaching.stored_examples(site.archive, 1)) == 8
    assert site.call("get", "/collections")[0]["size"] == 99
    refusal = site.api.patch("/api/v1/collections/hearts", json={"shared_with": ["nobdy"]})
    assert "nobdy" in refusal.json["error"]


def test_heights_are_in_millimetres_where_the_image_has_a_scale(site, owner, tmp_path):
    scan = header("1.2", PixelSpacing=[0.5, 0.5])
    scan.set_pixel_data(np.zeros((16, 16), np.uint8), "MONOCHROME2", 8)
    scan.save_as(tmp_path / "film", enforce_file_format=True)
    corners = [0, 60 + 10j, 60 + 30j, 40j, 0]  # A wedge, from the top of its back.
    points = np.concatenate(
        [np.linspace(*corners[i : i + 2], 12, endpoint=False) for i in range(4)]
    )
    asked = {
        "points": as_pairs(points),
        "image": site.upload("/images", tmp_path / "film").json["image"],
    }
    assert site.call("post", "/collections/spines/heights", json=asked) == pytest.approx(
        {
            "front": 10,
            "middle": 15,
            "back": 20,
            "in_mm": True,
            "front_ratio": 0.5,
            "middle_ratio": 0.75,
        }
    )
