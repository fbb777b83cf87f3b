"""Walk through the demo, in Chromium and by the docs. Screenshots go to build/screenshots."""

import io
import json
import os
import re
import subprocess
import zipfile

import numpy as np
import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect
from pptx import Presentation

from benchmarks.browsing import browser_page
from benchmarks.data import ORGAN_LEGEND, ROOT
from benchmarks.running import System, eventually
from casekin.outlines.conforming import conformed
from casekin.phantoms.simulation import department
from casekin.phantoms.spines import invented_vertebrae, radiograph
from tests.archive.test_imports import some_of_the_cohort
from tests.support import as_text, certificate, edited, program, real_files, storescu
from tests.system.manual import ON_THE_DEMO, SECTIONS, example_in, run_sections

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    tls = dict(zip(("tls_certificate", "tls_key"), certificate(folder), strict=True))
    with System(
        folder, "demo --count 17", viewer_url="https://127.0.0.1/v?uid={study_uid}", **tls
    ) as running:
        yield running
    assert "holds no archive" in running.run("studies").stderr


@pytest.fixture(scope="module")
def signed_in(demo):
    program("chromium")
    with browser_page(demo) as page:
        yield page


@pytest.fixture
def page(signed_in, demo):
    problems = []
    listeners = {
        "console": lambda message: message.type == "error" and problems.append(message.text),
        "pageerror": lambda error: problems.append(str(error)),
        "dialog": lambda dialog: (
            dialog.accept() if dialog.type == "confirm" else problems.append(dialog.message)
        ),
        "request": lambda r: (
            r.url.removeprefix("blob:").startswith(demo.url) or problems.append(r.url)
        ),
    }
    for event, listener in listeners.items():
        signed_in.on(event, listener)
    yield signed_in
    for event, listener in listeners.items():
        signed_in.remove_listener(event, listener)
    assert problems == []


def shoot(page, name):
    expect(page.locator("[aria-busy]")).to_have_count(0)
    unlabelled = (
        "[...document.querySelectorAll('input:not([type=hidden]), select')].filter(e => "
        "!e.labels.length && !e.ariaLabel)"
    )
    assert page.evaluate(f"{unlabelled}.length") == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    page.screenshot(path=ROOT / "build/screenshots" / f"{name}.png", full_page=True)


def cards(page):
    expect(page.locator("#matches .card").first).to_be_visible()
    expect(page.locator("#matches")).not_to_have_attribute("aria-busy", "true")
    return page.locator("#matches .card").evaluate_all(
        "cards => cards.map(card => card.dataset.id)"
    )


def marked(page, study):
    marks = page.request.get("/api/v1/judgements").json()
    return [mark["item"] for mark in marks if mark["query"] == f"study {study}"]


def drag(page, element, start, end):
    box = element.bounding_box()
    first, last = (
        (box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end)
    )
    page.mouse.move(*first)
    page.mouse.down()
    page.mouse.move(*last, steps=25)
    page.mouse.up()


def test_an_upload_that_needs_a_weight_gets_one_and_markup_stays_text(page, phantoms, tmp_path):
    def edit(image):
        image.PatientName, image.IssuerOfPatientID, image.PatientWeight = MARKUP, "", None
        image.StudyInstanceUID, image.PatientID = "1.2.3", "UPLOADED"

    with zipfile.ZipFile(tmp_path / f"{MARKUP}.zip", "w") as archive:
        for file in edited(phantoms[0], tmp_path / "in", edit):
            archive.write(file)
    page.goto("/")
    page.set_input_files("#files", tmp_path / f"{MARKUP}.zip")
    row = page.get_by_role("row").filter(has_text=MARKUP)
    expect(row).to_contain_text("PatientWeight (0010,1030) is empty")
    expect(page.get_by_role("row").nth(2)).to_contain_text("synthetic")
    shoot(page, "worklist")
    page.get_by_label("Find a study").fill("onerror")
    expect(page.get_by_role("row")).to_have_count(2)
    assert "onerror" not in page.url
    row.get_by_text("Enter values").click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.get_by_label("Weight, kg").fill("70")
    shoot(page, "needs-attention")
    page.get_by_text("Analyse again").click()
    assert len(cards(page)) >= 10


