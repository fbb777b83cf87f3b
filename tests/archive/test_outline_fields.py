"""Whose an outline is, and what its fields show."""

import csv
import json

import numpy as np
import pytest

from casekin.archive.collections.collections import load_collection
from casekin.archive.maintenance import erasure
from casekin.archive.maintenance.backup import back_up
from casekin.archive.maintenance.restoration import restore
from casekin.archive.profiles import judgements
from casekin.feedback.domains import Labelling
from casekin.roles import Role
from tests.support import add_case, header, holders_of, on_both_databases, send, work

ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)


def ellipse(seed):
    noise = np.random.default_rng(seed).normal(size=(12, 2))
    return (50 + np.c_[20 * np.cos(ANGLES), 10 * np.sin(ANGLES)] + noise).round(2).tolist()


@pytest.fixture
def put(site, tmp_path):
    def imported(headings, rows, query="", seed=0):
        with (path := tmp_path / "outlines.csv").open("w", newline="") as file:
            csv.writer(file).writerow(["shape_id", *headings, "x", "y"])
            for i, row in enumerate(rows):
                csv.writer(file).writerows([f"s{i}", *row, *xy] for xy in ellipse(seed + i))
        answer = site.upload(f"/collections/c/import?{query}", path)
        assert answer.status_code == 200, answer.text
        work(site.archive)

    return imported


def fields(site, client=None):
    gallery = site.call("post", "/collections/c/browse", client, json={})
    return {outline["id"]: outline["fields"] for outline in gallery["outlines"]}


def test_identifiers_are_hidden_and_erased_however_they_are_headed(site, put):
    add_case(site.archive, "RUL", "MRN1")
    personal = ["PatientBirthDate", "Patient's Name", "Pt DOB", "StudyInstanceUID", "Address"]
    rows = [[f"MRN{i}", "mild", *["secret"] * len(personal)] for i in range(4)]
    put(["Patient MRN", "grade", *personal], rows, "audience=everyone")
    for heading in ("Patient MRN", *personal):
        refusal = site.api.patch("/api/v1/collections/c", json={"shared_fields": [heading]})
        assert "may identify" in refusal.json["error"]
    site.call("post", "/erasures", json={"patient_id": "MRN1"})
    assert sorted(fields(site)) == ["s0", "s2", "s3"]


def test_a_replaced_outline_keeps_no_blanked_field_and_nothing_of_another_patient(site, put):
    put(["subject_id", "label", "note"], [[f"A{i}", "3", f"myeloma-{i}"] for i in range(4)])
    put(["subject_id", "label"], [["A0", "3"], ["A1", ""], ["A2-corrected", "3"]], "replace=true")
    for query, item in ("s0", "s1"), ("s1", "s0"), ("s2", "s3"):
        site.call(
            "post", "/collections/c/judgements", json={"outline": query, "marks": {item: True}}
        )
    put(["subject_id"], [["B"]], "replace=true", seed=50)
    assert [mark["item"] for mark in site.call("get", "/judgements?collection=c")] == ["s3"]
    assert fields(site) == {
        "s0": {"subject_id": "B"},
        "s1": {"subject_id": "A1", "note": "myeloma-1"},
        "s2": {"subject_id": "A2-corrected", "label": "3", "note": "myeloma-2"},
        "s3": {"subject_id": "A3", "label": "3", "note": "myeloma-3"},
    }
    assert holders_of(site.archive, "myeloma-0") == []


@pytest.mark.parametrize("path", ["", "/outlines?id=s0"])
def test_a_deleted_outline_leaves_nothing_on_disk(site, put, path):
    put(["note"], [[f"myeloma-{i}"] for i in range(4)])
    site.call("delete", f"/collections/c{path}")
    work(site.archive)
    assert holders_of(site.archive, "myeloma-0") == []


def test_two_files_must_agree_on_an_id(site, put, tmp_path):
    put(["grade"], [["mild"]])
    for mrn in "AB":
        (tmp_path / f"{mrn}.csv").write_text(f"shape_id,mrn\ns0,{mrn}\n")
    answer = site.upload("/collections/c/import", tmp_path / "A.csv", tmp_path / "B.csv")
    assert "different values of mrn" in answer.json["error"]


