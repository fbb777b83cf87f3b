from datetime import date

import openpyxl
import pytest

from casekin.errors import InputError
from casekin.tabular.cells import column_name
from casekin.tabular.conditions import Condition
from casekin.tabular.dates import Orders, Written, read_dates
from casekin.tabular.files import recode
from casekin.tabular.headings import joined
from casekin.tabular.identifiers import identifier_in
from casekin.tabular.records import read_records
from tests.support import add_case, shared


@pytest.fixture
def fields(tmp_path):
    def read(content=None, encoding=None, date_column=None):
        file = tmp_path / "table"
        if content:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        recode([file], encoding)
        with read_records(file, date_column, None) as table:
            return [(one.patient.patient_id, table.fields_of(one)) for one in table.records]

    return read


def test_na_and_null_are_empty_but_none_is_a_value(fields):
    table = "patient_id,accession,date,a,b,c\n1,NULL,NA,Not Collected,none,-\n"
    assert fields(table) == [("1", {"b": "none", "c": "-"})]


def test_headings_that_are_alike_or_missing_each_give_a_field(fields):
    ((_, read),) = fields('"",Patient ID,Done?,Done?,CD8+,CD8-,N (#),N (%),\n1,P,a,b,c,d,e,f,g\n')
    assert [*read] == [
        "done",
        "done_2",
        "cd8_plus",
        "cd8_minus",
        "n_number",
        "n_percent",
        "column_9",
    ]
    with pytest.raises(InputError, match="two columns"):
        fields("patient_id,stage,Patient ID\n1,I,2\n")


def test_merged_cells_and_a_header_of_two_rows(fields, tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Patient ID", "TNM", None, "Note"],
        [None, "T", "N"],
        ["P", "T2", "N1", "a"],
        [None, "T3"],
    ):
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "D1:D2", "A3:A4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "table")
    expected = [("P", {"tnm_t": "T2", "tnm_n": "N1", "note": "a"}), ("P", {"tnm_t": "T3"})]
    assert fields() == expected
    assert fields("Patient ID,TNM,,Note\n,T,N,\nP,T2,N1,a\nP,T3,,\n") == expected


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("gbk", "腺癌"),
        ("cp932", "腺癌"),
        ("cp1251", "Рак"),
        ("cp1250", "płuca"),
        ("cp1254", "akciğer"),
    ],
)
def test_a_national_code_page_is_asked_for_and_never_guessed(fields, encoding, word):
    content = f"patient_id,histology\n1,{word}\n".encode(encoding)
    with pytest.raises(InputError, match='"encoding"'):
        fields(content)
    assert fields(content, encoding) == [("1", {"histology": word})]


def test_western_text_needs_no_option(fields):
    text = "Größe à l'épiderme ação 5 µg 3 cm³ ±2 °C «x» ½"
    assert fields(f"patient_id,note\n1,{text}\n".encode("cp1252")) == [("1", {"note": text})]


def test_a_bad_date_is_named_by_row_and_column(fields):
    with pytest.raises(InputError, match='Row 3, pet_date: "soon"'):
        fields("patient_id,PET date,a\n1,2020-01-01,x\n2,soon,y\n")


def test_a_number_with_its_unit_is_a_number_but_units_are_never_mixed():
    larger = Condition.parse("size>3")
    assert larger.passing(["3.5 cm", "1,8cm", "4", "large", ""]) == [
        True,
        False,
        True,
        False,
        False,
    ]
    for values, cause in ((["3.5 cm", "18 mm"], "cm and mm"), (["big"], "not numbers")):
        with pytest.raises(InputError, match=cause):
            larger.passing(values)


def test_a_date_that_may_pick_the_study_is_asked_about(site, tmp_path):
    add_case(site.archive, "RUL", "P", StudyDate="20200101")
    (file := tmp_path / "visits.csv").write_text("patient_id,visit_date,stage\nP,2024-01-01,IV\n")
    assert "date column" in site.upload("/records", file).json["error"]
    assert site.upload("/records?date_column=none", file).json["studies"] == 1


def test_the_lung_cohorts_records_import_as_published(site):
    study = add_case(site.archive, "RUL", "AMC-001")
    assert site.upload("/records", shared("petct/lung-cohort-records.csv")).json["studies"] == 1
    records = site.call("get", f"/studies/{study}")["records"]
    assert (records["histology"], records["survival_status"]) == ("Adenocarcinoma", "Dead")
    assert "weight_lbs" not in records


@pytest.mark.parametrize("text", ["190325", "201012"])
def test_six_digits_are_no_clear_date(text):
    with pytest.raises(InputError, match="clear date"):
        read_dates({2: text}, "died", "day-first")


