import psutil
import pydicom
import pytest
from dicomweb_client import DICOMwebClient
from sqlalchemy import func, select

from benchmarks.running import System, eventually, free_port
from casekin.api.review import Correction
from casekin.archive.db import tables
from casekin.archive.db.database import Archive
from casekin.client import Client
from casekin.errors import ForbiddenError, NotFoundError, UnavailableError
from casekin.outlines.conforming import conformed
from casekin.phantoms.spines import invented_vertebrae
from casekin.settings import Settings
from tests.support import as_text, storescu


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with System(tmp_path_factory.mktemp("system"), lease_seconds=3, workers=1) as running:
        yield running
        processes = psutil.Process(running.process.pid).children(recursive=True)
    assert running.process.returncode == 0
    eventually(lambda: not any(p.is_running() and p.status() != "zombie" for p in processes), 5)


@pytest.mark.parametrize("victim", ["child", "whole worker"])
def test_killing_a_worker_in_mid_study_loses_nothing(system, phantoms, victim):
    worker = system.service("worker")
    storescu(system.dicom_port, phantoms[victim == "child"])
    study = eventually(lambda: system.studies(status="processing"))[0]["id"]
    analysing = [child for pool in worker.children() for child in pool.children() if child.nice()]
    (analysing[0] if victim == "child" else worker).kill()
    eventually(lambda: system.studies()[0]["status"] == "searchable")

    archive = Archive(Settings(data_dir=system.data_dir))
    with archive.reading() as db:
        assert db.scalar(select(func.count()).where(tables.analyses.c.study_id == study)) == 1
    archive.close()


def test_add_enter_import_and_evaluate(system, phantom_folder, tmp_path):
    added = system.json("add", phantom_folder, "--wait")
    assert [study["status"] for study in added] == ["searchable"] * 4
    rows = [f"{study['patient_id']},{'ab'[i % 2]}" for i, study in enumerate(added)]
    (tmp_path / "labels.csv").write_text("\n".join(["patient_id,group", *rows]))
    assert system.json("records", "import", tmp_path / "labels.csv")["studies"] == 4
    scores = system.json("evaluate", "studies", "--label", "group", "--plot", tmp_path / "plot.png")
    assert list(scores) == ["pattern", "edit", "prototypes", "fragments", "chance"]
    assert 1 / 3 <= scores["edit"]["map"] <= 1
    assert (tmp_path / "plot.png").exists()
    eventually(lambda: system.api.get("/system").json()["index"]["prototypes_version"])
    assert len(system.json("search", 1, "--method", "fragments")) == 3
    assert system.json("enter", 1, "--tracer", "PSMA-1007", "--wait")[0]["tracer"] == "PSMA"
    assert system.json("search", 1) == []


def test_stow_rs(system, phantoms):
    images = [pydicom.dcmread(file) for file in phantoms[3][:3]]
    for image in images:
        image.StudyInstanceUID = "1.2.3"
    client = DICOMwebClient(
        f"{system.url}/api/v1/dicomweb",
        headers={"Authorization": system.api.headers["Authorization"]},
    )
    answer = client.store_instances(images)
    client._session.close()
    assert [item.ReferencedSOPInstanceUID for item in answer.ReferencedSOPSequence] == [
        i.SOPInstanceUID for i in images
    ]
    assert (system.studies()[0]["study_uid"], system.studies()[0]["instances"]) == ("1.2.3", 3)
    # Or its quiet period would end in the middle of a later test.
    system.api.post("/studies/arrived", json={"ids": [system.studies()[0]["id"]]})
    system.idle()


