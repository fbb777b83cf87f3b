"""Corrections through the API, and the worklist."""

import gzip
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.api.review import Correction
from casekin.api.studies import StudyLookup
from casekin.archive.studies import review, views, worklist
from casekin.archive.studies.responses import last_response
from casekin.archive.studies.volumes import load_volume
from casekin.pipeline import analysis
from casekin.segmentation.corrections import corrected
from casekin_worker.running import run_job
from tests.support import Site, add_case, edited, job_of, on_both_databases, push, real_files, work

PATH = "/studies/1/corrections"


def settled(site, *corrections):
    site.call("post", f"{PATH}/batch", json={"corrections": corrections})
    work(site.archive)
    return site.call("get", "/studies/1")


def at(focus, action, **more):
    return {"action": action, "point_mm": focus["peak_mm"], "exact": True, **more}


def test_the_real_study_is_reviewed_and_every_step_can_be_undone(site, new_archive, tmp_path):
    push(site.archive, real_files())
    work(site.archive)
    found = site.call("get", "/studies/1")["findings"]
    primary, node, *_ = lesions = found["lesions"]

    folder, stored = views.stored_files(site.archive, 1)
    labels = load_volume(folder, stored.volumes["view"]["labels"])
    outlined_ml = (labels.array == FIRST_LESION_LABEL).sum() * labels.grid.voxel_ml
    assert outlined_ml == pytest.approx(primary["volume_ml"])
    cut = folder / "cut.voxels.gz"
    cut.write_bytes(gzip.compress(labels.array.tobytes()[:-1]))
    with pytest.raises(OSError, match="damaged"):
        load_volume(folder, stored.volumes["view"]["labels"] | {"file": cut.name})
    original = site.api.get(f"/api/v1/studies/1/slice?z_mm={primary['peak_mm'][2]}")
    assert np.frombuffer(original.data, np.int16).size >= 512**2
    assert site.api.get("/api/v1/studies/1/slice?z_mm=9000").status_code == 204

    site.api.get("/api/v1/studies/1/preview.png")
    viewed = [event["detail"] for event in site.call("get", "/audit?subject=study 1")]
    assert viewed[:3] == ["get_preview", "get_slice", "get_slice"]

    spot = dict(zip(("x_mm", "y_mm", "z_mm"), primary["peak_mm"], strict=True))
    assert site.api.get("/api/v1/studies/1/suv", query_string=spot).json == primary["suv_max"]

    rim = np.add(primary["peak_mm"], (0, 0, 12)).tolist()
    for point, cause in (
        ([900, 0, 0], "no uptake"),
        (primary["peak_mm"], "in a lesion"),
        (rim, "rim"),
    ):
        refusal = site.api.post(f"/api/v1{PATH}", json={"action": "add", "point_mm": point})
        assert cause in refusal.json["error"]

    # Twice, as from a row that is still showing. Its neighbour is the primary.
    study = settled(site, at(node, "remove"), at(node, "remove"))
    assert [one["peak_mm"] for one in study["findings"]["lesions"]] == [
        one["peak_mm"] for one in lesions if one is not node
    ]
    (step,) = study["history"]
    kept = step["corrections"][0]["lesions_mm"]
    assert (primary["peak_mm"] in kept, node["peak_mm"] in kept) == (True, False)
    assert (step["author"], step["is_pending"], len(step["corrections"])) == (
        "(operator)",
        False,
        2,
    )
    assert site.call("delete", f"{PATH}/{step['id']}")["history"] == []

    study = settled(site, {"action": "remove", "point_mm": [900, 0, 0]})
    (why,) = study["findings"]["unheeded"]
    assert why.endswith("There is no lesion there.")
    site.call("delete", f"{PATH}/{study['history'][0]['id']}")
    work(site.archive)

    doubted = found["candidates"][0]
    assert doubted["suv_max"] == max(one["suv_max"] for one in found["candidates"])
    pending = site.call("post", PATH, json=at(doubted, "confirm"))
    assert pending["history"][0]["is_pending"]
    study = settled(
        site,
        {"action": "finish"},
        at(primary, "primary"),
        at(node, "site", site="left_axilla"),
        at(primary, "threshold", suv=30),
        {"action": "liver", "point_mm": found["references"]["blood_pool"]["centre_mm"]},
    )
    after = {one["suv_max"]: one for one in study["findings"]["lesions"]}
    assert doubted["suv_max"] in after
    assert (study["summary"]["assessment"], study["summary"]["candidates"]) == ("reviewer", 0)
    redrawn = after[primary["suv_max"]]
    assert redrawn["kind"] == "primary"
    assert redrawn["suv_mean"] > 30
    (tmp_path / "out.zip").write_bytes(
        site.api.post("/api/v1/cohort.zip", json={"masks": True}).data
    )
    with closing(new_archive(tmp_path / "other")) as other:
        Site(other).upload("/imports", tmp_path / "out.zip")
        work(other)
        copied = Site(other).study(1)
    assert copied["places"]["lesions"] == study["places"]["lesions"]
    assert (copied["summary"]["assessment"], "(primary)" in copied["report"]) == ("reviewer", True)
    site.call("delete", f"{PATH}/{study['history'][0]['id']}")
    work(site.archive)
    assert site.call("get", "/studies/1")["summary"]["assessment"] == "automatic"
    assert study["report"].startswith("FDG PET-CT. Right")
    assert "Left axilla" in study["report"]
    assert (
        study["findings"]["references"]["liver"]["suv_mean"]
        < found["references"]["liver"]["suv_mean"]
    )


