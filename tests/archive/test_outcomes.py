"""Outcomes, case lists and exports."""

import csv
import io
import zipfile
from contextlib import closing
from datetime import date, timedelta
from random import Random

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from pptx import Presentation

from casekin.archive.access import accounts
from casekin.archive.maintenance.backup import back_up
from casekin.archive.maintenance.restoration import restore
from casekin.archive.outcomes.courses import LEFT_OUT
from casekin.archive.outcomes.summing import curve
from casekin.archive.profiles.cohorts import labelled_studies
from casekin.archive.records.importing import import_records
from casekin.archive.studies.identity import choose_patient
from casekin.errors import InputError
from casekin.patients import PatientKey
from casekin.roles import Role
from tests.support import (
    Site,
    add_case,
    encoded,
    header,
    holders_of,
    on_both_databases,
    push,
    send,
    shared,
    store,
    work,
)

SURVIVAL = {
    "name": "Survival",
    "event": "Survival Status=dead",
    "event_date": "Date of Death",
    "last_date": "Date of Last Known Alive",
}


def test_a_curve_worked_by_hand():
    days = np.array([10, 20, 20, 30, 40, 400, 400, 400, 400, 400, np.nan])
    found = curve(days, np.array([1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1], bool))
    assert (found.followed, found.unknown, found.events, found.at_risk) == (10, 1, 3, [10, 5])
    assert [step.days for step in found.steps] == [0, 10, 20, 40, 400]
    assert [step.estimate for step in found.steps] == pytest.approx([1, 0.9, 0.8, 2 / 3, 2 / 3])
    assert curve(days[1:], days[1:] < 30).steps == []


@pytest.fixture
def cohort(site):
    """The real clinical table. Its patients are given a scan on the day of their CT."""
    table = pd.read_csv(file := next(shared().rglob("lung-cohort-records.csv")))
    table["scan"] = pd.to_datetime(table["CT Date"], errors="coerce")
    for patient, day in zip(table["Patient ID"], table["scan"], strict=True):
        dated = {} if pd.isna(day) else {"StudyDate": f"{day:%Y%m%d}"}
        add_case(site.archive, "RUL", patient, PatientName=f"Doe^{patient}", **dated)
    assert site.upload("/records?date_column=none", file).status_code == 200
    settings = {"fields": ["Histology", "Recurrence", "Date of Death"], "endpoints": [SURVIVAL]}
    site.call("put", "/outcomes/settings", json=settings)
    return table


def test_real_survival_is_lifelines_and_readers_see_only_what_is_shared(site, cohort):
    def outcomes(client=None, **asked):
        return site.call("post", "/search/outcomes", client, json={"sketch": "RUL", **asked})

    is_dead = cohort["Survival Status"] == "Dead"
    ends = pd.to_datetime(
        cohort["Date of Death"].where(is_dead, cohort["Date of Last Known Alive"])
    )
    days = (ends - cohort["scan"]).dt.days
    reference = KaplanMeierFitter().fit(days[days >= 0], is_dead[days >= 0])
    (survival,) = (found := outcomes())["survival"]
    assert (found["patients"], found["archive_patients"]) == (30, 88)
    assert survival["archive"]["events"] == is_dead[days >= 0].sum() > 25
    for step in survival["archive"]["steps"][1:]:
        assert step["estimate"] == pytest.approx(reference.predict(step["days"]))
        assert [step["low"], step["high"]] == pytest.approx(
            [*reference.confidence_interval_.loc[step["days"]]]
        )
    histology = found["shares"][0]
    assert histology["known"] + histology["unknown"] == 30
    assert (
        histology["shares"][0]["archive_rate"] == (cohort["Histology "] == "Adenocarcinoma").mean()
    )
    assert outcomes(patients=9)["survival"][0]["these"]["steps"] == []
    dead = site.call("post", "/cohort", json={"where": ["survival_status=dead"]})
    assert (dead["studies"], dead["outcomes"]["archive_patients"]) == (is_dead.sum(), 88)

    reader = site.as_role(Role.READER)
    hidden = outcomes(reader)
    assert (hidden["fields"], hidden["survival"], hidden["courses"]["1"]["follow_up"]) == (
        [],
        [],
        {},
    )
    site.call(
        "put", "/records/shared", json={"fields": ["histology", "survival_status", "date_of_death"]}
    )
    seen = outcomes(reader)
    assert (seen["fields"], seen["survival"][0]["these"]["events"]) == (
        ["histology"],
        survival["these"]["events"],
    )
    months = np.array([step["days"] for step in seen["survival"][0]["archive"]["steps"]]) / 30.44
    assert months == pytest.approx(months.round(), abs=0.02)
    site.call("put", "/outcomes/settings", json={})
    assert "date_of_death" not in site.call("get", "/studies/1", reader)["records"]
    tables = zipfile.ZipFile(io.BytesIO(reader.post("/api/v1/cohort.zip").data))
    hashes = ["accession", "issuer", "casekin_archive", "casekin_seal"]
    table = pd.read_csv(tables.open("studies.csv"), dtype=str)
    assert all(table[name].str.contains("[0-9a-f]{8}$").all() for name in hashes)
    text = table.drop(columns=hashes).to_csv()  # A hash may spell a year by chance.
    assert "Adenocarcinoma" in text
    assert not any(secret in text for secret in ("AMC-", "1997", "1994", "Stanford"))
    assert reader.post("/api/v1/cohort.zip", json={"masks": True}).status_code == 403