def test_a_fitted_outline_is_not_matched_with_its_own_patient(site, put, tmp_path):
    put(["subject_id"], [[f"P{i}"] for i in range(4)], "audience=everyone")
    film = header("1.2", "P1")
    film.set_pixel_data(np.zeros((100, 100), np.uint8), "MONOCHROME2", 8)
    film.save_as(tmp_path / "film.dcm", enforce_file_format=True)
    image = site.upload("/images", tmp_path / "film.dcm").json["image"]
    for seed, name in enumerate(["L1", "L2"], 9):
        outline = {"id": name, "points": ellipse(seed), "image": image}
        site.call("post", "/collections/c/outlines", json=outline)

    def found(client=None, **query):
        matches = site.call("post", "/collections/c/search", client, json=query)["matches"]
        return sorted(match["id"] for match in matches)

    assert found(outline="L1") == found(points=ellipse(7), image=image) == ["s0", "s2", "s3"]
    # Or a reader could tell whose an outline is, from a file that they made.
    assert "s1" in found(site.as_role(Role.READER), points=ellipse(7), image=image)


def add_fitted(site, study, seed):
    image = site.call("get", f"/studies/{study}/images")[0]
    outline = {"id": "L1", "points": ellipse(seed), "image": image, "replace": True}
    site.call("post", "/collections/c/outlines", json=outline)


@pytest.mark.parametrize(
    ("number", "left_out"), [(0, "s1"), (5, "s2")], ids=["resent", "set aside"]
)
def test_a_fitted_outline_is_whose_its_image_is(site, put, number, left_out):
    put(["subject_id"], [[f"P{i}"] for i in range(4)])
    send(site.archive, "1.2", "P2")
    add_fitted(site, 1, seed=9)
    send(site.archive, "1.2", "P1", number=number)
    site.call("put", "/studies/1/patient", json={"patient_id": "P1"})
    matches = site.call("post", "/collections/c/search", json={"outline": "L1"})["matches"]
    assert {"s0", "s1", "s2", "s3"} - {match["id"] for match in matches} == {left_out}


def test_an_outline_keeps_its_judgements_until_it_is_fitted_to_another_patient(site, put):
    put(["subject_id"], [[f"P{i}"] for i in range(4)])
    for number, patient in enumerate(["A", "a", "B"]):
        send(site.archive, f"1.{number}", patient)
    coded = {"id": "L1", "points": ellipse(9), "fields": {"subject_id": "case-1"}, "replace": True}
    site.call("post", "/collections/c/outlines", json=coded)
    site.call("post", "/collections/c/judgements", json={"outline": "s0", "marks": {"L1": True}})
    for study, count in (1, 1), (2, 1), (3, 0):
        add_fitted(site, study, seed=10 + study)
        assert len(site.call("get", "/judgements?collection=c")) == count


def test_an_images_id_is_compared_with_hospital_ids_and_not_with_codes(site, put):
    put(["subject_id"], [[f"P{i}"] for i in range(4)])
    send(site.archive, "1.2", "B")
    outline = {"id": "L1", "points": ellipse(9), "replace": True}
    site.call("post", "/collections/c/outlines", json=outline | {"fields": {"mrn": "A"}})
    judged = {"outline": "s0", "marks": {"L1": True}}
    site.call("post", "/collections/c/judgements", json=judged)
    add_fitted(site, 1, seed=10)
    assert site.call("get", "/judgements?collection=c") == []
    site.call("post", "/collections/c/judgements", json=judged)
    image = site.call("get", "/studies/1/images")[0]
    coded = outline | {"image": image, "fields": {"subject_id": "case"}}
    site.call("post", "/collections/c/outlines", json=coded)
    assert len(site.call("get", "/judgements?collection=c")) == 1


def test_a_researchers_code_does_not_displace_a_hospital_id(site, put, tmp_path):
    put(["patient_id", "Hospital #"], [[f"H{i}"] * 2 for i in range(4)], "audience=everyone")
    (file := tmp_path / "meta.csv").write_text("shape_id,subject_id,label\ns1,S1,1")
    site.upload("/collections/c/import", file)
    assert fields(site, site.as_role(Role.READER))["s1"] == {"label": "1"}
    assert site.call("post", "/erasures", json={"patient_id": "H1"})["outlines"] == 1