def test_two_lesions_that_were_drawn_as_one_are_split(site):
    push(site.archive, real_files())
    work(site.archive)
    primary = site.call("get", "/studies/1")["findings"]["lesions"][0]
    joined = settled(site, at(primary, "threshold", suv=2.5))["summary"]
    parted = settled(site, at(primary, "split"))["summary"]
    assert parted["lesions"] == joined["lesions"] + 1
    assert parted["tumour_volume_ml"] == pytest.approx(joined["tumour_volume_ml"])
    assert "has one peak" in settled(site, at(primary, "split"))["notes"][-1]


def test_normal_uptake_stays_listed_around_a_lesion_that_is_added_in_it(real):
    (heart,) = (one for one in real.regions.normal if one.source == "heart")
    points = heart.voxels.points_mm()
    apex, hottest = points[points[:, 2].argmin()], points[real.suv.at(points).argmax()]
    added, replaced = (
        real.segmentation.corrected([Correction("add", tuple(point))]) for point in (apex, hottest)
    )
    (rest,) = (one.voxels for one in added.normal if one.source == "heart")
    assert len(added.lesions) == len(replaced.lesions) == len(real.regions.lesions) + 1
    assert rest.at(hottest)[0]
    assert not any(rest.at(one.voxels.points_mm()).any() for one in added.lesions)
    assert "heart" not in {one.source for one in replaced.normal}
    (lesion,) = (one.voxels.points_mm() for one in added.lesions if one.is_chosen)
    assert rest.at(points[cdist(points, lesion).min(axis=1) > 15]).all()
    peak = tuple(lesion[real.suv.at(lesion).argmax()])
    steps = [Correction("add", tuple(apex)), Correction("threshold", peak, exact=True, suv=4)]
    assert not any(one.voxels.at(hottest)[0] for one in real.segmentation.corrected(steps).lesions)


@pytest.mark.parametrize("was_removed", [False, True])
def test_a_lesion_is_added_whole_wherever_it_is_clicked(real, was_removed):
    found = real.segmentation.found.copy()
    primary = max(found.foci, key=lambda one: real.suv.at(one.voxels.points_mm()).max())
    points = primary.voxels.points_mm()
    steps = [Correction("remove", tuple(points[0]))] * was_removed
    if not was_removed:
        found.drop(primary)
    for point in (*points[::20], points.mean(axis=0)):
        after = corrected(found, [*steps, Correction("add", tuple(point))])
        (added,) = (one.voxels for one in after.foci if one.is_chosen)
        assert added.volume_ml == pytest.approx(primary.voxels.volume_ml)


@pytest.mark.parametrize(
    "point", [(-128.9, -44.5, -252.3), (-2.3, -63.3, 78), (-110.2, -53.9, -314.4)]
)
def test_a_faint_spot_is_outlined_where_it_is_clicked(real, point):
    steps = [Correction("add", point), Correction("threshold", point, fraction=0.8)]
    for made in (steps[:1], steps):
        (added,) = (one for one in real.segmentation.corrected(made).lesions if one.is_chosen)
        assert added.voxels.at(np.array(point))[0]


