"""What `casekin doctor` looks at."""

import os
import socket
from collections.abc import Callable, Iterator
from typing import Any

from kombu.exceptions import OperationalError
from pynetdicom.presentation import build_context

from casekin.archive.db.database import Archive
from casekin.archive.db.locks import Lock, holding
from casekin.archive.intake.filing import unreadable
from casekin.archive.maintenance.health import activity, live_workers, machine_faults
from casekin.archive.maintenance.moving import left_behind, retire_sqlite
from casekin.archive.maintenance.storage import disagreements, file_strays
from casekin.errors import CasekinError
from casekin.pacs.nodes import export_client, pacs_client
from casekin.pacs.queries import find
from casekin.pacs.sending import DicomClient
from casekin.settings import Settings, reachable
from casekin_cli.connecting import local_client
from casekin_worker.broker import celery_app

VERIFICATION = "1.2.840.10008.1.1"
NO_STUDY = "2.25.0"
LEAST_FREE_BYTES = 2 * 2**30


def examine(archive: Archive, *, repair: bool) -> Iterator[dict[str, object]]:
    settings = archive.settings
    checks: dict[str, Callable[[], str]] = {
        "settings": _settings,
        "database": lambda: f"{sum(activity(archive).studies.values())} studies",
        "disk": lambda: _disk(archive),
        "faults": lambda: _faults(archive),
        "files": lambda: _files(archive, repair),
        "broker": lambda: _broker(settings),
        "workers": lambda: _workers(settings),
        "receiver": lambda: _port(reachable(settings.dicom_host), settings.dicom_port),
        "gateway and index": lambda: _index(settings),
    }
    if settings.pacs:
        checks["PACS"] = lambda: _query(pacs_client(settings))
    if settings.export_node:
        checks["export node"] = lambda: _echo(export_client(settings))
    for name, check in checks.items():
        try:
            yield {"check": name, "ok": True, "detail": check()}
        except (CasekinError, OSError, OperationalError) as error:
            yield {"check": name, "ok": False, "detail": str(error)}


def _settings() -> str:
    known = {f"CASEKIN_{name.upper()}" for name in Settings.model_fields}
    if unknown := sorted({name for name in os.environ if name.startswith("CASEKIN_")} - known):
        raise CasekinError(f"Not a setting: {', '.join(unknown)}.")
    return "valid"


def _disk(archive: Archive) -> str:
    free = activity(archive).free_bytes
    _needed(free > LEAST_FREE_BYTES, f"Only {free / 2**30:.1f} GiB are free.")
    return f"{free / 2**30:.0f} GiB free"


def _faults(archive: Archive) -> str:
    faults = list(machine_faults(archive))
    _needed(not faults, " ".join(faults))
    return "none"


def _files(archive: Archive, repair: bool) -> str:
    if repair:
        with holding(archive, Lock.FILING):
            file_strays(archive)
        retire_sqlite(archive)
        _needed(archive.scrub(), "A long read keeps the database's log from being emptied.")
    if file := left_behind(archive):
        raise CasekinError(
            f"{file} is not in use, and erasure may miss it. To move it to PostgreSQL, restore its "
            "backup. Once that is done, --repair deletes it."
        )
    found = [*disagreements(archive), *(("unreadable", file) for file in unreadable(archive))]
    if found:
        kind, file = found[0]
        raise CasekinError(f"{len(found)} files disagree with the database. One is {kind}: {file}")
    return "agree with the database"


def _broker(settings: Settings) -> str:
    with celery_app(settings).connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
    return "Redis" if settings.broker_url else "embedded"


def _workers(settings: Settings) -> str:
    return f"{_needed(sum(live_workers(settings).values()), 'No worker is running.')} processes"


def _index(settings: Settings) -> str:
    index = _needed(local_client(settings).admin.system().index, "The index is down.")
    return f"{index.studies} searchable"


def _port(host: str, port: int) -> str:
    socket.create_connection((host, port), timeout=2).close()
    return f"port {port}"


def _query(pacs: DicomClient) -> str:
    """A PACS answers C-ECHO from anybody, so only a query shows that it knows us."""
    find(pacs, StudyInstanceUID=NO_STUDY)
    return str(pacs.node)


def _echo(client: DicomClient) -> str:
    with client.associated([build_context(VERIFICATION)]) as association:
        status = association.send_c_echo().get("Status")
    _needed(status == 0, f"{client.node} did not answer C-ECHO.")
    return str(client.node)


def _needed(value: Any, problem: str) -> Any:
    if not value:
        raise CasekinError(problem)
    return value