def test_a_saved_outlines_fields_are_named_as_an_imports_are(site, put):
    put(["Level"], [["L1"]] * 4)
    outline = {"id": "new", "points": ellipse(9), "fields": {"Level": "L1"}}
    site.call("post", "/collections/c/outlines", json=outline)
    assert site.call("post", "/collections/c/browse", json={"where": ["Level=L1"]})["total"] == 5


def test_an_outline_without_a_grade_is_no_negative(site, put):
    put(["label"], [["0"], ["2"], [""], ["?"]])
    labelling = Labelling.of(load_collection(site.archive, 1).catalogue, ["label>0"])
    assert labelling.known.tolist() == [True, True, False, False]


def test_an_id_under_another_heading_is_not_taken_for_a_correction(site, put, tmp_path):
    put(["MRN"], [[f"H{i}"] for i in range(4)])
    for heading, seed in ("Patient ID", 0), ("subject_id", 9):
        with pytest.raises(AssertionError, match="422"):
            put([heading], [["H9"]], "replace=true", seed)
    assert fields(site)["s0"] == {"mrn": "H0"}
    asked = {"points": ellipse(1), "subject": "S1", "other_ids": ["H1"]}
    found = site.call("post", "/collections/c/search", json=asked)["matches"]
    assert sorted(one["id"] for one in found) == ["s0", "s2", "s3"]


def test_the_same_freehand_points_again_replace_nothing(site, put):
    put(["subject_id", "label"], [[f"S{i}", "3"] for i in range(4)], "resample=30")
    put(["subject_id"], [["S9"]], "replace=true")
    assert fields(site)["s0"] == {"subject_id": "S9", "label": "3"}


def test_outlines_are_one_subjects_through_any_chain_of_ids(site, put):
    put(["subject_id", "mrn"], [["V1", "H"], ["V2", "H"], ["V2", ""], ["V3", "K"]])
    catalogue = load_collection(site.archive, 1).catalogue
    assert catalogue.subjects.tolist() == [0, 0, 0, 3]
    assert catalogue.of_same_patient(2).tolist() == [True, True, True, False]


def test_another_files_specimen_does_not_replace_one_with_its_number(site, tmp_path):
    def imported(image):
        points = "0 0\n4 0\n5 3\n1 4\n"
        (file := tmp_path / "one.tps").write_text(f"LM=4\n{points}IMAGE={image}\nID=0\n")
        return site.upload("/collections/c/import?replace=true", file).json

    assert "error" not in imported("a.jpg")
    assert "an id of its own" in imported("b.jpg")["error"]


def test_an_old_file_brings_back_no_outline_of_the_erased(site, tmp_path):
    (file := tmp_path / "old.csv").write_text(
        "shape_id,patient_id,x,y\n" + "".join(f"a,P7,{xy}\n" for xy in ("0,0", "4,0", "5,3", "1,4"))
    )
    site.upload("/collections/c/import", file)
    site.call("post", "/erasures", json={"patient_id": "P7"})
    assert "was erased" in site.upload("/collections/c/import", file).json["error"]
    assert site.upload("/collections/c/import?erased_too=true", file).json["added"] == 1


def test_a_fitted_outline_that_is_touched_up_stays_its_patients(site, put):
    put([], [[] for _ in range(4)])
    send(site.archive, "1.2", "P")
    image = site.call("get", "/studies/1/images")[0]
    fitted = {"id": "s0", "points": ellipse(9), "image": image, "replace": True}
    site.call("post", "/collections/c/outlines", json=fitted)
    put([], [[], []], "replace=true", seed=20)
    stored = load_collection(site.archive, 1).catalogue
    for seed, name in enumerate(["s0", "s1"], 20):
        assert stored.points[stored.row_of(name)].imag.tolist() == [y for _, y in ellipse(seed)]
    site.call("delete", "/studies/1")
    assert sorted(fields(site)) == ["s1", "s2", "s3"]


def test_a_reader_cannot_search_as_a_studys_image(site, put):
    put([], [[] for _ in range(4)], "audience=everyone")
    send(site.archive, "1.2", "P")
    query = {"points": ellipse(9), "image": site.call("get", "/studies/1/images")[0]}
    assert (
        site.as_role(Role.READER).post("/api/v1/collections/c/search", json=query).status_code
        == 403
    )


