"""Each patient's follow-up, however their rows, scans and curves come and go."""

import csv
import io
import zipfile
from datetime import date, timedelta
from random import Random

import pandas as pd
import pytest

from casekin.archive.maintenance.backup import back_up
from casekin.archive.maintenance.restoration import restore
from casekin.archive.profiles.cohorts import labelled_studies
from casekin.archive.records.fields import statements_of
from casekin.archive.studies.identity import choose_patient
from casekin.patients import PatientKey
from casekin.roles import Role
from tests.support import (
    add_case,
    encoded,
    header,
    holders_of,
    on_both_databases,
    send,
    store,
)

SOON = str(date.today() + timedelta(days=5))


def exported(site, **options):
    files = zipfile.ZipFile(io.BytesIO(site.api.post("/api/v1/cohort.zip").data))
    return pd.read_csv(files.open("studies.csv"), **options)


class Registry:
    """Three patients who were scanned on 1 January 2020, and a curve with one date field."""

    def __init__(self, site, folder, rows, event="status=dead"):
        self.site, self.file = site, folder / "records.csv"
        for patient in "ABC":
            add_case(site.archive, "RUL", patient, AccessionNumber=patient, StudyDate="20200101")
        self.record(f"patient_id,status,day\n{rows}")
        life = {"name": "Life", "event": event, "event_date": "day", "last_date": "day"}
        site.call("put", "/outcomes/settings", json={"fields": ["status"], "endpoints": [life]})

    def record(self, text, way="/records", *more):
        self.file.write_text(text)
        return self.site.upload(way, self.file, *more).json

    def life_of_a(self):
        asked = {"sketch": "RUL", "filters": {"scan": "any"}}
        courses = self.site.call("post", "/search/outcomes", json=asked)["courses"]
        return tuple(courses["1"]["follow_up"].get("Life", {}).values())


@pytest.mark.parametrize("before", ["alive", ""])
@pytest.mark.parametrize("rows", [",day\nA,dead,\nC,dead,", "\nA,dead\nC,dead"])
def test_a_death_without_its_date_does_not_take_the_last_visits(site, tmp_path, before, rows):
    registry = Registry(site, tmp_path, f"A,{before},2020-01-11\nB,alive,")
    assert [one["row"] for one in registry.record(f"patient_id,status{rows}")["unmatched"]] == [2]
    assert site.study(3)["records"] == {"status": "dead"}
    (lesions := tmp_path / "none.csv").write_text("accession,x_mm,y_mm,z_mm,volume_ml,suv_max\n")
    refusal = registry.record("accession,patient_id,status\nA,A,dead", "/imports", lesions)
    assert "stored day" in refusal["error"]
    assert registry.life_of_a() == ((10, False) if before else ())


