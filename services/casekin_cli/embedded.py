"""The gateway's own routes, called in this process while no service runs."""

import re
import tempfile
from collections.abc import Iterable

from casekin.archive.db.database import Archive
from casekin.archive.maintenance.health import live_workers
from casekin.client.connection import Reply, Transport
from casekin.errors import UnavailableError
from casekin.settings import Settings
from casekin_gateway.index_client import IndexClient
from casekin_gateway.service import create_app


class _NoIndex(IndexClient):
    def post(self, address: str, body: bytes) -> tuple[int, bytes]:
        raise UnavailableError("Casekin is not running. Start it with: casekin up")


def embedded_gateway(settings: Settings, *, create: bool) -> Transport:
    archive = Archive(settings, create=create)
    gateway = create_app(archive, _NoIndex(settings)).test_client()

    def send(method: str, address: str, headers: dict[str, str], body: Iterable[bytes]) -> Reply:
        awaited = re.fullmatch(r"GET /api/v1/tasks/(\d+)", f"{method} {address}")
        if awaited and not live_workers(settings):  # Or the command would wait for ever.
            from casekin_worker.running import run_job

            run_job(archive, int(awaited[1]))
        with tempfile.TemporaryFile() as content:
            content.writelines(body)
            content.seek(0)
            answer = gateway.open(address, method=method, headers=headers, input_stream=content)
        return Reply(answer.status_code, answer.mimetype or "", answer.iter_encoded())

    return send
