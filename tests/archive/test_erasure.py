import time
from contextlib import closing

import pydicom
import pytest
from sqlalchemy import select, text

from casekin.api.system import Kind
from casekin.archive.collections import collections
from casekin.archive.db import tables
from casekin.archive.intake import filing, inbox
from casekin.archive.jobs import queueing
from casekin.archive.maintenance import backup, erasure, storage
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.records.importing import import_records
from casekin.archive.studies import embeddings, results, review, views
from casekin.errors import UnavailableError
from casekin.patients import PatientKey
from casekin.phantoms.spines import invented_vertebrae
from casekin.pipeline.analysis import analyse
from casekin.roles import OPERATOR, Role
from tests.support import (
    add_case,
    begin_analysis,
    edited,
    encoded,
    header,
    holders_of,
    on_both_databases,
    push,
    send,
    store,
    work,
)


@on_both_databases
def test_an_erased_patient_is_nowhere_in_the_data_folder(site, phantoms, tmp_path, caplog):
    def identify(image):
        image.PatientName, image.PatientID = "Zzyzx^Erasable", "ZZYZX-4711"

    archive, outlines = site.archive, invented_vertebrae(3)
    push(archive, edited(phantoms[1], tmp_path / "in", identify))
    others = [add_case(archive, sketch) for sketch in ("LUL", "RUL")]
    (tmp_path / "records").write_text("patient_id,report\nZZYZX-4711,Zzyzx has a mass\n")
    import_records(archive, tmp_path / "records")
    outlines.fields["subject_id"]["1-L1"] = "ZZYZX-4711"
    collections.import_outlines(archive, "spines", outlines, OPERATOR)
    work(archive)
    site.call(
        "post", "/judgements", json={"study": others[0], "marks": {1: True, others[1]: False}}
    )
    site.call(
        "post", "/collections/spines/judgements", json={"outline": "2-L1", "marks": {"1-L1": True}}
    )
    assert 1 in site.found(study=others[0])

    assert site.call("post", "/erasures", json={"patient_id": "ZZYZX-4711"})["studies"] == [1]
    assert holders_of(archive, "zzyzx") == []
    assert "zzyzx" not in caplog.text.lower()
    assert site.found(study=others[0]) == [others[1]]
    assert site.call("post", "/collections/spines/browse", json={})["total"] == 14
    assert Tombstones(archive).was_erased("another study", PatientKey("ZZYZX-4711"))
    assert not Tombstones(archive).was_erased("another study", PatientKey("ZZYZX-4712"))
    work(archive)
    with archive.reading() as db:
        assert list(db.scalars(select(tables.judgements.c.item))) == [str(others[1])]
        assert [
            len(graphs["prototypes"])
            for graphs in db.scalars(select(tables.prototype_sets.c.graphs))
        ] == [2]
    assert holders_of(archive, "zzyzx") == []


@pytest.mark.parametrize("database", ["postgresql"])
@pytest.mark.parametrize("others", [0, 2])
def test_the_planners_statistics_forget_the_erased(archive, others):
    def quoting():
        with archive.reading() as db:
            return set(
                db.scalars(text("SELECT tablename FROM pg_stats s WHERE s::text ~ '[P.]4711'"))
            )

    for number, patient in enumerate(["P4711"] * 2 + ["Q"] * others):
        send(archive, f"1.{'4711' if '4711' in patient else 2}.{number}", patient, number=1)
    archive.scrub()
    assert {"identities", "instances", "studies"} <= quoting()
    erasure.erase(archive, erasure.patient("P4711"))
    assert quoting() == set()


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_long_read_puts_off_the_scrub_of_an_emptied_table(archive):
    send(archive, "1.1", "P")
    archive.scrub()
    with archive.snapshot() as db:
        db.execute(select(tables.identities))
        assert "once a long read has ended" in erasure.erase(archive, erasure.patient("P")).text
    assert archive.scrub()


def test_erasure_reaches_the_images_that_could_not_be_filed(archive):
    add_case(archive, "RUL", "P1", uid="1.2.1")
    for uid, patient in (("1.2.1", "P1"), ("1.2.7", "P1"), ("1.2.11", "P11")):
        image = header(uid, patient, SOPInstanceUID="")
        image.file_meta.MediaStorageSOPInstanceUID = "1.2"
        store(archive, [encoded(image)])
    assert len(filing.unreadable(archive)) == 3
    erasure.erase(archive, erasure.patient("P1"))
    assert [pydicom.dcmread(file).PatientID for file in filing.unreadable(archive)] == ["P11"]


