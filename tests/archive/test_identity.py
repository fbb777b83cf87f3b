"""Whose a study is."""

import pytest
from sqlalchemy import insert, update

from casekin.archive.collections import collections
from casekin.archive.db.tables import patients, studies
from casekin.archive.maintenance import retention
from casekin.archive.studies.identity import settle_upgraded
from casekin.phantoms.spines import invented_vertebrae
from casekin.roles import OPERATOR, Role
from tests.support import add_case, edited, on_both_databases, push, send, work


@pytest.fixture
def import_records(site, tmp_path):
    def load(text):
        (tmp_path / "records.csv").write_text(text)
        return site.upload("/records", tmp_path / "records.csv").json

    return load


def state(site, number, *names):
    study = site.call("get", f"/studies/{number}")
    return tuple(study[name] for name in names)


@on_both_databases
@pytest.mark.parametrize("issuers", [("", "HERE"), ("HERE", "")])
def test_a_blank_issuer_makes_no_other_patient(site, import_records, issuers):
    add_case(site.archive, "RUL", "7", IssuerOfPatientID=issuers[0], StudyDate="20200101")
    add_case(site.archive, "RUL", "7", IssuerOfPatientID=issuers[1], StudyDate="20210101")
    other = add_case(site.archive, "LLL", "8")
    assert site.found(study=1) == site.found(study=2, filters={"scan": "any"}) == [other]
    assert state(site, 1, "pseudonym", "issuer") == state(site, 2, "pseudonym", "issuer")
    assert state(site, 1, "pseudonym", "issuer") == ("CK-1", "HERE")
    assert import_records("patient_id,issuer,stage\n7,HERE,I\n8,HERE,II")["studies"] == 2
    assert state(site, 1, "records") == ({"stage": "I"},)


@on_both_databases
def test_a_blank_issuer_beside_two_is_held_until_a_reviewer_names_it(site, import_records):
    for issuer in ("", "A"):
        add_case(site.archive, "RUL", "7", IssuerOfPatientID=issuer)
    import_records("patient_id,stage\n7,I")
    add_case(site.archive, "RUL", "7", IssuerOfPatientID="B")
    assert (site.found(study=2), site.found(study=3)) == ([3], [2])
    work(site.archive)
    assert state(site, 1, "status", "searchable", "issuers") == (
        "needs_attention",
        False,
        ["A", "B"],
    )
    assert "name no issuer" in site.api.post("/api/v1/search", json={"study": 1}).json["error"]
    assert "several patients" in import_records("patient_id,stage\n7,II")["error"]
    assert site.api.put("/api/v1/studies/1/patient", json={"patient_id": "7"}).status_code == 422

    for issuer, own, other, records in (("B", 3, 2, {}), ("A", 2, 3, {"stage": "I"})):
        site.call("put", "/studies/1/patient", json={"patient_id": "7", "issuer": issuer})
        assert state(site, 1, "pseudonym", "records") == (*state(site, own, "pseudonym"), records)
        assert site.found(study=1) == [other]


@on_both_databases
@pytest.mark.parametrize("replaces_an_image", [False, True])
def test_a_stray_image_holds_a_study_and_takes_nothing_from_it(
    site, phantoms, import_records, tmp_path, replaces_an_image
):
    def mislabel(image):
        image.PatientID, image.PatientName = "STRAY", "Stray^Name"
        image.SOPInstanceUID = image.SOPInstanceUID if replaces_an_image else "1.2.3"

    push(site.archive, phantoms[1])
    work(site.archive)
    (patient_id,) = state(site, 1, "patient_id")
    import_records(f"patient_id,stage\n{patient_id},IV")
    kept = "patient_id", "patient_name", "pseudonym", "records", "findings", "searchable"
    before = state(site, 1, *kept, "status", "instances")
    push(site.archive, edited(phantoms[1][:1], tmp_path / "stray", mislabel))
    work(site.archive)
    assert state(site, 1, *kept, "status") == (*before[:-2], "needs_attention")
    assert "STRAY" not in site.as_role(Role.READER).get("/api/v1/studies/1").text

    site.call("put", "/studies/1/patient", json={"patient_id": patient_id})
    work(site.archive)
    assert state(site, 1, *kept, "status", "instances") == before
    assert [(one["patient_id"], one["images"] > 0) for one in state(site, 1, "ids")[0]] == [
        (patient_id, True),
        ("STRAY", False),
    ]


