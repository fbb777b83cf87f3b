"""Input just under and just over each documented limit, in processes of capped memory.

python -m benchmarks.limits [NAME ...]
"""

import gzip
import io
import multiprocessing
import resource
import sys
import tempfile
import threading
import time
import zipfile
from contextlib import suppress
from datetime import date
from pathlib import Path

import nibabel
import numpy as np
import psutil
import pydicom
from PIL import Image

from benchmarks.archives import copy_of_large_archive
from benchmarks.data import CACHE, ORGAN_LEGEND, unpacked
from benchmarks.running import System
from benchmarks.timing import timed
from casekin.errors import UnavailableError
from casekin.imaging import limits
from casekin.imaging.ct import AIR_HU
from casekin.imaging.volume import Grid
from casekin.outlines.conforming import MOST_OUTLINES, MOST_POINTS
from casekin.outlines.pictures import MAX_PIXELS
from casekin.pacs.sending import DicomClient, Node
from casekin.phantoms.simulation import Recipe, recipes
from casekin.phantoms.writer import Patient, write_study
from casekin.tabular.files import MAX_BYTES
from casekin.tabular.records import MAX_ROWS

ADVISED_BYTES = 2 * 2**30
STUDIES = 10_000


def post(system: System, path: str, file: Path) -> str:
    with file.open("rb") as content:
        answer = system.api.post(path, files=[("files", (file.name, content))], timeout=900)
    return f"{answer.status_code} {answer.text[:110]}"


def records(system: System, rows: int, fields: int, cell: str = "12.5") -> str:
    with (file := system.folder / "records.csv").open("w") as table:
        table.write(",".join(["patient_id", *(f"f{i}" for i in range(fields))]) + "\n")
        table.writelines(f"P{row + 1}{f',{cell}' * fields}\n" for row in range(rows))
    return post(system, "/records", file)


def outlines(system: System, count: int, points: int, quoted: bool = False) -> str:
    """Quotes around a name that holds one keep a table off any fast path."""
    turns, chance = np.exp(2j * np.pi * np.arange(points) / points), np.random.default_rng(0)
    with (file := system.folder / "outlines.csv").open("w") as table:
        table.write("shape_id,x,y\n" + '"a""",0,0\n"a""",9,0\n"a""",0,9\n' * quoted)
        for number in range(count - quoted):
            own = (turns * chance.uniform(400, 500, points) + 500 + 500j).tolist()
            table.writelines(f"{number},{z.real:.1f},{z.imag:.1f}\n" for z in own)
    name = f"c{count}-{points}-{quoted}"
    said = post(system, f"/collections/{name}/import?resample={points}", file)
    if said.startswith("200"):
        system.idle()
        system.api.post(f"/collections/{name}/search", json={"outline": "1"}).raise_for_status()
        system.api.get(f"/collections/{name}/export").raise_for_status()
        system.api.delete(f"/collections/{name}")
    return said


def one_file(system: System, size: int) -> str:
    """By DICOM, which holds more of it in memory than an upload does."""
    image = pydicom.dcmread(next(system.folder.glob("PHANTOM/ct/*.dcm")))
    image.StudyInstanceUID, image.PixelData = f"1.3.{size}", bytes(size - 2**16)
    image.save_as(file := system.folder / "large.dcm")
    try:
        ((_, problem),) = DicomClient(Node("CASEKIN", "127.0.0.1", system.dicom_port), "A").send(
            [file]
        )
    except UnavailableError as error:
        problem = str(error)
    return f"{problem or 'stored'}; {post(system, '/uploads', file)}"


