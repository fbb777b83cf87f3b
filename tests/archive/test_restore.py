import shutil
import time
from contextlib import closing

import pydicom
import pytest
from sqlalchemy import select

from casekin.api.review import Correction
from casekin.api.system import Kind
from casekin.archive.access import accounts
from casekin.archive.collections import collections
from casekin.archive.db import tables
from casekin.archive.db.database import Archive
from casekin.archive.intake import inbox
from casekin.archive.jobs import queueing
from casekin.archive.maintenance import backup, erasure, restoration, retention, storage
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.records import fields
from casekin.archive.records.importing import import_records
from casekin.archive.studies import review, views
from casekin.errors import CasekinError, InputError, UnavailableError
from casekin.phantoms.spines import invented_vertebrae
from casekin.roles import OPERATOR, Role
from casekin.settings import Settings
from tests.support import (
    Site,
    add_case,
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
def test_a_restore_reaches_the_running_index_and_keeps_erasures_and_the_audit_log(site, tmp_path):
    ids = [add_case(site.archive, sketch) for sketch in ("RUL", "20 ml RUL", "LLL")]
    backup.back_up(site.archive, tmp_path / "backup")
    site.call("delete", f"/studies/{ids[1]}")
    later = add_case(site.archive, "RUL")
    assert site.found(study=ids[0]) == [later, ids[2]]
    with pytest.raises(InputError, match="--replace"):
        restoration.restore(site.archive, tmp_path / "backup", replace=False)
    assert restoration.restore(site.archive, tmp_path / "backup", replace=True).erased_again == [
        ids[1]
    ]
    assert site.found(study=ids[0]) == [later, ids[2]]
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
    restoration.restore(moved, tmp_path / "backup", replace=False)
    assert [Site(moved).call("post", path, json=body) for path, body in requests] == expected
    assert list(storage.disagreements(moved)) == []
    assert add_case(moved, "RUL") == 3
    moved.close()


@on_both_databases
def test_a_restore_repeats_only_the_erasures_since_the_backup(archive, tmp_path):
    collections.import_outlines(archive, "spines", invented_vertebrae(3), OPERATOR)
    for uid in ("1.2.1", "1.2.2"):
        erasure.erase(archive, erasure.study(add_case(archive, "RUL", uid=uid)))
    sent_again, erased_twice = (add_case(archive, "RUL", uid=uid) for uid in ("1.2.1", "1.2.2"))
    backup.back_up(archive, tmp_path / "backup")
    erasure.erase(archive, erasure.study(erased_twice))
    erasure.erase(archive, erasure.patient("PHANTOM-2"))
    assert restoration.restore(archive, tmp_path / "backup", replace=True).erased_again == [
        erased_twice
    ]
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
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert revoked.get("/api/v1/me").status_code == 401
    assert {file: file.read_bytes() for file in saved} == saved


def test_a_new_archive_remembers_the_erasures_and_accounts_of_its_backup(archive, tmp_path):
    erasure.erase(archive, erasure.study(add_case(archive, "RUL", uid="1.2.1")))
    token = accounts.create_token(archive, "one", Role.READER)
    backup.back_up(archive, tmp_path / "backup")
    with closing(Archive(Settings(data_dir=tmp_path / "new"), create=True)) as new:
        assert not Tombstones(new).was_erased("1.2.1")
        add_case(new, "RUL", "EARLY")  # A scanner does not wait for the restore.
        restoration.restore(new, tmp_path / "backup", replace=True)
        assert Tombstones(new).was_erased("1.2.1")
        assert accounts.token_actor(new, token)
        assert [study.patient_id for study in views.list_studies(new)] == ["EARLY"]


def test_a_restore_leaves_no_files_that_erasure_cannot_reach(archive, tmp_path):
    backup.back_up(archive, tmp_path / "backup")
    add_case(archive, "RUL", "P1")
    add_case(archive, "RUL", "P2", uid="1.2.2")
    (original,) = archive.folder("1.2.2").glob("*.dcm")
    original.rename(original.with_suffix(".npy"))  # As if retention had left only its volumes.
    with archive.writing() as db:  # And as if the database had been lost.
        db.execute(tables.studies.delete())
    assert restoration.restore(archive, tmp_path / "backup", replace=True).lost == [
        "1 study's volumes"
    ]
    erasure.erase(archive, erasure.patient("P1"))
    assert list(archive.settings.data_dir.glob("studies/*/*")) == []


def test_a_restore_keeps_the_study_that_was_sent_in_place_of_an_erased_one(archive, tmp_path):
    mistaken = add_case(archive, "RUL", "WRONG", uid="1.2.1")
    backup.back_up(archive, tmp_path / "backup")
    erasure.erase(archive, erasure.study(mistaken))
    add_case(archive, "RUL", "RIGHT", uid="1.2.1")
    restoration.restore(archive, tmp_path / "backup", replace=True)
    assert [study.patient_id for study in views.list_studies(archive)] == ["RIGHT"]
    assert [pydicom.dcmread(f).PatientID for f in archive.folder("1.2.1").iterdir()] == ["RIGHT"]


def test_erasures_under_two_keys_are_not_mixed(archive, tmp_path):
    with closing(Archive(Settings(data_dir=tmp_path / "other"), create=True)) as other:
        for one in (archive, other):
            erasure.erase(one, erasure.study(add_case(one, "RUL")))
        backup.back_up(other, tmp_path / "backup")
    with pytest.raises(InputError, match="key of their own"):
        restoration.restore(archive, tmp_path / "backup", replace=True)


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
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert fields.fields_shared(site.archive) == set()
    seen = site.as_role(Role.READER).get("/api/v1/collections").json
    assert [collection["name"] for collection in seen] == ["shared"]
    assert len(site.call("get", "/collections")) == 3


def restore(archive, tmp_path, **options):
    return restoration.restore(archive, tmp_path / "backup", **{"replace": True} | options)


@on_both_databases
@pytest.mark.parametrize("loses_its_rows", [False, True])
@pytest.mark.parametrize("sends", [["WRONG", "RIGHT"], ["RIGHT", "WRONG"]])
def test_a_restore_leaves_a_study_with_whom_it_was_last_sent_for(
    archive, tmp_path, sends, loses_its_rows
):
    add_case(archive, "RUL", "RIGHT", "1.2")
    (tmp_path / "records.csv").write_text("patient_id,stage\nRIGHT,IV")
    import_records(archive, tmp_path / "records.csv")
    backup.back_up(archive, tmp_path / "backup")
    for patient in sends:
        time.sleep(0.02)  # A file's time is no finer.
        store(archive, [encoded(header("1.2", patient))])
    if loses_its_rows:
        with archive.writing() as db:
            db.execute(tables.studies.delete())
    restore(archive, tmp_path)
    (study,) = views.list_studies(archive)
    assert (study.id, study.patient_id, bool(study.records)) == (1, sends[-1], sends[-1] == "RIGHT")
    assert list(storage.disagreements(archive)) == []


@pytest.mark.parametrize("options", [{"keep_originals_days": 0}])
def test_a_later_study_survives_a_restore_without_its_originals(site, phantoms, tmp_path):
    backup.back_up(site.archive, tmp_path / "backup")
    push(site.archive, phantoms[1])
    review.enter(site.archive, 1, {"weight_kg": 70})
    work(site.archive)
    retention.drop_old_originals(site.archive)
    before = site.call("get", "/studies/1")
    done = restore(site.archive, tmp_path)
    assert (done.kept, done.lost) == ([1], [])
    assert site.call("get", "/studies/1") == before
    assert site.found(sketch="RUL") == [1]
    assert list(storage.disagreements(site.archive)) == []


@on_both_databases
def test_later_studies_keep_their_numbers_pseudonyms_and_corrections(site, tmp_path):
    add_case(site.archive, "RUL")
    backup.back_up(site.archive, tmp_path / "backup")
    later = [add_case(site.archive, "LUL", uid=uid) for uid in ("1.9", "1.5", "1.7")]
    site.call("delete", f"/studies/{later.pop(1)}")
    review.correct(site.archive, later[0], [Correction("remove", (0, 0, 0))], "a")
    before = [site.call("get", f"/studies/{study}") for study in later]
    restore(site.archive, tmp_path)
    assert [site.call("get", f"/studies/{study}") for study in later] == before
    assert add_case(site.archive, "RUL") == 5


def test_a_restore_says_what_it_cannot_keep_before_it_acts(site, tmp_path):
    add_case(site.archive, "RUL", "P1"), add_case(site.archive, "LUL", "P2")
    backup.back_up(site.archive, tmp_path / "backup")
    add_case(site.archive, "LUL", "P3")
    (tmp_path / "records.csv").write_text("patient_id,stage\nP1,I\nP2,II\nP3,III")
    import_records(site.archive, tmp_path / "records.csv")
    review.correct(site.archive, 1, [Correction("remove", (0, 0, 0))], "a")
    site.call("post", "/judgements", json={"study": 1, "marks": {2: True}})
    said = (
        "It keeps 1 later study. It cannot keep 1 correction, 2 record values and 1 judgement that "
        "came after the backup."
    )
    with pytest.raises(InputError, match=said):
        restore(site.archive, tmp_path, replace=False)
    heard = []

    def hear(plan):
        heard.append((plan.text, views.study_detail(site.archive, 1).records))

    restore(site.archive, tmp_path, announce=hear)
    assert heard == [(said, {"stage": "I"})]
    assert [study.records for study in views.list_studies(site.archive)] == [
        {"stage": "III"},
        {},
        {},
    ]


def test_in_another_archive_the_backups_numbers_hold_and_the_rest_are_told(archive, tmp_path):
    add_case(archive, "RUL", "SAVED")
    erasure.erase(archive, erasure.study(add_case(archive, "RUL")))
    backup.back_up(archive, tmp_path / "backup")
    with closing(Archive(Settings(data_dir=tmp_path / "new"), create=True)) as new:
        for patient in "ABC":
            add_case(new, "RUL", patient)
        assert "1 becomes 4 and 2 becomes 5" in restore(new, tmp_path).text
        found = views.list_studies(new)
        assert {s.id: s.patient_id for s in found} == {1: "SAVED", 3: "C", 4: "A", 5: "B"}
        assert len({study.pseudonym for study in found}) == 4


def test_a_move_to_postgresql_leaves_no_sqlite_behind(archive, postgres, tmp_path):
    add_case(archive, "RUL", "ZZYZX")
    backup.back_up(archive, tmp_path / "backup")
    add_case(archive, "RUL", "LATER")
    archive.close()
    settings = Settings(data_dir=archive.settings.data_dir, database_url=postgres.new_database())
    with closing(Archive(settings, create=True)) as moved:
        restore(moved, tmp_path, replace=False)
        erasure.erase(moved, erasure.patient("ZZYZX"))
        assert holders_of(moved, "zzyzx") == []
        assert [(s.id, s.searchable) for s in views.list_studies(moved)] == [(2, True)]
    with pytest.raises(CasekinError, match="Set CASEKIN_DATABASE_URL"):
        Archive(archive.settings, create=True)


def test_a_restore_brings_back_a_lost_disk(archive, tmp_path):
    add_case(archive, "RUL")
    backup.back_up(archive, tmp_path / "backup")
    shutil.rmtree(archive.settings.data_dir / "studies")
    with pytest.raises(UnavailableError, match="Mount its disk"):
        backup.back_up(archive, tmp_path / "hollow")
    restore(archive, tmp_path)
    assert list(storage.disagreements(archive)) == []


@pytest.mark.parametrize("is_erased", [True, False])
def test_a_backups_unfiled_images_come_back_unless_they_were_erased(archive, tmp_path, is_erased):
    blocked = archive.folder("1.2")
    blocked.parent.mkdir(parents=True)
    blocked.touch()
    send(archive, "1.2", "ZZYZX")
    backup.back_up(archive, tmp_path / "backup")
    blocked.unlink()
    if is_erased:
        erasure.erase(archive, erasure.patient("ZZYZX"))
    else:
        shutil.rmtree(inbox.inbox_of(archive.settings))
    restore(archive, tmp_path)
    assert len(views.list_studies(archive)) == bool(holders_of(archive, "zzyzx")) == (not is_erased)


def test_a_standby_refuses_a_newer_backup_whose_erasures_it_would_undo(
    archive, new_archive, tmp_path
):
    add_case(archive, "RUL", "ERASED")
    backup.back_up(archive, tmp_path / "monday")
    erasure.erase(archive, erasure.patient("ERASED"))
    backup.back_up(archive, tmp_path / "friday")
    with closing(new_archive(tmp_path / "standby")) as standby:
        restoration.restore(standby, tmp_path / "monday", replace=False)
        with pytest.raises(InputError, match="an earlier backup"):
            restoration.restore(standby, tmp_path / "friday", replace=True)


def test_a_restore_mends_a_cut_file_and_names_the_studies_that_lack_any(archive, tmp_path):
    add_case(archive, "RUL", uid="1.2.3")
    backup.back_up(archive, tmp_path / "backup")
    later = add_case(archive, "RUL", uid="1.2.4")
    shutil.rmtree(archive.folder("1.2.4"))
    whole = (file := next(archive.folder("1.2.3").glob("*.dcm"))).read_bytes()
    file.write_bytes(whole[:-1])
    assert restoration.restore(archive, tmp_path / "backup", replace=True).lacking_files == [later]
    assert file.read_bytes() == whole


def test_a_key_that_replaced_a_lost_one_brings_nobody_back(archive, tmp_path):
    add_case(archive, "RUL", "ERASED")
    backup.back_up(archive, tmp_path / "backup")
    erasure.erase(archive, erasure.patient("ERASED"))
    (archive.settings.data_dir / "erasures.key").write_bytes(b"another")
    restoration.restore(archive, tmp_path / "backup", replace=True)
    assert not views.list_studies(archive)


def test_a_restore_keeps_a_hold_and_a_pseudonym(archive, tmp_path):
    held, known = (add_case(archive, "RUL", patient) for patient in ("7", "8"))
    add_case(archive, "RUL", "7", IssuerOfPatientID="A")
    backup.back_up(archive, tmp_path / "backup")
    for patient in ("7", "8"):
        add_case(archive, "RUL", patient, IssuerOfPatientID="B")
    erasure.erase(archive, erasure.patient("7", "A"))
    pseudonym = views.study_detail(archive, known).pseudonym
    restoration.restore(archive, tmp_path / "backup", replace=True)
    assert views.study_detail(archive, held).is_held
    assert views.study_detail(archive, known).pseudonym == pseudonym


def test_a_restore_keeps_one_version_of_a_row_that_moved_to_a_later_study(site, tmp_path):
    def record(status):
        (file := tmp_path / "records.csv").write_text(
            f"mrn,date,status\nP,2019-11-05,well\nP,2020-02-20,{status}"
        )
        import_records(site.archive, file)

    add_case(site.archive, "RUL", "P", StudyDate="20200101")
    record("dead")
    backup.back_up(site.archive, tmp_path / "backup")
    add_case(site.archive, "RUL", "P", StudyDate="20200219")
    record("alive")
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert [site.study(one)["records"] for one in (1, 2)] == [
        {"status": "well"},
        {"status": "alive"},
    ]


def test_a_list_that_was_private_in_the_backup_is_private_again(site, tmp_path):
    site.call("post", "/lists", json={"name": "mine"})
    backup.back_up(site.archive, tmp_path / "backup")
    site.call("patch", "/lists/1", json={"is_shared": True})
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert [one["is_shared"] for one in site.call("get", "/lists")] == [False]


def test_a_restore_keeps_the_scrub_and_the_refit_that_an_erasure_is_owed(site, tmp_path):
    collections.import_outlines(site.archive, "spines", invented_vertebrae(3), OPERATOR)
    work(site.archive)
    backup.back_up(site.archive, tmp_path / "backup")
    site.call("delete", "/collections/spines/outlines?id=1-L1")
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    with site.archive.reading() as db:
        owed = set(db.scalars(select(tables.jobs.c.kind).where(queueing.IS_OPEN)))
    assert {Kind.SCRUB, Kind.FIT_COLLECTION} <= owed


@pytest.mark.parametrize("last", ["A4711", "corrected"])
def test_a_restore_brings_back_no_fetch_of_a_later_study_that_was_erased(archive, tmp_path, last):
    for accession in ("A4711", "A4712"):
        queueing.submit(archive, Kind.FETCH, keys={"AccessionNumber": accession})
    backup.back_up(archive, tmp_path / "backup")
    for accession in ("A4711", last):
        send(archive, "1.2", "P", AccessionNumber=accession)
    erasure.erase(archive, erasure.study(1))
    restoration.restore(archive, tmp_path / "backup", replace=True)
    archive.scrub()
    assert [bool(holders_of(archive, one)) for one in ("A4711", "A4712")] == [False, True]


def test_a_restore_keeps_the_rows_of_a_patient_whom_an_erased_scan_had_left(site, tmp_path):
    for uid in ("1.1", "1.2"):
        add_case(site.archive, "RUL", "Q", uid=uid)
    (tmp_path / "records").write_text("patient_id,status\nQ,alive")
    import_records(site.archive, tmp_path / "records")
    backup.back_up(site.archive, tmp_path / "backup")
    send(site.archive, "1.1", "P")
    (tmp_path / "records").write_text("patient_id,status\nQ,dead")
    import_records(site.archive, tmp_path / "records")
    erasure.erase(site.archive, erasure.patient("P"))
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    with site.archive.reading() as db:
        assert [one.value for one in fields.statements_of(db, 2)] == ["alive"]