@pytest.fixture(scope="module")
def real_study(demo):
    known = demo.studies()[0]["id"]
    storescu(demo.dicom_port, real_files())
    eventually(lambda: demo.studies(status="searchable")[0]["id"] > known, 45)
    return demo.json("studies")[0]


def test_the_real_study_pushed_to_the_demo_finds_its_like(demo, real_study):
    assert "$ casekin search" in demo.log
    assert f"{demo.url}/welcome/" in demo.log
    count = len(demo.studies(status="searchable"))
    eventually(lambda: demo.api.get("/system").json()["index"]["studies"] == count, 2)
    assert (real_study["instances"], real_study["synthetic"]) == (406, False)
    matches, number = demo.json("search", real_study["study_uid"]), real_study["id"]
    assert matches == demo.api.post("/search", json={"study": number}).json()["matches"]
    assert [m["distance"] for m in matches] == sorted(m["distance"] for m in matches)
    assert len({match["pseudonym"] for match in matches}) == 10
    findings = demo.json("show", number)["findings"]
    assert [organ["name"] for organ in findings["organs"][:2]] == ["right_lung", "left_lung"]
    assert findings["lesions"][0]["organ"] == "right_lung"
    assert findings["lesions"][0]["suv_max"] == pytest.approx(42.2, abs=0.1)
    assert all(lesion["centroid_mm"][2] > -160 for lesion in findings["lesions"])
    assert "ACRIN" not in demo.log


def pixels_of(page, view):
    return np.asarray(Image.open(io.BytesIO(page.locator(view).screenshot())).convert("RGB"))


