"""One scan that comes as two studies, and objects that come late."""

from casekin.archive.maintenance import erasure
from casekin.archive.studies.twins import twins_of
from casekin_worker import analysing
from casekin_worker.running import run_job
from tests.support import add_case, edited, job_of, push, send, work


def test_a_scan_that_was_moved_under_a_new_uid_is_held_until_one_is_erased(
    site, phantoms, tmp_path
):
    def misfile(image):
        image.PatientID, image.StudyInstanceUID = "WRONG", "1.2.99"
        image.StudyDate = "20200202"

    for files in (edited(phantoms[0], tmp_path, misfile), phantoms[0]):
        push(site.archive, files)
    work(site.archive)
    assert "Study 1 has the same PET images" in site.study(2)["reason"]
    assert "Study 1 is kept" in erasure.preview(site.archive, erasure.study(2)).remarks[0]
    erasure.erase(site.archive, erasure.study(1))
    work(site.archive)
    scan = site.study(2)
    assert scan["searchable"]

    late = {"StudyDate": "20260101", "AccessionNumber": "BOARD"}
    send(site.archive, scan["study_uid"], scan["patient_id"], scan["issuer"], number=1, **late)
    assert all(site.study(2)[key] == scan[key] for key in ("study_date", "accession"))


def test_the_images_of_an_imported_study_do_not_become_its_follow_up(site, phantoms, tmp_path):
    def name(image):
        image.PatientID, image.AccessionNumber = "P1", "A1"

    (studies := tmp_path / "studies.csv").write_text("accession,patient_id,stage\nA1,P1,IV\n")
    (lesions := tmp_path / "lesions.csv").write_text("accession,x_mm,y_mm,z_mm,volume_ml,suv_max\n")
    site.upload("/imports", studies, lesions)
    push(site.archive, edited(phantoms[0], tmp_path / "images", name))
    work(site.archive)
    assert [site.study(one)["searchable"] for one in (1, 2)] == [True, False]
    assert "same patient and accession" in site.study(2)["reason"]
    erasure.erase(site.archive, erasure.study(1))
    work(site.archive)
    assert (site.study(2)["searchable"], site.study(2)["records"]) == (True, {"stage": "IV"})


def test_a_study_leaves_the_search_when_an_earlier_one_gets_its_images(site, phantoms, tmp_path):
    def refile(image):
        image.PatientID, image.StudyInstanceUID = "RIGHT", "1.2.3"

    send(site.archive, "1.2.3", "RIGHT")
    for files in (phantoms[0], edited(phantoms[0], tmp_path, refile)):
        push(site.archive, files)
        work(site.archive)
    assert [site.study(one)["searchable"] for one in (1, 2)] == [True, False]


def test_erasing_a_study_names_every_patient_whose_images_go(archive):
    add_case(archive, "RUL", "P1", uid="1.2.3")
    send(archive, "1.2.3", "P2", number=1)
    assert "P2" in erasure.preview(archive, erasure.study(1)).remarks[0]


def test_a_study_without_a_pet_is_no_twin(site, tmp_path):
    (studies := tmp_path / "studies.csv").write_text("accession,patient_id\nA1,P1\n")
    (lesions := tmp_path / "lesions.csv").write_text("accession,x_mm,y_mm,z_mm,volume_ml,suv_max\n")
    site.upload("/imports", studies, lesions)
    send(site.archive, "1.2.3", "P1", AccessionNumber="A1")
    with site.archive.reading() as db:
        assert twins_of(db, 1) == twins_of(db, 2) == {}


def test_an_erasure_names_a_study_that_holds_its_pet_and_uses_another(site, phantoms, tmp_path):
    def misfile(image):
        image.PatientID, image.StudyInstanceUID = "WRONG", "1.2.99"

    for files in (phantoms[0], edited(phantoms[0][-3:], tmp_path, misfile)):
        push(site.archive, files)
    site.call("patch", "/studies/2/entries", json={"pet_series": "1.2.4"})
    assert "Study 2 is kept" in erasure.preview(site.archive, erasure.study(1)).remarks[0]


def test_a_study_is_not_held_for_a_twin_that_goes_meanwhile(site, phantoms, tmp_path, monkeypatch):
    def erase_the_twin(_):
        monkeypatch.undo()
        erasure.erase(site.archive, erasure.study(1))

    def refile(image):
        image.StudyInstanceUID = "1.2.99"

    for files in (phantoms[0][-1:], edited(phantoms[0], tmp_path, refile)):
        push(site.archive, files)
    monkeypatch.setattr(analysing, "preview_png", erase_the_twin)
    run_job(site.archive, job_of(site.archive, 2))
    work(site.archive)
    assert site.study(2)["searchable"]
