"""Run the four services as child processes, and restart any that dies."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import SecretStr

from casekin.errors import CasekinError
from casekin.settings import Settings
from casekin_cli.local import DEMO_LACKS, announced
from casekin_cli.output import remark

SERVICES = ("receiver", "worker", "index", "gateway")
RESTART_SECONDS = (0.5, 15)  # The wait doubles while a service keeps failing.
STOP_SECONDS = 10


class Child:
    """A service, and the thread that keeps it alive."""

    def __init__(self, name: str, environment: dict[str, str], stopping: threading.Event):
        self.name, self._environment, self._stopping = name, environment, stopping
        self.settled = threading.Event()  # It has become ready, or has died before it could.
        self.has_started = False
        self.process = self._spawn()
        self.keeper = threading.Thread(target=self._keep, daemon=True)
        self.keeper.start()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _spawn(self) -> subprocess.Popen[bytes]:
        # Its own session keeps Ctrl-C for us, and lets us end its children with it.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "casekin_cli", "serve", self.name, "--supervised"],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def _keep(self) -> None:
        pause = RESTART_SECONDS[0]
        while True:
            began = time.monotonic()
            threading.Thread(target=self._listen, args=(self.process,), daemon=True).start()
            code = self.process.wait()
            self.kill()
            self.settled.set()
            if self._stopping.is_set() or not self.has_started:
                return
            remark(f"The {self.name} stopped with code {code}. Restarting it.")
            is_failing = time.monotonic() - began < RESTART_SECONDS[1]
            pause = min(2 * pause, RESTART_SECONDS[1]) if is_failing else RESTART_SECONDS[0]
            if self._stopping.wait(pause):
                return
            self.process = self._spawn()

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        for line in process.stdout or ():
            if line.endswith(b" is ready.\n"):
                self.has_started = True
                self.settled.set()


class Supervisor:
    def __init__(self, children: list[Child]):
        self._children = {child.name: child for child in children}

    def wait_until_ready(self, *names: str) -> None:
        for child in (self._children[name] for name in names or SERVICES):
            child.settled.wait()
            if not child.has_started:
                raise CasekinError(f"The {child.name} could not start. Its log is above.")


@contextmanager
def supervised(settings: Settings) -> Iterator[Supervisor]:
    """Start the services. They stop on Ctrl-C, on SIGTERM, or when the block ends."""
    from casekin.archive.db.database import Archive

    with announced(settings):
        Archive(settings, create=True, upgrade=True).close()
        _check_port(settings.http_host, settings.http_port, "CASEKIN_HTTP_PORT")
        _check_port(settings.dicom_host, settings.dicom_port, "CASEKIN_DICOM_PORT")
        wanted = settings.index_port if "index_port" in settings.model_fields_set else 0
        index_port = _check_port(settings.index_host, wanted, "CASEKIN_INDEX_PORT")
        environment = _environment(settings.model_copy(update={"index_port": index_port}))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, signal.default_int_handler)
        stopping = threading.Event()
        children = [Child(name, environment, stopping) for name in SERVICES]
        try:
            with suppress(KeyboardInterrupt):
                yield Supervisor(children)
        finally:
            stopping.set()
            _stop(children)


def end_with_supervisor() -> None:
    """A killed supervisor closes our input. Its services must not keep the ports."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _stop(children: list[Child]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    with suppress(KeyboardInterrupt):  # A second Ctrl-C stops waiting.
        for child in children:
            child.process.terminate()
        for child in children:
            child.keeper.join(max(0, deadline - time.monotonic()))
    for child in children:
        child.kill()


def _check_port(host: str, port: int, setting: str) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise CasekinError(
            f"Port {port} on {host} cannot be used: {os.strerror(error.errno or 0).lower()}. "
            f"Stop the program that holds it, or set {setting} to another port."
        ) from None


def _environment(settings: Settings) -> dict[str, str]:
    environment = dict(os.environ)
    for name in ("data_dir", "allowed_senders", "index_port", *DEMO_LACKS):
        value = getattr(settings, name) or ""
        value = value.get_secret_value() if isinstance(value, SecretStr) else value
        environment[f"CASEKIN_{name.upper()}"] = (
            ",".join(value) if isinstance(value, list) else str(value)
        )
    return environment
