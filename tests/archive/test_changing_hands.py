"""A study whose scan, or whose contours, change under what people have said of it."""

from contextlib import closing

import pydicom
import pytest

from casekin.archive.collections import collections, pictures
from casekin.archive.db.locks import Lock, holding
from casekin.archive.maintenance import backup, erasure, restoration, storage
from casekin.archive.profiles import judgements
from casekin.archive.studies import review, views
from casekin.findings.summary import summarise
from casekin.outlines.outlines import Outlines
from casekin.pipeline.analysis import analyse
from casekin.roles import OPERATOR
from tests.support import edited, encoded, header, holders_of, on_both_databases, push, send, work

CORRECTIONS = "/api/v1/studies/1/corrections"
POINTS = [(0, 0), (9, 0), (9, 5), (0, 7)]


def settled(archive):
    work(archive)
    return views.study_detail(archive, 1)


def made_files(archive, study):
    return {
        *archive.folder(study.study_uid).glob("*.gz"),
        *archive.folder(study.study_uid).glob("*.png"),
    }


def as_patient_b(files, study, folder):
    def edit(image):
        image.StudyInstanceUID, image.PatientID = study.study_uid, "B"

    return edited(files, folder, edit)


def fit_outline(site, which=0):
    image, outline = site.call("get", "/studies/1/images")[which], Outlines.one("L1", POINTS)
    collections.import_outlines(site.archive, "c", outline, OPERATOR, image=image)


def in_planning_study(image):
    image.StudyInstanceUID, image.IssuerOfPatientID = "1.2.3", "CASEKIN-SYNTHETIC"
    image.SOPInstanceUID = pydicom.uid.generate_uid()


@pytest.fixture
def first(site, phantoms):
    push(site.archive, phantoms[0])
    return settled(site.archive)


@on_both_databases
def test_nothing_of_one_patients_scan_passes_to_anothers(site, first, phantoms, tmp_path):
    archive = site.archive
    site.call("patch", "/studies/1/entries", json={"weight_kg": 123.0})
    review.attach_label_map(archive, 1, phantoms[0][0].parents[1] / "truth.nii.gz", "")
    shown = settled(archive)
    site.call("post", "/studies/1/corrections", json={"action": "finish"})
    theirs = made_files(archive, settled(archive))
    fit_outline(site)
    backup.back_up(archive, tmp_path / "backup")

    push(archive, as_patient_b(phantoms[1], first, tmp_path / "b"))
    assert site.api.post(CORRECTIONS, json={"action": "finish"}).status_code == 422
    site.call("put", "/studies/1/patient", json={"patient_id": "B"})
    erasure.erase(archive, erasure.patient(first.patient_id))
    expected = summarise(analyse(phantoms[1]).case)
    for is_restored in (False, True):
        if is_restored:
            restoration.restore(archive, tmp_path / "backup", replace=True)
        study = settled(archive)
        assert study.summary == expected
        assert (study.corrections, study.has_label_map, study.entries.weight_kg) == (
            {},
            False,
            None,
        )
        assert not theirs & made_files(archive, study)
        assert not [*storage.disagreements(archive)]
        assert [one["size"] for one in site.call("get", "/collections")] == [0]

    stale = {"action": "confirm", "point_mm": shown.findings.lesions[0].peak_mm}
    refusal = site.api.post(f"{CORRECTIONS}?seen={shown.revision}", json=stale)
    assert "have changed since" in refusal.json["error"]


@pytest.mark.parametrize(
    ("then", "weight_kg"), [("same", 123), ("another", None), ("erased", None)]
)
def test_a_scan_that_comes_after_the_choice_shows_whether_it_is_the_same(
    site, first, phantoms, tmp_path, then, weight_kg
):
    site.call("patch", "/studies/1/entries", json={"weight_kg": 123.0})
    review.attach_label_map(site.archive, 1, phantoms[0][0].parents[1] / "truth.nii.gz", "")
    send(site.archive, first.study_uid, "B", number=5)
    site.call("put", "/studies/1/patient", json={"patient_id": "B"})
    if then == "erased":
        erasure.erase(site.archive, erasure.patient(first.patient_id))
        assert not [*site.archive.folder(first.study_uid).glob("*.nii.gz")]
    else:
        push(site.archive, as_patient_b(phantoms[then == "another"], first, tmp_path))
    assert site.study(1)["entries"]["weight_kg"] == weight_kg


def test_a_backup_keeps_the_files_that_a_corrected_id_makes_void(site, first, phantoms, tmp_path):
    before = made_files(site.archive, first)
    with holding(site.archive, Lock.BACKUP, shared=True):
        push(site.archive, as_patient_b(phantoms[0], first, tmp_path))
        assert before < made_files(site.archive, settled(site.archive))
    assert not before <= made_files(site.archive, settled(site.archive))