@pytest.mark.parametrize("was_rejected", [False, True])
def test_an_addition_on_a_candidates_rim_means_that_candidate(real, was_rejected):
    rim, peak = (30.5, -39.8, -16.8), real.case.candidates[0].peak_mm
    steps = [Correction("remove", peak, exact=True)] * was_rejected + [Correction("add", rim)]
    (added,) = (one.voxels for one in real.segmentation.corrected(steps).lesions if one.is_chosen)
    assert added.volume_ml == pytest.approx(real.case.candidates[0].volume_ml)


def test_a_review_covers_only_what_the_reviewer_saw(real):
    lesions, candidates = (
        tuple(one.peak_mm for one in foci) for foci in (real.case.lesions, real.case.candidates)
    )

    def after(seen, doubted):
        found = real.segmentation.corrected(
            [Correction("finish", lesions_mm=seen, candidates_mm=doubted)]
        )
        return found.assessment, len(found.lesions), len(found.candidates)

    assert after(lesions, candidates) == ("reviewer", len(lesions), 0)
    assert after(lesions, ()) == ("automatic", len(lesions), len(candidates))
    assert after(lesions[1:], candidates) == ("automatic", len(lesions), 0)
    assert after(lesions[1:], candidates + lesions[:1]) == ("reviewer", len(lesions) - 1, 0)
    lost = real.case.normal_uptake[-1].peak_mm
    assert after((*lesions, lost), candidates) == ("reviewer", len(lesions) + 1, 0)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_worklist_finds_and_sorts(site, tmp_path):
    unicode = {"SpecificCharacterSet": "ISO_IR 192"}
    add_case(site.archive, "RUL", "A", PatientName="MÜLLER^JÖRG", StudyDate="20230301", **unicode)
    add_case(site.archive, "LLL", "B", PatientName="Strauß^Łucja", StudyDate="20210301", **unicode)
    add_case(site.archive, "RUL", "C", tracer="PSMA", PatientName="Muller", StudyDate="20220301")
    (tmp_path / "records.csv").write_text("patient_id,weeks\nA,10\nB,9\n")
    assert site.upload("/records", tmp_path / "records.csv").status_code < 300

    def found(**asked):
        return [one.id for one in worklist.look_up(site.archive, StudyLookup(**asked))[0]]

    assert found(words="Müller") == found(words="muller") == [3, 1]
    assert found(words="jorg müller") == [1]
    assert found(words="STRAUSS, lucja") == [2]
    assert found(sort="date") == [2, 3, 1]
    assert found(sort="date", descending=True, offset=1, limit=1) == [3]
    assert found(date_from="2022-01-01", date_to="2022-12-31") == [3]
    assert found(site="left_lung") == [2]
    assert found(tracer="psma") == [3]
    assert found(sort="weeks") == [2, 1, 3]
    assert found(where=["weeks>9"]) == [1]
    assert found(review="not_assessed") == []
    reader = site.as_role("reader")
    for hidden in ({"date_from": "2022-01-01"}, {"sort": "weeks"}, {"where": ["weeks>9"]}):
        assert reader.post("/api/v1/studies/lookup", json=hidden).status_code == 403


def test_a_review_and_a_response_stand_until_what_was_analysed_changes(site, phantoms, tmp_path):
    def again(image):
        image.SeriesInstanceUID, image.SOPInstanceUID = "1.2.4", f"1.2.4.{image.InstanceNumber}"
        image.RescaleSlope *= 0.75

    def standing(**entries):
        review.correct(
            site.archive, later, [Correction("response", earlier=1, response="stable")], "ann"
        )
        site.call("patch", "/studies/1/entries", json=entries)
        run_job(site.archive, job_of(site.archive, 1))
        return site.study(1)["summary"]["assessment"], stands(site, 1, later)

    push(site.archive, phantoms[0])
    work(site.archive)
    first = settled(site, {"action": "finish"})
    later = add_case(site.archive, "RUL", first["patient_id"], StudyDate="20260101")
    pet = [file for file in phantoms[0] if file.parent.name == "pet"]
    push(site.archive, edited(pet, tmp_path / "second", again))
    push(site.archive, edited(pet, tmp_path, lambda image: setattr(image, "PatientName", "New")))
    (uid,) = (one["series_uid"] for one in first["series"] if one["modality"] == "PT")
    assert standing(pet_series=uid) == ("reviewer", True)
    assert standing(weight_kg=120) == ("reviewer", False)
    assert standing(pet_series="1.2.4") == ("automatic", False)