def test_outlines_from_import_to_a_taught_profile(system, tmp_path):
    (tmp_path / "spines.csv").write_text(as_text(conformed(invented_vertebrae(40)).catalogue))
    assert system.json("shapes", "import", "spines", tmp_path / "spines.csv")["added"] == 200
    assert system.run("shapes", "configure", "spines", "--share-fields", "Level, ").returncode == 0
    assert eventually(lambda: system.json("shapes", "list")[0]["distortion"])["mean"] < 1e-3
    assert system.api.get("/collections").json()[0]["shared_fields"] == ["level"]
    assert len(system.json("shapes", "search", "spines", "1-L1", "--part", "12-24", "-k", 4)) == 4
    grades = system.json("evaluate", "shapes", "spines")["procrustes"]["neighbour_grades"]
    assert sorted(grades, key=grades.get) == ["0", "1", "2", "3"]
    assert (
        system.json("evaluate", "feedback", "spines", "--plot", tmp_path / "curve.png")[
            "search_gain"
        ]
        > 0
    )
    assert (
        "went live"
        in system.json("profiles", "teach", "spurs", "--collection", "spines", "--label", "label")[
            "outcome"
        ]
    )


def test_the_doctor_the_metrics_and_a_backup_of_the_running_system(system, tmp_path):
    assert all(finding["ok"] for finding in system.json("doctor"))
    assert 'casekin_stage_seconds{stage="segment"}' in system.api.get("/metrics").text
    system.json("backup", tmp_path / "backup")
    restored = System(tmp_path)
    restored.json("restore", tmp_path / "backup")
    assert restored.json("studies") == system.json("studies")


def test_a_crashed_service_is_restarted_and_the_gateway_says_so_meanwhile(system):
    index = system.service("index")
    for process in (*index.children(), index):
        process.kill()
    assert system.api.post("/search", json={"sketch": "RUL"}).status_code == 503
    eventually(lambda: system.api.post("/search", json={"sketch": "RUL"}).status_code == 200)
    assert "The index stopped" in system.log


def test_a_second_start_and_a_busy_port_are_explained(system, tmp_path):
    assert "already running" in system.run("up").stderr
    failed = System(tmp_path, dicom_port=system.dicom_port).run("up")
    assert failed.returncode == 1
    assert f"Port {system.dicom_port}" in failed.stderr
    assert "CASEKIN_DICOM_PORT" in failed.stderr
    assert failed.stderr.count("\n") == 1


def test_the_cli_and_the_client_reach_a_server_with_no_data_folder(system, tmp_path):
    token = system.json("tokens", "create", "remote", "--role", "reviewer")["token"]
    remote = System(tmp_path, url=system.url, token=token)
    assert remote.json("search", 2, "-k", 2) == system.json("search", 2, "-k", 2)
    assert remote.json("enter", 2, "--height-cm", 170, "--wait")[0]["status"] == "searchable"
    assert "needs the admin role" in remote.run("users", "list").stderr
    assert "beside the data" in remote.run("backup", tmp_path / "saved").stderr
    assert not remote.data_dir.exists()

    matches = Client(system.url, token).search(2, k=2)
    assert [match.id for match in matches] == [
        match["id"] for match in remote.json("search", 2, "-k", 2)
    ]
    with pytest.raises(NotFoundError, match="no study 999"):
        Client(system.url, token).studies.get(999)
    with pytest.raises(ForbiddenError, match="Sign in"):
        Client(system.url, "wrong").me()
    with pytest.raises(UnavailableError, match="not answering"):
        Client(f"http://127.0.0.1:{free_port()}", token).me()


def test_a_correction_needs_no_receiver_and_waits_behind_no_batch(system):
    stopped = [system.service("receiver"), *system.service("receiver").children()]
    stopped += [
        child
        for pool in system.service("worker").children()
        for child in pool.children()
        if child.nice()
    ]
    client = Client(system.url, system.api.headers["Authorization"].split()[1])
    before = client.studies.get(2).findings
    for process in stopped:
        process.suspend()
    try:
        assert client.admin.reprocess(everything=True) > 2
        eventually(lambda: client.admin.system().activity.oldest_queued_seconds > 0.5)
        client.studies.correct(2, Correction("remove", before.lesions[0].peak_mm))
        eventually(lambda: client.studies.get(2).findings.lesions == before.lesions[1:], 30)
    finally:
        for process in stopped:
            process.resume()
    system.idle()