def test_a_corrected_id_keeps_what_was_entered(site, first, phantoms, tmp_path):
    site.call("patch", "/studies/1/entries", json={"weight_kg": 123.0})
    push(site.archive, as_patient_b(phantoms[0], first, tmp_path))
    study = settled(site.archive)
    assert (study.patient_id, study.entries.weight_kg) == ("B", 123)


@pytest.mark.parametrize("ending", ["erased", "given a PET", "held"])
def test_a_scan_loses_contours_that_are_no_longer_lent(
    site, first, phantoms, drawn, tmp_path, ending
):
    archive, own = site.archive, made_files(site.archive, first)
    push(archive, edited([drawn(GTV_Doe=60)], tmp_path / "contours", in_planning_study))
    assert settled(archive).findings.lesions[0].name == "GTV_Doe"
    from_contours = made_files(archive, first) - own
    if ending == "erased":
        erasure.erase(archive, erasure.study(2))
    elif ending == "held":
        send(archive, "1.2.3", "STRAY", number=5)
    else:
        pet = [file for file in phantoms[0] if file.parent.name == "pet"]
        push(archive, edited(pet, tmp_path / "pet", in_planning_study))
    assert site.api.post(CORRECTIONS, json={"action": "finish"}).status_code == 422
    assert settled(archive).summary == first.summary
    assert not from_contours & made_files(archive, first)
    assert ending != "erased" or holders_of(archive, "GTV_Doe") == []


def test_an_outline_follows_its_corrected_scan_past_a_leftover_image(site, phantoms, tmp_path):
    push(site.archive, phantoms[0])
    study = views.study_detail(site.archive, 1)
    send(site.archive, study.study_uid, study.patient_id, study.issuer, number=5)
    fit_outline(site)
    push(site.archive, as_patient_b(phantoms[0], study, tmp_path))
    site.call("put", "/studies/1/patient", json={"patient_id": "B"})
    assert erasure.erase(site.archive, erasure.patient(study.patient_id)).outlines == 0
    assert erasure.erase(site.archive, erasure.patient("B")).outlines == 1


@on_both_databases
@pytest.mark.parametrize("number", [0, 6], ids=["the same image", "another image"])
def test_an_outline_follows_its_own_image_however_late_it_comes(site, number):
    send(site.archive, "1.2", "A")
    fit_outline(site)
    send(site.archive, "1.2", "B", number=5)
    site.call("put", "/studies/1/patient", json={"patient_id": "B"})
    send(site.archive, "1.2", "B", number=number)
    assert erasure.erase(site.archive, erasure.patient("A")).outlines == bool(number)


def outlines_left(site):
    return sum(one["size"] for one in site.call("get", "/collections"))


@on_both_databases
def test_all_that_was_fitted_follows_a_corrected_image_even_from_a_stale_page(site):
    send(site.archive, "1.2", "WRONG")
    fit_outline(site)
    (image,) = site.call("get", "/studies/1/images")
    marked = {"points": POINTS, "image": image, "marks": {"L1": True}}
    site.call("post", "/collections/c/judgements", json=marked)
    send(site.archive, "1.2", "RIGHT")
    site.call(
        "post", "/collections/c/outlines", json={"id": "L2", "points": POINTS, "image": image}
    )
    erasure.erase(site.archive, erasure.patient("WRONG"))
    assert (outlines_left(site), len(judgements.of_profile(site.archive, 1))) == (2, 1)
    assert holders_of(site.archive, "WRONG") == []
    erasure.erase(site.archive, erasure.patient("RIGHT"))
    assert (outlines_left(site), judgements.of_profile(site.archive, 1)) == (0, [])


@on_both_databases
@pytest.mark.parametrize("fitted_as", ["A", "B"])
def test_an_outline_stays_with_a_stray_image_when_the_study_is_erased(site, fitted_as):
    send(site.archive, "1.2", "A")
    send(site.archive, "1.2", fitted_as, number=2)
    fit_outline(site, 1)
    send(site.archive, "1.2", "B", number=2)
    assert erasure.erase(site.archive, erasure.patient("A")).outlines == 0
    assert erasure.erase(site.archive, erasure.study(2)).outlines == 1


def test_a_restore_keeps_the_outline_of_a_scan_that_left_an_erased_id(site, tmp_path):
    send(site.archive, "1.2", "WRONG", FrameOfReferenceUID="9.9")
    fit_outline(site)
    backup.back_up(site.archive, tmp_path / "backup")
    send(site.archive, "1.2", "RIGHT", number=7, FrameOfReferenceUID="9.9")
    site.call("put", "/studies/1/patient", json={"patient_id": "RIGHT"})
    erasure.erase(site.archive, erasure.patient("WRONG"))
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert outlines_left(site) == 1


