import gzip
import tracemalloc
from datetime import datetime

import openpyxl
import pytest

from casekin.archive.records.importing import import_records
from casekin.archive.records.versions import Revision
from casekin.archive.studies import views
from casekin.errors import InputError
from casekin.tabular import blocks
from casekin.tabular.conditions import Condition
from casekin.tabular.files import lines_of
from tests.support import add_case, encoded, header, on_both_databases, send, store, work

CLEAN = "patient_id,date,stage\n007,2023-01-20,IIé\n007,2023-09-13,IV\n"


@pytest.fixture
def stages(archive, tmp_path):
    """Imports a file for a patient with a baseline and a follow-up, and returns their stages."""
    ids = [
        add_case(archive, "RUL", "007", StudyDate=day, AccessionNumber=accession)
        for day, accession in (("20230115", "0100"), ("20230901", "0200"))
    ]

    def load(content=None, **options):
        if content is not None:
            (tmp_path / "file").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
            load.outcome = import_records(archive, tmp_path / "file", **options)
        return [views.study_detail(archive, study).records.get("stage") for study in ids]

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode("utf-8-sig"), mtime=0),
        "Lung board\n\n"
        + CLEAN.replace("patient_id,date,stage", "Patient ID, Date ,STAGE")
        + ",,\n",
        CLEAN.replace("2023-01-20", "20/01/2023").replace("2023-09-13", "13/9/23"),
        CLEAN.replace("2023-01-20", "1/20/2023").replace("2023-09-13", "13 Sep 2023"),
        CLEAN.replace("date", "PET date").replace("2023-01-20", "Fri 20 01 2023"),
        CLEAN.replace("2023-01-20", "20230201") + "007,2023-09-13,#N/A\n007,,III\n",
        "accession,stage\n0200,IV\n0100,IIé\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(stages, content):
    assert stages(content) == ["IIé", "IV"]


@pytest.mark.parametrize("zeros", ["000", "000;@"])
def test_a_workbook_keeps_the_zeros_that_its_format_shows(stages, tmp_path, zeros):
    book = openpyxl.Workbook()
    for row in (["Lung board"], [], ["PatientID", "Date", "Stage"], [7, datetime(2023, 9, 2), 4]):
        book.active.append(row)
    book.active["A4"].number_format = zeros
    book.save(tmp_path / "book.xlsx")
    assert stages((tmp_path / "book.xlsx").read_bytes()) == [None, "4"]


def test_a_workbooks_month_is_not_its_first_day(stages, tmp_path):
    book = openpyxl.Workbook()
    for row in (["PatientID", "Date", "Stage"], ["007", datetime(2023, 9, 1), 4]):
        book.active.append(row)
    book.active["B2"].number_format = "[$-409]mmm\\-yy;@"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="clear date"):
        stages((tmp_path / "book.xlsx").read_bytes())


def test_two_dates_that_may_each_be_the_pets_must_agree(stages):
    table = "mrn,Exam date,PET date,stage\n007,{},2023-09-02,4"
    assert stages(table.format("2023-09-02")) == [None, "4"]
    with pytest.raises(InputError, match="date column"):
        stages(table.format("2023-01-02"))


def test_an_undated_stage_belongs_to_the_baseline_alone(stages):
    assert stages("patient_id,stage\n007,II\n") == ["II", None]


@on_both_databases
def test_an_undated_stage_moves_to_an_earlier_pet_but_not_to_a_ct(stages, archive):
    stages("patient_id,stage\n007,II\n")
    earlier = add_case(archive, "RUL", "007", StudyDate="20220101")
    store(archive, [encoded(header("1.2.3", "007", StudyDate="20210101"))])
    work(archive)
    assert stages("patient_id,stage\n007,II\n") == [None, None]
    assert [study.id for study in views.list_studies(archive) if study.records] == [earlier]