def test_an_erasure_is_audited_even_if_its_last_step_fails(site, monkeypatch):
    def busy():
        raise UnavailableError("A long read.")

    add_case(site.archive, "RUL")
    monkeypatch.setattr(site.archive, "scrub", busy)
    assert site.api.delete("/api/v1/studies/1").status_code == 503
    assert [event["detail"] for event in site.call("get", "/audit?action=erased")] == ["study 1"]


def test_a_blank_issuer_on_either_side_matches_an_erased_patient(archive):
    for patient, issuer in (("P1", ""), ("P2", "HERE")):
        add_case(archive, "RUL", patient, IssuerOfPatientID=issuer)
        erasure.erase(archive, erasure.patient(patient))
    asked = ("HERE", "P1"), ("", "P2"), ("HERE", "P2"), ("THERE", "P2")
    assert [Tombstones(archive).was_erased("1.9", PatientKey(*who[::-1])) for who in asked] == [
        True,
        True,
        True,
        False,
    ]


def erase(site, patient_id, issuer=None):
    return site.call("post", "/erasures", json={"patient_id": patient_id, "issuer": issuer})


def owners(archive):
    return [(study.id, study.patient_id) for study in views.list_studies(archive)]


@on_both_databases
def test_erasing_a_former_id_takes_its_files_and_leaves_the_study(site, phantoms, tmp_path):
    def mislabel(image):
        image.PatientName, image.PatientID = "Zzyzx^Former", "ZZYZX-1"

    archive = site.archive
    push(archive, edited(phantoms[1], tmp_path / "in", mislabel))
    work(archive)
    (tmp_path / "records").write_text("patient_id,report\nZZYZX-1,Zzyzx has a mass\n")
    import_records(archive, tmp_path / "records")
    push(archive, phantoms[1])
    work(archive)
    before = site.call("get", "/studies/1")
    done = erase(site, "ZZYZX-1")
    assert (done["studies"], done["former_studies"], done["images"]) == ([], [1], len(phantoms[1]))
    assert holders_of(archive, "zzyzx") == []
    assert site.call("get", "/studies/1") | {"ids": None} == before | {"ids": None}
    assert list(storage.disagreements(archive)) == []


@on_both_databases
@pytest.mark.parametrize(("erased", "left"), [("STRAY", (1, "KEEPER")), ("KEEPER", (2, "STRAY"))])
def test_of_two_patients_in_one_study_only_one_is_erased(site, erased, left):
    add_case(site.archive, "RUL", "KEEPER", "1.2", PatientName="Keeper^Name")
    send(site.archive, "1.2", "STRAY", number=1, PatientName="Stray^Name")
    erase(site, erased)
    assert holders_of(site.archive, erased) == []
    assert owners(site.archive) == [left]
    assert not site.call("get", f"/studies/{left[0]}")["is_held"]
    assert len(list(site.archive.folder("1.2").iterdir())) == 1


def test_erasing_one_issuers_patient_leaves_the_other_and_what_may_be_theirs(site):
    for issuer in ("A", "B", ""):
        add_case(site.archive, "RUL", "7", IssuerOfPatientID=issuer)
    refused = site.api.post("/api/v1/erasures", json={"patient_id": "7"})
    assert "'A', 'B'" in refused.json["error"]
    done = erase(site, "7", "A")
    assert (done["studies"], "may be another's" in done["text"]) == ([1], True)
    assert [study["is_held"] for study in site.call("get", "/studies")["studies"]] == [True, False]


def test_an_erasure_says_whom_and_what_and_holds_to_it(site):
    add_case(site.archive, "RUL", "P1", PatientName="Doe^Jo")
    add_case(site.archive, "RUL", "P1", IssuerOfPatientID="HERE")
    outlines = invented_vertebrae(1)
    outlines.fields["subject_id"]["1-L1"] = "P1"
    collections.import_outlines(site.archive, "spines", outlines, OPERATOR)
    plan = site.call("post", "/erasures/preview", json={"patient_id": " P1 "})
    assert (
        plan["text"] == "Doe Jo, id P1 (issuer HERE): 2 studies (1 and 2), 2 images and 1 outline."
    )
    add_case(site.archive, "RUL", "P1")
    stale = site.api.post("/api/v1/erasures", json={"patient_id": "P1", "studies": plan["studies"]})
    assert "Nothing was erased" in stale.json["error"]
    assert erase(site, "P1 ")["studies"] == [1, 2, 3]


@pytest.fixture
def picture(site, tmp_path):
    """Uploads a DICOM picture of a patient, and returns its name."""

    def upload(patient):
        pixels = {"Rows": 16, "Columns": 16, "SamplesPerPixel": 1, "PixelRepresentation": 0}
        pixels |= {"BitsAllocated": 8, "BitsStored": 8, "PhotometricInterpretation": "MONOCHROME2"}
        image = header(pydicom.uid.generate_uid(), patient, **pixels, PixelData=bytes(range(256)))
        (tmp_path / "picture").write_bytes(encoded(image))
        return site.upload("/images", tmp_path / "picture").json["image"]

    return upload


