"""Time the commands, routes and pages on a small archive and on a large one."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.archives import large_archive
from benchmarks.browsing import browser_page
from benchmarks.data import CACHE, SHARED
from benchmarks.pages import seconds_until
from benchmarks.running import System
from benchmarks.timing import timed

OUTLINE = "73596_T4"
COMMANDS = [
    "--help",
    "studies --limit 20",
    "show 7",
    "search 7",
    "search --sketch RUL",
    "enter 9 --tracer FDG",
    f"shapes search spines {OUTLINE}",
    "shapes list",
    "profiles list",
    "tokens list",
    "audit --action erased",
]
ROUTES = [
    ("GET", "/studies?limit=25", None),
    ("POST", "/studies/lookup", {"words": "P777", "limit": 25}),
    ("GET", "/studies/7", None),
    ("GET", "/studies/pulse", None),
    ("POST", "/search", {"study": 7}),
    ("POST", "/search", {"study": 7, "method": "fragments"}),
    (
        "POST",
        "/search",
        {"study": 7, "filters": {"where": ["report~effusion"], "first_scan": True}},
    ),
    ("POST", "/search.csv", {"study": 7}),
    ("POST", "/judgements", {"study": 7, "marks": {"8": True}}),
    ("POST", "/collections/spines/search", {"outline": OUTLINE}),
    ("POST", "/collections/spines/search", {"outline": OUTLINE, "part": "17-27"}),
    ("POST", "/collections/spines/browse", {"mode": 1}),
    ("GET", "/collections/spines/map", None),
    ("GET", "/profiles", None),
    ("GET", "/system", None),
    ("GET", "/metrics", None),
    ("GET", "/audit", None),
]
PAGES = {
    "/": "#studies tbody tr",
    "/sketch#lesion=upper,right,20,10": "#matches .card",
    "/shapes/spines": "#gallery .card",
    f"/shapes/spines/search#outline={OUTLINE}": "#matches .card",
    "/profiles": "#profiles section",
    "/system": "#system section",
}


def measure(system: System, size: int, outlines: str) -> Iterator[tuple[str, float]]:
    def run(*words) -> None:
        done = system.run(*words)
        assert done.returncode == 0, done.stderr

    records = system.folder / "records.csv"
    rows = (
        f"P{i},{i % 5},{'an effusion' if i % 9 == 0 else 'clear'} {i}" for i in range(1, size + 1)
    )
    records.write_text("\n".join(["patient_id,stage,report", *rows]))
    yield "casekin records import", timed(lambda: run("records", "import", records))[0]
    yield (
        "casekin shapes import",
        timed(lambda: run("shapes", "import", "spines", SHARED / outlines))[0],
    )
    for method, path, body in ROUTES:
        options = ", ".join(body.keys() - {"study", "outline", "limit"}) if body else ""
        name = f"{method} {path.partition('?')[0]} {options}".strip()
        seconds, answer = timed(partial(system.api.request, method, path, json=body), 4)
        answer.raise_for_status()
        yield name, seconds
    for command in COMMANDS:
        yield f"casekin {command}", timed(lambda command=command: run(*command.split()))[0]
    with browser_page(system) as page:
        for address, selector in PAGES.items():
            yield f"page {address.partition('#')[0]}", seconds_until(page, address, selector, 3)
    for command in (
        "studies --json",
        "evaluate studies --label stage",
        "evaluate shapes spines",
        "erase 11 --yes",
    ):
        yield f"casekin {command}", timed(lambda command=command: run(*command.split()))[0]


def main() -> None:
    for size, outlines in ((1000, "graded_subset54"), (100_000, "outline54")):
        print(f"{size:,} studies and {outlines}")
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            shutil.copytree(large_archive(size) / "archive", Path(folder) / "archive")
            with System(Path(folder)) as system:
                system.settle()
                for name, seconds in measure(system, size, f"shapes/vertebrae/{outlines}.csv.gz"):
                    print(f"{1000 * seconds:9,.0f} ms  {name}", flush=True)


if __name__ == "__main__":
    main()
