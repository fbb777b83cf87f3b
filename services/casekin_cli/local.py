"""Find the archive and the services that a command should use."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from casekin.errors import CasekinError, InputError, UnavailableError
from casekin.keys import secret_for
from casekin.settings import Settings
from casekin_cli.output import remark

if TYPE_CHECKING:
    from casekin.archive.database import Archive

RUN_FILE = "running.json"
ADDRESSES = {"http_host", "http_port", "dicom_host", "dicom_port", "ae_title"}


def demo_settings(settings: Settings) -> Settings:
    """The demo has its own folder and database, whatever the real ones are."""
    return settings.model_copy(
        update={"data_dir": settings.data_dir / "demo", "database_url": None}
    )


@contextmanager
def announced(settings: Settings) -> Iterator[None]:
    """Hold the archive's lock, and tell other commands where its services listen."""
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
    import httpx

    try:
        response = httpx.request(
            method,
            f"{settings.gateway_url}/api/v1{path}",
            json=body,
            headers={"Authorization": f"Bearer {secret_for(settings, 'operator')}"},
            timeout=120,
            trust_env=False,
        )
    except httpx.TransportError:
        raise not_running(settings.gateway_url) from None
    if response.is_error:
        is_ours = response.headers.get("Content-Type") == "application/json"
        raise InputError(response.json()["error"]) if is_ours else not_running(settings.gateway_url)
    return response.json() if response.content else None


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
