"""Break everything at random while studies arrive, then check that nothing was lost.

    python -m benchmarks.faults [STUDIES] [SEED]

It runs twice: on PostgreSQL and Redis, as a fleet does, and on SQLite, as one machine does.
The disk is really filled where a small file system can be mounted, which needs root. Elsewhere a
limit on file size makes the receiver's and workers' writes fail in its place.
"""

import hashlib
import io
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pydicom
import redis
from sqlalchemy import func, select

from benchmarks.fleet import Fleet
from benchmarks.running import eventually, free_port, is_listening
from benchmarks.servers import find_program
from casekin.api.search import SearchRequest
from casekin.archive.db import tables
from casekin.archive.db.database import Archive, study_path
from casekin.archive.db.locks import Lock, holding
from casekin.archive.intake import inbox
from casekin.archive.jobs.analysing import queue_analysis
from casekin.archive.jobs.leasing import MAX_ATTEMPTS
from casekin.archive.jobs.queueing import IS_OPEN
from casekin.archive.maintenance.health import machine_faults
from casekin.archive.studies.changes import all_cases, archive_state
from casekin.errors import UnavailableError
from casekin.graphs.encoding import encode
from casekin.index_protocol import Hits, Question, Revisions
from casekin.pacs.sending import DicomClient, Node
from casekin.phantoms.simulation import recipes
from casekin.pipeline.analysis import analyse
from casekin.settings import Settings
from casekin_gateway.index_client import IndexClient

DISTINCT_PHANTOMS = 6  # The rest are copies under other UIDs and patients.
SERVICES = ("receiver", "worker", "second worker", "index", "second index", "gateway")
FAULTS = (*SERVICES, "disk", "storage", "poison")
SERVER_FAULTS = ("redis", "flush redis", "postgres")
BLOCKED_UID, REPROCESSED = "1.3", 5
PAUSE_SECONDS = (2, 5)


@contextmanager
def small_disk(folder: Path, gigabytes: float):
    """Yields whether `folder` is now a file system of its own."""
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={int(gigabytes * 1024)}m", "tmpfs", folder]
    is_mounted = os.geteuid() == 0 and subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "-l", folder], check=True)


def fill_disk(fleet: Fleet, is_mounted: bool) -> None:
    if is_mounted:
        with suppress(OSError), (fleet.data_dir / "ballast").open("wb", buffering=0) as ballast:
            os.posix_fallocate(
                ballast.fileno(), 0, max(1, shutil.disk_usage(fleet.data_dir).free - 2**20)
            )
            while ballast.write(bytes(2**16)):
                pass
        time.sleep(3)
        (fleet.data_dir / "ballast").unlink()
        return
    parents = [psutil.Process(fleet.processes[name].pid) for name in SERVICES[:3]]

    def limit_files(process: psutil.Process, limit: int) -> None:
        """A parent first, since a child that it forks meanwhile inherits its limit."""
        with suppress(psutil.Error):
            process.rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            for child in process.children():
                limit_files(child, limit)

    for limit in (4096, resource.RLIM_INFINITY):
        for parent in parents:
            limit_files(parent, limit)
        time.sleep(3 * (limit == 4096))


def unmount_studies(fleet: Fleet) -> None:
    """The studies' folder is empty for a while, just as everything is to be analysed again."""
    folder, away = fleet.data_dir / "studies", fleet.data_dir / "away"
    archive = Archive(Settings(**fleet.settings))
    if any(folder.glob("*")):
        before = set(all_cases(archive).columns["study_id"])
        with holding(archive, Lock.FILING, Lock.RESULTS):  # A disk in use cannot be unmounted.
            folder.rename(away)
            folder.mkdir()
        with archive.writing() as db:
            first = tables.studies.c.id.in_(sorted(map(int, before))[:REPROCESSED])
            queue_analysis(db, first)
        time.sleep(3)
        assert before <= set(all_cases(archive).columns["study_id"]), "A study left the search."
        assert next(machine_faults(archive)), "The outage does not show."
        away.replace(folder)
    archive.close()