def test_teaching_again_forgets_the_labels_that_were_corrected(site, put):
    for broken in range(6), range(6, 12):
        put(["label"], [[int(i in broken)] for i in range(30)], "replace=true")
        taught = {"collection": "c", "profile": "f", "labels": ["label"]}
        site.finish(site.call("post", "/profiles/labels", json=taught))
    marks = judgements.of_profile(site.archive, 1)
    assert {json.loads(one.query)["outline"] for one in marks} == {f"s{i}" for i in broken}


def test_a_patients_outline_is_not_replaced_by_one_that_may_be_anothers(site, put, tmp_path):
    put([], [[] for _ in range(4)])
    send(site.archive, "1.2", "P")
    add_fitted(site, 1, seed=9)
    outline = {"id": "L1", "points": ellipse(10), "fields": {"subject_id": "B"}, "replace": True}
    assert (
        "another heading"
        in site.api.post("/api/v1/collections/c/outlines", json=outline).json["error"]
    )


def test_a_code_alone_keeps_no_hospital_id_and_another_accession_inherits_nothing(site, put):
    put(["subject_id", "mrn", "accession", "note"], [["c0", "P", "", "x"], ["", "", "A1", "x"]])
    coded = {"id": "s0", "points": ellipse(9), "fields": {"subject_id": "c0"}, "replace": True}
    assert "would lose" in site.api.post("/api/v1/collections/c/outlines", json=coded).json["error"]
    put(["subject_id", "accession"], [["c0", ""], ["", "A2"]], "replace=true", seed=5)
    assert fields(site) == {
        "s0": {"subject_id": "c0", "mrn": "P", "note": "x"},
        "s1": {"accession": "A2"},
    }


def test_an_identifier_under_a_groups_heading_is_still_one(site, put, tmp_path):
    put([], [[], []], "audience=everyone")
    (file := tmp_path / "more.csv").write_text("shape_id,Demographics,\n,MRN,Sex\ns0,P,F\ns1,Q,M\n")
    site.upload("/collections/c/import", file)
    assert fields(site)["s0"] == {"mrn": "P", "demographics_sex": "F"}


@pytest.mark.parametrize("row", [["case", "B", ""], ["", "", "123"]])
def test_a_code_or_an_accession_does_not_settle_whose_an_outline_is(site, put, row):
    headings = ["subject_id", "patient_id", "accession"]
    put(headings, [["case", "A", "00123"]])
    with pytest.raises(AssertionError, match="another id"):
        put(headings, [row], "replace=true", seed=5)


@pytest.mark.parametrize("cell", ["", "unknown"])
def test_new_points_beside_an_emptied_id_are_refused(put, cell):
    put(["patient_id"], [["P"]])
    with pytest.raises(AssertionError, match="would lose"):
        put(["patient_id"], [[cell]], "replace=true", seed=5)


@pytest.mark.parametrize("heading", ["hospital_id", "Hospital No."])
def test_a_centre_is_no_patient_and_an_unclear_heading_is_named(site, put, tmp_path, heading):
    put(["subject_id"], [[f"P{i}"] for i in range(3)])
    (file := tmp_path / "centres.csv").write_text(f"shape_id,{heading}\ns0,1\ns1,1\ns2,1")
    assert "Head that column centre" in site.upload("/collections/c/import", file).json["error"]
    (file := tmp_path / "fields.csv").write_text("shape_id,patient_id_checked\ns0,yes\n")
    (remark,) = site.upload("/collections/c/import", file).json["remarks"]
    assert "not taken for a patient's id" in remark


def test_a_centre_is_no_patient_when_its_subjects_come_later(site, put, tmp_path):
    put(["grade"], [["mild"]] * 3)
    (file := tmp_path / "centres.csv").write_text("shape_id,hospital_id\ns0,1\ns1,1\ns2,1")
    assert "head it centre" in site.upload("/collections/c/import", file).json["remarks"][0]
    (file := tmp_path / "subjects.csv").write_text("shape_id,subject_id\ns0,a\ns1,b\ns2,c")
    assert "share a hospital_id" in site.upload("/collections/c/import", file).json["error"]
    file.write_text("shape_id,subject_id,hospital_id\ns0,a,\ns1,b,\ns2,c,")
    site.upload("/collections/c/import?replace=true", file)
    assert fields(site)["s0"] == {"grade": "mild", "subject_id": "a"}


