import subprocess
from contextlib import closing, contextmanager
from datetime import date

import pydicom
import pytest
from pynetdicom import AE, evt

from benchmarks.running import free_port, server
from benchmarks.servers import orthanc_server
from casekin.archive.db.database import Archive
from casekin.archive.intake import filing
from casekin.archive.maintenance import erasure
from casekin.archive.studies import views
from casekin.errors import UnavailableError
from casekin.imaging.masks import dicom_masks
from casekin.pacs.queries import FIND, MOVE, find, find_between, move
from casekin.pacs.sending import DicomClient, Node
from casekin_cli.checks import examine
from casekin_worker import fetching
from casekin_worker.running import run_job
from tests.support import add_case, due_jobs, edited, header, program, push, receiving, work

FULL = 0xA700, None


@pytest.fixture
def options():
    node = f"ORTHANC@127.0.0.1:{free_port()}"
    return {
        "pacs": node,
        "export_node": node,
        "dicom_port": free_port(),
        "http_port": free_port(),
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
        yield DicomClient(Node("ORTHANC", "127.0.0.1", port), "CASEKIN")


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
    erasure.erase(site.archive, erasure.patient("P0"))
    task = site.finish(
        site.call("post", "/pacs/backfill", json={"first": "2023-03-01", "last": "2023-03-31"})
    )
    assert task["status"] == "done"
    assert [task["result"][name] for name in ("fetched", "skipped", "failed")] == [8, 2, 0]
    assert task["result"]["outcome"] is None
    assert sorted(study.patient_id for study in views.list_studies(site.archive)) == [
        f"P{i}" for i in range(1, 10)
    ]


def test_a_backfill_waits_for_a_pacs_that_is_down(site):
    task = site.call("post", "/pacs/backfill", json={"first": "2023-03-01", "last": "2023-03-31"})

    run_job(site.archive, task["id"])
    task = site.call("get", f"/tasks/{task['id']}")
    assert task["status"] == "waiting"
    assert "is not answering" in task["error"]
    again = site.call("post", "/pacs/backfill", json={"first": "2023-03-01", "last": "2023-03-31"})
    assert (again["id"], again["error"]) == (task["id"], None)
    assert due_jobs(site.archive) == [task["id"]]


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
    filing.file_all(site.archive)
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


def test_an_export_waits_for_a_correction_and_bears_with_odd_headers(
    site, pacs, phantoms, tmp_path
):
    def make_odd(image):
        image.PatientSex = "U"
        image.ImageOrientationPatient[5] = 1e-6 * (image.InstanceNumber % 2)

    push(site.archive, edited(phantoms[1], tmp_path / "odd", make_odd))
    work(site.archive)
    lesion = views.study_detail(site.archive, 1).findings.lesions[0]
    site.call(
        "post", "/studies/1/corrections", json={"action": "remove", "point_mm": lesion.peak_mm}
    )
    task = site.call("post", "/studies/1/export")
    run_job(site.archive, task["id"])
    assert site.call("get", f"/tasks/{task['id']}")["status"] == "waiting"
    assert site.finish(task)["result"] == {"sent": 2}


def backfill(site):
    days = {"first": "2023-03-01", "last": "2023-03-31"}
    return site.finish(site.call("post", "/pacs/backfill", json=days))


def test_a_backfill_completes_a_study_that_came_in_part(site, pacs, tmp_path):
    (first,) = stock(pacs, tmp_path, [("20230301", "0900", "PT")])
    second = edited(
        [first], tmp_path / "more", lambda image: setattr(image, "SOPInstanceUID", "1.9")
    )
    assert list(pacs.send(second)) == [(second[0], None)]
    push(site.archive, [first])
    assert [backfill(site)["result"][name] for name in ("fetched", "skipped")] == [1, 1]
    assert views.study_detail(site.archive, 1).instances == 2


def test_a_backfill_says_why_studies_do_not_arrive_and_tries_them_again(
    site, pacs, tmp_path, monkeypatch
):
    stock(pacs, tmp_path, [("20230301", "0900", "PT")])
    with monkeypatch.context() as patch:
        patch.setattr(fetching.queries, "move", lambda *_: None)  # It is sent somewhere else.
        task = backfill(site)
    assert (task["result"]["fetched"], task["result"]["failed"]) == (0, 1)
    assert "nothing arrived" in task["remark"]
    moves = iter([lambda *_: None, move])
    monkeypatch.setattr(fetching.queries, "move", lambda *what: next(moves)(*what))
    assert backfill(site)["remark"] == "Back to 2023-03-01 of 2023-03-01: 1 fetched, 0 failed."


def test_a_backfill_passes_over_a_patient_who_is_erased_while_it_runs(site, pacs, tmp_path):
    stock(pacs, tmp_path, [("20230330", "0900", "PT")])
    add_case(site.archive, "RUL", "P0")
    listed = fetching.backfill(site.archive, {}, "2023-03-30", "2023-03-31").progress
    assert listed["pending"] == ["1.2.0"]
    erasure.erase(site.archive, erasure.patient("P0"))
    assert fetching.backfill(site.archive, listed, "2023-03-30", "2023-03-31").progress["skipped"]
    assert views.list_studies(site.archive) == []


def test_a_backfill_passes_over_an_imported_study_that_was_erased(site, pacs, tmp_path):
    files = stock(pacs, tmp_path, [("20230330", f"0{hour}00", "PT") for hour in range(3)])
    (studies := tmp_path / "studies.csv").write_text("accession,patient_id\nA0,P0\nA1,OTHER\n")
    (lesions := tmp_path / "lesions.csv").write_text("accession,x_mm,y_mm,z_mm,volume_ml,suv_max\n")
    site.upload("/imports", studies, lesions)
    for study in (1, 2, add_case(site.archive, "RUL", "P2", AccessionNumber="A2")):
        erasure.erase(site.archive, erasure.study(study))
    listed = fetching.backfill(site.archive, {}, "2023-03-30", "2023-03-31").progress
    assert sorted(listed["pending"]) == ["1.2.1", "1.2.2"]
    push(site.archive, files[:1])  # As its twin, of which more may be at the PACS.
    assert not fetching._is_unwanted(site.archive, find(pacs, AccessionNumber="A0").studies[0])


@contextmanager
def odd_pacs(answer, port=None):
    """It answers each query with `answer`, and breaks off each retrieval."""

    def break_off(event):
        event.assoc.abort()
        yield None, None

    entity, address = AE(), ("127.0.0.1", port or free_port())
    for service in (FIND, MOVE):
        entity.add_supported_context(service)
    handlers = [(evt.EVT_C_FIND, lambda e: answer(e.identifier)), (evt.EVT_C_MOVE, break_off)]
    server = entity.start_server(address, block=False, evt_handlers=handlers)
    try:
        yield DicomClient(Node("ANY", *address), "CASEKIN")
    finally:
        server.shutdown()


def matches(*uids):
    for uid in uids:
        yield 0xFF00, pydicom.Dataset.from_json({"0020000D": {"vr": "UI", "Value": [uid]}})


@pytest.mark.parametrize("before_failing", [0, 1])
def test_an_answer_that_ends_in_a_failure_is_asked_again_in_halves(before_failing):
    def answer(query):
        first, last = query.StudyDate.split("-")
        days = [day for day in ("20230301", "20230302") if first <= day <= last]
        yield from matches(*days) if len(days) < 2 else [*matches(*days[:before_failing]), FULL]

    with odd_pacs(answer) as client:
        listing = find_between(client, date(2023, 3, 1), date(2023, 3, 2), cap=50)
    assert sorted(study.study_uid for study in listing.studies) == ["20230301", "20230302"]
    assert listing.cut_days == []


def timeless(cap, on_times="ignore", says_so=False):
    """A PACS with one study on 1 March and four on 2 March, which cannot match on times."""
    uids = {"20230301": ["1.1"], "20230302": ["2.1", "2.2", "2.3", "2.4"]}

    def answer(query):
        first, last = query.StudyDate.split("-")
        fitting = [uid for day in uids if first <= day <= last for uid in uids[day]]
        if "StudyTime" in query and on_times == "match nothing":
            return
        yield from matches(*fitting[:cap])
        if says_so and len(fitting) > cap:
            yield FULL

    return answer


@pytest.mark.parametrize("on_times", ["ignore", "match nothing"])
@pytest.mark.parametrize("says_so", [False, True])
@pytest.mark.parametrize(("cap", "cut_days"), [(3, [date(2023, 3, 2)]), (9, [])])
def test_a_day_that_is_cut_and_cannot_be_divided_is_named(cap, cut_days, on_times, says_so):
    with odd_pacs(timeless(cap, on_times, says_so)) as client:
        assert find_between(client, date(2023, 3, 1), date(2023, 3, 2)).cut_days == cut_days


def test_a_day_that_is_refused_and_has_no_times_is_named():
    def answer(query):
        return iter([FULL] if query.StudyDate.endswith("02") and "StudyTime" not in query else [])

    with odd_pacs(answer) as client:
        listing = find_between(client, date(2023, 3, 1), date(2023, 3, 2))
    assert listing.cut_days == [date(2023, 3, 2)]


def test_a_backfill_says_that_a_day_was_cut(site):
    with odd_pacs(timeless(3), int(site.archive.settings.pacs.rpartition(":")[2])):
        step = fetching.backfill(site.archive, {}, "2023-03-01", "2023-03-02")
    assert "cut short its list for 2023-03-02" in step.progress["outcome"]


def test_a_pacs_that_refuses_every_query_is_not_taken_for_empty():
    with odd_pacs(lambda _: iter([FULL])) as client, pytest.raises(UnavailableError, match="A700"):
        find_between(client, date(2023, 3, 1), date(2023, 3, 1))


def test_a_backfill_ends_although_the_pacs_ignores_times_and_breaks_off(site):
    queries = []

    def answer(query):
        queries.append(query)
        for status, match in matches("1.2.1", "1.2.2"):
            match.ModalitiesInStudy = ["CT", "PT"]
            yield status, match

    with odd_pacs(answer, int(site.archive.settings.pacs.rpartition(":")[2])):
        day = {"first": "2023-03-01", "last": "2023-03-01"}
        task = site.finish(site.call("post", "/pacs/backfill", json=day))
    assert (task["status"], task["result"]["failed"]) == ("done", 2)
    assert "broke off" in task["remark"]
    assert len(queries) == 3 + 2 * 2  # The day and its halves, and one before each try.


def test_the_doctor_finds_the_two_usual_mistakes(archive, pacs):
    def finding(**mistake):
        with closing(Archive(archive.settings.model_copy(update=mistake))) as mistaken:
            return next(f for f in examine(mistaken, repair=False) if f["check"] == "PACS")

    assert finding()["ok"]
    assert "allow OTHER to query" in finding(ae_title="OTHER")["detail"]
    assert "CASEKIN_ALLOWED_SENDERS" in finding(allowed_senders=["PET1@127.0.0.1"])["detail"]


QUERY_RETRIEVE = """
NetworkTCPPort = {port}
MaxPDUSize = 16384
MaxAssociations = 16
HostTable BEGIN
casekin = (CASEKIN, 127.0.0.1, {ours})
HostTable END
VendorTable BEGIN
VendorTable END
AETable BEGIN
ORTHANC {folder} RW (50, 100mb) ANY
AETable END
"""


def test_a_pacs_that_ignores_the_modalities_gives_only_its_pet_studies(site, tmp_path):
    settings, folder = site.archive.settings, tmp_path / "pacs"
    folder.mkdir()
    port = int(settings.pacs.rpartition(":")[2])
    (folder / "config").write_text(
        QUERY_RETRIEVE.format(port=port, ours=settings.dicom_port, folder=folder)
    )
    with server([program("dcmqrscp"), "+xm", "-c", folder / "config"], port), receiving(settings):
        pacs = DicomClient(Node("ORTHANC", "127.0.0.1", port), "CASEKIN")
        files = stock(
            pacs, tmp_path, [("20230302", "0900", kind) for kind in ("MR", "PT", "US", "MG")]
        )
        film = pydicom.dcmread(files[1])  # In a syntax that it will not pass on.
        film.SOPInstanceUID, film.file_meta.TransferSyntaxUID = "1.2.1.1", pydicom.uid.MPEG2MPML
        film.add_new("PixelData", "OB", pydicom.encaps.encapsulate([bytes(8)]))
        film.save_as(tmp_path / "film.dcm", enforce_file_format=True)
        assert not any(problem for _, problem in pacs.send([tmp_path / "film.dcm"]))
        result = backfill(site)["result"]
        assert [result[name] for name in ("fetched", "failed", "objects_not_sent")] == [1, 0, 1]
        assert (
            "no such PET"
            in site.finish(site.call("post", "/pacs/fetch", json={"accession": "A0"}))["error"]
        )
    assert [study.patient_id for study in views.list_studies(site.archive)] == ["P1"]


def test_an_export_is_valid_and_reaches_a_node_of_implicit_vr_alone(site, phantoms, tmp_path):
    def edit(image):
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 100", "Müller^Zoë"
        image.add(pydicom.DataElement("PatientBirthDate", "DA", "00000000", validation_mode=0))

    push(site.archive, edited(phantoms[0], tmp_path / "in", edit))
    work(site.archive)
    port = int(site.archive.settings.export_node.rpartition(":")[2])
    with server([program("storescp"), "+xi", "-od", tmp_path, port], port):
        assert site.finish(site.call("post", "/studies/1/export"))["result"] == {"sent": 2}
    for file in (*tmp_path.glob("SG*"), *tmp_path.glob("SC*")):
        said = subprocess.run(
            [program("dciodvfy"), file], capture_output=True, errors="replace"
        ).stderr
        assert [line for line in said.splitlines() if line.startswith("Error")] == []
        assert pydicom.dcmread(file).PatientName == "Müller^Zoë"
    right = (
        pydicom.dcmread(next(tmp_path.glob("SG*")))
        .SegmentSequence[0]
        .SegmentedPropertyTypeCodeSequence[0]
    )
    assert right.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == "Right"