def test_an_outcome_is_the_patients_and_a_baseline_is_answered_by_baselines(site, tmp_path):
    for patient, sketch, day in (
        ("A", "LLL", "0101"),
        ("A", "RUL", "0601"),
        ("B", "RUL", "0101"),
        ("B", "LLL", "0301"),
    ):
        add_case(site.archive, sketch, patient, StudyDate=f"2020{day}")
    (file := tmp_path / "later.csv").write_text(
        "patient_id,date,status,seen\nA,2020-06-01,dead,03/04/2021\n"
    )
    site.upload("/records", file)
    endpoint = {"name": "Life", "event": "status=dead", "event_date": "seen", "last_date": "seen"}
    unclear = site.api.put("/api/v1/outcomes/settings", json={"endpoints": [endpoint]})
    assert "day or the month first" in unclear.json["error"]
    site.call(
        "put",
        "/outcomes/settings",
        json={"fields": ["status"], "endpoints": [endpoint | {"dates": "day-first"}]},
    )
    assert (site.found(study=3), site.found(study=4)) == ([1], [2])
    assert site.found(study=3, filters={"scan": "any"}) == [2]
    site.call(
        "post",
        "/studies/2/corrections",
        json={"action": "response", "earlier": 1, "response": "partial"},
    )
    course = site.call("post", "/search/outcomes", json={"study": 3})["courses"]["1"]
    assert course["values"] == {"status": "dead"}
    assert course["follow_up"] == {
        "Life": {"days": (date(2021, 4, 3) - date(2020, 1, 1)).days, "had_event": True}
    }
    assert [course["next_scan"][key] for key in ("id", "days_later", "response")] == [
        2,
        152,
        "partial",
    ]


def test_filters_and_spreadsheets_go_by_the_patients_outcome(site, tmp_path):
    for year in (2020, 2021):
        add_case(site.archive, "RUL", "P", StudyDate=f"{year}0101")
    (file := tmp_path / "records.csv").write_text(
        "patient_id,date,status,day\nP,2020-01-01,alive,2020-03-01\nP,2021-01-01,dead,2021-02-01\n"
    )
    site.upload("/records", file)
    curve = {"name": "OS", "event": "status=dead", "event_date": "day", "last_date": "day"}
    site.call("put", "/outcomes/settings", json={"fields": ["status"], "endpoints": [curve]})
    for status, found in (("alive", []), ("dead", [1])):
        where = {"where": [f"status={status}"]}
        assert site.found(sketch="RUL", filters=where) == found
        assert site.call("post", "/cohort", json=where)["studies"] == 2 * len(found)
    zipped = io.BytesIO(site.api.post("/api/v1/cohort.zip", json={"date_to": "2020-12-31"}).data)
    searched = site.api.post("/api/v1/search.csv", json={"sketch": "RUL"}).text
    for table in (zipfile.ZipFile(zipped).read("studies.csv").decode(), searched):
        (row,) = csv.DictReader(io.StringIO(table))
        cells = [row[f"casekin_{name}"] for name in ("outcome_status", "OS_days", "OS_event")]
        assert (row["status"], cells) == ("alive", ["dead", "397", "1"])
    reader = site.as_role(Role.READER)
    assert "casekin_O" not in reader.post("/api/v1/search.csv", json={"sketch": "RUL"}).text