def test_an_event_and_its_date_come_from_one_row(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    rows = "A,2020-01-05,,2020-01-11\nA,2020-02-20,dead,2020-02-20"
    registry.record(f"patient_id,date,status,day\n{rows}")
    assert registry.life_of_a() == (50, True)
    table = exported(site, keep_default_na=False)
    assert [[*table["status"]], [*table["day"]]] == [["dead", "alive", ""], ["", "2020-01-11", ""]]


def test_a_visit_without_a_status_extends_no_follow_up(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2020-03-01")
    add_case(site.archive, "RUL", "A", AccessionNumber="A2", StudyDate="20210101")
    registry.record("accession,status,day\nA2,NA,2021-02-01")
    assert registry.life_of_a() == (60, False)


def test_an_export_that_was_only_respelt_outranks_no_later_import(site, tmp_path):
    registry = Registry(site, tmp_path, "A,0,2020-01-21\nB,0,2020-03-25", "status=1")
    files = zipfile.ZipFile(io.BytesIO(site.api.post("/api/v1/cohort.zip").data))
    table = pd.read_csv(files.open("studies.csv"), parse_dates=["day"]).assign(mine=1)
    registry.record(table.to_csv(index=False, date_format="%d/%m/%Y"))
    assert registry.record("patient_id,status,day\nA,1,2023-01-01")["unmatched"] == []
    assert registry.life_of_a() == (1096, True)


def test_what_could_misdate_a_curve_is_refused(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,25/06/2020")
    assert '"dates"' in registry.record("patient_id,status,day\nB,dead,20-03-25")["error"]
    found = site.api.post("/api/v1/search.csv", json={"sketch": "RUL"}).text
    assert "a search's spreadsheet" in registry.record(found)["error"]


@pytest.mark.parametrize("day", ["25/06/2020", "2020-06-25"])
def test_a_filter_finds_an_outcomes_date_in_either_spelling(site, tmp_path, day):
    Registry(site, tmp_path, "A,dead,25/06/2020\nB,dead,26/06/2020")
    site.call("put", "/outcomes/settings", json={"fields": ["day"]})
    assert site.found(sketch="RUL", filters={"where": [f"day={day}"]}) == [1]


@pytest.mark.parametrize("way", ["/records", "/records?replace=true"])
@pytest.mark.parametrize("rows", ["status\nA,dead", "day\nA,2020-01-11"])
@pytest.mark.parametrize("is_back_filled", [False, True])
def test_half_a_row_never_parts_a_death_from_its_date(site, tmp_path, way, rows, is_back_filled):
    registry = Registry(site, tmp_path, "A,dead,2022-06-01")
    if is_back_filled:
        add_case(site.archive, "RUL", "A", StudyDate="20190101")
    registry.record(f"patient_id,{rows}\nB,{rows.rpartition(',')[2]}", way)
    assert site.study(1)["records"] == {"status": "dead", "day": "2022-06-01"}


def test_a_death_outlasts_a_nearer_scan_that_outranks_its_row(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    died = "patient_id,date,status,day\nA,2020-02-20,dead,2020-02-20\nC,2020-01-01,alive,"
    registry.record(died)
    add_case(site.archive, "RUL", "A", AccessionNumber="A2", StudyDate="20200210")
    registry.record("accession,status,day\nA2,alive,2020-02-10")
    registry.record(died)
    assert registry.life_of_a() == (50, True)


def test_a_visit_does_not_redate_a_death_but_an_agreeing_row_dates_it(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,\nA,dead,2022-06-01")
    registry.record("accession,status,day\nA,,2020-01-11\nB,,2020-01-11")
    assert registry.life_of_a() == (882, True)


def test_a_death_moves_with_its_date_to_a_nearer_scan(site, tmp_path):
    registry, died = Registry(site, tmp_path, "B,alive,2020-01-11"), "A,2020-02-20,dead,2020-02-20"
    registry.record(f"patient_id,date,status,day\n{died}")
    add_case(site.archive, "RUL", "A", AccessionNumber="A2", StudyDate="20200210")
    registry.record("accession,day\nA2,2020-02-10")
    registry.record(f"patient_id,date,status,day\n{died}")
    assert registry.life_of_a() == (50, True)


@pytest.mark.parametrize("files", ["died|seen", "seen|died", "seen+died"])
def test_a_visit_beside_the_scan_neither_hides_nor_undoes_a_death(site, tmp_path, files):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    rows = {"seen": "A,2020-01-10,alive,2020-01-10", "died": "A,2020-02-20,dead,2020-02-20"}
    for file in files.split("|"):
        registry.record("\n".join(["patient_id,date,status,day", *map(rows.get, file.split("+"))]))
    assert registry.life_of_a() == (50, True)
    (listed,) = registry.record("accession,status,day\nA,alive,2020-01-10")["unmatched"]
    assert ("still counts" in listed["reason"], registry.life_of_a()) == (True, (50, True))
    registry.record("patient_id,date,status,day\nA,2020-02-20,alive,2020-02-20")
    assert registry.life_of_a() == (50, False)


@pytest.mark.parametrize(("day", "days"), [("2021-01-01", 366), ("2022-06-01", 517)])
def test_an_edited_export_redates_a_death_or_says_why_not(site, tmp_path, day, days):
    registry = Registry(site, tmp_path, "A,dead,2021-06-01")
    files = zipfile.ZipFile(io.BytesIO(site.api.post("/api/v1/cohort.zip").data))
    told = registry.record(files.read("studies.csv").decode().replace("2021-06-01", day))
    assert (registry.life_of_a(), len(told["unmatched"])) == ((days, True), days == 517)


def test_an_accession_corrects_an_outcome_that_no_curve_has(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("patient_id,date,response\nA,2020-02-10,stable")
    site.call("put", "/outcomes/settings", json={"fields": ["response"]})
    for rows, last in (
        ("accession,response\nA,", "partial"),
        ("mrn,date,response\nA,2021-01-01,", "full"),
    ):
        registry.record(rows + last)
        assert site.found(sketch="RUL", filters={"where": [f"response={last}"]}) == [1]


def test_an_outcome_teaches_and_scores_with_the_patients_value(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,2021-06-01\nB,dead,2021-06-01\nC,alive,")
    registry.record("patient_id,date,status,day\nA,2020-01-05,alive,2020-01-05")
    assert site.study(1)["records"]["status"] == "alive"
    a, b, c = labelled_studies(site.archive, ["status"]).labels
    assert a == b != c


@pytest.mark.parametrize("word", ["alive", "unknown"])
def test_a_table_of_baselines_takes_no_death_back(site, tmp_path, word):
    registry = Registry(site, tmp_path, "A,dead,2022-06-01")
    (listed,) = registry.record(f"accession,status,day\nA,{word},2020-01-01")["unmatched"]
    assert "undated row still counts" in listed["reason"]
    assert [one["value"] for one in site.study(1)["other_records"]] == ["2022-06-01", "dead"]
    assert site.call("get", "/studies/1", site.as_role(Role.READER))["other_records"] == []
    assert registry.life_of_a() == (882, True)
    assert site.found(sketch="RUL", filters={"where": ["status=dead"]}) == [1]
    registry.record("patient_id,status,day\nA,alive,2022-06-01")
    assert registry.life_of_a() == (882, False)


def test_a_table_of_baselines_shortens_no_follow_up(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2022-06-01\nB,alive,2020-01-01")
    baselines = "accession,status,day\nA,alive,2020-01-01\nB,alive,2020-01-02"
    assert [one["row"] for one in registry.record(baselines)["unmatched"]] == [2]
    assert registry.life_of_a() == (882, False)


def test_a_correction_leaves_later_visits_with_the_same_word(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    visits = "A,2020-01-10,alive,2020-01-10\nA,2022-06-01,alive,2022-06-01"
    registry.record(f"patient_id,date,status,day\n{visits}")
    registry.record("accession,status,day\nA,well,2020-01-10")
    assert registry.life_of_a() == (882, False)


@pytest.mark.parametrize("words", [("alive", "dead"), ("dead", "alive")])
def test_a_death_outranks_a_visit_of_its_day(site, tmp_path, words):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    days = {"alive": "2020-03-01", "dead": "2022-06-01"}
    rows = (f"A,2022-07-01,{word},{days[word]}" for word in words)
    registry.record("\n".join(["patient_id,date,status,day", *rows]))
    assert registry.life_of_a() == (882, True)


@on_both_databases
@pytest.mark.parametrize("day", ["2021-01-20", "2022-06-01"])
@pytest.mark.parametrize("is_erased", [False, True])
def test_a_death_stays_with_its_patient_when_a_scan_leaves(site, tmp_path, day, is_erased):
    def resend(patient):
        store(site.archive, [encoded(header(uid, patient))])

    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    uid = site.study(add_case(site.archive, "LLL", "A", StudyDate="20210101"))["study_uid"]
    registry.record(f"patient_id,date,status,day\nA,{day},dead,2022-06-01")
    site.call("delete", "/studies/4") if is_erased else resend("Z")
    assert (registry.life_of_a(), site.study(1)["records"]["status"]) == ((882, True), "alive")
    registry.record(f"patient_id,date,status,day\nA,{day},alive,2022-06-01")
    if not is_erased:
        resend("A")
    assert registry.life_of_a() == (882, False)


@pytest.mark.parametrize("seed", range(4))
def test_outcomes_do_not_depend_on_the_order_of_files_scans_and_curves(site, tmp_path, seed):
    random, start, truth, rows = Random(seed), date(2020, 1, 1), {}, []
    for patient in range(1, 9):
        add_case(site.archive, "RUL", f"P{patient}", StudyDate="20200101")
        days = sorted(random.sample(range(1, 200, 4), 5))
        statuses = sorted(random.choices(["alive", "progressed"], k=4))
        statuses.append(random.choice(["dead", statuses[-1]]))
        visits = [*zip(days, statuses, strict=True)]
        rows += [f"P{patient},{(on := start + timedelta(day))},{said},{on}" for day, said in visits]
        truth[str(patient)] = {
            name: next(([day, True] for day, said in visits if said in events), [days[-1], False])
            for name, events in (("OS", ["dead"]), ("PFS", ["progressed", "dead"]))
        }
    curves = [
        {"name": name, "event": f"status={event}", "event_date": "day", "last_date": "day"}
        for name, event in (("OS", "dead"), ("PFS", "progressed|dead"))
    ]
    random.shuffle(rows)
    for step, some in enumerate([rows[:15], rows[15:30], rows[10:20], rows[30:]]):
        (file := tmp_path / "visits.csv").write_text("\n".join(["mrn,date,status,day", *some]))
        assert site.upload("/records", file).status_code == 200
        add_case(site.archive, "LLL", f"P{random.randint(1, 8)}", StudyDate=f"20200{step + 3}03")
        if step == seed:
            site.call("put", "/outcomes/settings", json={"endpoints": curves})
    courses = site.call("post", "/search/outcomes", json={"sketch": "RUL"})["courses"]
    assert truth == {
        study: {name: [*end.values()] for name, end in course["follow_up"].items()}
        for study, course in courses.items()
    }


def test_a_death_is_taken_back_by_its_own_row_on_a_back_filled_scan(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,2021-01-01")
    add_case(site.archive, "RUL", "A", StudyDate="20190101")
    registry.record("patient_id,status,day\nA,alive,2023-01-01")
    assert [site.study(study)["records"].get("status") for study in (1, 4)] == [None, "alive"]


@pytest.mark.parametrize("files", ["died|seen", "seen+died"])
def test_another_curve_on_the_same_date_does_not_redate_a_death(site, tmp_path, files):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("patient_id,relapse\nB,no")
    (life,) = site.call("get", "/outcomes/settings")["endpoints"]
    free = life | {"name": "RFS", "event": "relapse=yes"}
    site.call("put", "/outcomes/settings", json={"endpoints": [life, free]})
    rows = {"seen": "A,2020-01-10,alive,no,2020-01-10", "died": "A,2020-02-20,dead,,2020-02-20"}
    for file in files.split("|"):
        registry.record(
            "\n".join(["patient_id,date,status,relapse,day", *map(rows.get, file.split("+"))])
        )
    assert registry.life_of_a() == (50, True)


def test_a_namesake_gets_no_death_from_a_scan_that_lacked_its_issuer(site, tmp_path):
    Registry(site, tmp_path, "A,dead,2022-06-01")
    other = add_case(site.archive, "RUL", "A", IssuerOfPatientID="OUTSIDE", StudyDate="20200101")
    send(site.archive, site.study(1)["study_uid"], "A", issuer="HERE")
    assert site.study(other)["other_records"] == []


def test_an_erasure_says_which_records_the_patient_loses(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,2022-06-01")
    add_case(site.archive, "LLL", "A", StudyDate="20210101")
    registry.record("patient_id,stage\nA,II")
    assert "not this one's stage." in site.call("get", "/studies/1/erasure")["text"]


def test_a_death_stays_with_the_issuer_that_it_was_imported_for(site, tmp_path):
    add_case(site.archive, "RUL", "A", IssuerOfPatientID="HERE", StudyDate="20200101")
    add_case(site.archive, "RUL", "A", StudyDate="20210101")
    (file := tmp_path / "records.csv").write_text("mrn,date,status\nA,2022-06-01,dead")
    site.upload("/records", file)
    site.call("put", "/outcomes/settings", json={"fields": ["status"]})
    send(site.archive, "1.9", "A", issuer="OUTSIDE")
    assert [one["value"] for one in site.study(1)["other_records"]] == ["dead"]


def test_a_baseline_takes_back_no_upgraded_death_but_an_accession_does(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("accession,status,day\nA,dead,2021-06-01")
    with site.archive.writing() as db:
        db.exec_driver_sql("UPDATE record_versions SET day = -1 WHERE day = 0")
    assert registry.record("mrn,date,status,day\nA,2020-01-01,alive,2020-01-01")["unmatched"]
    assert registry.life_of_a() == (517, True)
    registry.record("accession,status,day\nA,dead,2022-06-01")
    assert registry.life_of_a() == (882, True)


def test_a_row_of_the_scans_own_day_replaces_its_upgraded_self(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("accession,status,day\nA,dead,2021-06-01")
    with site.archive.writing() as db:
        db.exec_driver_sql("UPDATE record_versions SET day = -1 WHERE day = 0")
    registry.record("patient_id,date,status,day\nA,2020-01-01,dead,2022-06-01")
    assert registry.life_of_a() == (882, True)


def test_a_death_stays_when_its_scan_leaves_before_outcomes_are_chosen(site, tmp_path):
    for year in (2020, 2021):
        add_case(site.archive, "RUL", "A", StudyDate=f"{year}0101")
    (file := tmp_path / "records.csv").write_text("mrn,date,status\nA,2021-01-20,dead")
    site.upload("/records", file)
    send(site.archive, site.study(2)["study_uid"], "Z")
    site.call("put", "/outcomes/settings", json={"fields": ["status"]})
    assert site.found(sketch="RUL", filters={"where": ["status=dead"]}) == [1]


def test_a_visit_on_the_scans_day_leaves_an_accessions_row_whole(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("accession,status,day\nA,alive,2022-06-01")
    registry.record("patient_id,date,status,day\nA,2020-01-01,alive,2020-01-01")
    assert registry.life_of_a() == (882, False)


def test_a_death_without_a_date_takes_none_from_a_visit_of_its_day(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("mrn,date,status,day\nA,2022-07-01,alive,2020-03-01\nA,2022-07-01,dead,")
    assert registry.life_of_a() == ()


def test_a_correction_is_listed_if_another_scans_row_prevails(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    add_case(site.archive, "LLL", "A", AccessionNumber="A2", StudyDate="20210101")
    registry.record("accession,status,day\nA,dead,2021-06-01\nA2,dead,2021-06-01")
    (listed,) = registry.record("accession,status,day\nA,alive,2022-06-01")["unmatched"]
    assert "row for study 4 still counts" in listed["reason"]


@pytest.mark.parametrize("later", ["dead", "progressed"])
def test_an_event_without_a_clear_date_does_not_take_a_later_ones(site, tmp_path, later):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11", "status=progressed|dead")
    add_case(site.archive, "LLL", "A", StudyDate="20200701")
    rows = f"A,2020-07-01,progressed,June 2020\nA,2022-06-01,{later},2022-06-01"
    registry.record(f"mrn,date,status,day\n{rows}")
    assert registry.life_of_a() == ()


def test_the_latest_row_gives_an_outcome_whichever_scan_it_lies_with(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("mrn,date,response\nA,2021-01-10,remission")
    add_case(site.archive, "LLL", "A", StudyDate="20210101")
    registry.record("mrn,date,response\nA,2021-02-20,progression")
    site.call("put", "/outcomes/settings", json={"fields": ["response"]})
    assert site.found(sketch="RUL", filters={"where": ["response=progression"]}) == [1]


def test_a_correction_of_a_date_that_has_its_own_file_is_listed(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("mrn,date,status\nA,2021-07-01,dead")
    registry.record("mrn,died\nA,2020-06-01")
    life = {"name": "Life", "event": "status=dead", "event_date": "died", "last_date": "day"}
    site.call("put", "/outcomes/settings", json={"endpoints": [life]})
    (listed,) = registry.record("accession,died\nA,2021-06-01")["unmatched"]
    assert "undated row still counts" in listed["reason"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("alive", "status\nA,dead"), ("", "status\nA,dead"), ("dead", "day\nA,2020-01-05")],
)
def test_a_death_that_came_before_its_curve_takes_no_visits_date(site, tmp_path, first, second):
    registry = Registry(site, tmp_path, f"A,{first},2020-01-11\nB,alive,")
    chosen = site.call("get", "/outcomes/settings")
    site.call("put", "/outcomes/settings", json={})
    headings, cells = second.split()
    for stage in ("I", "II"):
        registry.record(f"patient_id,{headings},stage\n{cells},{stage}")
    refusal = site.api.put("/api/v1/outcomes/settings", json=chosen).json["error"]
    assert "its day did not come in one row for study 1." in refusal
    registry.record("patient_id,status,day\nA,dead,2020-01-11")
    registry.record("patient_id,status,stage\nA,dead,II")
    site.call("put", "/outcomes/settings", json=chosen)
    assert registry.life_of_a() == (10, True)


@on_both_databases
def test_rows_that_were_cleared_do_not_come_back_with_a_scan(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    uid = site.study(add_case(site.archive, "LLL", "A", StudyDate="20210101"))["study_uid"]
    registry.record("patient_id,date,status,day,stage\nA,2021-01-20,dead,2022-06-01,II")
    send(site.archive, uid, "Z")
    registry.record("patient_id,status,day\nA,alive,2020-01-21", "/records?replace=true")
    send(site.archive, uid, "A")
    assert (registry.life_of_a(), site.study(4)["records"]) == ((20, False), {"stage": "II"})


def test_a_registry_dates_the_death_that_a_table_of_scans_tells_of(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("mrn,study_date,status\nA,2020-01-01,dead")
    registry.record("mrn,died\nA,2022-06-01")
    life = {"name": "Life", "event": "status=dead", "event_date": "died", "last_date": "day"}
    site.call("put", "/outcomes/settings", json={"endpoints": [life]})
    assert registry.life_of_a() == (882, True)


@pytest.fixture
def in_doubt(site, tmp_path):
    """Scan N1 has no issuer, and a stage that was corrected. Returns a way to import records."""

    def record(text, query=""):
        (file := tmp_path / "records.csv").write_text(text)
        assert site.upload(f"/records{query}", file).status_code == 200

    add_case(site.archive, "RUL", "A", uid="1.1", AccessionNumber="N1", StudyDate="20200101")
    add_case(site.archive, "RUL", "A", IssuerOfPatientID="HERE", AccessionNumber="N2")
    record("accession,stage\nN1,II")
    record("mrn,date,stage\nA,2020-01-01,IV")
    return record


@pytest.mark.parametrize(("issuer", "stage"), [("HERE", "IV"), ("OUTSIDE", "II")])
def test_a_held_scan_keeps_the_rows_of_its_accession(site, in_doubt, issuer, stage):
    send(site.archive, "1.9", "A", issuer="OUTSIDE")
    choose_patient(site.archive, 1, PatientKey("A", issuer))
    assert site.study(1)["records"] == {"stage": stage}


def test_a_held_scans_rows_go_neither_to_another_id_nor_to_a_namesake(site, in_doubt):
    send(site.archive, "1.9", "A", issuer="OUTSIDE")
    in_doubt("accession,grade\nN1,3")
    send(site.archive, "1.1", "Z")
    assert site.study(1)["records"] == {}
    send(site.archive, "1.1", "A")
    choose_patient(site.archive, 1, PatientKey("A", "OUTSIDE"))
    assert site.study(1)["records"] == {"stage": "II", "grade": "3"}


@pytest.mark.parametrize(
    "update", [("accession,stage\nN1,I",), ("accession,stage\nN2,I", "?replace=true")]
)
def test_a_correction_during_a_hold_outlasts_it(site, in_doubt, update):
    send(site.archive, "1.9", "A", issuer="OUTSIDE")
    in_doubt(*update)
    choose_patient(site.archive, 1, PatientKey("A", "HERE"))
    assert site.study(1)["records"] == ({} if update[1:] else {"stage": "I"})


def test_a_records_field_is_not_taken_for_a_matchs_id(site, tmp_path):
    Registry(site, tmp_path, "A,alive,2020-01-11").record("id,mrn\n77,A")
    sheet = site.api.post("/api/v1/search.csv", json={"sketch": "RUL"}).data.decode("utf-8-sig")
    assert {row["id"]: row["record_id"] for row in csv.DictReader(sheet.splitlines())}["1"] == "77"


def test_a_date_that_was_edited_alone_in_an_export_is_not_passed_over(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,2021-01-01")
    chosen = site.call("get", "/outcomes/settings")
    site.call("put", "/outcomes/settings", json={})
    with zipfile.ZipFile(io.BytesIO(site.api.post("/api/v1/cohort.zip", json={}).data)) as files:
        registry.record(files.read("studies.csv").decode().replace("2021-01-01", "2020-06-01"))
    assert "study 1." in site.api.put("/api/v1/outcomes/settings", json=chosen).json["error"]


def test_a_progression_by_accession_takes_no_date_from_a_death(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,2022-06-01", "status=progressed|dead")
    add_case(site.archive, "LLL", "A", AccessionNumber="A2", StudyDate="20200701")
    registry.record("accession,status\nA2,dead")
    assert registry.life_of_a() == (882, True)
    registry.record("accession,status,day\nA2,progressed,June 2020")
    assert registry.life_of_a() == ()


def test_an_upgraded_na_is_no_status_and_hides_no_value(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("accession,status,day,grade\nA,x,2021-01-01,x")
    with site.archive.writing() as db:
        db.exec_driver_sql("UPDATE record_versions SET value='NA', layouts='_' WHERE value='x'")
    registry.record("mrn,date,grade\nA,2020-01-20,3")
    assert (registry.life_of_a(), site.study(1)["records"]["grade"]) == ((), "3")


def test_a_wrong_choice_of_issuer_strands_no_row(site, in_doubt):
    send(site.archive, "1.9", "A", issuer="OUTSIDE")
    in_doubt("accession,grade\nN1,3")
    for issuer in ("OUTSIDE", "HERE"):
        choose_patient(site.archive, 1, PatientKey("A", issuer))
    assert site.study(1)["records"]["grade"] == "3"


def test_erasing_a_former_patient_takes_their_images_that_lacked_the_issuer(site, in_doubt):
    send(site.archive, "1.1", "A", PatientName="Secret^Name")
    send(site.archive, "1.1", "Z")
    send(site.archive, "1.9", "A", issuer="OUTSIDE")
    site.call("post", "/erasures", json={"patient_id": "A", "issuer": "HERE"})
    assert holders_of(site.archive, "Secret") == []


@pytest.mark.parametrize(("field", "visit"), [("status", "2021-01-01"), ("os_event", "2019-12-01")])
def test_a_table_of_scans_undates_no_coded_death(site, tmp_path, field, visit):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record(f"mrn,date,{field},day\nA,{visit},0,{visit}\nA,2022-06-01,1,2022-06-01")
    registry.record(f"accession,{field}\nA,1")
    life = {"name": "Life", "event": f"{field}=1", "event_date": "day", "last_date": "day"}
    site.call("put", "/outcomes/settings", json={"endpoints": [life]})
    assert registry.life_of_a() == (882, True)


def test_a_row_that_names_a_later_scan_is_not_given_to_the_first(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    add_case(site.archive, "LLL", "A", AccessionNumber="A2", StudyDate="20200701")
    (listed,) = registry.record("MRN,Exam Accession,score\nA,A2,2\nB,B,4")["unmatched"]
    assert (listed["row"], site.study(1)["records"]) == (2, {})
    refusal = registry.record("MRN,PETAccession,score\nA,A2,3", "/records?replace=true")
    assert refusal["error"].startswith("Row 2: its petaccession")


def test_a_stage_that_is_added_to_an_export_is_kept(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    registry.record("accession,casekin_id,cT,record_name\nA,1,T2,x")
    assert site.study(1)["records"].items() >= {"ct": "T2", "name": "x"}.items()
    assert (
        "Rename name" in registry.record("accession,casekin_id,name,record_name\nA,1,y,x")["error"]
    )


def test_a_restore_keeps_the_curve_but_draws_none_from_parted_records(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2020-01-11\nB,alive,2020-01-11")
    chosen = site.call("get", "/outcomes/settings")
    site.call("put", "/outcomes/settings", json={})
    registry.record("mrn,status\nB,dead")
    back_up(site.archive, tmp_path / "saved")
    registry.record("mrn,status,day\nB,dead,2021-01-01")
    site.call("put", "/outcomes/settings", json=chosen)
    restore(site.archive, tmp_path / "saved", replace=True)
    (life,) = site.call("post", "/cohort", json={})["outcomes"]["survival"]
    assert (life["these"]["followed"], "for study 2." in life["withheld"]) == (0, True)


def test_a_summarys_progression_takes_no_date_from_a_death(site, tmp_path):
    registry = Registry(
        site, tmp_path, "A,progressed,\nB,alive,2020-01-11", "status=progressed|dead"
    )
    registry.record("mrn,date,status,day\nA,2022-06-01,dead,2022-06-01")
    assert registry.life_of_a() == ()


def test_a_held_scans_records_cannot_be_replaced(site, in_doubt, tmp_path):
    send(site.archive, "1.9", "A", issuer="OUTSIDE")
    (file := tmp_path / "new.csv").write_text("accession,stage\nN1,I")
    assert "which is held" in site.upload("/records?replace=true", file).json["error"]


def test_the_later_row_holds_whichever_scan_returns_first(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2021-01-01")
    add_case(site.archive, "LLL", "A", StudyDate="20210101")
    first, second = (site.study(number)["study_uid"] for number in (1, 4))
    send(site.archive, first, "Z")
    registry.record("mrn,status,day\nA,dead,2022-06-01")
    for uid, patient in (second, "Z"), (first, "A"), (second, "A"):
        send(site.archive, uid, patient)
    assert registry.life_of_a() == (882, True)


def test_a_restore_brings_back_no_former_id_that_lacked_its_issuer(site, tmp_path):
    send(site.archive, "1.1", "A", PatientName="Secret^Name")
    back_up(site.archive, tmp_path / "saved")
    send(site.archive, "1.2", "A", issuer="HERE")
    send(site.archive, "1.1", "Z")
    send(site.archive, "1.3", "A", issuer="OUTSIDE")
    site.call("post", "/erasures", json={"patient_id": "A", "issuer": "HERE"})
    restore(site.archive, tmp_path / "saved", replace=True)
    assert holders_of(site.archive, "Secret") == []


def test_two_rows_of_one_file_do_not_date_a_death_by_a_visit(site, tmp_path):
    with pytest.raises(AssertionError, match="did not come in one row"):
        Registry(site, tmp_path, "A,,2020-01-11\nA,dead,")


def test_a_row_that_repeats_half_of_another_parts_nothing(site, tmp_path):
    assert Registry(site, tmp_path, "A,dead,2020-01-11\nA,dead,").life_of_a() == (10, True)


@pytest.mark.parametrize(("way", "status"), [("/records", "dead"), ("/imports", "alive")])
def test_no_outcome_rests_on_another_archives_export(site, tmp_path, way, status):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    (lesions := tmp_path / "none.csv").write_text("accession,x_mm,y_mm,z_mm,volume_ml,suv_max\n")
    table = "accession,patient_id,casekin_archive,casekin_seal,status,day\nA,A,CK,r1,{},2020-01-05"
    registry.record(table.format(status), way, *[lesions] * (way == "/imports"))
    assert registry.life_of_a() == ()
    passing = site.call("post", "/studies/lookup", json={"where": [f"status={status}"]})
    assert 1 not in [one["id"] for one in passing["studies"]]
    registry.record("patient_id,status,day\nA,dead,2020-01-21")
    assert registry.life_of_a() == (20, True)
    registry.record("accession,casekin_archive,casekin_seal,grade\nA,CK,r1,2")
    assert "own files" in site.api.put("/api/v1/outcomes/settings", json={"fields": ["grade"]}).text


@pytest.mark.parametrize(
    "cells",
    [
        "Performed On\nA,2021-01-01",
        "Study Instance UID\nA,1.9",
        "Exam #\nA,A2",
        "RIS ID\nA,A2",
        "FollowUpDate\nA,2021",
    ],
)
def test_an_undated_row_that_may_name_a_later_scan_is_not_taken(site, tmp_path, cells):
    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    add_case(site.archive, "RUL", "A", AccessionNumber="A2", StudyDate="20210101")
    heading, row = cells.split("\n")
    answer = registry.record(f"patient_id,{heading},stage\n{row},IV\nB,,I")
    if "2021" in row:
        assert answer["error"].startswith("Row 2: its")
    else:
        assert [one["row"] for one in answer["unmatched"]] == [2]
    assert "stage" not in site.study(1)["records"]


def test_a_searchs_spreadsheet_repeats_no_heading(site, tmp_path):
    Registry(site, tmp_path, "A,alive,2020-01-11").record("patient_id,id,record_id\nA,1,2")
    table = site.api.post("/api/v1/search.csv", json={"sketch": "RUL"}).text
    headings = next(csv.reader(io.StringIO(table.removeprefix("\ufeff"))))
    assert headings.count("record_id") == headings.count("record_record_id") == 1


@pytest.mark.parametrize(
    ("row", "is_taken"),
    [("01-03,A", True), ("01-01,CT7", True), ("02-20,A3", False), ("01-01,A2", False)],
)
def test_a_dated_row_that_names_another_scan_refuses_its_file(site, tmp_path, row, is_taken):
    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    add_case(site.archive, "RUL", "A", AccessionNumber="A2", StudyDate="20200101")
    answer = registry.record(f"mrn,date,PET accession,score\nA,2020-{row},5\nB,2020-01-01,,1")
    assert ("Row 2: its pet_accession" in answer.get("error", "")) != is_taken
    assert ["score" in site.study(one)["records"] for one in (1, 2)] == [is_taken] * 2


@pytest.mark.parametrize("key", ["accession\nD2", "mrn,date\nD,2020-02-15"])
@pytest.mark.parametrize("first_day", ["20200101", ""])
def test_a_baselines_accession_does_not_outrank_what_came_later(site, tmp_path, first_day, key):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    study = add_case(site.archive, "RUL", "D", AccessionNumber="D", StudyDate=first_day)
    registry.record("patient_id,date,response\nD,2020-02-25,progression")
    registry.record("accession,response\nD,baseline")
    add_case(site.archive, "RUL", "D", AccessionNumber="D2", StudyDate="20200215")
    registry.record("response," + key.replace("\n", "\npartial,"))
    site.call("put", "/outcomes/settings", json={"fields": ["response"]})
    passing = site.call("post", "/studies/lookup", json={"where": ["response=progression"]})
    assert study in [one["id"] for one in passing["studies"]]


def test_another_archives_export_replaces_no_record_of_this_ones(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    export = "accession,casekin_archive,casekin_seal,status,day,stage\nA,CK,r1,alive,2020-01-05,I"
    for table in (export, "accession,status,day\nA,dead,2020-01-21", export):
        registry.record(table)
    assert (registry.life_of_a(), site.study(1)["records"]["stage"]) == ((20, True), "I")


def test_an_edit_makes_another_archives_event_and_date_this_ones(site, tmp_path):
    registry = Registry(site, tmp_path, "B,alive,2020-01-11")
    registry.record("accession,casekin_archive,casekin_seal,status,day\nA,CK,r1,alive,2020-01-05")
    (listed,) = registry.record("accession,status\nA,alive\nC,alive")["unmatched"]
    assert "stored day" in listed["reason"]
    files = zipfile.ZipFile(io.BytesIO(site.api.post("/api/v1/cohort.zip").data))
    registry.record(files.read("studies.csv").decode().replace("alive", "dead", 1))
    assert registry.life_of_a() == (4, True)


def test_a_death_that_passed_to_another_scan_without_its_date_withholds_the_curve(site, tmp_path):
    registry = Registry(site, tmp_path, "A,dead,2020-06-01")
    chosen = site.call("get", "/outcomes/settings")
    site.call("put", "/outcomes/settings", json={})
    add_case(site.archive, "RUL", "A", StudyDate="20190101")
    registry.record("patient_id,status,stage\nA,dead,I")
    assert "one row" in site.api.put("/api/v1/outcomes/settings", json=chosen).json["error"]


def test_a_row_whose_date_is_blank_refuses_its_file_if_it_has_another(site, tmp_path):
    rows = "mrn,Scan date,Report date,score\nA,,2021-01-02,5\nB,2020-01-01,2020-01-02,2"
    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    add_case(site.archive, "RUL", "A", StudyDate="20210101")
    assert registry.record(rows)["error"].startswith("Row 2: its report_date")


@pytest.mark.parametrize(("other", "is_taken"), [("2020-01-02", True), ("2023-06-01", False)])
def test_a_blank_date_means_the_only_scan_if_another_is_near_it(site, tmp_path, other, is_taken):
    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    headings = "mrn,Exam date,Request date,Report date,stage"
    answer = registry.record(f"{headings}\nA,,2020-01-01,{other},IV\nB,2020-01-01,,,I")
    assert ("stage" in site.study(1)["records"], "error" not in answer) == (is_taken, is_taken)


@pytest.mark.parametrize(
    "headings",
    [
        "Exam date,PET scan date",
        "Date,Date of PET scan",
        "Date,Last scan date",
        "Date,PETScanDate",
        "Exam date,PSMA scan date",
    ],
)
def test_a_plainer_heading_of_the_pets_date_is_not_passed_over(site, tmp_path, headings):
    registry = Registry(site, tmp_path, "A,alive,2020-01-11")
    rows = f"mrn,{headings},score\nA,2020-01-03,2020-04-01,2"
    assert "date column" in registry.record(rows)["error"]
    assert registry.record(rows, f"/records?date_column={headings.split(',')[0]}")["studies"] == 1


@pytest.mark.parametrize(
    ("deaths", "visits", "has_curve"),
    [
        (["2020-03"], [], True),
        (["2020-03", "1900-01-01"], [], False),
        (["2019-01-01"] * 2, [], False),
        ([], ["2021-01", "", "2021-01"], False),
        ([], ["2019-12-20"] * 3, False),
        (["2020-03"], ["2021-01", "", "2021-01", ""], True),
    ],
)
def test_a_curve_is_withheld_if_dates_are_lacking_unevenly(
    site, tmp_path, deaths, visits, has_curve
):
    ends = [f"dead,{day}" for day in [*deaths, *["2020-03-05"] * 2]]
    ends += [f"alive,{day}" for day in [*visits, *["2021-01-01"] * 8]]
    for number in range(len(ends)):
        add_case(site.archive, "RUL", f"P{number}", StudyDate="20200101")
    Registry(site, tmp_path, "\n".join(f"P{i},{end}" for i, end in enumerate(ends)))
    (life,) = site.call("post", "/search/outcomes", json={"sketch": "RUL", "k": 20})["survival"]
    assert (life["these"]["undated"], life["these"]["events"]) == (len(deaths), 2)
    assert [bool(life[whose]["steps"]) for whose in ("these", "archive")] == [has_curve] * 2
    assert ("would mislead" in str(life["withheld"])) != has_curve
    table = exported(site)
    assert (table.casekin_Life_event.sum(), table.casekin_Life_days.count()) == (
        len(deaths) + 2,
        10,
    )


def test_a_label_that_pandas_has_saved_is_the_same_label(site, tmp_path):
    Registry(site, tmp_path, "A,1,2020-02-01\nB,1.0,2020-02-01\nC,0,2020-02-01", "status=1")
    assert labelled_studies(site.archive, ["status"]).labels.tolist() == [1, 1, 0]
    (status,) = site.call("post", "/search/outcomes", json={"sketch": "RUL"})["shares"]
    assert [(one["value"], one["count"]) for one in status["shares"]] == [("1", 2), ("0", 1)]


def test_a_stray_space_makes_no_other_status(site, tmp_path):
    rows = 'A,"Died of \n disease",2020-01-11\nB,Died of disease,2020-02-01\nC,alive,2020-02-01'
    assert Registry(site, tmp_path, rows, "status=died of disease").life_of_a() == (10, True)
    assert sorted(site.found(sketch="RUL", filters={"where": ["status=Died of disease"]})) == [1, 2]


@pytest.mark.parametrize(
    ("visit", "life"),
    [
        *((later, ()) for later in ("2024-06", "UN-JUN-2024", "202406", "Jun-24", "xx/06/24")),
        *((other, (49, False)) for other in ("2020-01", "Mar-19", "00:00:00", "9999-12-31", SOON)),
    ],
)
def test_a_later_visit_without_a_clear_date_is_not_passed_over(site, tmp_path, visit, life):
    registry = Registry(site, tmp_path, "A,alive,2020-02-19")
    registry.record(f"patient_id,date,status,day\nA,2024-07-01,alive,{visit}")
    assert registry.life_of_a() == life


@pytest.mark.parametrize(
    "heading", ["End of treatment PSMA date", "Post-therapy visit date", "Treatment response date"]
)
def test_a_scan_after_treatment_is_not_taken_for_the_first(site, tmp_path, heading):
    registry = Registry(site, tmp_path, "A,alive,2020-02-19")
    assert "date column" in registry.record(f"mrn,{heading},score\nA,2020-09-01,2")["error"]


def test_an_event_in_a_month_before_the_scan_is_not_exported_as_one(site, tmp_path):
    Registry(site, tmp_path, "A,relapse,2018-03\nB,relapse,2020-01", "status=relapse|dead")
    assert [*exported(site).casekin_Life_event.fillna(-1)] == [-1, 1, -1]


def test_no_file_is_taken_without_the_rows_that_have_an_event(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2020-02-19")
    rows = "mrn,status,day,event_date\nB,alive,2022-01-01,\nA,dead,2021-01-01,2021-01-01"
    assert "Row 3: its event_date" in registry.record(rows)["error"]
    assert registry.record(rows, "/records?date_column=none")["studies"] == 2
    assert registry.record("mrn,PSMA therapy date\nA,2021-01-01")["studies"] == 1


def test_a_curves_date_may_date_its_row_too(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2020-02-01")
    registry.record("mrn,day,status\nA,2020-02-20,alive", "/records?date_column=day")
    assert registry.life_of_a() == (50, False)


@pytest.mark.parametrize(("order", "issuer"), [("AB", ""), ("BA", "H")])
def test_two_patients_whose_scans_are_swapped_keep_their_outcomes(site, tmp_path, order, issuer):
    uids = {"A": "1.1", "B": "1.2"}
    for patient, uid in uids.items():
        add_case(site.archive, "RUL", patient, uid)
    (tmp_path / "records").write_text("patient_id,status\nA,dead\nB,alive")
    site.upload("/records", tmp_path / "records")
    for patient in order:
        send(site.archive, uids[patient], "AB"[patient == "A"], issuer)
    with site.archive.reading() as db:
        said = [[one.value for one in statements_of(db, study)] for study in (1, 2)]
    assert said == [["alive"], ["dead"]]


def test_a_row_that_has_passed_on_does_not_come_back_outdated(site, tmp_path):
    for uid in ("1.1", "1.2"):
        add_case(site.archive, "RUL", "A", uid)
    for status in ("dead", "alive"):
        (tmp_path / "records").write_text(f"patient_id,status\nA,{status}")
        site.upload("/records", tmp_path / "records")
        send(site.archive, "1.1", "Q")
    site.call("delete", "/studies/2")
    later = add_case(site.archive, "RUL", "A")
    with site.archive.reading() as db:
        assert statements_of(db, later) == set()


def test_a_registry_of_deaths_alone_gives_no_curve(site, tmp_path):
    for number in range(10):
        add_case(site.archive, "RUL", f"P{number}", StudyDate="20200101")
    Registry(site, tmp_path, "\n".join(f"P{number},dead,2021-01-01" for number in range(10)))
    (life,) = site.call("post", "/search/outcomes", json={"sketch": "RUL", "k": 20})["survival"]
    assert (life["these"]["steps"], "have a status" in life["withheld"]) == ([], True)


def test_a_curves_date_is_taken_only_from_a_file_that_is_about_it(site, tmp_path):
    registry = Registry(site, tmp_path, "A,alive,2020-02-01")
    registry.record("mrn,date,state\nA,2020-02-20,alive", "/records?date_column=date")
    life = {"name": "Life", "event": "state=dead", "event_date": "date", "last_date": "date"}
    site.call("put", "/outcomes/settings", json={"endpoints": [life]})
    registry.record("mrn,date,psa\nA,2020-01-05,3", "/records?replace=true")
    assert registry.life_of_a() == (50, False)
    registry.record("mrn,date,state\nA,2020-02-21,alive")
    assert registry.life_of_a() == (51, False)


def test_a_study_whose_pet_is_yet_to_come_keeps_its_patients_rows(site, tmp_path):
    add_case(site.archive, "RUL", "A", "1.1")
    (tmp_path / "records").write_text("patient_id,status\nA,dead")
    site.upload("/records", tmp_path / "records")
    send(site.archive, "1.2", "A")
    send(site.archive, "1.1", "Q")
    with site.archive.reading() as db:
        assert [one.value for one in statements_of(db, 2)] == ["dead"]
