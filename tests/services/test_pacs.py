import pydicom
import pytest

from benchmarks.running import free_port
from benchmarks.servers import orthanc_server
from casekin.archive import erasure, intake, views
from casekin.imaging.masks import dicom_masks
from casekin.network.pacs import move
from casekin.network.sending import Client, Node
from casekin_worker.tasks import run_task
from tests.support import header, program, push, receiving, work


@pytest.fixture
def options():
    node = f"ORTHANC@127.0.0.1:{free_port()}"
    return {
        "pacs": node,
        "export_node": node,
        "dicom_port": free_port(),
        "backfill_pause_seconds": 0,
    }


@pytest.fixture
def pacs(archive, tmp_path):
    """An Orthanc that gives at most three answers to a query."""
    program("Orthanc")
    port, modalities = (
        int(archive.settings.pacs.rpartition(":")[2]),
        {"casekin": ["CASEKIN", "127.0.0.1", archive.settings.dicom_port]},
    )
    with (
        orthanc_server(tmp_path, port, DicomModalities=modalities, LimitFindResults=3),
        receiving(archive.settings),
    ):
        yield Client(Node("ORTHANC", "127.0.0.1", port), "CASEKIN")


def stock(pacs, folder, studies):
    files = [folder / f"{number}.dcm" for number in range(len(studies))]
    for number, (day, clock, modality) in enumerate(studies):
        tags = {
            "StudyDate": day,
            "StudyTime": clock,
            "Modality": modality,
            "AccessionNumber": f"A{number}",
        }
        header(f"1.2.{number}", f"P{number}", SeriesInstanceUID=f"1.3.{number}", **tags).save_as(
            files[number], enforce_file_format=True
        )
    assert not any(problem for _, problem in pacs.send(files))
    return files


def test_a_backfill_gets_past_a_cap_and_skips_what_is_there_or_erased(site, pacs, tmp_path):
    busy_day = [("20230310", f"{hour:02}3000", "PT") for hour in range(8, 16)]
    others = [
        ("20230301", "090000", "PT"),
        ("20230325", "090000", "PT"),
        ("20230310", "1200", "CT"),
        ("20220101", "0900", "PT"),
    ]
    push(site.archive, stock(pacs, tmp_path, busy_day + others)[:2])
    erasure.erase_patient(site.archive, "P0")
    task = site.finish(
        site.call("post", "/pacs/backfill", json={"first": "2023-03-01", "last": "2023-03-31"})
    )
    assert task["status"] == "done"
    assert [task["result"][name] for name in ("fetched", "skipped", "failed")] == [8, 2, 0]
    assert sorted(study.patient_id for study in views.list_studies(site.archive)) == [
        f"P{i}" for i in range(1, 10)
    ]


def test_a_backfill_waits_for_a_pacs_that_is_down(site):
    task = site.call("post", "/pacs/backfill", json={"first": "2023-03-01", "last": "2023-03-31"})

    run_task(site.archive, task["id"])
    task = site.call("get", f"/tasks/{task['id']}")
    assert task["status"] == "waiting"
    assert "is not answering" in task["result"]["problem"]


def test_an_absent_study_is_offered_fetched_and_then_opened(site, pacs, tmp_path):
    stock(pacs, tmp_path, [("20230301", "0900", "PT")])
    assert "Fetch it" in site.api.get("/open?accession=A0").text
    assert site.api.post("/api/v1/pacs/fetch", json={"accession": "A*"}).status_code == 422
    assert site.finish(site.call("post", "/pacs/fetch", json={"accession": "A0"}))["result"] == {
        "studies": [1]
    }
    assert [
        site.api.get(f"/open?{query}").location for query in ("accession=A0", "study_uid=1.2.0")
    ] == ["/studies/1"] * 2
    assert (
        "no such PET study"
        in site.finish(site.call("post", "/pacs/fetch", json={"accession": "B"}))["error"]
    )


def test_an_export_holds_the_regions_and_causes_no_loop(site, pacs, phantoms):

    push(site.archive, phantoms[1])
    work(site.archive)
    before = views.study_detail(site.archive, 1)
    assert site.finish(site.call("post", "/studies/1/export"))["result"] == {"sent": 2}
    move(pacs, before.study_uid)
    intake.file_all(site.archive)
    assert views.study_detail(site.archive, 1) == before

    returned = {
        image.Modality: image
        for image in map(pydicom.dcmread, site.archive.folder(before.study_uid).glob("*.dcm"))
    }
    masks = dicom_masks(returned["SEG"], returned["PT"].FrameOfReferenceUID, [])
    assert [mask.role for mask in masks] == ["right_lung", "left_lung", "mediastinum", "lesion"]
    assert masks[3].voxels.volume_ml == pytest.approx(
        before.findings.lesions[0].volume_ml, rel=0.03
    )
    assert masks[3].voxels.points_mm().mean(axis=0) == pytest.approx(
        before.findings.lesions[0].centroid_mm, abs=1
    )
    assert returned["OT"].pixel_array.shape == (400, 800, 3)