@pytest.mark.parametrize(
    ("first", "second", "last_date", "status", "days"),
    [
        ("alive", "unknown", "day", "alive", [60, False]),
        ("alive", "dead", "seen", "dead", [397, True]),
        ("dead", "relapsed", "day", "dead", [60, True]),
        ("unknown", "unknown", "day", "unknown", None),
    ],
)
def test_an_outcome_is_dated_by_the_visit_that_tells_of_it(
    site, tmp_path, first, second, last_date, status, days
):
    for year in (2020, 2021):
        add_case(site.archive, "RUL", "P", AccessionNumber=f"A{year}", StudyDate=f"{year}0101")
    (file := tmp_path / "records.csv").write_text(
        f"accession,status,day,seen\nA2020,{first},2020-03-01,\nA2021,{second},2021-02-01,2021-06-01"
    )
    site.upload("/records", file)
    curves = [
        {"name": name, "event": f"status={event}", "event_date": "day", "last_date": last_date}
        for name, event in (("OS", "dead"), ("PFS", "relapsed|dead"))
    ]
    site.call("put", "/outcomes/settings", json={"fields": ["status"], "endpoints": curves})
    asked = {"sketch": "RUL", "filters": {"where": [f"status={status}"]}}
    course = site.call("post", "/search/outcomes", json=asked)["courses"]["1"]
    assert ([*course["follow_up"].get("OS", {}).values()] or None) == days


def test_a_partial_scan_stays_one_in_another_archive(site, new_archive, phantoms, tmp_path):
    push(site.archive, phantoms[0])
    work(site.archive)
    (file := tmp_path / "out.zip").write_bytes(site.api.post("/api/v1/cohort.zip").data)
    with closing(new_archive(tmp_path / "other")) as archive:
        (other := Site(archive)).upload("/imports", file)
        work(archive)
        summary = other.study(1)["summary"]
    assert (summary["seen"], summary["quality"]) == (["chest"], ["partial"])


