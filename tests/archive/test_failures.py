"""A failure never replaces a good analysis, and one bad image stops no other."""

import gzip
import time
import tracemalloc
import zlib
from contextlib import closing

import nibabel
import numpy as np
import pydicom
import pytest

from casekin.archive.db.database import Archive
from casekin.archive.intake import filing, inbox
from casekin.archive.maintenance import health, storage
from casekin.archive.studies import review, views
from casekin.errors import UnavailableError
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin_cli.checks import examine
from casekin_worker import analysing as worker
from tests.support import (
    add_case,
    edited,
    encoded,
    header,
    on_both_databases,
    push,
    send,
    store,
    work,
)


@pytest.fixture
def analysed(site, phantoms):
    """A searchable study, as the API shows it."""
    push(site.archive, phantoms[1])
    work(site.archive)
    return site.study(1)


def is_as_good(site, analysed):
    now = site.study(1)
    return now["findings"] == analysed["findings"] and site.found(sketch="RUL") == [1]


def doctors_faults(archive):
    return next(check for check in examine(archive, repair=False) if check["check"] == "faults")


@on_both_databases
@pytest.mark.parametrize("missing", ["studies", "studies/*/*"])
def test_a_storage_outage_is_waited_out_and_shown(
    site, analysed, tmp_path, caplog, monkeypatch, missing
):
    (folder,) = site.archive.settings.data_dir.glob(missing)
    folder.rename(tmp_path / "away")
    folder.mkdir()
    health.queue_outdated(site.archive, everything=True)
    work(site.archive)
    assert is_as_good(site, analysed)
    assert site.study(1)["status"] == "queued"
    assert "waits for its storage" in caplog.text
    assert "tried again" in site.call("get", "/system")["activity"]["faults"][-1]
    assert not doctors_faults(site.archive)["ok"]

    (tmp_path / "away").replace(folder)
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    work(site.archive)
    assert site.study(1) == analysed
    assert doctors_faults(site.archive)["ok"]


def test_nothing_is_filed_or_erased_beneath_an_unmounted_disk(site, tmp_path):
    add_case(site.archive, "RUL")
    folder = site.archive.settings.data_dir / "studies"
    folder.rename(tmp_path / "away")
    assert site.api.delete("/api/v1/studies/1").status_code == 503
    with pytest.raises(UnavailableError, match="Mount its disk"):
        send(site.archive, "1.2", "P2")
    (tmp_path / "away").replace(folder)
    filing.file_all(site.archive)
    assert (len(views.list_studies(site.archive)), list(storage.disagreements(site.archive))) == (
        2,
        [],
    )