def test_the_real_study_is_shown_right_on_the_left_at_every_width(page, real_study):
    with page.expect_response(re.compile("/slice")):
        page.goto(f"/studies/{real_study['id']}")
    readout = page.locator(".readout")
    expect(readout).to_contain_text("SUV 42.2")
    expect(page.locator("#findings")).to_contain_text("partial")
    expect(page.locator("#about")).to_contain_text(real_study["patient_id"])
    expect(page.locator("#about").get_by_text("Open in viewer")).to_have_attribute(
        "href", re.compile(real_study["study_uid"])
    )
    cards(page)
    for view in (".axial", ".coronal"):
        pixels = pixels_of(page, view)
        chest = pixels[len(pixels) // 4 : 3 * len(pixels) // 4].min(axis=2) > 235
        assert 0.3 < np.median(np.nonzero(chest)[1]) / pixels.shape[1] < 0.48, "in the right lung"
    shoot(page, "real-study")

    # The crosshair shows where the projection has the largest lesion.
    rows, columns = np.nonzero(
        (pixels_of(page, ".projection") == (30, 175, 100)).all(axis=2)[:, 30:-30]
    )
    page.locator("table.references").get_by_text("blood pool").click()
    expect(readout).to_contain_text(re.compile(r"SUV [12]\.\d · \d\d HU"))
    shoot(page, "blood-pool")
    page.locator(".projection").click(position={"x": np.median(columns) + 30, "y": np.median(rows)})
    expect(readout).to_contain_text("SUV 42.2")
    page.locator(".axial").press("ArrowUp")
    expect(readout).not_to_contain_text("SUV 42.2")

    def ruler_mm():
        drag(page, page.locator(".axial"), (0.5, 0.25), (0.5, 0.75))
        return float(readout.inner_text().split()[-2])

    page.get_by_label("Dragging").select_option("ruler")
    assert ruler_mm() == pytest.approx(170, abs=1.5)
    page.get_by_label("Zoom in").click()
    assert ruler_mm() == pytest.approx(136, abs=1.5)
    page.get_by_label("Dragging").select_option("window")
    drag(page, page.locator(".axial"), (0.5, 0.25), (0.5, 0.75))
    expect(page.locator(".scale")).not_to_have_text("8")
    page.locator("[name=mode]").select_option("ct")
    page.locator("[name=window]").select_option("lung")
    page.locator(".axial").dblclick()
    expect(page.locator(".coronal")).to_be_hidden()
    page.wait_for_timeout(500)
    shoot(page, "real-study-large")
    page.reload()
    for width in (820, 390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".axial").bounding_box()["width"] > 350
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.screenshot(path=ROOT / f"build/screenshots/real-study-{width}.png")


def test_a_study_is_reviewed_by_keyboard_through_a_cut_network(signed_in, demo, real_study):
    page, path = signed_in, f"/studies/{real_study['id']}"  # Its console will show the cut.
    found = demo.api.get(path).json()["findings"]
    page.goto(path)
    expect(page.locator(".readout")).to_contain_text("SUV 42.2")
    lesions, count = page.locator("table.lesions tbody tr"), len(found["lesions"])
    page.context.set_offline(True)
    for key in "raf":
        page.keyboard.press(key)
    expect(page.locator("#toast")).to_contain_text("Not saved. Casekin cannot be reached")
    expect(page.get_by_role("button", name="Accept").first).to_be_visible()
    page.context.set_offline(False)
    assert demo.api.get(path).json()["history"] == []

    page.keyboard.press("r")
    page.locator("table.references").get_by_text("liver").click()
    page.keyboard.press("x")
    expect(page.locator("#toast")).to_contain_text("nearest the crosshair")
    page.keyboard.press("r")
    for key, focus in zip("ax" * 9, found["candidates"], strict=False):
        expect(page.locator(".readout")).to_contain_text(f"SUV {focus['suv_max']:.1f}")
        page.keyboard.press(key)
    page.keyboard.press("f")
    expect(page.locator("#about")).to_contain_text("reviewed")
    expect(page.locator("table.candidates")).to_have_count(0)
    expect(lesions).to_have_count(count := count + (len(found["candidates"]) + 1) // 2)

    lesions.filter(has_text="mediastinum").first.get_by_role("button").first.click()
    lesions.filter(has_text="mediastinum").first.get_by_text("Remove").dblclick()
    expect(lesions).to_have_count(count - 1)
    page.get_by_text("Add a lesion").click()
    expect(lesions).to_have_count(count)
    lesions.first.get_by_role("button").first.click()
    page.get_by_label("Site", exact=True).first.click()
    page.keyboard.type("axilla")  # The page's own keys are among these.
    expect(page.locator("option:focus")).to_contain_text("axilla")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Primary", exact=True).click()
    expect(lesions.first).to_contain_text("(primary)")
    shoot(page, "reviewed")
    page.reload()
    page.locator("table.history").get_by_text("Undo").first.dblclick()
    expect(lesions.first).not_to_contain_text("(primary)")
    assert len(demo.api.get(path).json()["history"]) == len(found["candidates"]) + 3


def test_a_patient_is_followed_from_scan_to_scan(page, demo):
    patients = [one["pseudonym"] for one in demo.api.get("/studies").json()["studies"]]
    followed = next(one for one in reversed(patients) if patients.count(one) > 1)
    page.goto("/#sort=date&descending=true")
    page.get_by_label("Find a study").fill(followed)
    expect(page.get_by_role("row")).to_have_count(3)
    page.get_by_role("row").nth(1).get_by_role("link").click()
    page.go_back()
    page.wait_for_timeout(400)
    expect(page.get_by_role("row")).to_have_count(
        3 if page.get_by_label("Find a study").input_value() else len(patients) + 1
    )
    page.go_forward()
    page.get_by_text("2 scans of this patient").click()
    expect(page.locator("svg.trend")).to_have_count(2)
    shoot(page, "patient")
    page.get_by_text("Since the scan before").click()
    earlier, later = re.findall(r"\d+", page.url.removeprefix(demo.url))[::-1]
    said = demo.json("compare", earlier, later)
    changes = [one["change"].replace("_", " ") for one in said["lesions"]]
    expect(page.locator("table.changes .badge")).to_have_text(changes)
    expect(page.locator(".axial")).to_have_count(2)
    before = page.locator("#later .readout").inner_text()
    page.locator("#earlier .axial").press("PageUp")
    expect(page.locator("#later .readout")).not_to_have_text(before)
    page.locator("table.changes button").first.click()
    page.get_by_label("It is lymphoma").check()
    expect(page.locator(".criteria")).to_have_count(2)
    shoot(page, "change")
    page.get_by_label("Your own category").select_option("stable")
    expect(page.locator("#change")).to_contain_text("confirmed: stable disease")
    page.get_by_label("Later lesion 1 was").select_option("new")
    expect(page.locator("#change")).to_contain_text("A reviewer says that it is new")
    demo.idle()


def test_a_mark_is_undone_in_the_profile_that_it_taught(page, demo):
    def judgements():
        profiles = demo.api.get("/profiles").json()
        return sum(next(p for p in profiles if p["name"] == "undone")["judgements"].values())

    demo.api.post("/profiles", json={"profile": "undone"}).raise_for_status()
    page.goto("/studies/2#profile=undone")
    cards(page)
    page.locator(".card").first.press("y")
    eventually(judgements)
    page.get_by_label("Profile").select_option("default")
    page.reload()
    page.locator("#undo").click()
    eventually(lambda: not judgements(), 10)


def test_a_held_key_and_a_double_click_mark_one_card_each(page):
    page.goto("/studies/4")
    first = cards(page)[0]
    page.locator(".card").first.hover()
    page.keyboard.down("n")
    expect(page.locator(f".card[data-id='{first}']")).to_have_count(0)
    second = cards(page)[0]
    page.locator(".card").first.hover()
    page.keyboard.down("n")  # It repeats.
    page.keyboard.up("n")
    page.get_by_role("button", name="Not relevant").first.click()
    expect(page.locator(f".card[data-id='{second}']")).to_have_count(0)
    cards(page)
    page.get_by_role("button", name="Not relevant").first.dispatch_event("click", {"detail": 2})
    assert marked(page, 4) == [first, second]
    page.get_by_text("Reset").click()


def test_the_page_follows_a_new_tracer_and_an_erasure(signed_in, demo, phantoms, tmp_path):
    page = signed_in  # Its console will show the 404.

    def edit(image):
        image.StudyInstanceUID, image.PatientID = "1.2.4", "passing"

    edited(phantoms[1], tmp_path, edit)
    (study,) = demo.json("add", tmp_path, "--wait")
    path = f"/studies/{study['id']}"
    page.goto(path)
    cards(page)
    demo.api.patch(f"{path}/entries", json={"tracer": "choline"}).raise_for_status()
    expect(page.locator("#about")).to_contain_text("Not assessed")
    expect(page.locator("#matches")).to_be_hidden()
    expect(page.locator("#viewer")).to_be_visible()
    demo.api.delete(path).raise_for_status()
    expect(page.locator("#reading")).to_be_hidden()
    page.goto("/")


def test_marks_refine_at_once_and_a_refined_search_can_be_reopened(page):
    page.goto("/studies/1")
    plain = cards(page)
    expect(page.locator("#viewer")).to_be_visible()
    shoot(page, "study")
    page.mouse.move(0, 0)
    page.locator(".card").first.press("n")
    expect(page.locator(f".card[data-id='{plain[0]}']")).to_have_count(0)
    page.keyboard.press("y")
    expect(page.locator(".card.relevant")).to_have_count(1)
    refined = cards(page)
    page.reload()
    assert cards(page) == refined
    page.locator(".card").first.press("u")
    expect(page.locator(".card.relevant")).to_have_count(0)
    cards(page)
    page.locator(".card").nth(2).hover()
    page.keyboard.press("y")
    expect(page.locator(".card.relevant")).to_have_count(1)
    page.get_by_text("Reset").click()
    expect(page.locator("#marks")).to_be_hidden()
    assert cards(page) == plain

    page.get_by_text("Filters").click()
    page.get_by_label("Records").fill("diagnosis=lung")
    page.get_by_label("Records").press("Tab")
    expect(page.locator(".card").filter(has_not_text="diagnosis lung")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    assert len(download.value.path().read_text().splitlines()) == len(cards(page)) + 1


def test_a_mark_that_was_not_saved_says_so_and_can_be_listed_and_undone(signed_in):
    page = signed_in  # Its console will show the cut.
    page.goto("/studies/5")
    cards(page)
    page.context.set_offline(True)
    page.locator(".card").first.press("y")
    expect(page.locator(".card").first).to_contain_text("Not saved")
    page.context.set_offline(False)
    expect(page.locator(".card.relevant")).to_have_count(0)
    page.locator(".card").first.press("y")
    expect(page.locator(".card.relevant")).to_have_count(1)
    assert len(marked(page, 5)) == 1
    page.goto("/profiles")
    page.locator("table.own tr").filter(has_text="study 5").get_by_text("Undo").click()
    eventually(lambda: not marked(page, 5))


def test_from_a_study_to_outcomes_and_a_deck(page):
    page.goto("/admin/fields")
    page.get_by_label("Outcome: scan").check()
    expect(page.locator("#toast")).to_have_text("Saved.")
    expect(page.get_by_label("Shared: synthetic_end")).to_be_disabled()
    shoot(page, "fields")
    page.goto("/studies/1#view=table")
    expect(page.locator("svg.survival")).to_be_visible()
    page.get_by_role("button", name="diagnosis").click()
    column = page.locator("table.matches td:nth-child(4)")
    eventually(lambda: (texts := [*filter(None, column.all_inner_texts())]) == sorted(texts), 10)
    shoot(page, "outcomes")
    page.get_by_text("List the best five").dblclick()
    expect(page.locator(".listed")).to_have_count(5)
    page.locator("textarea").first.fill(MARKUP)
    page.locator(".listed").first.get_by_text("Down").click()
    expect(page.locator("textarea").nth(1)).to_have_value(MARKUP)
    shoot(page, "list")
    with page.expect_download() as download:
        page.get_by_text("Export deck").click()
    download.value.save_as(deck := ROOT / "build/screenshots/cases.pptx")
    assert len(Presentation(deck).slides) == 5
    assert [one["size"] for one in page.request.get("/api/v1/lists").json()] == [5]
    page.get_by_text("Present").click()
    expect(page.locator("h1")).to_contain_text("Case 1")
    page.keyboard.press("ArrowRight")
    expect(page.locator("h1")).to_contain_text("Case 2")
    shoot(page, "presentation")
    page.goto("/#tracer=FDG&volume_min=1")
    page.get_by_text("Outcomes and export").click()
    expect(page.locator("#outcomes")).to_contain_text("searchable studies of")
    shoot(page, "cohort")
    with page.expect_download() as download:
        page.get_by_text("Export tables").click()
    assert zipfile.ZipFile(download.value.path()).namelist() == ["lesions.csv", "studies.csv"]


def test_compare_and_browse_onward(page):
    page.goto("/studies/1")
    match = cards(page)[0]
    page.locator(".card img").first.click()
    expect(page.locator("svg.anatomy")).to_have_count(2)
    expect(page.locator(".axial").last).to_be_visible()
    for table in page.locator("table.bars").all():
        costs = map(float, table.locator("td:nth-last-child(2)").all_inner_texts())
        total = float(page.locator("h1").inner_text().split()[-1])
        assert sum(costs) == pytest.approx(total, abs=0.04)
    shoot(page, "compare")
    page.get_by_text("Search from this match").click()
    expect(page).to_have_url(re.compile(f"/studies/{match}$"))


def test_tables_are_imported_and_drawn(page, demo, tmp_path):
    page.goto("/")
    page.get_by_text("Import tables or NIfTI").click()
    page.get_by_label("Tables and volumes").set_input_files(some_of_the_cohort(tmp_path, 14))
    page.get_by_label("Organ legend").fill(ORGAN_LEGEND)
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#toast")).to_have_text("Imported 14 studies.")
    demo.idle()
    page.get_by_role("link", name="fdg_01682f60c3").click()
    cards(page)
    expect(page.locator("#preview")).to_be_visible()
    expect(page.locator("#findings").get_by_text("Remove")).to_have_count(0)
    shoot(page, "imported")
    page.locator(".card img").first.click()
    expect(page.locator("table.bars")).to_have_count(2)
    shoot(page, "imported-compare")


def test_a_sketch(page):
    page.goto("/sketch")
    expect(page.get_by_text("Place a lesion")).to_be_visible()
    page.get_by_label("Add a lesion: left upper lung").press("Enter")
    expect(page.locator(".card").first).to_contain_text("lung")
    page.get_by_label("Add a lesion: mediastinum").click()
    expect(page.locator("#lesions tbody tr")).to_have_count(2)
    page.get_by_label("Volume of lesion 1").fill("55")
    page.keyboard.press("Tab")
    cards(page)
    page.keyboard.type("25")
    page.keyboard.press("Tab")
    expect(page).to_have_url(re.compile("55%2C25"))
    shoot(page, "sketch")
    page.get_by_label("SUV of lesion 1").focus()
    page.go_back()
    expect(page.get_by_label("SUV of lesion 1")).to_have_value("10")


def test_shapes_from_import_to_a_brushed_part_and_a_path(page, tmp_path):
    outlines = invented_vertebrae(30)
    outlines.fields["label"]["1-L1"] = MARKUP
    (tmp_path / "spines.csv").write_text(as_text(conformed(outlines).catalogue))
    page.goto("/shapes")
    page.get_by_label("Collection, new").fill("mine")
    page.set_input_files("[name=files]", tmp_path / "spines.csv")
    shoot(page, "collections")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#gallery .card").first).to_contain_text(MARKUP)
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#collections tbody tr")).to_have_count(1)
    page.goto("/shapes/synthetic vertebrae")
    expect(page.locator("#legend")).to_contain_text("3")
    shoot(page, "collection")
    page.locator("#gallery .card").nth(1).click()
    whole = cards(page)
    drag(page, page.locator("#query svg"), (0.85, 0.15), (0.85, 0.85))
    expect(page.get_by_label("Part")).to_have_value(re.compile(r"1\d-2\d"))
    eventually(lambda: cards(page) != whole)
    page.get_by_role("button", name="Relevant", exact=True).first.click()
    expect(page.locator("#mark-count")).to_contain_text("1 relevant")
    shoot(page, "outlines")
    page.get_by_label("Distance").select_option("procrustes")
    expect(page).to_have_url(re.compile("distance=procrustes"))
    expect(page.locator("#mark-count")).to_contain_text("1 relevant")
    page.get_by_label("Part").fill("0-10")
    page.get_by_label("Part").press("Tab")
    expect(page.locator("#marks")).to_be_hidden()
    page.get_by_text("Path").first.click()
    expect(page.locator("#gallery .card")).to_have_count(12)


def test_an_image_is_fitted_adjusted_saved_and_searched(page, tmp_path):
    outline = invented_vertebrae(1, seed=9).points[0]
    spine = [4 * (outline - outline.mean()) + 200 + 1j * y for y in (50, 200, 350)]
    Image.fromarray(
        (45 * radiograph(spine, 400, np.random.default_rng(0)) + 80).clip(0, 255).astype(np.uint8)
    ).save(tmp_path / "film.png")
    page.goto("/shapes/synthetic vertebrae/fit")
    page.set_input_files("#image", tmp_path / "film.png")
    expect(page.locator("#film image")).to_be_visible()
    drag(page, page.locator("#film image"), (0.3, 0.34), (0.73, 0.67))
    box = page.get_by_label("Box").input_value()
    page.get_by_label("Box").fill("5, 5, 45, 45")  # There is nothing here.
    page.get_by_text("Fit the template").click()
    expect(page.locator("#found")).to_contain_text("does not tell which way it faces")
    page.get_by_label("Box").fill(box)
    expect(page.get_by_text("Save to the collection")).to_be_hidden()
    page.locator("[name=mirrored]").select_option("false")
    page.get_by_text("Fit the template").click()
    expect(page.locator("#found")).to_have_text(
        "Fitted as a bright object. It faces as the collection does."
    )
    expect(page.locator("#heights")).to_contain_text("front to back")

    def points():
        return np.array(
            re.split("[ ,]", page.locator(".outline.match").get_attribute("points")), float
        )

    before = points()
    page.get_by_label("Zoom in").click()
    drag(page, page.locator(".handle").nth(6), (0.5, 0.5), (0.5, 3))
    moves = (points() - before)[1::2]
    assert moves[6] > moves[8] > moves[10] > 0.1 > moves[20]
    page.reload()
    expect(page.locator(".handle")).to_have_count(48)
    assert (points() - before)[1::2] == pytest.approx(moves, abs=0.01)
    page.get_by_label("Id", exact=True).fill("film")
    page.get_by_label("Subject").fill("S1")
    page.get_by_label("Fields").fill("level=L2")
    page.get_by_text("Save to the collection").click()
    expect(page.locator("#toast")).to_contain_text("Saved")
    shoot(page, "fitting")
    page.get_by_text("Search by this outline").click()
    assert cards(page)[0] == "film"
    page.go_back()
    expect(page.locator(".handle")).to_have_count(48)
    page.go_back()
    expect(page.get_by_text("Save to the collection")).to_be_hidden()
    expect(page.locator("#film image")).to_have_count(0)

    page.goto("/shapes/synthetic vertebrae#id=FIL")
    expect(page.locator("#gallery .card")).to_have_text([re.compile("film.*level L2")])
    page.set_input_files("[name=images]", tmp_path / "film.png")
    page.get_by_role("button", name="Teach").click()
    expect(page.locator("#teach")).to_contain_text("It has 1.")
    page.get_by_placeholder("users' names").fill("tester")
    page.keyboard.press("Tab")
    expect(page.locator("#toast")).to_have_text("Saved.")
    page.locator("#gallery .card").click()
    page.get_by_text("Delete this outline").click()
    expect(page.locator("#gallery .card").first).to_be_visible()
    page.get_by_label("Find by id").fill("film")
    page.keyboard.press("Tab")
    expect(page.locator("#gallery")).to_contain_text("No outline")


def test_profiles_system_and_admin(page):
    page.goto("/profiles#collection=synthetic+vertebrae")
    expect(page.get_by_label("For")).to_have_value("synthetic vertebrae")
    page.get_by_label("New profile").fill("spurs")
    page.get_by_label("taught by label").fill("label")
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#profiles")).to_contain_text("Version 1 went live")
    shoot(page, "profiles-shapes")
    page.get_by_text("Make live").click()
    page.get_by_text("Compare").click()
    page.get_by_role("row", name="(labels)").get_by_text("Withdraw").click()
    expect(page.get_by_text("withdrawn", exact=True)).to_be_visible()
    page.get_by_label("For").select_option("")
    page.get_by_label("New profile").fill("nodal pattern")
    page.get_by_label("taught by label").fill("")
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#profiles")).to_contain_text("disease: presence")
    shoot(page, "profiles")
    page.locator("section").filter(has_text="nodal pattern").get_by_text("Delete").click()
    expect(page.locator("#profiles")).not_to_contain_text("nodal pattern")
    page.goto("/system")
    expect(page.locator("#system")).to_contain_text("segment")
    shoot(page, "system")
    page.goto("/admin")
    page.get_by_label("Name").fill("guest")
    page.get_by_text("Invite a person").click()
    expect(page.locator("#secret")).to_contain_text("/welcome/")
    expect(page.locator("#events")).to_contain_text("viewed")
    shoot(page, "admin")
    newest = page.locator("#events tbody").inner_text()
    page.get_by_text("Older").click()
    expect(page.locator("#events tbody")).not_to_have_text(newest)


def test_a_held_study_is_settled_and_its_erasure_reaches_open_tabs(page, demo, phantoms, tmp_path):
    def name(image):
        image.PatientName, image.PatientID, image.IssuerOfPatientID = "Doe^Erasable", "E-1", "HERE"
        image.StudyInstanceUID = "1.2.4"

    def mislabel(image):
        image.PatientName, image.PatientID, image.SOPInstanceUID = "Roe^Stray", "E-2", "1.2.4.1"

    files = edited(phantoms[2], tmp_path / "in", name)
    (study,) = demo.json("add", tmp_path / "in", "--wait")
    demo.json("add", *edited(files[:1], tmp_path / "stray", mislabel), "--wait")
    page.goto(f"/studies/{study['id']}")
    expect(page.locator("#about")).to_contain_text("From its last good analysis")
    cards(page)
    shoot(page, "held")
    page.get_by_text("It is E-1 (issuer HERE)").click()
    expect(page.locator("#about .badge.searchable")).to_be_visible()

    tabs = [page.context.new_page() for _ in range(2)]
    for tab, address in zip(
        tabs, ("/studies/1#k=60", f"/studies/1/compare/{study['id']}"), strict=True
    ):
        tab.goto(address)
        expect(tab.locator("main")).to_contain_text("Doe Erasable")
    page.goto("/admin")
    page.get_by_label("Patient id").fill("E-1 ")
    with page.expect_event("dialog") as asked:
        page.get_by_text("Erase…").click()
    assert f"Doe Erasable, id E-1 (issuer HERE): 1 study ({study['id']})" in asked.value.message
    expect(page.locator("#erased")).to_contain_text("Erased.")
    shoot(page, "erased")
    for tab in tabs:
        expect(tab.locator("main")).not_to_contain_text("Doe Erasable")
        tab.close()


def test_the_docs_walk_through_runs(demo, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["patient_id", "stage", "report"])
    for number, recipe in enumerate(one for one in department(17) if not one.visit):
        book.active.append([recipe.patient_id, "III" if number % 2 else "I", "An effusion."])
    book.save(demo.folder / "stages.xlsx")
    run_sections(demo, *ON_THE_DEMO)

    program("curl")
    token = demo.json("tokens", "create", "docs")["token"]
    trusted = demo.settings["tls_certificate"]
    (request,) = re.findall(r"^curl .+", SECTIONS["API"], re.MULTILINE)
    answer = subprocess.check_output(
        ["sh", "-c", re.sub(r"http://[^/]+:8400", demo.url, request)],
        env={"TOKEN": token, "PATH": os.environ["PATH"], "CURL_CA_BUNDLE": trusted},
    )
    assert len(json.loads(answer)["matches"]) == 5

    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    monkeypatch.chdir(demo.folder)
    names = {"token": token}
    for text in ((ROOT / "docs/client.md").read_text(), SECTIONS["A notebook"]):
        example = example_in(text).replace('"cohort', '"notebook')
        exec(example.replace("https://casekin.example.org", demo.url), names)
    assert names["lesions"]["suv_max"].max() > 5
    assert names["matches"]["distance"].is_monotonic_increasing
    assert names["match"].records["stage"] == "III"