def test_a_deck_calls_no_unanalysed_scan_clear(site):
    send(site.archive, "1.2.3", "P")
    site.call("post", "/lists", json={"name": "Board", "studies": [1]})
    (slide,) = Presentation(io.BytesIO(site.api.get("/api/v1/lists/1/deck.pptx").data)).slides
    assert slide.shapes.title.text == "Case 1: not analysed"


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_list_is_private_until_shared_and_its_deck_names_nobody(site, tmp_path):
    for patient in ("PAT-A", "PAT-B"):
        add_case(site.archive, "RUL", patient, PatientName="Doe^Jo", StudyDate="20190304")
    (file := tmp_path / "records.csv").write_text(
        "patient_id,stage,surgeon,operated\nPAT-A,IV,Roe,04MAY19\n"
    )
    site.upload("/records", file)
    site.call("put", "/outcomes/settings", json={"fields": ["stage", "surgeon", "operated"]})
    site.call("put", "/records/shared", json={"fields": ["stage", "operated"]})
    owner, other = (site.as_role(Role.REVIEWER, name) for name in ("one", "two"))
    for _ in range(2):
        made = site.call("post", "/lists", owner, json={"name": "Doe's board", "studies": [2, 1]})
    assert made["id"] == 1
    site.call("put", "/lists/1/studies/1", owner, json={"note": "Ask Whitlow", "position": 0})
    assert other.get("/api/v1/lists/1").status_code == 404
    site.call("patch", "/lists/1", owner, json={"is_shared": True})
    assert other.delete("/api/v1/lists/1").status_code == 403
    stale = other.put("/api/v1/lists/1/studies/1", json={"note": "Mine", "old_note": ""})
    assert "meanwhile" in stale.json["error"]

    def words(notes):
        slides = Presentation(
            io.BytesIO(other.get(f"/api/v1/lists/1/deck.pptx?notes={notes}").data)
        ).slides
        return [
            "\n".join(shape.text for shape in slide.shapes if shape.has_text_frame)
            for slide in slides
        ]

    assert "Stage: IV" in words(False)[0]
    assert not any(
        word in "".join(words(False))
        for word in ("Doe", "PAT", "CK-", "2019", "MAY", "Roe", "Whitlow")
    )
    assert "Ask Whitlow" in words(True)[0]
    presented = other.get("/api/v1/lists/1?for_room=true").json["cases"][0]
    assert presented["course"]["values"] == {"stage": "IV", "operated": LEFT_OUT}
    site.call("post", "/erasures", json={"patient_id": "PAT-A"})
    assert [case["study"]["id"] for case in site.call("get", "/lists/1", owner)["cases"]] == [2]
    assert not holders_of(site.archive, "Whitlow")
    accounts.revoke_token(site.archive, "one")
    assert site.call("get", "/lists")[0]["owner"] == "(operator)"


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_an_export_is_read_back_with_its_places(site, new_archive, phantoms, tmp_path, request):
    def exported(**asked):
        answer = site.api.post("/api/v1/cohort.zip", json={"masks": True, **asked})
        (tmp_path / "out.zip").write_bytes(answer.data)
        with zipfile.ZipFile(tmp_path / "out.zip") as bundle:
            return [*csv.DictReader(io.StringIO(bundle.read("studies.csv").decode("utf-8-sig")))]

    push(site.archive, phantoms[0])
    work(site.archive)
    before = site.call("get", "/studies/1")
    (file := tmp_path / "records.csv").write_text(
        f"patient_id,remark\n{before['patient_id']},=1+A1\n"
    )
    site.upload("/records", file)
    assert exported(volume_min=1e4) == []
    assert exported()[0]["remark"] == "'=1+A1"
    site.call("delete", "/studies/1")
    assert "has been erased" in site.upload("/imports", tmp_path / "out.zip").json["error"]
    for name in ("second", "third"):  # The latter, from a study that has no images.
        site = Site(new_archive(tmp_path / name))
        request.addfinalizer(site.archive.close)
        (study,) = site.upload("/imports", tmp_path / "out.zip").json["studies"]
        work(site.archive)
        after = site.call("get", f"/studies/{study}")
        assert after["records"] == {"remark": "=1+A1"}
        assert after["places"]["lesions"] == before["places"]["lesions"]
        for key in ("tumour_volume_ml", "glycolysis_g", "suv_max", "assessment"):
            assert after["summary"][key] == before["summary"][key]
        exported()


def test_a_death_holds_whatever_a_later_record_says_and_a_bad_value_is_unknown(site, tmp_path):
    for patient, day in (("A", "0101"), ("A", "0601"), ("B", "0101")):
        add_case(site.archive, "RUL", patient, StudyDate=f"2020{day}")
    rows = "patient_id,date,psa,seen\nA,2020-01-01,9,2021-05-01\nA,2020-06-01,1,2020-07-01\n"
    (file := tmp_path / "records.csv").write_text(rows)
    site.upload("/records", file)
    endpoint = {"name": "Relapse", "event": "psa>2", "event_date": "seen", "last_date": "seen"}
    site.call("put", "/outcomes/settings", json={"endpoints": [endpoint]})
    file.write_text('patient_id,psa,seen\nB,"1,250",2021-01-01\n')
    site.upload("/records", file)
    courses = site.call("post", "/search/outcomes", json={"sketch": "RUL"})["courses"]
    assert courses["1"]["follow_up"] == {"Relapse": {"days": 486, "had_event": True}}
    assert courses["3"]["follow_up"] == {}


def test_a_year_in_whole_days_is_a_year_at_risk():
    assert curve(np.array([365.0] * 10 + [800] * 2), np.zeros(12, bool)).at_risk == [12, 12, 2]