@on_both_databases
def test_a_later_file_corrects_a_value_unless_it_is_farther_from_the_study(stages):
    stages(CLEAN)
    assert stages("patient_id,date,stage\n007,2023-03-10,III\n007,2023-09-13,I\n") == ["IIé", "I"]
    assert [row.row for row in stages.outcome.unmatched] == [2]


def test_a_study_that_moves_to_another_patient_leaves_the_records_behind(stages, archive):
    stages(CLEAN)
    baseline, follow_up = (views.study_detail(archive, study).study_uid for study in (1, 2))
    resent = header(baseline, "008"), header(follow_up, "007", IssuerOfPatientID="HERE")
    store(archive, map(encoded, resent))
    assert stages() == [None, "IV"]


@pytest.mark.parametrize("unit", ['0"%"', '0" %"', r"0\%"])
def test_a_percentage_is_read_as_it_is_shown(stages, tmp_path, unit):
    book = openpyxl.Workbook()
    for row in (["accession", "stage"], ["0100", 0.07], ["0200", 7]):
        book.active.append(row)
    book.active["B2"].number_format, book.active["B3"].number_format = "0%", unit
    book.save(tmp_path / "book.xlsx")
    shown = stages((tmp_path / "book.xlsx").read_bytes())
    assert shown == ["7%", "7"]
    assert all(map(Condition.parse("stage>=7").holds, shown))


@on_both_databases
def test_unmatched_rows_are_reported(stages):
    assert stages(CLEAN + "7,2023-01-20,I\n007,2021-01-01,I\n007,2023-02-25,III\n") == ["IIé", "IV"]
    reasons = {row.row: row.reason for row in stages.outcome.unmatched}
    assert "leading zeros" in reasons[4]
    assert "within 60 days" in reasons[5]
    assert "nearer" in reasons[6]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "007,2023-09-13,III\n", "Rows 3 and 4"),
        (CLEAN + "007,Tue 05/03/2023,III\n", "Row 4"),
        (CLEAN + "007,050323,III\n", "Row 4"),
        ("MRN,Patient ID,stage\n1,007,II\n", "both mrn and patient_id"),
        ("patient_id,visit_date,stage\n007,2023-09-13,IV\n", '"date column" to visit_date'),
        (CLEAN + "007,soon,III\n", "Row 4"),
        (CLEAN + "007,March 2023,III\n", "Row 4"),
        (CLEAN + "007,2023-09-13,III,extra\n", "Row 4 has more cells"),
        (CLEAN + '007,2023-09-13,"III\n', "quote"),
        ("patient_id,date,stage\n007,01/02/2023,II\n", '"dates" to day-first'),
        ("name,stage\nx,II\n", "no header row"),
        ("patient_id,date,Date,stage\n007,,,II\n", "two columns"),
        (b"PK\3\4broken", "not a readable XLSX"),
    ],
)
def test_a_faulty_file_is_named_and_changes_nothing(stages, content, cause):
    with pytest.raises(InputError, match=cause):
        stages(content)
    assert stages() == [None, None]


@pytest.mark.parametrize("lines_before", [0, 300_000])
@pytest.mark.parametrize(
    ("last", "encoding"),
    [
        ("\N{MINUS SIGN}1.5,10", "utf-8"),
        ("é", "utf-8"),
        ("é", "cp1252"),
        ("é", "utf-16"),
        ("", "utf-8"),
    ],
)
def test_no_encoding_is_taken_for_another(tmp_path, lines_before, last, encoding):
    text = "x,y\r\n" * lines_before + last
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert "".join(lines_of(tmp_path / "file")) == text


def test_text_that_looks_the_same_passes_a_condition():
    assert Condition.parse("site=lobe supérieur").holds("Lobe\xa0supe\u0301rieur")


@pytest.fixture
def in_small_steps(monkeypatch):
    """Calls a function between an import's transactions."""

    def between(step):
        write = Revision.write
        monkeypatch.setattr("casekin.archive.records.importing.CELLS_AT_ONCE", 1)
        monkeypatch.setattr(Revision, "write", lambda *given: (write(*given), step())[0])

    return between