def mask(system: System, slices: int) -> str:
    """A float mask of the largest size, whose labels lie that many slices apart."""
    study = next(s["id"] for s in system.studies() if s["patient_id"] == "PHANTOM")
    box = system.api.get(f"/studies/{study}/volumes").json()["ct"]
    affine = np.diag([-0.4, -0.4, 0.2, 1])
    affine[:3, 3] = np.multiply(box["origin_mm"], [-1, -1, 1]) + np.array([-60, -20, 60])
    header = nibabel.Nifti1Image(np.zeros((1, 1, 1), np.float32), affine).header
    header.set_data_shape((512, 512, limits.MAX_VOXELS // 512**2))
    header["vox_offset"], plane = 352, np.zeros((512, 512), np.float32)
    with gzip.GzipFile(fileobj=(content := io.BytesIO()), mode="wb", compresslevel=1) as file:
        file.write(header.binaryblock + bytes(4))
        for z in range(header.get_data_shape()[2]):
            plane[:20, :20] = plane[-20:, -20:] = z < slices
            file.write(plane)
    answer = system.api.put(f"/studies/{study}/masks?legend=1=tumour", content=content.getvalue())
    system.idle()
    status = system.api.get(f"/studies/{study}").json()["status"]
    return f"{answer.status_code} {answer.json().get('error', status)[:110]}"


def volumes(system: System, ct_voxels: int, pet_voxels: int) -> str:
    folder = system.folder / f"volumes-{ct_voxels}-{pet_voxels}"
    painter = multiprocessing.get_context("fork").Process(
        target=paint_total_body, args=(folder, ct_voxels // 512**2, pet_voxels // 440**2)
    )
    painter.start(), painter.join()
    (study,) = system.json("add", folder, "--wait")
    return f"{study['status']} {(study['reason'] or '')[:110]}"


def paint_total_body(folder: Path, ct_slices: int, pet_slices: int) -> None:
    phantom = recipes(1, anatomy=unpacked("petct/organ-masks"), legend=ORGAN_LEGEND)[0].phantom()
    (low, high), fine = phantom.ct.grid.bounds_mm, []
    low[2] = high[2] - 1950
    for volume, shape, fill in (
        (phantom.ct, (512, 512, ct_slices), AIR_HU),
        (phantom.suv, (440, 440, pet_slices), 0),
    ):
        fine.append(volume.resampled(Grid.spanning(low, high, (high - low) / shape), fill=fill))
        legs = int((fine[-1].grid.coordinates_mm()[2] < volume.grid.bounds_mm[0][2]).sum()) + 8
        fine[-1].array[:legs] = fine[-1].array[legs]
    write_study(
        *fine, Patient(folder.name, "1", "F", 60, 130, date(2024, 1, 1), folder.name), folder
    )


def zip_of(system: System, members: int) -> str:
    with zipfile.ZipFile(file := system.folder / "many.zip", "w") as packed:
        for number in range(members):
            packed.writestr(str(number), b"")
    return post(system, "/uploads", file)


def picture(system: System, side: int) -> str:
    Image.new("RGBA", (side, side), "grey").save(file := system.folder / "picture.png")
    return post(system, "/images", file)


SIDE, LABELLED = int(MAX_PIXELS**0.5), limits.MAX_LABELLED_VOXELS // 512**2
CASES = {
    "records": [
        (records, STUDIES, 100),
        (records, MAX_ROWS, 30),
        (records, MAX_ROWS + 1, 1),
        (records, STUDIES, 2, "a" * (MAX_BYTES // STUDIES // 2 - 20)),
        (records, STUDIES, 2, "a" * (MAX_BYTES // STUDIES // 2 + 20)),
    ],
    "outlines": [
        (outlines, MOST_OUTLINES, MOST_POINTS // MOST_OUTLINES),
        (outlines, MOST_POINTS // 100, 100, True),
        (outlines, MOST_POINTS // 100 + 1, 100),
        (outlines, MOST_OUTLINES + 1, 4),
    ],
    "file": [(one_file, limits.MAX_FILE_BYTES), (one_file, limits.MAX_FILE_BYTES + 2**20)],
    "mask": [(mask, LABELLED), (mask, LABELLED + 1)],
    "volumes": [
        (volumes, limits.MAX_VOXELS, limits.MAX_PET_VOXELS),
        (volumes, 30_000_000, limits.MAX_PET_VOXELS + 440**2),
    ],
    "zip": [(zip_of, limits.MAX_ZIP_MEMBERS), (zip_of, limits.MAX_ZIP_MEMBERS + 1)],
    "picture": [(picture, SIDE), (picture, SIDE + 1)],
}


def watch(system: System, stop: threading.Event, worst: dict) -> None:
    """Cap each process, and keep searching, to see whether anything waits."""
    with system.client() as client:
        while not stop.wait(0.05):
            for process in psutil.Process(system.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    process.rlimit(resource.RLIMIT_DATA, (ADVISED_BYTES, ADVISED_BYTES))
                    worst["GB"] = max(worst["GB"], process.memory_info().rss / 1e9)
            seconds, answer = timed(lambda: client.post("/search", json={"study": 1}))
            worst["seconds"] = max(worst["seconds"], seconds if answer.is_success else np.inf)


def main(names: list[str]) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        copy_of_large_archive(STUDIES, Path(scratch))
        with System(Path(scratch), requests_per_minute=10**6) as system:
            Recipe("PHANTOM").write(system.folder)
            system.json("add", system.folder / "PHANTOM", "--wait")
            for attempt, *sizes in (case for name in names or CASES for case in CASES[name]):
                stop, worst, began = threading.Event(), {"GB": 0, "seconds": 0}, time.monotonic()
                (watcher := threading.Thread(target=watch, args=(system, stop, worst))).start()
                try:
                    said = attempt(system, *sizes)
                finally:
                    stop.set(), watcher.join()
                print(
                    f"{attempt.__name__} {str(sizes)[:40]}: {time.monotonic() - began:.0f} s, "
                    f"{worst['GB']:.2f} GB, slowest search {worst['seconds']:.2f} s:",
                    said.strip(),
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