@on_both_databases
def test_what_was_fitted_to_an_uploaded_image_goes_with_its_patient_alone(site, picture):
    outlines = invented_vertebrae(2)
    collections.import_outlines(site.archive, "spines", outlines, OPERATOR)
    points, fits = [[z.real, z.imag] for z in outlines.points[0]], {}
    for patient in ("ZZYZX", "OTHER"):
        fitted = {"image": picture(patient), "points": points}
        site.call("post", "/collections/spines/outlines", json=fitted | {"id": patient[::-1]})
        site.call("post", "/collections/spines/judgements", json=fitted | {"marks": {"2-L1": True}})
        asked = {"image": fitted["image"], "box": [2, 2, 12, 12]}
        fits[patient] = fitted, site.call("post", "/collections/spines/fit", json=asked)["id"]
    assert erase(site, "ZZYZX")["outlines"] == 1
    assert holders_of(site.archive, "zzyzx") == holders_of(site.archive, "xzyzz") == []
    assert site.call("get", "/collections")[0]["size"] == 11
    assert site.call("get", "/profiles?collection=spines")[0]["judgements"] == {"(operator)": 1}
    for status, (fitted, task) in zip((404, 200), fits.values(), strict=True):
        assert site.api.get(f"/api/v1/tasks/{task}").status_code == status
        saved = site.api.post("/api/v1/collections/spines/outlines", json=fitted | {"id": "late"})
        assert saved.status_code == status


@pytest.mark.parametrize("heading", ["mrn", "MRN", "PatientID", "Hospital number"])
def test_any_column_of_patient_ids_is_hidden_from_readers_and_erased(site, tmp_path, heading):
    corners = "0,0,9,0,9,5", "0,0,8,0,9,6", "0,0,7,0,9,7"
    rows = [f"s{i},ZZYZX-{i},Zzyzx Name {i},{points}" for i, points in enumerate(corners)]
    (tmp_path / "a.csv").write_text(
        "\n".join([f"id,{heading},Patient name,x1,y1,x2,y2,x3,y3", *rows])
    )
    assert (
        site.upload("/collections/a/import?audience=everyone", tmp_path / "a.csv").status_code
        == 200
    )
    reader = site.as_role(Role.READER)
    for answer in (
        reader.get("/api/v1/collections/a/export"),
        reader.post("/api/v1/collections/a/browse", json={}),
        reader.post("/api/v1/collections/a/search", json={"outline": "s0"}),
    ):
        assert ("s1" in answer.text, "zzyzx" in answer.text.lower()) == (True, False)
    assert erase(site, "ZZYZX-1")["outlines"] == 1
    assert holders_of(site.archive, "zzyzx-1") == holders_of(site.archive, "zzyzx name 1") == []


def test_an_outline_whose_subject_was_corrected_loses_only_the_former_id(site, tmp_path):
    outlines = invented_vertebrae(1)
    outlines.fields["subject_id"]["1-L1"] = "ZZYZX"
    collections.import_outlines(site.archive, "spines", outlines, OPERATOR)
    (tmp_path / "a.csv").write_text("shape_id,subject_id\n1-L1,RIGHT\n")
    site.upload("/collections/spines/import", tmp_path / "a.csv")
    before = site.api.get("/api/v1/collections/spines/export").text
    assert erase(site, "ZZYZX")["outlines"] == 0
    assert site.api.get("/api/v1/collections/spines/export").text == before
    assert holders_of(site.archive, "zzyzx") == []


@on_both_databases
@pytest.mark.parametrize("in_one_association", [True, False])
def test_the_rest_of_a_send_is_discarded_and_the_admin_is_told(
    site, monkeypatch, in_one_association
):
    spool = inbox.Spool(site.archive.settings, "open")

    def arrive(uid, number):
        image = encoded(header(uid, "ZZYZX", SOPInstanceUID=f"1.9.{number}"))
        if in_one_association:
            spool.append(lambda: [image])
            spool.release()
        store(site.archive, [] if in_one_association else [image])

    arrive("1.2", 1)
    assert "still being sent" in erase(site, "ZZYZX")["text"]
    arrive("1.2", 2), arrive("1.3", 3)
    assert owners(site.archive) == holders_of(site.archive, "zzyzx") == []
    assert "discarded" in site.call("get", "/system")["activity"]["notices"][0]

    later = time.time_ns() + 10**9 * 61
    monkeypatch.setattr(time, "time_ns", lambda: later)
    send(site.archive, "1.2", "ZZYZX")
    assert owners(site.archive) == [(2, "ZZYZX")]
    assert "had been erased" in site.call("get", "/system")["activity"]["notices"][0]