@on_both_databases
def test_a_search_goes_on_during_an_import_and_sees_none_of_it(stages, site, in_small_steps):
    stages(CLEAN)
    add_case(site.archive, "LLL", "008", AccessionNumber="0300")
    seen = []
    in_small_steps(lambda: seen.append((stages(), len(site.search(sketch="RUL")))))
    assert stages("accession,stage\n0100,I\n0200,II\n0300,I\n") == ["I", "II"]
    assert seen == [(["IIé", "IV"], 2)] * 3


@on_both_databases
def test_an_import_that_dies_halfway_is_never_seen(stages, in_small_steps, monkeypatch):
    def die():
        monkeypatch.setattr("casekin.archive.records.versions._tidy", lambda _: 0)
        raise SystemExit

    stages(CLEAN)
    in_small_steps(die)
    with pytest.raises(SystemExit):
        stages("accession,stage\n0100,I\n0200,II\n")
    monkeypatch.undo()
    assert stages() == ["IIé", "IV"]
    assert stages("accession,stage\n0200,III\n") == ["IIé", "III"]


def test_a_study_that_changes_patient_during_an_import_gets_none_of_it(
    stages, archive, in_small_steps
):
    other = views.study_detail(archive, add_case(archive, "RUL", "008", StudyDate="20230120"))
    in_small_steps(lambda: store(archive, [encoded(header(other.study_uid, "009"))]))
    assert stages(CLEAN + "008,2023-01-20,I\n") == ["IIé", "IV"]
    assert "changed during the import" in stages.outcome.unmatched[0].reason
    assert views.study_detail(archive, other.id).records == {}


def test_a_wide_table_is_never_in_memory_whole(archive, tmp_path):
    add_case(archive, "RUL", "0")
    with (tmp_path / "file").open("w") as file:
        file.write("patient_id,report\n")
        file.writelines(f"{row},{'word ' * 4000}\n" for row in range(2000))
    blocks.warm_up()  # Loading the kernels is not the table's cost.
    tracemalloc.start()
    import_records(archive, tmp_path / "file")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "file").stat().st_size / 2


def test_an_accession_that_a_pet_shares_with_its_ct_names_the_pet(archive, stages):
    stages("patient_id,stage\n007,I\n")
    send(archive, "1.2", "007", AccessionNumber="0200", StudyDate="20230831")
    send(archive, "1.3", "007", StudyDate="20200101")  # Neither is known yet to have no PET.
    assert stages("patient_id,stage\n007,I\n") == ["I", None]
    assert stages("accession,stage\n0200,IV\n") == ["I", "IV"]
    add_case(archive, "RUL", "007", AccessionNumber="0200", StudyDate="20240101")
    with pytest.raises(InputError, match="several days"):
        stages("accession,stage\n0200,III\n")


@pytest.mark.parametrize("later_row", ["", "7,2020-03-21,complete\n"])
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_dated_row_moves_to_a_nearer_scan_that_came_later(site, tmp_path, later_row, is_upgraded):
    (file := tmp_path / "records.csv").write_text(
        "patient_id,date,response\n7,2020-03-10,complete\n7,2019-12-15,untreated\n"
    )
    first = add_case(site.archive, "RUL", "7", StudyDate="20200201")
    site.upload("/records", file)
    assert site.call("get", f"/studies/{first}")["records"] == {"response": "complete"}
    second = add_case(site.archive, "RUL", "7", StudyDate="20200320")
    file.write_text(file.read_text() + later_row)
    if is_upgraded:
        with site.archive.writing() as db:
            db.exec_driver_sql("UPDATE record_versions SET day = -1")
    for _ in range(2):
        assert site.upload("/records", file).json["unmatched"] == []
        given = [site.call("get", f"/studies/{one}")["records"] for one in (first, second)]
        assert given == [{"response": "untreated"}, {"response": "complete"}]


