"""Pages whose answers come late, or whose session ends. The services run in this process."""

import io
import threading
import time
import zipfile
from functools import partial

import pytest
from playwright.sync_api import expect
from sqlalchemy import update
from werkzeug.serving import make_server

from benchmarks.browsing import chromium, signed_in_page
from benchmarks.running import eventually
from casekin.archive.access import accounts
from casekin.archive.db import tables
from casekin.roles import Role
from tests.support import add_case, program

expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser():
    program("chromium")
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(site, browser):
    for number, name in enumerate(("Smith", "Jones", "Lee", "Kim", "Diaz")):
        sketch, sex = f"{5 + number} ml RUL", "FM"[number % 2]
        add_case(site.archive, sketch, f"P{number}", PatientName=name, PatientSex=sex)
    server = make_server("127.0.0.1", 0, site.app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    link = accounts.invite(site.archive, "ann", Role.ADMIN).secret
    opened = signed_in_page(browser, f"http://127.0.0.1:{server.server_port}", f"/welcome/{link}")
    yield opened
    opened.context.close()
    server.shutdown()


def held(page, pattern):
    """The next such request is answered now, and its answer is delivered on release."""
    answers = []
    page.route(pattern, lambda route: answers.append((route, route.fetch())), times=1)

    def release():
        while not answers:
            page.wait_for_timeout(10)
        answers[0][0].fulfill(response=answers[0][1])

    return release


def test_entering_a_weight_keeps_the_day_of_the_injection(site, page):
    with site.archive.writing() as db:
        db.execute(update(tables.studies).values(has_originals=True))
    site.call("patch", "/studies/1/entries", json={"injection_time": "2024-03-01T09:30:00"})
    page.goto("/studies/1")
    page.get_by_text("Series, entries and records").click()
    expect(page.get_by_label("Injection day")).to_have_value("2024-03-01")
    page.get_by_label("Weight, kg").fill("70")
    with page.expect_response("**/entries") as answer:
        page.get_by_text("Analyse again").click()
    assert answer.value.request.post_data_json == {"weight_kg": "70"}
    page.get_by_label("Injection time").fill("")
    page.get_by_text("Analyse again").click()
    expect(page.locator("#toast")).to_contain_text("the hour and the minute")


def test_an_export_holds_the_listed_studies_and_is_audited_under_each(site, page):
    page.get_by_label("Find a study").fill("Jones")
    expect(page.locator("#studies tbody tr")).to_have_count(1)
    page.locator("#cohort summary").click()
    expect(page.locator("#outcomes")).to_contain_text("1 searchable")
    with page.expect_download() as download:
        page.get_by_text("Export tables").click()
    table = zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes())).read("studies.csv")
    assert [row.split(",")[1] for row in table.decode().splitlines()] == ["patient_id", "P1"]
    exported = [site.call("get", f"/audit?action=exported&subject=study {n}") for n in (1, 2)]
    assert [*map(len, exported)] == [0, 1]


def test_two_fields_that_are_withdrawn_in_quick_succession_stay_so(site, page, tmp_path):
    (tmp_path / "records.csv").write_text("patient_id,stage,grade\nP0,I,2\n")
    site.upload("/records", tmp_path / "records.csv")
    site.call("put", "/records/shared", json={"fields": ["stage", "grade"]})
    page.goto("/admin/fields")
    expect(page.get_by_label("Shared: stage")).to_be_checked()
    release = held(page, "**/records/fields")
    page.get_by_label("Shared: stage").click()
    page.get_by_label("Shared: grade").click()
    page.wait_for_timeout(300)
    release()
    stored = partial(page.request.get, "/api/v1/records/fields")
    eventually(lambda: not any(field["is_shared"] for field in stored().json()), 20)


def test_a_list_is_made_of_the_matches_that_show(page):
    page.goto("/studies/1")
    expect(page.locator("#matches .card")).to_have_count(4)
    page.get_by_text("Filters", exact=True).click()
    release = held(page, "**/search/outcomes")
    with page.expect_request("**/search/outcomes"):
        page.select_option("#options [name=sex]", "F")
    page.select_option("#options [name=sex]", "M")
    expect(page.locator("#matches .card")).to_have_count(2)
    release()
    page.wait_for_timeout(200)
    with page.expect_request("**/api/v1/lists") as asked:
        page.click("#keep")
    assert asked.value.post_data_json["studies"] == [2, 4]


def test_a_note_is_saved_as_it_is_typed_and_holds_no_ended_session_open(site, page, monkeypatch):
    page.goto("/studies/1")
    expect(page.locator("#matches .card")).to_have_count(4)
    page.click("#keep")
    note = page.get_by_label("Note", exact=True).first
    with page.expect_response(lambda answer: answer.request.method == "PUT"):
        note.press_sequentially("Discussed")
    assert page.request.get("/api/v1/lists/1").json()["cases"][0]["note"] == "Discussed"
    page.route("**/lists/1/studies/*", lambda route: route.abort())
    note.press_sequentially(" again")
    page.on("dialog", lambda dialog: dialog.dismiss())
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    expect(page.get_by_label("Password")).to_be_visible()


