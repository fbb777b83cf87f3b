import os
import time

import pydicom
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from casekin.api.review import Correction
from casekin.archive.collections import pictures
from casekin.archive.db import tables
from casekin.archive.db.database import Archive
from casekin.archive.intake import completion, filing, inbox
from casekin.archive.jobs import leasing
from casekin.archive.maintenance import health
from casekin.archive.studies import results, review, views
from casekin.archive.studies.changes import all_cases
from casekin.errors import CasekinError
from casekin.pipeline.analysis import Analysis
from casekin.status import Queue
from casekin_worker import analysing as worker
from tests.support import (
    add_case,
    begin_analysis,
    due_jobs,
    edited,
    encoded,
    header,
    on_both_databases,
    push,
    store,
    work,
)

pytestmark = on_both_databases


@pytest.fixture
def clock(monkeypatch):
    """Moves time on by some seconds."""

    def advance(seconds):
        now = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: now)

    return advance


def status_after(archive, clock, seconds):
    clock(seconds)
    completion.queue_arrived(archive)
    return views.study_detail(archive, 1).status


def count(archive, table):
    with archive.reading() as db:
        return db.scalar(select(func.count()).select_from(table))


def test_a_study_is_queued_when_its_content_is_whole_and_its_sender_gone(archive, phantoms, clock):
    files = phantoms[0]
    push(archive, files[:20] + files[21:-1])
    assert status_after(archive, clock, 1) == "receiving"
    push(archive, files[-1:])
    assert status_after(archive, clock, 1) == "receiving", "the CT still has a gap"
    store(archive, [files[20].read_bytes()], "open", end=False)
    assert status_after(archive, clock, 1) == "receiving"
    store(archive, [], "open")
    assert status_after(archive, clock, 1) == "queued"


def test_the_quiet_period_ends_a_study_that_never_completes(archive, phantoms, clock):
    store(archive, [phantoms[0][0].read_bytes()], end=False)
    assert status_after(archive, clock, 59) == "receiving"
    assert status_after(archive, clock, 2) == "queued"
    work(archive)
    assert views.study_detail(archive, 1).status == "stored"


def test_the_file_and_its_folder_are_synced_before_the_row_exists(archive, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os,
        "fsync",
        lambda fd: synced.append((os.fstat(fd).st_ino, count(archive, tables.instances))),
    )
    store(archive, [encoded(header("1.2"))])
    (file,) = archive.folder("1.2").iterdir()
    assert {(path.stat().st_ino, 0) for path in (file, file.parent, file.parent.parent)} <= set(
        synced
    )


def test_a_resend_changes_nothing_and_a_correction_wins(archive, phantoms, tmp_path):
    push(archive, phantoms[1])
    work(archive)
    before = views.study_detail(archive, 1)
    push(archive, phantoms[1])
    assert views.study_detail(archive, 1) == before

    def correct(image):
        image.PatientWeight, image.PatientID = image.PatientWeight / 2, "corrected"

    push(archive, edited(phantoms[1], tmp_path / "changed", correct))
    assert views.study_detail(archive, 1).searchable
    work(archive)
    after = views.study_detail(archive, 1)
    assert (after.patient_id, after.instances) == ("corrected", before.instances)
    assert after.summary.suv_max == pytest.approx(before.summary.suv_max / 2)
    assert len(list(archive.folder(after.study_uid).glob("*.dcm"))) == 2 * before.instances

    push(archive, phantoms[1])
    work(archive)
    undone = views.study_detail(archive, 1)
    assert (undone.patient_id, undone.instances) == (before.patient_id, before.instances)
    assert undone.findings == before.findings


@pytest.mark.parametrize("names_the_patient", [True, False])
def test_a_late_capture_that_says_less_changes_no_identity(archive, phantoms, names_the_patient):
    push(archive, phantoms[1])
    work(archive)
    before = views.study_detail(archive, 1)
    store(archive, [encoded(header(before.study_uid, before.patient_id * names_the_patient))])
    work(archive)
    after = views.study_detail(archive, 1)
    assert (after.status, after.pseudonym) == ("searchable", before.pseudonym)
    assert count(archive, tables.patients) == 1


def test_an_entered_weight_makes_a_study_searchable_and_leaves_its_files(
    archive, phantoms, tmp_path
):
    push(archive, edited(phantoms[1], tmp_path / "in", lambda image: image.pop("PatientWeight")))
    work(archive)
    study = views.study_detail(archive, 1)
    originals = {file: file.read_bytes() for file in archive.folder(study.study_uid).glob("*.dcm")}
    assert (study.status, all_cases(archive).graphs.size) == ("needs_attention", 0)
    assert "PatientWeight (0010,1030)" in study.reason
    review.enter(archive, 1, {"weight_kg": 70})
    work(archive)
    assert views.study_detail(archive, 1).status == "searchable"
    assert all(file.read_bytes() == content for file, content in originals.items())