def poison(fleet: Fleet) -> None:
    """Acknowledged images that cannot be filed: one is no DICOM, and one's folder is blocked."""
    blocked = fleet.data_dir / study_path(BLOCKED_UID)
    if not blocked.exists() and any(fleet.data_dir.glob("studies/*")):
        blocked.parent.mkdir(exist_ok=True)
        blocked.touch()
    image = pydicom.dcmread(next(fleet.folder.glob("sources/*/ct/*.dcm")))
    image.StudyInstanceUID, image.Rows, content = BLOCKED_UID, 2049, io.BytesIO()
    image.save_as(content)
    spool = inbox.Spool(Settings(**fleet.settings), "poison")
    spool.append(lambda: [b"No DICOM."])
    spool.append(lambda: [content.getvalue()])
    spool.end()


def verify_poison(fleet: Fleet) -> None:
    """It held up no other study, was kept all along, and reaches the worklist once it can."""
    if (blocked := fleet.data_dir / study_path(BLOCKED_UID)).is_file():
        assert "in the inbox" in fleet.api.get("/system").json()["activity"]["faults"][0]
        blocked.unlink()
    (study,) = eventually(lambda: fleet.studies(status="needs_attention"))
    assert "2048 pixels" in study["reason"]
    assert [file.read_bytes() for file in fleet.data_dir.glob("unreadable/*")] == [b"No DICOM."]
    fleet.api.delete(f"/studies/{study['id']}").raise_for_status()


def spare_last_attempts(fleet: Fleet) -> None:
    """A study that is cut short three times is rightly left to a person."""
    at_risk = select(tables.jobs.c.id).where(IS_OPEN, tables.jobs.c.attempts >= MAX_ATTEMPTS - 1)
    with closing(Archive(Settings(**fleet.settings))) as archive, archive.reading() as db:
        eventually(lambda: fleet.revive() or not db.scalar(at_risk.limit(1)), 120)


def inflict(fleet: Fleet, fault: str, is_mounted: bool) -> None:
    if fault == "storage":
        unmount_studies(fleet)
    elif fault == "poison":
        poison(fleet)
    elif fault == "disk":
        fill_disk(fleet, is_mounted)
    elif fault == "postgres":
        fleet.postgres.control("stop", "-m", "immediate")
        fleet.postgres.start()
    elif fault == "flush redis":
        with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", fleet.redis_port) as client:
            client.flushall()
    else:
        fleet.kill(fault)
        time.sleep(0.5)
    fleet.revive()


def push_all(fleet: Fleet, sources: list[list[Path]], count: int, acknowledged: dict) -> None:
    """As a scanner does: it sends again what has not been acknowledged."""
    client = DicomClient(Node("CASEKIN", "127.0.0.1", fleet.dicom_port), "FAULTS")
    for number in range(count):
        with tempfile.TemporaryDirectory() as folder:
            pending = {}
            for i, source in enumerate(sources[number % len(sources)]):
                image = pydicom.dcmread(source)
                image.PatientID, image.StudyInstanceUID = f"P{number}", f"1.2.{number}"
                image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = (
                    f"1.2.{number}.{i}"
                )
                image.save_as(file := Path(folder) / str(i))
                pending[file] = (
                    (image.StudyInstanceUID, image.SOPInstanceUID),
                    hashlib.sha256(image.PixelData).digest(),
                )
            while pending:
                try:
                    for file, problem in client.send(list(pending)):
                        assert problem is None
                        acknowledged.update([pending.pop(file)])
                except UnavailableError:
                    time.sleep(0.3)


def search_and_judge(fleet: Fleet, stop: threading.Event, judged: set) -> None:
    chance = random.Random(0)
    while not stop.wait(0.2):
        with suppress(httpx.TransportError):
            studies = fleet.api.get("/studies?status=searchable").json().get("studies")
            query = chance.choice(studies)["id"] if studies else 1
            for match in (
                fleet.api.post("/search", json={"study": query}).json().get("matches", [])[:2]
            ):
                if fleet.api.post(
                    "/judgements", json={"study": query, "marks": {match["id"]: True}}
                ).is_success:
                    judged.add((query, match["id"]))