def test_a_finish_waits_for_an_undo_that_it_would_reverse(site, phantoms):
    push(site.archive, phantoms[0])
    work(site.archive)
    path, lesion = "/studies/1/corrections", site.study(1)["findings"]["lesions"][0]
    site.call("post", path, json=at(lesion, "confirm"))
    work(site.archive)
    site.call("delete", f"{path}/1")
    stale = f"/api/v1{path}?seen={site.call('get', '/studies/1')['revision']}"
    for _ in ("while it waits", "once it is analysed"):
        assert "has changed" in site.api.post(stale, json={"action": "finish"}).json["error"]
        work(site.archive)


@on_both_databases
def test_a_response_rests_on_the_lesions_and_the_uptake_that_were_compared(site, phantoms):
    push(site.archive, phantoms[0])
    work(site.archive)
    seen = site.call("get", "/studies/1")
    ids = {"IssuerOfPatientID": seen["issuer"], "StudyDate": "19990101"}
    said = {"action": "response", "response": "stable"}
    said["earlier"] = add_case(site.archive, "RUL", seen["patient_id"], **ids)
    earlier = said["earlier"]

    def confirm(basis):
        return site.api.post(f"/api/v1{PATH}?basis={basis}", json=said)

    def compared():
        return site.call("get", f"/studies/1/since/{earlier}")

    first = compared()["basis"]
    assert confirm(first).status_code == 202
    settled(site, at(seen["findings"]["lesions"][0], "pair", earlier=earlier))
    assert [compared()[key] for key in ("confirmed", "lapsed")] == [None, "stable"]
    assert "have changed" in confirm(first).json["error"]
    assert confirm(paired := compared()["basis"]).status_code == 202
    doubted, lesion = (seen["findings"][kind][0] for kind in ("normal_uptake", "lesions"))
    settled(site, at(doubted, "remove"))
    assert stands(site, earlier, 1)
    rejecting = [at(doubted, "confirm"), at(doubted, "remove")]  # The lesions stay as they are.
    for step in (rejecting, [at(lesion, "remove")]):
        made = settled(site, *step)["corrections"]
        assert not stands(site, earlier, 1)
        site.call("delete", f"{PATH}/{max(map(int, made))}")
        work(site.archive)
    assert compared()["confirmed"] == "stable"
    site.call("patch", "/studies/1/entries", json={"weight_kg": 90.0})
    work(site.archive)
    assert "have changed" in confirm(paired).json["error"]


def test_a_response_outlives_a_release_that_finds_other_lesions(site, phantoms, monkeypatch):
    push(site.archive, phantoms[0])
    work(site.archive)
    first = site.study(1)
    later = add_case(site.archive, "RUL", first["patient_id"], StudyDate="20260101")
    said = Correction("response", earlier=1, response="stable")
    review.correct(site.archive, later, [said], "ann")
    measure = analysis.measure_case
    monkeypatch.setattr(analysis, "measure_case", lambda *of: replace(measure(*of), lesions=[]))
    review.reprocess(site.archive, 1)
    run_job(site.archive, job_of(site.archive, 1))
    assert first["summary"]["lesions"] > site.study(1)["summary"]["lesions"]
    assert stands(site, 1, later)
    for weight_kg, still in ((120, False), (None, True)):
        review.enter(site.archive, 1, {"weight_kg": weight_kg})
        run_job(site.archive, job_of(site.archive, 1))
        assert stands(site, 1, later) == still


def stands(site, earlier, later):
    with site.archive.reading() as db:
        return last_response(db, earlier, later)[1]


def test_a_removal_outlasts_the_undo_of_a_redraw(site, phantoms):
    push(site.archive, phantoms[0])
    work(site.archive)
    largest, *others = site.study(1)["findings"]["lesions"]
    (redraw,) = settled(site, at(largest, "threshold", fraction=0.6))["history"]
    settled(site, at(largest, "remove"))
    site.call("delete", f"{PATH}/{redraw['id']}")
    work(site.archive)
    assert site.study(1)["findings"]["lesions"] == others