@on_both_databases
def test_crashes_leave_the_good_analysis_in_the_search(site, analysed, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr(worker, "segmented", exhaust)
    review.reprocess(site.archive, 1)
    work(site.archive)
    assert is_as_good(site, analysed)
    assert site.study(1)["status"] == "needs_attention"
    assert "lack of memory" in doctors_faults(site.archive)["detail"]
    monkeypatch.undo()
    assert health.queue_outdated(site.archive, everything=False) == 1
    work(site.archive)
    assert site.study(1) == analysed


def test_a_damaged_resend_is_named_beside_the_good_analysis(site, analysed, phantoms):
    file = next(file for file in phantoms[1] if file.parent.name == "pet")
    store(site.archive, [file.read_bytes()[:-500]])
    work(site.archive)
    assert is_as_good(site, analysed)
    assert "damaged" in site.study(1)["reason"]
    push(site.archive, [file])
    work(site.archive)
    assert site.study(1) == analysed


def test_an_analysis_does_not_outlive_its_patient_through_a_refusal(site):
    add_case(site.archive, "RUL", "ONE", "1.2")
    send(site.archive, "1.2", "OTHER")
    work(site.archive)
    assert (site.study(1)["findings"], site.found(sketch="RUL")) == (None, [])


def test_a_mask_that_cannot_be_used_is_refused_when_it_is_sent(
    site, analysed, phantom_folder, tmp_path
):
    truth = read_nifti(next(phantom_folder.glob("*2/truth.nii.gz")))
    write_nifti(
        truth.holding(np.where(truth.array, truth.array + 4, 0)), tmp_path / "organs.nii.gz"
    )
    refused = site.api.put(
        "/api/v1/studies/1/masks", data=(tmp_path / "organs.nii.gz").read_bytes()
    )
    assert (refused.status_code, "Say what its labels mean" in refused.text) == (422, True)
    assert site.study(1) == analysed


def test_a_large_mask_is_read_a_slice_at_a_time(site, tmp_path):
    add_case(site.archive, "RUL")
    labels = np.zeros((512, 512, 200), np.float32, order="F")
    labels[250:260, 250:260, 100:110] = 1
    content = gzip.compress(nibabel.Nifti1Image(labels, np.eye(4)).to_bytes(), 1)
    tracemalloc.start()
    assert site.api.put("/api/v1/studies/1/masks?legend=1=tumour", data=content).status_code == 202
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < labels.nbytes / 10


@on_both_databases
def test_a_folder_that_cannot_be_written_holds_up_only_its_own_study(site):
    add_case(site.archive, "RUL")
    blocked = site.archive.folder("1.2")
    blocked.parent.mkdir(exist_ok=True)
    blocked.touch()
    store(site.archive, [encoded(header("1.2", "FIRST")), encoded(header("1.3", "OTHER"))])
    send(site.archive, "1.2", "LAST")
    assert views.list_studies(site.archive)[0].patient_id == "OTHER"
    assert "2 images wait in the inbox" in doctors_faults(site.archive)["detail"]
    blocked.unlink()
    filing.file_all(site.archive)
    assert views.list_studies(site.archive)[0].patient_id == "LAST"
    assert list(inbox.inbox_of(site.archive.settings).iterdir()) == []


def test_a_huge_image_is_filed_without_being_in_memory(archive):
    start, spool = encoded(header("1.2")), inbox.Spool(archive.settings, "huge")
    pixels = b"\xe0\x7f\x10\x00OB\0\0" + (2**28).to_bytes(4, "little")
    spool.append(lambda: [start, pixels, *[bytes(2**20)] * 256])
    spool.end()
    tracemalloc.start()
    filing.file_all(archive)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    (file,) = archive.folder("1.2").iterdir()
    assert peak < file.stat().st_size / 3 > 2**26


def test_an_image_that_inflates_without_end_is_set_aside(site):
    image = header("1.2")
    image.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    content = encoded(image)
    meta = content[: 144 + int.from_bytes(content[140:144], "little")]
    store(site.archive, [meta + zlib.compress(bytes(2**28), 1, -15), encoded(header("1.3"))])
    assert [study.study_uid for study in views.list_studies(site.archive)] == ["1.3"]
    assert "1 image" in site.call("get", "/system")["activity"]["notices"][0]


@pytest.mark.parametrize("is_alone", [True, False])
def test_an_image_over_the_limit_shows_on_its_study(site, phantoms, tmp_path, is_alone):
    def enlarge(image):
        image.Rows, image.SOPInstanceUID = 2049, "1.2.3"

    push(
        site.archive,
        edited(phantoms[1][:1], tmp_path / "in", enlarge) + phantoms[1] * (not is_alone),
    )
    work(site.archive)
    study = site.study(1)
    assert study["status"] == ("needs_attention" if is_alone else "searchable")
    assert "2048 pixels a side" in (study["reason"] if is_alone else study["notes"][-1])


def test_a_changed_threshold_is_found_by_reprocess(site, analysed):
    settings = site.archive.settings.model_copy(update={"lesion_fraction": 0.6})
    with closing(Archive(settings)) as changed:
        assert health.queue_outdated(site.archive, everything=False) == 0
        assert health.queue_outdated(changed, everything=False) == 1
        work(changed)
        assert health.queue_outdated(changed, everything=False) == 0
    volume_ml = site.study(1)["summary"]["tumour_volume_ml"]
    assert volume_ml < analysed["summary"]["tumour_volume_ml"]


def test_a_confirmed_focus_counts_however_many_larger_ones_there_are(site, analysed, monkeypatch):
    lesions, candidates = (analysed["findings"][kind] for kind in ("lesions", "candidates"))
    smallest = min(lesions + candidates, key=lambda focus: focus["volume_ml"])
    monkeypatch.setattr("casekin.segmentation.lesions.MAX_LESIONS", 1)
    site.call(
        "post",
        "/studies/1/corrections",
        json={"action": "confirm", "point_mm": smallest["peak_mm"]},
    )
    work(site.archive)
    (lesion,) = site.study(1)["findings"]["lesions"]
    assert lesion["peak_mm"] == smallest["peak_mm"] != lesions[0]["peak_mm"]


def test_a_disk_that_goes_while_a_backlog_is_filed_hides_no_image(archive, monkeypatch):
    store(archive, [encoded(header("1.0"))])
    for uid in ("1.1", "1.2"):
        spool = inbox.Spool(archive.settings, uid)
        spool.append(lambda uid=uid: [encoded(header(uid))])
        spool.end()
    folder = archive.settings.data_dir / "studies"

    def then_unmount(spool, images_in=inbox.images_in):
        yield from images_in(spool)
        folder.rename(folder.with_name("away"))

    monkeypatch.setattr(inbox, "images_in", then_unmount)
    with pytest.raises(UnavailableError, match="Mount its disk"):
        filing.file_all(archive)
    assert (folder.exists(), len(inbox.waiting(archive.settings))) == (False, 2)


def test_an_image_whose_tags_the_database_refuses_takes_no_other_with_it(archive, monkeypatch):
    def refusing(db, study, arrivals, associations, record=filing._record):
        record(db, study, arrivals, associations)
        if "1.2.3" in [arrival.uid for arrival in arrivals]:
            raise OverflowError

    monkeypatch.setattr(filing, "_record", refusing)
    store(archive, [encoded(header("1.2", SOPInstanceUID=f"1.2.{n}")) for n in (*range(7), 3)])
    assert views.study_detail(archive, 1).instances == 6
    assert [pydicom.dcmread(one).SOPInstanceUID for one in filing.unreadable(archive)] == ["1.2.3"]
    assert len([*archive.folder("1.2").glob("*.dcm")]) == 6