def verify(
    fleet: Fleet, graphs: list[bytes], count: int, acknowledged: dict, judged: set, second_port: int
) -> None:
    settings = Settings(**fleet.settings)
    archive = Archive(settings)
    images = map(pydicom.dcmread, fleet.data_dir.glob("studies/*/*/*.dcm"))
    stored = {
        (i.StudyInstanceUID, i.SOPInstanceUID): hashlib.sha256(i.PixelData).digest() for i in images
    }
    assert stored == acknowledged, "An acknowledged image is missing or damaged."
    with archive.reading() as db:
        rows = db.execute(
            select(tables.studies.c.study_uid, tables.changes.c.graph).join_from(
                tables.studies, tables.changes, tables.changes.c.study_id == tables.studies.c.id
            )
        ).all()
        assert dict(rows) == {f"1.2.{n}": graphs[n % len(graphs)] for n in range(count)}, (
            "A graph differs."
        )
        per_input = (
            select(func.count())
            .select_from(tables.analyses)
            .group_by(tables.analyses.c.study_id, tables.analyses.c.revision)
        )
        assert set(db.scalars(per_input)) == {1}, "An input was analysed twice."
        assert judged <= set(
            map(
                tuple,
                db.execute(select(tables.judgements.c.query_study, tables.judgements.c.item_study)),
            )
        )
        ids = db.scalars(select(tables.studies.c.id)).all()
    state = archive_state(archive)
    replicas = [
        IndexClient(settings),
        IndexClient(settings.model_copy(update={"index_port": second_port})),
    ]
    for study in ids:
        revisions = Revisions(epoch=state.epoch, change=state.change)
        question = Question(revisions=revisions, asked=SearchRequest(study=study, k=count))
        one, other = (replica.ask("/search", question, Hits).hits for replica in replicas)
        assert [(hit.id, hit.distance) for hit in one] == [(hit.id, hit.distance) for hit in other]
        assert len(one) == count - 1
    archive.close()


def run(folder: Path, count: int, seed: int, has_servers: bool) -> str:
    wanted = recipes(min(count, DISTINCT_PHANTOMS))
    for recipe in wanted:
        recipe.write(folder / "sources")
    sources = [sorted((folder / "sources" / recipe.patient_id).rglob("*.dcm")) for recipe in wanted]
    graphs = [encode(analyse(files).case).tobytes() for files in sources]
    chance, second_port, acknowledged, judged, inflicted = (
        random.Random(seed),
        free_port(),
        {},
        set(),
        [],
    )
    with (
        small_disk(folder / "archive", 0.5 + 0.03 * count) as is_mounted,
        Fleet(folder, has_servers, lease_seconds=4, quiet_seconds=10) as fleet,
    ):
        faults = FAULTS + SERVER_FAULTS * has_servers
        if has_servers:
            options = ["--bind", "127.0.0.1", "--port", fleet.redis_port, "--save", ""]
            fleet.start("redis", [find_program("redis-server"), *options])
        for name in SERVICES:
            fleet.serve(
                name,
                name.split()[-1],
                **({"index_port": second_port} if name == "second index" else {}),
            )
        fleet.wait_until_ready(len(SERVICES))
        stop = threading.Event()
        pusher = threading.Thread(
            target=push_all, args=(fleet, sources, count, acknowledged), daemon=True
        )
        reader = threading.Thread(target=search_and_judge, args=(fleet, stop, judged), daemon=True)
        pusher.start()
        reader.start()
        while pusher.is_alive():
            for fault in chance.sample(faults, len(faults)):
                time.sleep(chance.uniform(*PAUSE_SECONDS) if count > 20 else 0.7)
                spare_last_attempts(fleet)
                inflict(fleet, fault, is_mounted)
                inflicted.append(fault)

        def has_settled() -> bool:
            fleet.revive()
            time.sleep(0.5)
            with suppress(httpx.TransportError, KeyError):
                state = fleet.api.get("/system").json()
                return (
                    state["index"]
                    and state["activity"]["studies"]["searchable"] == count
                    and not state["activity"]["inbox"]
                    and is_listening(second_port)
                )

        try:
            eventually(has_settled, 120 + 2 * count)
        except AssertionError as error:
            error.add_note(str([(one["status"], one["reason"]) for one in fleet.studies()]))
            error.add_note(fleet.log[-3000:])
            raise
        finally:
            stop.set()
            reader.join()
        verify_poison(fleet)
        verify(fleet, graphs, count, acknowledged, judged, second_port)
    disk = "really filled" if is_mounted else "simulated"
    return (
        f"{count} studies, {len(acknowledged)} images and {len(judged)} judgements "
        f"survived {len(inflicted)} faults (disk {disk})."
    )


if __name__ == "__main__":
    count, seed = [*map(int, sys.argv[1:]), *(200, 0)[len(sys.argv) - 1 :]]
    for name, has_servers in {"A fleet": True, "One machine": False}.items():
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{name}: {run(Path(scratch), count, seed, has_servers)}", flush=True)