def test_only_a_page_that_was_touched_keeps_its_session_alive(page):
    def is_polling():
        with page.expect_request("**/studies/pulse") as asked:
            pass
        return "x-casekin-polling" in asked.value.headers

    assert is_polling()
    page.keyboard.press("Shift")
    assert not (is_polling() and is_polling())


def test_a_note_that_is_typed_while_its_list_is_redrawn_goes_on_being_saved(page):
    page.goto("/studies/1")
    expect(page.locator("#matches .card")).to_have_count(4)
    page.click("#keep")
    notes = page.get_by_label("Note", exact=True)
    expect(notes).to_have_count(4)
    release = held(page, "**/api/v1/lists/1")
    with page.expect_request("**/api/v1/lists/1"):
        page.get_by_role("button", name="Down").first.click()
    notes.first.press_sequentially("Seen")
    release()
    expect(notes.nth(1)).to_have_value("Seen")
    page.keyboard.type(" twice")
    stored = partial(page.request.get, "/api/v1/lists/1")
    eventually(lambda: stored().json()["cases"][1]["note"] == "Seen twice", 20)


def test_of_two_undated_scans_the_first_to_arrive_is_the_earlier(site, page):
    first, second = (add_case(site.archive, f"{ml} ml RUL", "twice") for ml in (50, 5))
    page.goto(f"/studies/{second}/compare/{first}")
    page.wait_for_url(f"**/studies/{second}/since/{first}")
    page.locator("h1 a").click()
    expect(page.get_by_text("Since the scan before")).to_have_attribute(
        "href", f"/studies/{second}/since/{first}"
    )


def test_the_archives_curve_is_cut_off_at_the_plots_edge(page):
    def curve(*steps):
        steps = [{"days": days, "estimate": estimate} for days, estimate in steps]
        return {"steps": steps, "at_risk": []}

    these, archive = curve((0, 1), (600, 0.8)), curve((0, 1), (100, 0.9), (3000, 0))
    points = page.evaluate(
        """async (survival) => (await import("/static/js/outcomes.js"))
            .outcomesPanel("", { shares: [], survival, archive_patients: 1 })
            .querySelector("polyline.archive").getAttribute("points")""",
        [{"endpoint": "Survival", "these": these, "archive": archive}],
    )
    assert points.split()[-1] == "500,23"


def test_a_key_marks_the_card_under_the_pointer_and_undo_brings_the_mark_before_back(site, page):
    def marks():
        own = page.request.get("/api/v1/judgements").json()
        return {one["item"]: one["is_relevant"] for one in own}

    page.goto("/studies/1")
    page.locator(".card[data-id='2']").focus()
    page.locator(".card[data-id='4']").hover()
    page.keyboard.press("y")
    page.locator(".card.relevant").hover()
    assert marks() == {"4": True}
    page.keyboard.press("n")
    expect(page.locator(".card[data-id='4']")).to_have_count(0)
    page.keyboard.press("u")
    page.locator(".card.relevant").hover()
    page.keyboard.press("y")
    expect(page.locator(".card.relevant")).to_have_count(0)
    page.keyboard.press("u")
    expect(page.locator(".card.relevant")).to_have_count(1)


def test_no_key_chooses_from_a_closed_menu(site, page):
    accounts.accept(
        site.archive, accounts.invite(site.archive, "bob", Role.READER).secret, "bob", "x" * 20
    )
    page.goto("/admin")
    role = page.get_by_label("Role of bob")
    role.focus()
    for key in ("a", "ArrowDown", "ArrowDown", "ArrowDown", "Escape"):
        page.keyboard.press(key, delay=50)
    expect(role).to_have_value("reader")


def test_a_trend_plots_a_shorter_scan_and_marks_it(site, page):
    for day in ("20230101", "20240101"):
        later = add_case(site.archive, "RUL", "ONE", StudyDate=day)
    short = site.study(later)["summary"] | {"seen": [], "quality": ["partial"]}
    with site.archive.writing() as db:
        db.execute(update(tables.analyses).filter_by(study_id=later).values(summary=short))
    page.goto(f"/patients/{site.study(later)['pseudonym'].removeprefix('CK-')}")
    labels = page.locator("svg.trend").last.locator("text")
    expect(labels).to_have_text(["10.0", "2023-01-01", "10.0*", "2024-01-01"])


def test_a_response_lapses_on_the_page_when_the_pairing_changes(site, page):
    later = add_case(site.archive, "2 ml RUL", "P0")
    page.goto(f"/studies/{later}/since/1")
    page.get_by_label("Your own category").select_option("partial")
    expect(page.get_by_text("confirmed: partial response")).to_be_visible()
    page.get_by_label("Later lesion 1 was").select_option("new")
    expect(page.get_by_text("partial response was confirmed of other findings")).to_be_visible()
