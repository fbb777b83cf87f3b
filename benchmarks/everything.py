"""Time every command, route, page and public function, on a small archive and a large one.

It fails if a command or a route is left out.
"""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
import typer

from benchmarks.archives import copy_of_large_archive
from benchmarks.browsing import browser_page
from benchmarks.data import CACHE, SHARED, real_study, unpacked
from benchmarks.pages import seconds_until
from benchmarks.running import System, free_port
from benchmarks.servers import find_program, orthanc_server
from benchmarks.timing import timed
from benchmarks.tour import COMMANDS, PAGES, UNTIMED, last_task, later_scan, routes
from casekin.phantoms.simulation import Recipe
from casekin.trees import KDTree
from casekin_cli.main import app

SIZES = {1000: "graded_subset54", 100_000: "outline54"}
Timings = Iterator[tuple[str, float]]


def prepare(folder: Path, size: int) -> None:
    """The files that the tour names."""
    copy_of_large_archive(size, folder)
    rows = (f"P{i},{i % 5},{'an effusion' if i % 9 == 0 else 'clear'} {i}" for i in range(1, size))
    (folder / "records.csv").write_text("\n".join(["patient_id,stage,report", *rows]))
    shutil.copy(SHARED / f"shapes/vertebrae/{SIZES[size]}.csv.gz", folder / "spines.csv.gz")
    shutil.copy(next(unpacked("shapes/images_hc18").glob("*.png")), folder / "image.png")
    shutil.copytree(unpacked("shapes/images_camus"), folder / "hearts")
    (folder / "tables").mkdir()
    studies, lesions = (folder / f"tables/{name}.csv" for name in ("studies", "lesions"))
    studies.write_text("accession,patient_id,tracer\nA,A,FDG")
    lesions.write_text("accession,x_mm,y_mm,z_mm,volume_ml,suv_max\nA,0,0,0,5,8")
    for name in ("real", "again"):
        (folder / name).mkdir()
    for number, file in enumerate(real_study()):
        shutil.copy(file, folder / f"real/{number}.dcm")
        image = pydicom.dcmread(file)
        image.StudyInstanceUID, image.StudyDate, image.AccessionNumber = "1.2.3.4", "20260101", "B"
        image.save_as(folder / f"again/{number}.dcm")
    for name in ("in-pacs", "uploaded"):
        Recipe(name).write(folder)


def time_commands(system: System, size: int) -> Timings:
    for command in COMMANDS:
        words = shlex.split(
            command.format(real=size + 1, again=later_scan(system), task=last_task(system))
        )
        target = System(system.folder / "other") if words[0] == "restore" else system
        seconds, done = timed(
            lambda target=target, words=words: target.run(*words, cwd=system.folder)
        )
        assert done.returncode == 0, (command, done.stderr)
        yield f"casekin {command.format(real='REAL', again='AGAIN', task='TASK')}", seconds
        system.idle()


def time_routes(system: System, size: int) -> Timings:
    called = set()
    for method, path, note, request in routes(system, size + 1):
        # What changes nothing is timed once it is warm.
        repeats = 3 if method == "GET" or re.search("search|lookup|browse", path) else 1
        seconds, answer = timed(
            lambda m=method, p=path, r=request: system.api.request(m, p, **r), repeats
        )
        assert answer.is_success, (method, path, answer.text)
        called.add((method, path.partition("?")[0]))
        yield (
            f"{method} {re.sub(r'/[^/]*[0-9][^/]*', '/…', path.partition('?')[0])} {note}".strip(),
            seconds,
        )
        system.idle()
    for rule, methods in system.api.get("/openapi.json").json()["paths"].items():
        pattern = re.sub(r"{\w+}", "[^/]+", rule.removeprefix("/api/v1"))
        for method in map(str.upper, methods):
            assert any(m == method and re.fullmatch(pattern, p) for m, p in called), (method, rule)


def time_pages(page, system: System, size: int) -> Timings:
    for address, selector in PAGES.items():
        seconds = seconds_until(
            page, address.format(real=size + 1, again=later_scan(system)), selector, 3
        )
        yield f"The page {address.format(real='REAL', again='AGAIN').partition('#')[0]}", seconds


def time_functions(size: int) -> Timings:
    random = np.random.default_rng(size)
    centres = 3 * random.normal(size=(40, 12))
    points, queries = (random.normal(random.choice(centres, count)) for count in (size, 1000))
    weights = random.uniform(0.2, 3, 12)
    KDTree(queries).adapt(queries)  # The kernels load once in a process.
    tree = KDTree(points)
    calls = {
        "KDTree, and its first query": lambda: KDTree(points).nearest(queries[0]),
        "KDTree.nearest, 1,000 queries": lambda: tree.nearest(queries),
        "KDTree.nearest, with weights": lambda: tree.nearest(queries, weights=weights),
        "KDTree.within, 1,000 queries": lambda: [tree.within(query, 2.5) for query in queries],
        "KDTree.adapt, to 1,000 queries": lambda: tree.adapt(queries),
    }
    for name, call in calls.items():
        yield name, timed(call, 3)[0]


def leaves(command, prefix: str = "") -> Iterator[str]:
    for name, child in command.commands.items():
        yield from leaves(child, f"{name} ") if hasattr(child, "commands") else [prefix + name]


def measure(folder: Path, size: int) -> Timings:
    prepare(folder, size)
    node = f"ORTHANC@127.0.0.1:{(port := free_port())}"
    system = System(folder, pacs=node, export_node=node, backfill_pause_seconds=0)
    known = {"casekin": ["CASEKIN", "127.0.0.1", system.dicom_port]}
    with orthanc_server(folder, port, DicomModalities=known):
        files = sorted(folder.glob("in-pacs/*/*.dcm"))
        subprocess.run([find_program("storescu"), "127.0.0.1", str(port), *files], check=True)
        yield "casekin up", timed(system.__enter__)[0]
        try:
            system.settle()
            with browser_page(system) as page:
                page.goto("about:blank")  # Or it would poll beside the commands.
                yield from time_commands(system, size)
                yield from time_pages(page, system, size)
            yield from time_routes(system, size)
        finally:
            stopping, _ = timed(system.__exit__)
    yield "Ctrl-C", stopping
    yield from time_functions(size)


def main() -> None:
    for name in leaves(typer.main.get_command(app)):
        assert name in UNTIMED or any(f"{c} ".startswith(f"{name} ") for c in COMMANDS), name
    table = defaultdict(list)
    for size in SIZES:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            for name, seconds in measure(Path(folder), size):
                table[name].append(f"{1000 * seconds:,.0f}")
                print(f"{table[name][-1]:>9} ms  {name}", flush=True)
    print("\n".join(f"| `{name}` | {' | '.join(times)} |" for name, times in table.items()))


if __name__ == "__main__":
    main()