def test_a_correction_survives_reprocessing_and_can_be_undone(archive, phantoms):
    push(archive, phantoms[1])
    work(archive)
    lesions = views.study_detail(archive, 1).findings.lesions
    for _ in range(2):
        review.correct(archive, 1, [Correction("remove", lesions[0].peak_mm)], "a")
    (made,) = views.study_detail(archive, 1).corrections
    review.reprocess(archive, 1)
    work(archive)
    assert views.study_detail(archive, 1).findings.lesions == lesions[1:]
    review.undo_correction(archive, 1, made)
    work(archive)
    assert views.study_detail(archive, 1).findings.lesions == lesions


def test_only_the_current_lease_on_the_current_input_can_commit(archive, clock):
    study = add_case(archive, "RUL")
    review.reprocess(archive, study)
    overtaken = begin_analysis(archive, study)
    assert begin_analysis(archive, study) is None
    review.enter(archive, study, {"weight_kg": 70})
    lapsed = begin_analysis(archive, study)
    assert lapsed.job.id not in due_jobs(archive)
    clock(archive.settings.lease_seconds + 1)
    assert lapsed.job.id in due_jobs(archive)
    current = begin_analysis(archive, study)
    assert [
        results.commit(archive, job, Analysis(), None)
        for job in (overtaken, lapsed, current, current)
    ] == [False, False, True, False]


def test_a_lost_message_is_sent_again(archive, clock):
    study = add_case(archive, "RUL")
    review.reprocess(archive, study)
    first, again = (leasing.to_announce(archive, Queue.ANALYSIS) for _ in range(2))
    assert (len(first), again) == (1, [])
    clock(leasing.ANNOUNCE_AGAIN_SECONDS + 1)
    assert leasing.to_announce(archive, Queue.ANALYSIS) == first


def test_a_study_that_always_fails_is_set_aside_without_leaking(archive, monkeypatch, caplog):
    attempts = []

    def fail(files, _):
        attempts.append(files)
        raise RuntimeError(pydicom.dcmread(files[0]).PatientID)

    monkeypatch.setattr(worker, "segmented", fail)
    store(archive, [encoded(header("1.2", "HOSPITAL-42"))])
    work(archive)
    assert (len(attempts), views.study_detail(archive, 1).status) == (3, "needs_attention")
    assert "RuntimeError" in caplog.text
    assert "HOSPITAL-42" not in caplog.text


def test_patients_are_told_apart_by_issuer_and_blank_ids_never_merge(archive):
    for patient, issuer in (("7", "A"), ("7", "A"), ("7", "B"), ("", ""), ("", "")):
        add_case(archive, "RUL", patient, IssuerOfPatientID=issuer)
    assert len(set(all_cases(archive).columns["patient"])) == 4


def test_a_uid_never_becomes_a_path(archive):
    with pydicom.config.disable_value_validation():
        content = encoded(header("../../../outside"))
    store(archive, [content])
    assert len(list(archive.settings.data_dir.glob("studies/*/*/*.dcm"))) == 1
    store(archive, [encoded(header(""))])
    assert len(list(archive.settings.data_dir.glob("unreadable/*"))) == 1


def test_a_torn_spool_loses_nothing_that_was_acknowledged(archive):
    spool = inbox.Spool(archive.settings, "crashed")
    for uid in ("1.1", "1.2"):
        spool.append(lambda uid=uid: [encoded(header(uid))])
    spool.release()
    (file,) = inbox.waiting(archive.settings)
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    filing.file_all(archive)
    assert [study.study_uid for study in views.list_studies(archive)] == ["1.1"]


def test_fresh_studies_go_ahead_of_a_reprocessing(archive):
    old = [add_case(archive, "RUL") for _ in range(3)]
    assert health.queue_outdated(archive, everything=False) == 0
    assert health.queue_outdated(archive, everything=True) == 3
    review.reprocess(archive, old[2])
    assert leasing.claim(archive, leasing.to_announce(archive, Queue.ANALYSIS)[0]).study == old[2]
    assert all_cases(archive).graphs.size == 3


def test_the_migrations_make_the_models_schema(archive):
    with archive.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_a_newer_database_is_refused(archive):
    with archive.writing() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(CasekinError, match="newer Casekin"):
        Archive(archive.settings)


def test_an_older_schema_is_upgraded_only_on_request(archive, monkeypatch):
    monkeypatch.setattr("casekin.archive.db.database.SCHEMA_REVISION", "9999")
    with pytest.raises(CasekinError, match="casekin migrate"):
        Archive(archive.settings, create=True)
    Archive(archive.settings, upgrade=True).close()


def test_images_can_be_numbered_beyond_32_bits(archive):
    study = add_case(archive, "RUL")
    with archive.writing() as db:
        db.execute(tables.instances.update().values(id=2**33))
    assert pictures.image_path(archive, *pictures.images_of(archive, study)).exists()