def test_shares_and_follow_up_pass_over_letter_case_and_placeholders(site, tmp_path):
    for patient in "ABCD":
        add_case(site.archive, "RUL", patient, StudyDate="20200101")
    (file := tmp_path / "records.csv").write_text(
        "patient_id,status,last_seen\nA,Dead,2021-01-01\nB,dead,2021-01-01\n"
        "C,unknown,2021-01-01\nD,alive,9999-12-31"
    )
    site.upload("/records", file)
    dates = dict.fromkeys(("event_date", "last_date"), "last_seen")
    endpoints = [{"name": "Survival", "event": "status=dead", **dates}]
    site.call("put", "/outcomes/settings", json={"fields": ["status"], "endpoints": endpoints})
    outcomes = site.call("post", "/cohort", json={})["outcomes"]
    shares = outcomes["shares"][0]
    assert ([one["count"] for one in shares["shares"]], shares["unknown"]) == ([2, 1], 1)
    assert outcomes["survival"][0]["these"]["followed"] == 2
    labels = site.call("post", "/search", json={"sketch": "RUL"})["labels"]
    assert [one["base_rate"] for one in labels if one["field"] == "status"] == [2 / 3, 1 / 3]


@pytest.mark.parametrize("way", ["/imports", "/records"])
def test_an_export_comes_back_to_its_own_archive_with_its_fields_alone(site, tmp_path, way):
    for patient, accession in ("A", "A1"), ("B", ""):
        add_case(site.archive, "RUL", patient, AccessionNumber=accession)
    (file := tmp_path / "records.csv").write_text("patient_id,her2,grade,age\nA,+,one,58\nB,-,one,")
    site.upload("/records", file)
    zipfile.ZipFile(io.BytesIO(site.api.post("/api/v1/cohort.zip").data)).extractall(tmp_path)
    table = tmp_path / "studies.csv"
    table.write_text(table.read_text().replace(",one,", ",two,"))
    site.upload(way, table, *[tmp_path / "lesions.csv"] * (way == "/imports"))
    studies = site.call("get", "/studies")["studies"]
    assert [(one["records"]["her2"], one["status"]) for one in studies] == [
        ("-", "searchable"),
        ("+", "searchable"),
    ]
    assert studies[1]["records"] == {"her2": "+", "grade": "two", "age": "58"}


def test_records_come_from_several_files_and_an_export(site, tmp_path):
    def record(text, order=None):
        (file := tmp_path / "records.csv").write_text(text)
        import_records(site.archive, file, order=order)

    def exported(client):
        return zipfile.ZipFile(io.BytesIO(client.post("/api/v1/cohort.zip").data)).open(
            "studies.csv"
        )

    for patient in "ABC":
        add_case(site.archive, "RUL", patient, AccessionNumber=f"X{patient}", StudyDate="20200101")
    record("accession,patient_id,,status,day\n,A,see,dead,25/06/2020\n,B,,alive,\n,C,,alive,\n")
    assert pd.read_csv(exported(site.as_role(Role.READER)))["casekin_seal"].is_unique
    life = {"name": "Life", "event": "status=dead", "event_date": "day", "last_date": "day"}
    site.call("put", "/outcomes/settings", json={"endpoints": [life]})
    record(exported(site.api).read().decode())
    record("patient_id,status,day\nB,dead,02/11/2020\n", "month-first")
    with pytest.raises(InputError, match='"dates"'):
        record("patient_id,status,day\nC,dead,02/13/2020\n")
    record("patient_id,status,day\nC,dead,13/02/2020\n")
    record("patient_id,status,day\nB,dead,02/11/2020\n")
    assert [*pd.read_csv(exported(site.api))["day"]] == ["2020-06-25", "2020-02-11", "2020-02-13"]
    found = site.call("post", "/search/outcomes", json={"sketch": "RUL"})["courses"]
    assert [found[study]["follow_up"]["Life"]["days"] for study in "123"] == [176, 41, 43]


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
    files = zipfile.ZipFile(io.BytesIO(site.api.post("/api/v1/cohort.zip").data))
    table = pd.read_csv(files.open("studies.csv"), keep_default_na=False)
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
    assert "its day were not imported together for study 1." in refusal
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
