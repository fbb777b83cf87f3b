"""Outcomes, case lists and exports."""

import csv
import io
import zipfile
from contextlib import closing
from datetime import date

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from pptx import Presentation

from casekin.archive.access import accounts
from casekin.archive.outcomes.courses import LEFT_OUT
from casekin.archive.outcomes.summing import curve
from casekin.archive.records.importing import import_records
from casekin.errors import InputError
from casekin.roles import Role
from tests.support import (
    Site,
    add_case,
    holders_of,
    push,
    send,
    shared,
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