def test_a_restore_brings_back_nothing_that_was_erased_under_a_later_id(site, tmp_path):
    send(site.archive, "1.2", "WRONG", PatientName="Erasable")
    outline = Outlines.one("L1", POINTS, {"accession": "ACC778899"})
    collections.import_outlines(site.archive, "c", outline, OPERATOR)
    backup.back_up(site.archive, tmp_path / "backup")
    send(site.archive, "1.2", "RIGHT", PatientName="Erasable", AccessionNumber="ACC778899")
    send(site.archive, "1.2", "OTHER", number=5)
    erasure.erase(site.archive, erasure.patient("RIGHT"))
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert holders_of(site.archive, "Erasable") + holders_of(site.archive, "ACC778899") == []
    assert [(one.patient_id, one.instances) for one in views.list_studies(site.archive)] == [
        ("OTHER", 1)
    ]


def test_a_backup_under_way_keeps_a_study_that_leaves_an_erased_id(archive, tmp_path, monkeypatch):
    def copy_and_correct(*arguments, copy=backup.copy_database):
        copy(*arguments)
        send(archive, "1.2", "RIGHT")
        erasure.erase(archive, erasure.patient("WRONG"))

    send(archive, "1.2", "WRONG")
    monkeypatch.setattr(backup, "copy_database", copy_and_correct)
    assert backup.back_up(archive, tmp_path / "backup") == []
    with closing(backup.archive_in(tmp_path / "backup")) as copy:
        assert [study.patient_id for study in views.list_studies(copy)] == ["RIGHT"]
        assert [*storage.disagreements(copy)] == holders_of(copy, "WRONG") == []


@on_both_databases
@pytest.mark.parametrize("fitted_as", ["A", "B"])
def test_a_restore_leaves_an_erasures_survivors_as_they_were(site, tmp_path, fitted_as):
    send(site.archive, "1.2", "A", FrameOfReferenceUID="9.9")
    send(site.archive, "1.2", fitted_as, number=2, FrameOfReferenceUID="9.9")
    send(site.archive, "1.2", "B", number=3, ImageComments="MISLABELLED")
    fit_outline(site, 1)
    backup.back_up(site.archive, tmp_path / "backup")
    send(site.archive, "1.2", "B", number=2, FrameOfReferenceUID="9.9")
    send(site.archive, "1.2", "A", number=3, ImageComments="MISLABELLED")
    erasure.erase(site.archive, erasure.patient("A"))
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert (site.study(2)["instances"], holders_of(site.archive, "MISLABELLED")) == (1, [])
    assert erasure.erase(site.archive, erasure.study(2)).outlines == 1


def test_a_restore_spares_the_study_that_a_namesakes_erasure_spared(site, tmp_path):
    send(site.archive, "1.1", "7")
    fit_outline(site)
    backup.back_up(site.archive, tmp_path / "backup")
    for uid, issuer in ("1.2", "A"), ("1.3", "B"):
        send(site.archive, uid, "7", issuer)
    erasure.erase(site.archive, erasure.patient("7", "B"))
    assert not restoration.restore(site.archive, tmp_path / "backup", replace=True).erased_again
    assert outlines_left(site) == 1


@pytest.mark.parametrize("uploaded_as", ["WRONG", "RIGHT"])
def test_an_outline_on_an_upload_is_erased_with_its_true_patient(site, tmp_path, uploaded_as):
    if uploaded_as == "RIGHT":  # A correction that the archive never gets.
        send(site.archive, "1.2", "WRONG")
    (file := tmp_path / "image.dcm").write_bytes(encoded(header("1.2", uploaded_as)))
    image = pictures.keep_upload(site.archive, file)
    collections.import_outlines(
        site.archive, "c", Outlines.one("L1", POINTS), OPERATOR, image=image
    )
    for patient in ("WRONG", "RIGHT") if uploaded_as == "WRONG" else ():
        send(site.archive, "1.2", patient)
    assert erasure.erase(site.archive, erasure.patient("RIGHT")).outlines == 1


def test_an_accession_that_two_studies_share_erases_no_outline(site):
    for uid in ("1.2", "1.3"):
        send(site.archive, uid, uid, AccessionNumber="A1")
    outline = Outlines.one("L1", POINTS, {"accession": "A1"})
    collections.import_outlines(site.archive, "c", outline, OPERATOR)
    assert [erasure.erase(site.archive, erasure.study(n)).outlines for n in (1, 2)] == [0, 1]


def test_a_restore_gives_no_patient_the_findings_of_an_erased_one(site, first, phantoms, tmp_path):
    def refile(image):
        image.StudyInstanceUID, image.PatientID = scan["study_uid"], "B"

    scan = site.study(1)
    backup.back_up(site.archive, tmp_path / "backup")
    files = {*site.archive.folder(scan["study_uid"]).glob("*.gz")}
    push(site.archive, edited(phantoms[1], tmp_path / "other", refile))
    site.call("put", "/studies/1/patient", json={"patient_id": "B"})
    work(site.archive)
    erasure.erase(site.archive, erasure.patient(scan["patient_id"]))
    work(site.archive)
    summary = site.study(1)["summary"]
    restoration.restore(site.archive, tmp_path / "backup", replace=True)
    assert site.study(1)["summary"] == summary != scan["summary"]
    assert not any(file.exists() for file in files)