def test_an_erasure_keeps_anothers_id_beside_a_corrected_accession(site, put, tmp_path):
    add_case(site.archive, "RUL", "007", AccessionNumber="A1")
    put(["mrn", "accession"], [["B", "A1"], ["7", "X2"]])
    (file := tmp_path / "fields.csv").write_text("shape_id,accession\ns0,X1\n")
    site.upload("/collections/c/import?replace=true", file)
    erased = site.call("post", "/erasures", json={"patient_id": "007"})
    assert 'one like it, or another number of these scans, under mrn in "c"' in erased["text"]
    assert fields(site)["s0"] == {"mrn": "B", "accession": "X1"}


def test_a_name_that_may_be_a_patients_is_remarked_on(site, tmp_path):
    rows = "".join(f"Doe,M1,{x},{y}\n" for x, y in ellipse(0))
    (file := tmp_path / "named.csv").write_text(f"Name,MRN,x,y\n{rows}")
    assert "add a shape_id" in site.upload("/collections/c/import", file).json["remarks"][0]


def test_a_reader_sees_the_label_and_only_the_fields_that_the_owner_lists(site, put):
    put(["label", "Level", "Ref"], [["1", "L1", "Smith"]] * 4, "audience=everyone")
    reader, path = site.as_role(Role.READER), "/api/v1/collections/c"

    def seen():
        answers = (
            reader.get(f"{path}/export"),
            reader.get(f"{path}/export?format=tps"),
            reader.post(f"{path}/browse", json={}),
            reader.post(f"{path}/search", json={"outline": "s0"}),
        )
        assert not any("Smith" in one.text for one in answers)
        assert reader.post(f"{path}/browse", json={"where": ["Ref~Smith"]}).status_code == 403
        by_level = reader.post(f"{path}/browse", json={"where": ["Level=L1"]})
        return fields(site, reader)["s0"], by_level.status_code

    assert seen() == ({"label": "1"}, 403)
    assert "no field" in site.api.patch(path, json={"shared_fields": ["levl"]}).json["error"]
    site.call("patch", "/collections/c", json={"shared_fields": [" Level"]})
    site.call("patch", "/collections/c", json={"parts": {"top": "0-3"}})
    assert seen() == ({"label": "1", "level": "L1"}, 200)
    site.call("patch", "/collections/c", json={"shared_fields": []})
    assert seen() == ({"label": "1"}, 403)


@pytest.mark.parametrize("cell", ["0001234", "1234.0", "0001234_L1.jpg"])
def test_an_erasure_names_any_other_column_that_has_the_id(site, put, cell):
    put(["Ref", "label"], [[cell, "1"], ["B", "123456"]])
    erasing = {"json": {"patient_id": "0001234"}}
    assert 'under ref in "c"' in site.api.post("/api/v1/erasures", **erasing).json["error"]
    add_case(site.archive, "RUL", "0001234")
    assert 'under ref in "c" are kept' in site.call("post", "/erasures", **erasing)["text"]


def test_a_restore_shares_no_older_value(site, put, tmp_path):
    put(["note"], [["Smith"]], "audience=reviewers")
    back_up(site.archive, tmp_path / "backup")
    put(["note"], [["wedge"]], "replace=true")
    site.call("patch", "/collections/c", json={"shared_fields": ["note"], "audience": "everyone"})
    restore(site.archive, tmp_path / "backup", replace=True)
    (collection,) = site.call("get", "/collections")
    assert (collection["audience"], collection["shared_fields"]) == ("reviewers", [])
    assert fields(site) == {"s0": {"note": "Smith"}}


@pytest.mark.parametrize("heading", ["ref", "mr_no", "mrn"])
def test_an_erasure_takes_an_id_that_was_overwritten(site, put, tmp_path_factory, heading):
    add_case(site.archive, "RUL", "RX12345")
    put([heading], [["rx12345"], ["other"]])
    back_up(site.archive, backup := tmp_path_factory.mktemp("backup"))
    put([heading], [["case 1"]], "replace=true")
    site.call("post", "/erasures", json={"patient_id": "RX12345"})
    assert holders_of(site.archive, "rx12345") == []
    assert "Outlines stay" in restore(site.archive, backup, replace=True).text
    work(site.archive)
    assert (fields(site)["s0"], holders_of(site.archive, "rx12345")) == ({heading: "case 1"}, [])


