"""Commands that run services."""

import gc
import importlib
import signal
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from casekin.roles import Role
from casekin_cli.output import group, remark

if TYPE_CHECKING:
    from casekin.settings import Settings

app = group()
USUAL_COLLECTING = gc.get_threshold()


@app.command()
def up() -> None:
    """Run all services on this machine."""
    from casekin.settings import Settings
    from casekin_cli.supervisor import supervised

    settings = Settings()
    with supervised(settings) as services:
        remark("Starting. After an install, this takes a minute.")
        services.wait_until_ready()
        _announce(settings)
        _serve_on()


@app.command()
def demo(
    count: Annotated[int, typer.Option(min=2, max=1000, help="Synthetic studies.")] = 30,
) -> None:
    """Run all services on a separate archive of synthetic cases."""
    from casekin.settings import Settings
    from casekin_cli import demonstration
    from casekin_cli.connecting import local_client
    from casekin_cli.local import demo_settings
    from casekin_cli.supervisor import supervised

    settings = demo_settings(Settings())
    with supervised(settings) as services:
        services.wait_until_ready("receiver")
        labels = demonstration.send_studies(settings, min(count, demonstration.FIRST_STUDIES))
        services.wait_until_ready("gateway", "worker")
        demonstration.add_labels_and_outlines(client := local_client(settings), labels)
        services.wait_until_ready()
        demonstration.show_first_search(client)
        _announce(settings)
        demonstration.add_labels_and_outlines(client, demonstration.send_studies(settings, count))
        demonstration.analysed(client)
        _serve_on()


@app.command()
def serve(
    service: Literal["receiver", "worker", "index", "gateway"],
    supervised: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run one service."""
    from casekin.logs import configure_logging
    from casekin.settings import Settings
    from casekin_cli.supervisor import end_with_supervisor

    settings = Settings()
    configure_logging(service, as_json=settings.log_format == "json")
    if supervised:
        end_with_supervisor()

    def ready() -> None:
        print(f"The {service} is ready.", flush=True)

    module = importlib.import_module(f"casekin_{service}.service")
    gc.freeze()
    gc.set_threshold(*USUAL_COLLECTING)  # In a long life, a cycle must not keep a volume waiting.
    module.serve(settings, ready)


@app.command()
def probe(service: Literal["receiver", "worker", "index", "gateway"]) -> None:
    """Succeed if a service on this machine is ready. For containers' health checks."""
    import socket
    import time
    from urllib.request import ProxyHandler, build_opener

    from casekin.errors import UnavailableError
    from casekin.settings import Settings, reachable
    from casekin.status import HEARTBEAT_SECONDS

    settings = Settings()
    if service == "receiver":
        socket.create_connection((reachable(settings.dicom_host), settings.dicom_port), 3).close()
    elif service == "worker":
        if settings.heartbeat_file.stat().st_mtime < time.time() - 6 * HEARTBEAT_SECONDS:
            raise UnavailableError("The worker has stopped.")
    else:
        url = (
            f"{settings.index_url}/health"
            if service == "index"
            else f"{settings.gateway_url}/health/ready"
        )
        build_opener(ProxyHandler({})).open(url, timeout=4).close()


@app.command("compile")
def compile_ahead() -> None:
    """Compile the search and the pipeline now, so that their first use does not wait."""
    from casekin_cli.compiling import compile_kernels

    compile_kernels()


def _announce(settings: Settings) -> None:
    from casekin.archive.access import accounts
    from casekin.archive.db.database import Archive

    archive = Archive(settings)
    print(f"\nDICOM: {settings.ae_title} at {settings.dicom_host}, port {settings.dicom_port}")
    if accounts.list_users(archive):
        print(f"Sign in: {settings.browser_url}/")
    else:
        link = accounts.invite(archive, None, Role.ADMIN).address
        print(f"Sign in (this link works once): {link}")
    archive.close()
    sys.stdout.flush()


def _serve_on() -> None:
    print("Casekin is ready. Ctrl-C stops it.", flush=True)
    while True:
        signal.pause()
