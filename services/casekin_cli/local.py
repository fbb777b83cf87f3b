"""Find the archive and the services that a command should use."""

import fcntl
import hashlib
import json
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casekin.durable import make_folder
from casekin.errors import CasekinError, InputError, UnavailableError
from casekin.keys import secret_for
from casekin.roles import OPERATOR
from casekin.settings import Settings, reachable
from casekin_cli.output import remark

if TYPE_CHECKING:
    from casekin.archive.audit import Action
    from casekin.archive.database import Archive

RUN_FILE = "running.json"
ADDRESSES = {
    "http_host", "http_port", "dicom_host", "dicom_port", "pacs", "export_node", "public_url",
    "tls_certificate", "allowed_senders",
}  # fmt: skip
# The demo has its own folder and database, and no part in the site's DICOM network.
DEMO_LACKS = (
    "database_url", "pacs", "export_node", "dicom_tls_certificate", "dicom_tls_key",
    "dicom_tls_authority",
)  # fmt: skip
DEMO_SENDER = "DEMO"


def demo_settings(settings: Settings) -> Settings:
    senders = settings.allowed_senders and [
        *settings.allowed_senders,
        f"{DEMO_SENDER}@{reachable(settings.dicom_host)}",
    ]
    own = {"data_dir": settings.data_dir / "demo", "allowed_senders": senders}
    return settings.model_copy(update=own | dict.fromkeys(DEMO_LACKS))


@contextmanager
def announced(settings: Settings) -> Iterator[None]:
    """Hold the archive's lock, and tell other commands where its services listen."""
    make_folder(settings.data_dir)
    with (settings.data_dir / RUN_FILE).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CasekinError(f"Casekin is already running on {settings.data_dir}.") from None
        file.truncate(0)
        file.write(settings.model_dump_json(include=ADDRESSES))
        file.flush()
        yield


def current_settings() -> Settings:
    """The real archive, unless only the demo is running."""
    real = Settings()
    if running := _running(real):
        return running
    if demo := _running(demo_settings(real)):
        remark("Using the running demo's archive.")
        return demo
    return real


def open_archive(*, create: bool = False) -> "Archive":
    from casekin.archive.database import Archive

    return Archive(current_settings(), create=create)


def call_gateway(settings: Settings, method: str, path: str, body: object = None) -> Any:
    import urllib3

    trust: dict[str, Any] = {}
    if settings.tls_certificate:  # It is made out to the public name, so it is pinned instead.
        first = re.search(
            "-+BEGIN CERTIFICATE.+?END CERTIFICATE-+",
            Path(settings.tls_certificate).read_text(),
            re.DOTALL,
        )
        digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(first[0] if first else "")).hexdigest()
        trust = {"cert_reqs": "CERT_NONE", "assert_fingerprint": digest}
    headers = {"Authorization": f"Bearer {secret_for(settings, 'operator')}"}
    try:
        with urllib3.PoolManager(retries=False, timeout=120, **trust) as pool:
            response = pool.request(
                method, f"{settings.gateway_url}/api/v1{path}", json=body, headers=headers
            )
    except urllib3.exceptions.HTTPError:
        raise not_running(settings.gateway_url) from None
    if response.status >= 400:
        is_ours = response.headers.get("Content-Type") == "application/json"
        raise InputError(response.json()["error"]) if is_ours else not_running(settings.gateway_url)
    return response.json() if response.data else None


def audited(archive: "Archive", action: "Action", subject: str, detail: str = "") -> None:
    from casekin.archive import audit

    audit.record(archive, OPERATOR.name, action, subject, detail)


def not_running(where: str) -> UnavailableError:
    return UnavailableError(f"Casekin is not answering at {where}. Start it with: casekin up")


def _running(settings: Settings) -> Settings | None:
    try:
        with (settings.data_dir / RUN_FILE).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return settings.model_copy(update=json.loads(file.read() or "{}"))
    except FileNotFoundError:
        pass
    return None
