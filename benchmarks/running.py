"""Real processes on loopback, for the benchmarks and the system tests."""

import itertools
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from casekin.keys import secret_for
from casekin.settings import Settings

CASEKIN = str(Path(sys.executable).with_name("casekin"))
# Below the ports that outgoing connections take, in a block of this process's own.
PORTS = itertools.count(12_000 + os.getpid() % 40 * 500)


def free_port() -> int:
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(PORTS))):
            return port


def eventually(condition, seconds: float = 90, pause: float | None = None):
    """Without a `pause` it asks less often as it waits, since asking slows what it waits for."""
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, "The condition did not come true in time."
        time.sleep(pause or min(0.05 + waited / 10, 0.5))
    return result


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(command: list, port: int, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            eventually(lambda: is_listening(port) or process.poll() is not None)
            assert process.poll() is None, f"{command[0]} did not start."
            yield process
        finally:
            process.terminate()


class System:
    """`casekin up`, or the demo, on its own folder and ports."""

    def __init__(self, folder: Path, command: str = "up", **settings):
        self.folder, self.command = folder, command.split()
        self.http_port, self.dicom_port = free_port(), free_port()
        own = {
            "data_dir": folder / "archive",
            "http_port": self.http_port,
            "dicom_port": self.dicom_port,
        }
        self.settings = own | settings
        self.environment = os.environ | {
            f"CASEKIN_{k.upper()}": str(v) for k, v in self.settings.items()
        }
        self.data_dir = own["data_dir"] / "demo" if "demo" in command else own["data_dir"]
        self.url = f"{'https' if 'tls_key' in settings else 'http'}://127.0.0.1:{self.http_port}"

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [CASEKIN, *self.command], env=self.environment, stdout=log, stderr=log
            )
        try:
            eventually(
                lambda: "Casekin is ready" in self.log or self.process.poll() is not None, 900
            )
            assert self.process.poll() is None, self.log
        except BaseException:
            self.process.kill()
            raise
        self.api = self.client()
        return self

    def client(self) -> httpx.Client:
        headers = {
            "Authorization": f"Bearer {secret_for(Settings(data_dir=self.data_dir), 'operator')}"
        }
        trusted = ssl.create_default_context(cafile=self.settings.get("tls_certificate"))
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers=headers,
            verify=trusted,
            timeout=120,
            trust_env=False,
        )

    def __exit__(self, *_):
        self.api.close()
        self.process.send_signal(signal.SIGINT)
        self.process.wait(30)

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def run(self, *arguments, **options) -> subprocess.CompletedProcess:
        command = [CASEKIN, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, **options
        )

    def json(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def settle(self) -> None:
        """Wait until the index has adapted its trees."""
        eventually(lambda: len(self.api.get("/system").json()["index"]["trees"]) == 4, 300)

    def idle(self) -> None:
        """Wait until the workers have nothing left to do."""

        def is_idle() -> bool:
            state = self.api.get("/system").json()
            waiting = sum(state["activity"]["studies"][s] for s in ("queued", "processing"))
            return not waiting and all(t["status"] in ("done", "failed") for t in state["tasks"])

        eventually(is_idle, 600)

    def studies(self, **query) -> list[dict]:
        return self.api.get("/studies", params=query).json()["studies"]

    def service(self, name: str) -> psutil.Process:
        children = psutil.Process(self.process.pid).children()
        return next(
            child for child in children if child.status() != "zombie" and name in child.cmdline()
        )