@on_both_databases
@pytest.mark.parametrize("is_erased", [True, False], ids=["erased", "deleted"])
def test_a_restore_brings_back_no_erased_outline_and_loses_no_other(site, put, tmp_path, is_erased):
    put(["label"], [["1"], ["2"], ["2"]])
    marks = {"s0": True, "s2": True}
    site.call("post", "/collections/c/judgements", json={"outline": "s1", "marks": marks})
    back_up(site.archive, tmp_path / "backup")
    site.call("post", "/collections/c/judgements", json={"outline": "s1", "marks": {"s2": None}})
    outline = {"id": "s0", "points": ellipse(9), "fields": {"mrn": "2"}, "replace": True}
    site.call("post", "/collections/c/outlines", json=outline)
    if is_erased:
        site.call("post", "/erasures", json={"patient_id": "2"})
    else:
        site.call("delete", "/collections/c/outlines?id=s0")
    restore(site.archive, tmp_path / "backup", replace=True)
    assert fields(site) == {"s1": {"label": "2"}, "s2": {"label": "2"}}
    assert [one["item"] for one in site.call("get", "/judgements?collection=c")] == ["s2"]


@on_both_databases
def test_after_an_erasure_a_restore_leaves_the_collections_that_there_are(site, put, tmp_path):
    add_case(site.archive, "RUL", "RX12345")
    put(["ref"], [["RX12345"], ["other"]])
    site.call("post", "/collections/c/judgements", json={"outline": "s1", "marks": {"s0": True}})
    back_up(site.archive, tmp_path / "backup")
    site.call("post", "/erasures", json={"patient_id": "RX12345"})
    site.call("delete", "/collections/c")
    put(["ref"], [["new"]])
    restore(site.archive, tmp_path / "backup", replace=True)
    assert fields(site) == {"s0": {"ref": "new"}}
    assert site.call("get", "/judgements?collection=c") == []


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("file", "0020240001.png"), ("accession", "20240001"), ("accession", "0020240001")],
)
def test_an_erasure_takes_an_accession_that_was_overwritten(site, put, heading, cell):
    for accession in ("0020240001", "corrected"):
        send(site.archive, "1.2", "P", AccessionNumber=accession)
    put([heading], [[cell], ["other"]])
    put([heading], [["case 1"]], "replace=true")
    site.call("post", "/erasures", json={"patient_id": "P"})
    assert holders_of(site.archive, "20240001") == []


def test_an_erasure_names_a_column_that_has_the_accession(site, put):
    study = add_case(site.archive, "RUL", "P", AccessionNumber="A20240001")
    put(["Ref"], [["A20240001"], ["A20240002"]])
    for finder in (erasure.patient("P"), erasure.study(study)):
        assert 'under ref in "c" are kept' in erasure.preview(site.archive, finder).text


def test_an_erasure_goes_by_a_studys_uid_and_names_its_former_id(site, put):
    send(site.archive, "1.2.4711", "TEMP77001")
    send(site.archive, "1.2.4711", "MRN88002")
    rows = [["1.2.4711", "", ""], ["1.2.47110", "", "1.2.4711"], ["", "TEMP77001", ""]]
    put(["StudyInstanceUID", "mrn", "control_study_uid"], rows)
    erased = site.call("post", "/erasures", json={"patient_id": "MRN88002"})
    assert ('mrn in "c"' in erased["text"], sorted(fields(site))) == (True, ["s1", "s2"])


@pytest.mark.parametrize("corrected_to", ["P", "Q"])
def test_an_erasure_names_an_accession_that_was_corrected(site, put, corrected_to):
    send(site.archive, "1.2", "P", AccessionNumber="A4711")
    send(site.archive, "1.2", corrected_to, AccessionNumber="A9999")
    put(["accession"], [["A4711"]])
    assert 'under accession in "c"' in erasure.erase(site.archive, erasure.patient("P")).text