def test_two_digits_may_be_the_year_until_another_date_rules_that_out():
    with pytest.raises(InputError, match="the year or the day first"):
        read_dates({2: "19-03-25", 3: "21-11-04"}, "died", None)
    for other, order in ("31-01-25", None), ("21-11-04", "day-first"):
        assert read_dates({2: "19-03-25", 3: other}, "died", order)[2] == date(2025, 3, 19)


@pytest.mark.parametrize(
    ("stored", "text", "repeats"),
    [
        ("0", "0.0", True),
        ("4.50", "4.5", True),
        ("true", "TRUE", True),
        ("2020-01-21", "21/01/2020", True),
        ("2020-06-21 00:00:00", "21/06/2020 00:00", True),
        ("21-Jun-2020", "21-Jun-20", True),
        ("1925-03-04", "03/04/25", True),
        ("2020-06-21", "2021-06-21", False),
        ("seen 2020-06-21", "died 2020-06-21", False),
        ("2020-06-21 14:15:00", "6/21/2020 2:15 PM", True),
        ("2020-01-01 10:15", "2020-01-01 11:15", False),
        ("8.1", "8.10", False),
        ("1,250", "1.250", False),
        ("03/04/2020", "2020-04-03", False),
        ("03/04/2020", "04/03/2020", False),
    ],
)
def test_an_edit_of_an_export_is_told_from_a_spreadsheets_spelling(stored, text, repeats):
    assert Orders().repeats(text, Written(stored, None), is_exported=True) == repeats


def test_a_groups_accession_does_not_pick_the_study(site, tmp_path):
    study = add_case(site.archive, "RUL", "P")
    (file := tmp_path / "registry.csv").write_text(
        "Patient ID,Pathology,\n,Accession,Grade\nP,S20,2\n"
    )
    site.upload("/records", file)
    assert site.study(study)["records"] == {"pathology_accession": "S20", "pathology_grade": "2"}


def test_a_qualified_heading_still_identifies_a_patient():
    kinds = {
        "DOB (dd/mm/yyyy)": "personal",
        "patient_name_last_first": "personal",
        "Patient ID (MRN)": "subject_id",
        "hospital_number_mrn": "subject_id",
        "Patient No. (MRN)": "subject_id",
        "hospital_patient_id": "subject_id",
        "dicom_patient_birth_date": "personal",
        "name_of_patient": "personal",
        "mrn_number": "subject_id",
        "accession_number_pet": "an accession",
        "patient_id_checked": "unclear",
        "patient_idnumber": "subject_id",
        "CHI number": "subject_id",
        "MRN2": "unclear",
        "Name": "personal",
        "drug_name": None,
        "Exam Acc No": "an accession",
        "pathology_accession": "unclear",
        "MR No": "unclear",
        column_name("Med Rec #"): "subject_id",
        "patient_info_name": "personal",
        "Med Rec No": "subject_id",
        "Demographics Name": "personal",
        "Name (Last, First)": "personal",
        "Acc No": "an accession",
        "rater_initials": None,
        "local_patient_no": "subject_id",
        "new_patient": None,
        "age_at_last_birthday": None,
        "patient_age": None,
        "patient_number_of_lesions": None,
    }
    assert {heading: identifier_in(heading) for heading in kinds} == kinds
    assert joined(["Demographics", ""], ["MRN", "Sex"], bare_ids=True)[0] == "MRN"
    assert joined(["Who", ""], ["Name", "MRN"], bare_ids=True) == ["Name", "MRN"]
    assert joined(["Drug", ""], ["Name", "Dose"], bare_ids=True)[0] == "Drug Name"


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("000000", "001234"),
        ("00", "1234"),
        ('"P"000000', "P001234"),
        (r"\P\-00000;@", "P-01234"),
        ('"EUR "0', "1234"),
        ('0" mg"', "1234"),
        ("#,##0", "1234"),
    ],
)
def test_an_id_keeps_what_only_its_format_shows(fields, tmp_path, form, shown):
    book = openpyxl.Workbook()
    book.active.append(["Patient ID", "Stage"])
    book.active.append([1234, "II"])
    book.active["A2"].number_format = form
    book.save(tmp_path / "table")
    assert fields() == [(shown, {"stage": "II"})]


def test_a_first_row_without_an_id_is_no_second_header(fields):
    (_, (patient, read)) = fields("patient_id,age,stage,\n,61,II,check\nP,70,III,\n")
    assert (patient, read) == ("P", {"age": "70", "stage": "III"})
    assert fields("MRN,ECOG,TNM,\n,0-4,T,N\nP,1,T2,N1\n")[0][1]["tnm_n"] == "N1"
