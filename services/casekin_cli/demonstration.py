"""Fill the demo's archive, and show what a search looks like."""

import multiprocessing
import os
import shutil
import signal
import tempfile
from functools import partial
from pathlib import Path

from casekin.archive import collections, intake
from casekin.archive.database import Archive
from casekin.archive.fields import share_fields
from casekin.archive.records import import_records
from casekin.archive.views import list_studies
from casekin.errors import CasekinError
from casekin.network.sending import Client, Node
from casekin.phantoms import spines
from casekin.phantoms.simulation import Recipe, recipes, write_labels
from casekin.roles import OPERATOR
from casekin.settings import Settings, reachable
from casekin.status import FINISHED
from casekin_cli.gateway import call_gateway
from casekin_cli.local import DEMO_SENDER
from casekin_cli.output import tracked
from casekin_cli.studies import print_matches
from casekin_cli.waiting import finished_studies

SPINES = "synthetic vertebrae"


def fill(settings: Settings, count: int) -> None:
    archive = Archive(settings)
    if not collections.list_collections(archive, OPERATOR):
        outlines = spines.invented_vertebrae()
        collections.import_outlines(archive, SPINES, outlines, OPERATOR, audience="everyone")
        imported = collections.find_collection(archive, SPINES, OPERATOR)
        collections.configure(archive, imported, parts=spines.PARTS)
    done = {study.patient_id for study in list_studies(archive) if study.status in FINISHED}
    missing = [recipe for recipe in recipes(count) if recipe.patient_id not in done]
    if not missing:
        return
    node = Node(settings.ae_title, reachable(settings.dicom_host), settings.dicom_port)
    spawning = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory(prefix="casekin-") as scratch,
        spawning.Pool(
            min(4, os.cpu_count() or 1), signal.signal, (signal.SIGINT, signal.SIG_IGN)
        ) as pool,
    ):
        pushed = pool.imap(partial(_push, node=node, scratch=Path(scratch)), missing)
        labels = list(tracked(pushed, "Sending synthetic studies over DICOM", len(missing)))
        write_labels(labels, Path(scratch) / "labels.csv")
        intake.file_all(archive)
        share_fields(archive, import_records(archive, Path(scratch) / "labels.csv").fields)
    uids = [study.study_uid or "" for study in list_studies(archive) if study.synthetic]
    list(tracked(finished_studies(archive, uids), "Analysing", len(uids)))
    archive.close()


def show_first_search(settings: Settings) -> None:
    archive = Archive(settings)
    found = {study.id: study.summary.text for study in list_studies(archive) if study.summary}
    archive.close()
    query = max(found, key=lambda study: ("node" in found[study], -len(found[study])))
    print(f"\n$ casekin search {query} -k 5\nStudy {query}: {found[query]}\n")
    print_matches(call_gateway(settings, "POST", "/search", {"study": query, "k": 5})["matches"])


def _push(recipe: Recipe, node: Node, scratch: Path) -> dict[str, str]:
    labels, folder = recipe.write(scratch), scratch / recipe.patient_id
    for _, problem in Client(node, DEMO_SENDER).send(sorted(folder.rglob("*.dcm"))):
        if problem:
            raise CasekinError(f"A synthetic image was not stored. {problem}")
    shutil.rmtree(folder)
    return labels
