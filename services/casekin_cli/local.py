"""Find the archive and the services that a command should use."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from casekin.durable import make_folder
from casekin.errors import CasekinError, InputError
from casekin.settings import Settings, reachable
from casekin_cli.output import remark

if TYPE_CHECKING:
    from casekin.archive.db.database import Archive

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
    settings = running_settings() or Settings()
    if settings.data_dir != Settings().data_dir:
        remark("Using the running demo's archive.")
    return settings


def running_settings() -> Settings | None:
    """Of `casekin up` or, failing that, of the demo."""
    real = Settings()
    return _running(real) or _running(demo_settings(real))


def open_archive(*, create: bool = False) -> Archive:
    from casekin.archive.db.database import Archive

    if Settings().url:
        raise InputError("This command runs beside the data. Run it there, without CASEKIN_URL.")
    return Archive(current_settings(), create=create)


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
