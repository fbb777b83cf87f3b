"""Erasure, retention and backups."""

from contextlib import closing
from pathlib import Path

import pydicom
import pytest
from sqlalchemy import select

from casekin.archive import (
    accounts,
    backup,
    collections,
    erasure,
    fields,
    guidance,
    images,
    inbox,
    intake,
    operations,
    retention,
    tables,
    views,
)
from casekin.archive.database import Archive
from casekin.archive.records import import_records
from casekin.errors import CasekinError, InputError, UnavailableError
from casekin.phantoms.spines import invented_vertebrae
from casekin.roles import OPERATOR, Role
from casekin.segmentation.corrections import Correction
from casekin.settings import Settings
from tests.support import (
    Site,
    add_case,
    edited,
    encoded,
    header,
    on_both_databases,
    push,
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

    assert site.call("post", "/erasures", json={"patient_id": "ZZYZX-4711"}) == {"studies": [1]}
    for file in archive.settings.data_dir.rglob("*"):
        assert file.is_dir() or b"zzyzx" not in file.read_bytes().lower(), file
    assert "zzyzx" not in caplog.text.lower()
    assert site.found(study=others[0]) == [others[1]]
    assert site.call("post", "/collections/spines/browse", json={})["total"] == 14
    assert erasure.was_erased(archive, "another study", "", "ZZYZX-4711")
    assert not erasure.was_erased(archive, "another study", "", "ZZYZX-4712")
    work(archive)
    with archive.reading() as db:
        assert list(db.scalars(select(tables.judgements.c.item))) == [str(others[1])]
        assert [
            len(graphs["prototypes"])
            for graphs in db.scalars(select(tables.prototype_sets.c.graphs))
        ] == [2]
        rows = repr([db.execute(table.select()).all() for table in tables.metadata.sorted_tables])
    assert "zzyzx" not in rows.lower()


@pytest.mark.parametrize("options", [{"keep_originals_days": 0}])
def test_without_its_originals_a_study_can_still_be_viewed_corrected_and_reprocessed(
    site, phantoms
):
    push(site.archive, phantoms[1] + phantoms[0][:3])
    work(site.archive)
    study = next(study.id for study in views.list_studies(site.archive) if study.searchable)
    before = views.study_detail(site.archive, study).findings
    retention.drop_old_originals(site.archive)
    assert list(site.archive.settings.data_dir.rglob("*.dcm")) == []
    guidance.reprocess(site.archive, study)
    work(site.archive)
    assert views.study_detail(site.archive, study).findings == before
    guidance.correct(site.archive, study, Correction("confirm", before.candidates[0].peak_mm))
    work(site.archive)
    assert views.study_detail(site.archive, study).summary.lesions == len(before.lesions) + 1
    assert set(site.call("get", f"/studies/{study}/volumes")) == {"ct", "suv", "labels"}
    with pytest.raises(InputError, match="Send it again"):
        guidance.enter(site.archive, study, {"weight_kg": 70})
    assert list(operations.disagreements(site.archive)) == []


@pytest.mark.parametrize("options", [{"keep_originals_days": 0}])
def test_retention_lets_no_correction_go_unheeded(archive, phantoms, tmp_path):
    def status():
        work(archive)
        retention.drop_old_originals(archive)
        return views.study_detail(archive, 1).status

    push(archive, edited(phantoms[1], tmp_path / "in", lambda image: image.pop("PatientWeight")))
    assert status() == "needs_attention"
    guidance.enter(archive, 1, {"weight_kg": 70})
    assert status() == "searchable"
    study = views.study_detail(archive, 1)
    store(archive, [encoded(header(study.study_uid, study.patient_id))])
    with pytest.raises(InputError, match="Send it again"):
        guidance.enter(archive, 1, {"weight_kg": 140})
    push(archive, [file for file in phantoms[1] if file.parent.name == "pet"])
    assert status() == "needs_attention"
    assert "no CT series" in views.study_detail(archive, 1).reason


def test_originals_are_kept_by_default_and_a_lost_one_is_noticed(archive):
    add_case(archive, "RUL")
    retention.drop_old_originals(archive)
    (file,) = archive.settings.data_dir.rglob("*.dcm")
    file.rename(file.with_name("other.dcm"))
    assert [kind for kind, _ in operations.disagreements(archive)] == ["missing", "stray"]


@on_both_databases
def test_a_restore_reaches_the_running_index_and_keeps_erasures_and_the_audit_log(site, tmp_path):
    ids = [add_case(site.archive, sketch) for sketch in ("RUL", "20 ml RUL", "LLL")]
    backup.back_up(site.archive, tmp_path / "backup")
    site.call("delete", f"/studies/{ids[1]}")
    later = add_case(site.archive, "RUL")
    assert site.found(study=ids[0]) == [later, ids[2]]
    with pytest.raises(InputError, match="--replace"):
        backup.restore(site.archive, tmp_path / "backup", replace=False)
    assert backup.restore(site.archive, tmp_path / "backup", replace=True) == [ids[1]]
    assert site.found(study=ids[0]) == [ids[2]]
    assert views.list_studies(site.archive)[0].status == "receiving"  # The later one, filed anew.
    erased = site.call("get", "/audit?action=erased")
    assert [event["subject"] for event in erased] == ["restore", "study"]
    assert add_case(site.archive, "RUL") > later


def test_a_one_machine_archive_moves_to_postgresql(site, postgres, phantoms, tmp_path):
    push(site.archive, phantoms[1])
    add_case(site.archive, "LUL")
    collections.import_outlines(site.archive, "spines", invented_vertebrae(3), OPERATOR)
    work(site.archive)
    requests = (
        ("/search", {"study": 2, "method": "prototypes"}),
        ("/collections/spines/search", {"outline": "1-L1"}),
    )
    site.index.maintain()
    expected = [site.call("post", path, json=body) for path, body in requests]
    backup.back_up(site.archive, tmp_path / "backup")

    moved = Archive(
        Settings(data_dir=tmp_path / "fleet", database_url=postgres.new_database()), create=True
    )
    backup.restore(moved, tmp_path / "backup", replace=False)
    assert [Site(moved).call("post", path, json=body) for path, body in requests] == expected
    assert list(operations.disagreements(moved)) == []
    assert add_case(moved, "RUL") == 3
    moved.close()


def test_erasure_reaches_the_images_that_could_not_be_filed(archive):
    add_case(archive, "RUL", "P1", uid="1.2.1")
    for uid, patient in (("1.2.1", "P1"), ("1.2.7", "P1"), ("1.2.11", "P11")):
        image = header(uid, patient, SOPInstanceUID="")
        image.file_meta.MediaStorageSOPInstanceUID = "1.2"
        store(archive, [encoded(image)])
    assert len(intake.unreadable(archive)) == 3
    erasure.erase_patient(archive, "P1")
    assert [pydicom.dcmread(file).PatientID for file in intake.unreadable(archive)] == ["P11"]


def test_an_erasure_is_audited_even_if_its_last_step_fails(site, monkeypatch):
    def busy():
        raise UnavailableError("A long read.")

    add_case(site.archive, "RUL")
    monkeypatch.setattr(site.archive, "scrub", busy)
    assert site.api.delete("/api/v1/studies/1").status_code == 503
    assert [event["detail"] for event in site.call("get", "/audit?action=erased")] == ["study 1"]


@on_both_databases
def test_a_restore_repeats_only_the_erasures_since_the_backup(archive, tmp_path):
    collections.import_outlines(archive, "spines", invented_vertebrae(3), OPERATOR)
    for uid in ("1.2.1", "1.2.2"):
        erasure.erase_study(archive, add_case(archive, "RUL", uid=uid))
    sent_again, erased_twice = (add_case(archive, "RUL", uid=uid) for uid in ("1.2.1", "1.2.2"))
    backup.back_up(archive, tmp_path / "backup")
    erasure.erase_study(archive, erased_twice)
    erasure.erase_patient(archive, "PHANTOM-2")
    assert backup.restore(archive, tmp_path / "backup", replace=True) == [erased_twice]
    assert [study.id for study in views.list_studies(archive)] == [sent_again]
    subjects = collections.load_collection(archive, 1).catalogue.fields["subject_id"]
    assert set(subjects.values()) == {"PHANTOM-1", "PHANTOM-3"}


def test_a_backup_signs_nobody_in_and_a_restore_revives_no_token(site, tmp_path):
    add_case(site.archive, "RUL")
    revoked = site.as_role(Role.READER)
    backup.back_up(site.archive, tmp_path / "backup")
    key = (site.archive.settings.data_dir / "secret.key").read_bytes()
    saved = {file: file.read_bytes() for file in tmp_path.glob("backup/**/*") if file.is_file()}
    assert not any(key in content for content in saved.values())
    site.call("delete", "/tokens/reader")
    backup.restore(site.archive, tmp_path / "backup", replace=True)
    assert revoked.get("/api/v1/me").status_code == 401
    assert {file: file.read_bytes() for file in saved} == saved


def test_a_new_archive_remembers_the_erasures_and_accounts_of_its_backup(archive, tmp_path):
    erasure.erase_study(archive, add_case(archive, "RUL", uid="1.2.1"))
    token = accounts.create_token(archive, "one", Role.READER)
    backup.back_up(archive, tmp_path / "backup")
    with closing(Archive(Settings(data_dir=tmp_path / "new"), create=True)) as new:
        assert not erasure.was_erased(new, "1.2.1")
        add_case(new, "RUL", "EARLY")  # A scanner does not wait for the restore.
        backup.restore(new, tmp_path / "backup", replace=True)
        assert erasure.was_erased(new, "1.2.1")
        assert accounts.token_actor(new, token)
        assert [study.patient_id for study in views.list_studies(new)] == ["EARLY"]


def test_a_restore_leaves_no_files_that_erasure_cannot_reach(archive, tmp_path):
    backup.back_up(archive, tmp_path / "backup")
    add_case(archive, "RUL", "P1")
    add_case(archive, "RUL", "P2", uid="1.2.2")
    (original,) = archive.folder("1.2.2").glob("*.dcm")
    original.rename(original.with_suffix(".npy"))  # As if retention had left only its volumes.
    backup.restore(archive, tmp_path / "backup", replace=True)
    erasure.erase_patient(archive, "P1")
    assert list(archive.settings.data_dir.glob("studies/*/*")) == []


def test_a_restore_keeps_the_study_that_was_sent_in_place_of_an_erased_one(archive, tmp_path):
    mistaken = add_case(archive, "RUL", "WRONG", uid="1.2.1")
    backup.back_up(archive, tmp_path / "backup")
    erasure.erase_study(archive, mistaken)
    add_case(archive, "RUL", "RIGHT", uid="1.2.1")
    backup.restore(archive, tmp_path / "backup", replace=True)
    assert [study.patient_id for study in views.list_studies(archive)] == ["RIGHT"]
    assert [pydicom.dcmread(f).PatientID for f in archive.folder("1.2.1").iterdir()] == ["RIGHT"]


def test_erasures_under_two_keys_are_not_mixed(archive, tmp_path):
    with closing(Archive(Settings(data_dir=tmp_path / "other"), create=True)) as other:
        for one in (archive, other):
            erasure.erase_study(one, add_case(one, "RUL"))
        backup.back_up(other, tmp_path / "backup")
    with pytest.raises(InputError, match="key of their own"):
        backup.restore(archive, tmp_path / "backup", replace=True)


@pytest.mark.parametrize("is_filed", [True, False])
def test_a_restore_erases_what_arrived_during_the_backup(archive, tmp_path, monkeypatch, is_filed):
    def arrive_and_copy(*folders):
        spool = inbox.Spool(archive.settings, "during")
        spool.append(encoded(header("1.2.3", "ERASED")))
        spool.end()
        if is_filed:
            intake.file_all(archive)
        monkeypatch.undo()
        backup._copy_files(*folders)

    monkeypatch.setattr(backup, "_copy_files", arrive_and_copy)
    backup.back_up(archive, tmp_path / "backup")
    erasure.erase_patient(archive, "ERASED")
    assert len(backup.restore(archive, tmp_path / "backup", replace=True)) == 1
    files = filter(Path.is_file, archive.settings.data_dir.rglob("*"))
    assert not any(b"ERASED" in file.read_bytes() for file in files)


@on_both_databases
def test_a_restore_shares_nothing_that_was_withdrawn(site, tmp_path):
    add_case(site.archive, "RUL", "P1")
    (tmp_path / "records.csv").write_text("patient_id,report\nP1,clear")
    import_records(site.archive, tmp_path / "records.csv")
    fields.share_fields(site.archive, ["report"])
    for name in ("hidden", "deleted", "shared"):
        outlines = invented_vertebrae(1)
        collections.import_outlines(site.archive, name, outlines, OPERATOR, audience="everyone")
    backup.back_up(site.archive, tmp_path / "backup")
    fields.share_fields(site.archive, [])
    site.call("patch", "/collections/hidden", json={"audience": "owner"})
    site.call("delete", "/collections/deleted")
    backup.restore(site.archive, tmp_path / "backup", replace=True)
    assert fields.fields_shared(site.archive) == set()
    seen = site.as_role(Role.READER).get("/api/v1/collections").json
    assert [collection["name"] for collection in seen] == ["shared"]
    assert len(site.call("get", "/collections")) == 3


def test_a_blank_issuer_on_either_side_matches_an_erased_patient(archive):
    for patient, issuer in (("P1", ""), ("P2", "HERE")):
        add_case(archive, "RUL", patient, IssuerOfPatientID=issuer)
        erasure.erase_patient(archive, patient)
    asked = ("HERE", "P1"), ("", "P2"), ("HERE", "P2"), ("THERE", "P2")
    assert [erasure.was_erased(archive, "1.9", *who) for who in asked] == [True, True, True, False]


@on_both_databases
def test_an_older_schema_is_upgraded_only_on_request(archive, monkeypatch):
    monkeypatch.setattr("casekin.archive.database.SCHEMA_REVISION", "9999")
    with pytest.raises(CasekinError, match="casekin migrate"):
        Archive(archive.settings, create=True)
    Archive(archive.settings, upgrade=True).close()


@on_both_databases
def test_images_can_be_numbered_beyond_32_bits(archive):
    study = add_case(archive, "RUL")
    with archive.writing() as db:
        db.execute(tables.instances.update().values(id=2**33))
    assert images.image_path(archive, *images.images_of(archive, study)).exists()
