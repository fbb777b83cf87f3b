"""Fill the demo's archive, and show what a search looks like."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import time
from contextlib import closing
from operator import methodcaller
from pathlib import Path

from casekin.api.studies import Study
from casekin.archive.db.database import Archive
from casekin.archive.studies.views import list_studies
from casekin.client import Client
from casekin.errors import CasekinError
from casekin.outlines.conforming import conformed
from casekin.outlines.writing import write_table
from casekin.pacs.sending import DicomClient, Node
from casekin.phantoms import outcomes, spines
from casekin.phantoms.simulation import department, write_labels
from casekin.settings import Settings, reachable
from casekin.status import FINISHED
from casekin_cli.local import DEMO_SENDER
from casekin_cli.output import tracked
from casekin_cli.studies import print_matches

SPINES = "synthetic vertebrae"
FIRST_STUDIES = 7  # The demo opens with these, and the rest follow.


def send_studies(settings: Settings, count: int) -> list[dict[str, str]]:
    """Those that are missing. Returns their labels. It needs only the receiver to be ready."""
    with closing(Archive(settings)) as archive:
        done = {study.accession for study in list_studies(archive) if study.status in FINISHED}
    missing = [recipe for recipe in department(count) if recipe.name not in done]
    node = Node(settings.ae_title, reachable(settings.dicom_host), settings.dicom_port)
    spawning = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory(prefix="casekin-") as scratch,
        spawning.Pool(
            min(4, os.cpu_count() or 1), signal.signal, (signal.SIGINT, signal.SIG_IGN)
        ) as pool,
    ):
        # They are sent in order, so that every demo numbers its studies alike.
        painted = zip(
            missing, pool.imap(methodcaller("write", Path(scratch)), missing), strict=True
        )
        rows = []
        for recipe, labels in tracked(
            painted, "Sending synthetic studies over DICOM", len(missing)
        ):
            _push(Path(scratch, recipe.name), node)
            rows.append(labels)
    return rows


def add_labels_and_outlines(client: Client, labels: list[dict[str, str]]) -> None:
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        table = Path(scratch, "table.csv")
        if not client.outlines.collections():
            table.write_bytes(
                b"".join(write_table(conformed(spines.invented_vertebrae()).catalogue))
            )
            client.outlines.import_files(SPINES, [table], audience="everyone")
            client.outlines.configure(SPINES, parts=spines.PARTS)
        while client.admin.system().activity.inbox:
            time.sleep(0.1)
        if labels:
            write_labels(labels, table)
            client.admin.share_fields(client.admin.import_records(table).fields)
            client.admin.choose_outcomes(**dict(outcomes.SETTINGS))


def analysed(client: Client) -> list[Study]:
    """The synthetic studies, once they all are."""
    ids = [study.id for study in client.studies.all() if study.synthetic]
    return [*tracked(client.studies.finished(ids), "Analysing", len(ids))]


def show_first_search(client: Client) -> None:
    found = {study.id: study.summary.text for study in analysed(client) if study.summary}
    query = min(found)
    print(f"\n$ casekin search {query} -k 5\nStudy {query}: {found[query]}\n")
    print_matches(client.search(query, k=5))


def _push(folder: Path, node: Node) -> None:
    for _, problem in DicomClient(node, DEMO_SENDER).send(sorted(folder.rglob("*.dcm"))):
        if problem:
            raise CasekinError(f"A synthetic image was not stored. {problem}")
    shutil.rmtree(folder)
