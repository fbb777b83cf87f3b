"""Every command, route and page, in an order in which each can run. {real} is the real study.

{again} is the same images as a later scan.
"""

from collections.abc import Iterator

import pydicom

from benchmarks.running import System

OUTLINE = "73596_T4"
UNTIMED = {"up", "demo", "serve"}  # They run until they are stopped. The start of `up` is timed.
COMMANDS = f"""
--help
compile
probe gateway
migrate
simulate phantom --count 1
describe real --out described
add real --wait
studies --limit 20
studies
studies --json
show {{real}}
search {{real}}
add again --wait
compare {{real}} {{again}}
search --sketch RUL
enter {{real}} --weight-kg 70 --wait
identify {{real}} --patient-id ACRIN-NSCLC-FDG-PET-042
import tables/studies.csv --lesions tables/lesions.csv
records import records.csv
records share stage
export cohort --where stage=1
evaluate studies --label stage
evaluate feedback --label stage
prototypes refit
shapes import spines spines.csv.gz
shapes list
shapes search spines {OUTLINE}
shapes browse spines --mode 1
shapes fit spines image.png --box 150,100,600,450
shapes import hearts hearts/outlines.csv --resample 64
shapes teach hearts hearts
shapes export spines exported.csv
shapes configure spines --part wall=17-27 --part "front wall=17-27" --part "upper endplate=1-13"
shapes configure spines --part "lower endplate=31-45"
evaluate shapes spines
evaluate feedback spines
profiles teach stages --label stage
profiles teach fractures --collection spines --label label>0
profiles list
profiles show fractures --collection spines
profiles rollback fractures 0 --collection spines
profiles withdraw stages (labels)
shapes import copy exported.csv
shapes delete copy --yes
pacs backfill --from 2020-01-01 --to 2024-12-31
pacs fetch --accession in-pacs
pacs export {{real}}
tasks list
tasks cancel {{task}}
users invite one
users invitations
users withdraw one
users invite one
users role tester admin
users list
users remove one
tokens create one
tokens list
tokens revoke one
audit --action erased
reprocess
doctor
backup saved
restore saved
erase 11 --yes
""".strip().splitlines()
PAGES = {
    "/": "#studies tbody tr",
    "/studies/{real}": "#matches .card",
    "/studies/{real}/compare/7": "svg.anatomy",
    "/studies/{again}/since/{real}": "table.changes",
    "/patients/7": "#patient table",
    "/lists": "#lists > *",
    "/admin/fields": "#fields table",
    "/sketch#lesion=upper,right,20,10": "#matches .card",
    "/shapes": "#collections tbody tr",
    "/shapes/spines": "#gallery .card",
    f"/shapes/spines/search#outline={OUTLINE}": "#matches .card",
    "/shapes/spines/fit": "#fit",
    "/profiles": "#profiles section",
    "/system": "#system section",
    "/admin": "#events tbody tr",
}
Route = tuple[str, str, str, dict]  # A method, a path, a note on the case, and the request.


def get(path: str) -> Route:
    return "GET", path, "", {}


def send(method: str, path: str, note: str = "", /, **body) -> Route:
    return method, path, note, {"json": body} if body else {}