def test_bounds_and_alternatives_count_in_filters_and_curves(site, tmp_path):
    rows = ["A,<0.1,lung cancer", "B,0.15,Hodgkin lymphoma", "C,>5000,melanoma", "D,150,prostate"]
    for patient in "ABCD":
        add_case(site.archive, "RUL", patient, StudyDate="20200101")
    lines = ["patient_id,psa,diagnosis,seen", *(f"{row},2021-01-01" for row in rows)]
    (file := tmp_path / "records.csv").write_text("\n".join(lines))
    site.upload("/records", file)
    for where, ids in ("psa<0.2", [1, 2]), ("psa>100", [3, 4]), ("diagnosis~lung|lymphoma", [1, 2]):
        assert sorted(site.found(sketch="RUL", filters={"where": [where]})) == ids
    relapse = {"name": "Relapse", "event": "psa>0.2", "event_date": "seen", "last_date": "seen"}
    site.call("put", "/outcomes/settings", json={"endpoints": [relapse]})
    these = site.call("post", "/search/outcomes", json={"sketch": "RUL"})["survival"][0]["these"]
    assert (these["followed"], these["events"]) == (4, 2)


@on_both_databases
def test_numbers_sort_by_size_however_they_are_written(site, tmp_path):
    values = ["25 ng/ml", "<0.1", "unknown", "120", "9,5"]
    for patient in range(len(values)):
        add_case(site.archive, "RUL", f"P{patient}")
    rows = (f"P{patient};{value}" for patient, value in enumerate(values))
    (file := tmp_path / "records.csv").write_text("\n".join(["patient_id;psa", *rows]))
    site.upload("/records", file)
    page = site.call("post", "/studies/lookup", json={"sort": "psa"})
    assert [study["id"] for study in page["studies"]] == [2, 5, 1, 4, 3]


@pytest.mark.parametrize("heading", ["End of treatment PET date", "Date of last scan"])
def test_a_later_scans_date_is_not_taken_for_history(stages, heading):
    with pytest.raises(InputError, match="date"):
        stages(f"MRN,{heading},stage\n007,2023-09-01,IV")
    assert stages(f"MRN,{heading},stage\n007,2023-09-01,IV", date_column=heading) == [None, "IV"]


def test_an_import_with_the_wrong_order_of_dates_can_be_replaced(site, tmp_path):
    for day in ("20200211", "20201102"):
        add_case(site.archive, "RUL", "A", StudyDate=day)
    (file := tmp_path / "records.csv").write_text("patient_id,ExamDateTime,score\nA,02/11/2020,2\n")
    assert "date column" in site.upload("/records", file).json["error"]
    for options in ("order=month-first", "order=day-first&replace=true"):
        site.upload(f"/records?date_column=ExamDateTime&{options}", file)
    moved = {"score": "2", "exam_date_time": "02/11/2020"}
    assert [site.study(one)["records"] for one in (1, 2)] == [{}, moved]
    file.write_text("patient_id,date,score\nA,1999-01-01,2\n")
    assert site.upload("/records?replace=true", file).json["cleared"] == 1
    assert site.study(2)["records"] == {"exam_date_time": "02/11/2020"}


def test_a_row_leaves_a_scan_whose_date_was_corrected_but_not_for_a_narrower_import(
    stages, archive
):
    stages(row := "patient_id,date,stage\n007,2023-10-01,IV\n")
    assert stages(row, within_days=5) == [None, "IV"]
    send(archive, views.study_detail(archive, 2).study_uid, "007", StudyDate="20230501")
    assert stages(row) == [None, None]


def test_an_upgraded_row_outlasts_another_scans_that_is_as_far_on_the_other_side(stages, archive):
    stages("patient_id,date,stage\n007,2022-12-06,II\n")
    with archive.writing() as db:
        db.exec_driver_sql("UPDATE record_versions SET day = -1")
    add_case(archive, "RUL", "007", StudyDate="20230301")
    assert stages("patient_id,date,stage\n007,2023-02-24,IV\n") == ["II", None]
