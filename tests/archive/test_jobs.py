"""Queues, the scheduler, and what a correction reuses."""

import pytest

from casekin.api.review import Correction
from casekin.api.system import Kind
from casekin.archive.intake.arrivals import Arrival, ArrivalReader
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.jobs import leasing, queueing
from casekin.archive.jobs.queueing import QUEUE_OF_KIND
from casekin.archive.maintenance import health
from casekin.archive.studies import review, views
from casekin.imaging.tags import pydicom
from casekin.status import Queue
from casekin_worker import analysing as worker
from casekin_worker.running import HANDLERS
from tests.support import add_case, on_both_databases, push, real_files, unpacked, work


@on_both_databases
def test_each_kind_of_work_waits_in_its_own_queue(archive):
    studies = [add_case(archive, "RUL") for _ in range(3)]
    health.queue_outdated(archive, everything=True)
    review.correct(archive, studies[2], [Correction("remove", (0, 0, 0))], "a")
    queueing.submit(archive, Kind.FETCH, keys={})
    heads = {
        queue: [leasing.claim(archive, job).kind for job in leasing.to_announce(archive, queue)]
        for queue in Queue
    }
    assert heads == {
        "interactive": ["correct"],
        "analysis": ["analyse", "analyse"],
        "segmentation": [],
        "pacs": ["fetch"],
        "learning": ["refit_prototypes"],
    }
    assert [task.kind for task in queueing.recent_tasks(archive)] == ["fetch", "refit_prototypes"]


def test_every_kind_has_a_queue_and_a_handler():
    assert set(QUEUE_OF_KIND) == set(HANDLERS) == set(Kind)


def test_a_queue_that_no_worker_takes_is_a_fault(archive):
    add_case(archive, "RUL")
    health.heartbeat(archive.settings.model_copy(update={"queues": [Queue.ANALYSIS]}))
    assert list(health.machine_faults(archive)) == [
        "Work waits in the queue learning, which no worker takes."
    ]


def test_a_correction_reuses_the_segmentation_and_gives_what_a_full_analysis_does(
    site, monkeypatch
):
    def shown():
        work(site.archive)
        study = site.study(1)
        preview = site.api.get("/api/v1/studies/1/preview.png").data
        return study, site.call("get", "/studies/1/volumes"), preview

    push(site.archive, real_files())
    found = shown()[0]["findings"]
    first, second, *_ = (lesion["peak_mm"] for lesion in found["lesions"])
    with monkeypatch.context() as patch:
        patch.delattr(worker, "segmented")
        for correction in (
            Correction("confirm", tuple(found["candidates"][0]["peak_mm"])),
            Correction("threshold", tuple(first), 0.6),
            Correction("remove", tuple(second)),
            Correction("add", tuple(second)),
            Correction("remove", (900, 0, 0)),
        ):
            review.correct(site.archive, 1, [correction], "a")
            reused = shown()
    assert reused[0]["status"] == "searchable"
    assert reused[0]["findings"] != found
    review.reprocess(site.archive, 1)
    assert shown() == reused


@pytest.mark.parametrize("change", ["weight", "cache"])
def test_a_segmentation_of_other_input_or_another_maker_is_not_reused(archive, phantoms, change):
    push(archive, phantoms[1])
    review.enter(archive, 1, {"weight_kg": 50})
    work(archive)
    before = views.study_detail(archive, 1)
    if change == "weight":
        review.enter(archive, 1, {"weight_kg": 100})
    else:
        (cache,) = archive.folder(before.study_uid).glob("*.cache")
        cache.write_bytes(cache.read_bytes()[:32] + b"not what was sealed")
    review.correct(archive, 1, [Correction("remove", (900, 0, 0))], "a")
    work(archive)
    after = views.study_detail(archive, 1)
    factor = 2 if change == "weight" else 1
    assert (after.status, after.summary.suv_max) == (
        "searchable",
        pytest.approx(factor * before.summary.suv_max),
    )


@pytest.mark.parametrize(
    "syntax", [None, pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.RLELossless]
)
def test_skimming_a_series_gives_what_parsing_each_image_does(tmp_path, monkeypatch, syntax):
    sets = ("acrin-nsclc-042", "sts-001-petonly", "ct-lungdx-a0002")
    files = [file for name in sets for file in sorted(unpacked(f"petct/{name}").rglob("*.dcm"))][
        ::7
    ]
    for number, file in enumerate(files if syntax else ()):
        if "PixelData" in (image := pydicom.dcmread(file)) and syntax.is_compressed:
            image.PixelData = pydicom.encaps.encapsulate([b"no pixel is read"])
        image.file_meta.TransferSyntaxUID = syntax
        pydicom.dcmwrite(copy := tmp_path / str(number), image, enforce_file_format=True)
        files[number] = copy
    images, parse, parsed = [*map(StoredImage.of, files)], Arrival.of, []
    expected = [parse(image, "") for image in images]
    monkeypatch.setattr(Arrival, "of", lambda *given: parsed.append(1) or parse(*given))
    reader = ArrivalReader()
    assert [reader.read(image, "") for image in images] == expected
    assert len(parsed) < len(images) / 4