def test_an_analysis_that_ends_after_the_erasure_leaves_nothing(site, phantoms):
    push(site.archive, phantoms[1])
    review.reprocess(site.archive, 1)
    job = begin_analysis(site.archive, 1)
    analysis = analyse(job.files)
    site.call("delete", "/studies/1")
    assert not results.commit(site.archive, job, analysis, b"picture")
    assert list(site.archive.settings.data_dir.glob("studies/*/*")) == []


@on_both_databases
@pytest.mark.parametrize("files_before", [0, 3])
def test_a_backup_under_way_ends_without_the_patient(site, tmp_path, monkeypatch, files_before):
    for patient in ("ZZYZX", "OTHER"):
        add_case(site.archive, "RUL", patient)
    copy, copied = backup.shutil.copy2, []

    def copy_and_erase(source, target):
        copied.append(copy(source, target))
        if len(copied) == max(2, files_before):  # The first is the key, which precedes the rows.
            erase(site, "ZZYZX" if files_before else "OTHER")
        return target

    monkeypatch.setattr(backup.shutil, "copy2", copy_and_erase)
    assert backup.back_up(site.archive, tmp_path / "backup") == []
    with closing(backup.archive_in(tmp_path / "backup")) as saved:
        assert holders_of(saved, "ZZYZX" if files_before else "OTHER") == []
        assert owners(saved) == owners(site.archive)
        assert list(storage.disagreements(saved)) == []


def test_a_long_read_holds_up_neither_an_erasure_nor_a_search(site):
    for patient in ("ZZYZX", "ONE", "OTHER"):
        add_case(site.archive, "RUL", patient)
    with site.archive.snapshot() as long_read:
        long_read.execute(select(tables.studies)).all()
        assert "once a long read has ended" in erase(site, "ZZYZX")["text"]
        assert site.found(study=2) == [3]
    work(site.archive)
    assert holders_of(site.archive, "zzyzx") == []


def test_an_erasure_leaves_other_patients_fetches(site):
    add_case(site.archive, "RUL", "P1", AccessionNumber="THEIRS")
    for accession in ("THEIRS", "OTHERS"):
        last = queueing.submit(site.archive, Kind.FETCH, keys={"AccessionNumber": accession})
    erase(site, "P1")
    assert site.call("get", f"/tasks/{last.id}")["status"] == "waiting"
    assert holders_of(site.archive, "THEIRS") == []


@on_both_databases
def test_a_refit_outlasts_an_erasure_and_never_outranks_a_later_one(site, monkeypatch):
    for sketch in ("RUL", "LUL", "LLL", "RLL"):
        add_case(site.archive, sketch)
    read = embeddings.all_cases

    def erasing(then):
        def read_and_erase(archive):
            cases = read(archive)
            monkeypatch.undo()
            site.call("delete", f"/studies/{cases.columns['study_id'][0]}")
            then(archive)
            return cases

        monkeypatch.setattr(embeddings, "all_cases", read_and_erase)
        embeddings.refit(site.archive)
        return embeddings.PrototypeSet.active(site.archive).methods["prototypes"].graphs.size

    assert [erasing(then) for then in (lambda _: None, embeddings.refit)] == [4, 2]


def test_a_damaged_file_is_erased_by_the_id_in_its_bytes(site):
    for patient in ("P1", "P11"):
        store(site.archive, [b"torn" + encoded(header("1.2", patient))[200:]])
    erase(site, "P1")
    (left,) = filing.unreadable(site.archive)
    assert b"P11" in left.read_bytes()


def test_an_erasure_says_that_it_takes_images_that_were_set_aside(site):
    send(site.archive, "1.1", "P")
    send(site.archive, "1.1", "Q", number=2)
    site.call("put", "/studies/1/patient", json={"patient_id": "P"})
    assert erasure.preview(site.archive, erasure.patient("P")).remarks[-1].endswith("go too: 1.")


@pytest.mark.parametrize(("now", "erased"), [("Q", "P"), ("Q", "Q"), ("P", "P")])
def test_an_erasure_takes_the_fetch_of_a_former_accession(archive, now, erased):
    queueing.submit(archive, Kind.FETCH, keys={"AccessionNumber": "A4711"})
    send(archive, "1.2", "P", AccessionNumber="A4711")
    send(archive, "1.2", now, AccessionNumber="B")
    erasure.erase(archive, erasure.patient(erased))
    assert holders_of(archive, "A4711") == []