def routes(system: System, real: int) -> Iterator[Route]:
    def upload(path: str, *names: str) -> Route:
        files = [file for name in names for file in system.folder.glob(name)]
        return "POST", path, "", {"files": [("files", (f.name, f.read_bytes())) for f in files]}

    study, spines, api = f"/studies/{real}", "/collections/spines", system.api
    task = f"/tasks/{last_task(system)}"
    yield from map(get, ("/me", "/system", "/metrics", "/openapi.json", "/people", task))
    yield from map(
        get, ("/audit", "/audit.csv", "/audit.jsonl", "/studies?limit=25", "/studies/pulse")
    )
    yield send("POST", "/studies/lookup", words="P777", limit=25)
    yield from (get(study + part) for part in ("", "/preview.png", "/volumes", "/images"))
    yield get(f"{study}/volumes/{api.get(f'{study}/volumes').json()['ct']['file']}")
    yield send("POST", "/search", study=real)
    yield send("POST", "/search", "by fragments", study=real, method="fragments")
    yield send("POST", "/search", "filtered", study=real, filters={"where": ["report~effusion"]})
    yield send("POST", "/search", "refined", study=real, relevant=[7, 8], not_relevant=[9])
    yield send("POST", "/search", "for 1,000", study=real, k=1000)
    yield send("POST", "/search.csv", study=real)
    yield send("POST", "/judgements", study=real, marks={"8": True})
    yield send("POST", "/judgements/own", study=real)
    yield get("/judgements")
    yield send("POST", "/judgements/undoing", marks=[])
    yield send("PUT", "/outcomes/settings", fields=["stage"])
    yield from map(get, ("/outcomes/settings", "/records/fields"))
    yield send("POST", "/search/outcomes", study=real)
    yield from (send("POST", path, where=["stage=1"]) for path in ("/cohort", "/cohort.zip"))
    yield send("POST", "/lists", name="board", studies=[real, 7, 8, 9, 10])
    yield send("PATCH", "/lists/1", is_shared=True)
    yield send("PUT", "/lists/1/studies/7", note="A note.")
    yield from map(get, ("/lists", "/lists/1", "/lists/1/deck.pptx"))
    yield from (send("DELETE", path) for path in ("/lists/1/studies/7", "/lists/1"))
    yield send("POST", f"{study}/corrections", action="remove", point_mm=[-10, -38, 15])
    yield send("DELETE", f"{study}/corrections/1")
    yield send("POST", f"{study}/corrections/batch", corrections=[{"action": "finish"}])
    yield from map(get, (f"{study}/slice?z_mm=0", f"/studies/{later_scan(system)}/since/{real}"))
    yield send("POST", "/studies/lookup", "by site, sorted", site="lung", sort="date", limit=25)
    yield send("PATCH", f"{study}/entries", weight_kg=None)
    labels = (system.folder / "described/labels.nii.gz").read_bytes()
    yield "PUT", f"{study}/masks", "", {"content": labels}
    yield send("DELETE", f"{study}/masks")
    yield from (send("POST", study + action) for action in ("/reprocess", "/export"))

    yield upload("/uploads", "uploaded/pet/*.dcm")
    first, second = sorted(system.folder.glob("uploaded/ct/*.dcm"))[:2]
    kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=part'}
    for file, tail in ((first, ""), (second, f"/{pydicom.dcmread(second).StudyInstanceUID}")):
        body = b"--part\r\n\r\n" + file.read_bytes() + b"\r\n--part--"
        yield "POST", f"/dicomweb/studies{tail}", "", {"content": body, "headers": kind}
    yield send("POST", "/studies/arrived", ids=[real])
    yield send("POST", "/reprocessing", everything=False)
    yield send("POST", "/pacs/fetch", accession="in-pacs")
    yield send("POST", "/pacs/backfill", first="2020-01-01", last="2020-01-31")
    yield upload("/imports", "tables/*.csv")
    yield upload("/records", "records.csv")
    yield send("PUT", "/records/shared", fields=["stage"])

    yield upload("/collections/copy/import", "spines.csv.gz")
    yield from map(get, ("/collections", f"{spines}/map", f"{spines}/export"))
    yield send("POST", f"{spines}/search", outline=OUTLINE)
    yield send("POST", f"{spines}/search", "by a part", outline=OUTLINE, part="wall")
    yield send("POST", f"{spines}/browse", mode=1)
    yield send("POST", f"{spines}/judgements", outline=OUTLINE, marks={OUTLINE: True})
    yield send("PATCH", spines, audience="everyone")
    yield (uploading := upload("/images", "image.png"))
    image = api.post("/images", **uploading[3]).json()["image"]
    yield get(f"/images/{image}")
    yield send("POST", f"{spines}/fit", image=image, box=[150, 100, 600, 450])
    yield send("DELETE", f"/images/{image}")
    points = api.post(f"{spines}/browse", json={}).json()["outlines"][0]["points"]
    yield send("POST", f"{spines}/outlines", id="new", points=points)
    yield send("POST", f"{spines}/heights", points=points)
    yield send("DELETE", f"{spines}/outlines?id=new")
    yield send("POST", f"{spines}/judgements/own", outline=OUTLINE)
    yield upload("/collections/hearts/teach", "hearts/*.png")
    yield send("POST", f"{spines}/refit")
    yield send("DELETE", "/collections/copy")

    yield send("POST", "/profiles", profile="new")
    yield send("POST", "/profiles/labels", profile="new", labels=["stage"])
    yield from map(get, ("/profiles", "/profiles/weights?profile=new"))
    yield send("PUT", "/profiles/live", profile="new", version=0)
    yield send("POST", "/profiles/withdrawals", profile="new", reviewer="(labels)")
    yield send("DELETE", "/profiles?profile=new")
    yield send("POST", "/prototypes")
    yield send("DELETE", task)

    yield from (send("POST", path, name="two") for path in ("/invitations", "/tokens"))
    yield send("DELETE", "/invitations/two")
    yield send("POST", "/invitations", name="two")
    yield send("PUT", f"{study}/patient", patient_id="ACRIN-NSCLC-FDG-PET-042")
    yield get(f"{study}/erasure")
    yield send("POST", "/erasures/preview", patient_id="P12")
    yield send("PUT", "/users", name="tester", role="admin")
    yield from (send("DELETE", path) for path in ("/users/two", "/tokens/two", study))
    yield send("POST", "/erasures", patient_id="P12")


def later_scan(system) -> int | None:
    found = system.api.post("/studies/lookup", json={"study_uid": "1.2.3.4"}).json()["studies"]
    return found[0]["id"] if found else None


def last_task(system) -> int:
    return max((task["id"] for task in system.api.get("/system").json()["tasks"]), default=0)