@on_both_databases
def test_records_wait_for_a_study_that_is_sent_under_another_id(site, import_records):
    add_case(site.archive, "RUL", "RIGHT", "1.2", PatientName="Right^Name")
    import_records("patient_id,stage\nRIGHT,IV")
    send(site.archive, "1.2", "WRONG")
    assert state(site, 1, "patient_id", "patient_name", "records") == ("WRONG", "", {})
    assert state(site, 1, "ids")[0][0]["records"] == ["stage"]
    send(site.archive, "1.2", "RIGHT")
    restored = state(site, 1, "patient_name", "pseudonym", "records")
    assert restored == ("Right^Name", "CK-1", {"stage": "IV"})


def test_a_moved_study_is_at_once_no_match_for_its_new_patient(site):
    add_case(site.archive, "RUL", "ONE", "1.2"), add_case(site.archive, "RUL", "OTHER")
    assert site.found(study=2) == [1]
    send(site.archive, "1.2", "OTHER")
    assert site.found(study=2) == []


@pytest.mark.parametrize("options", [{"keep_originals_days": 0}])
def test_a_stray_image_cannot_claim_a_study_whose_originals_are_gone(site):
    add_case(site.archive, "RUL", "OWNER", "1.2")
    retention.drop_old_originals(site.archive)
    send(site.archive, "1.2", "STRAY", number=1)
    assert state(site, 1, "patient_id", "is_held") == ("OWNER", True)


def test_outlines_go_by_the_same_rule(site):
    outlines = invented_vertebrae(1)
    outlines.fields = {
        "subject_id": dict.fromkeys(outlines.names[:3], "7"),
        "issuer": dict(zip(outlines.names, "AB", strict=False)),
    }
    collections.import_outlines(site.archive, "spines", outlines, OPERATOR)
    a, b, blank, *others = outlines.names
    for query, also in ((a, [b]), (b, [a]), (blank, [])):
        found = site.call("post", "/collections/spines/search", json={"outline": query})["matches"]
        assert sorted(match["id"] for match in found) == sorted(others + also)


def test_the_upgrade_keeps_the_work_on_a_study_that_a_stray_had_taken(site, phantoms, tmp_path):
    push(site.archive, phantoms[0])
    site.call("patch", "/studies/1/entries", json={"weight_kg": 95})
    own = site.study(1)

    def stray(image):
        image.StudyInstanceUID, image.PatientID = own["study_uid"], "STRAY"

    push(site.archive, edited(phantoms[1] + phantoms[2], tmp_path, stray))
    push(site.archive, edited(phantoms[0], tmp_path, lambda image: image.update({"StudyID": "2"})))
    with site.archive.writing() as db:  # As release 0.1.0 left it.
        stray = db.scalar(
            insert(patients).values(patient_id="STRAY", issuer="").returning(patients.c.id)
        )
        db.execute(update(studies).values(patient=stray, issuer=""))
        settle_upgraded(db)
    assert [site.study(1)[name] for name in ("patient_id", "entries")] == [
        own["patient_id"],
        own["entries"],
    ]


def test_a_half_corrected_scan_is_settled_before_an_erasure_and_by_an_upgrade(
    site, phantoms, tmp_path
):
    push(site.archive, phantoms[0])
    first = site.study(1)
    send(site.archive, first["study_uid"], first["patient_id"], first["issuer"], number=1)
    push(
        site.archive, edited(phantoms[0], tmp_path, lambda one: one.update({"PatientID": "RIGHT"}))
    )
    for patient in "RIGHT", first["patient_id"]:
        refusal = site.api.post("/api/v1/erasures", json={"patient_id": patient})
        assert "Say whose it is first" in refusal.json["error"]
    with site.archive.writing() as db:
        settle_upgraded(db)
    assert site.study(1)["patient_id"] == "RIGHT"
