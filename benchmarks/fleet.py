"""The services as local processes, on real Redis and PostgreSQL or on SQLite alone."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.running import CASEKIN, System, eventually, free_port
from benchmarks.servers import postgres_server


class Fleet(System):
    """Restarts nothing by itself: `revive` stands in for a container engine."""

    def __init__(self, folder: Path, has_servers: bool = True, **settings):
        self._stack, self.redis_port = ExitStack(), free_port()
        urls = {}
        if has_servers:
            self.postgres = self._stack.enter_context(postgres_server())
            urls["database_url"] = self.postgres.new_database()
            urls["broker_url"] = f"redis://127.0.0.1:{self.redis_port}"
        super().__init__(
            folder, index_port=free_port(), workers=1, log_format="json", **urls | settings
        )
        self.commands: dict[str, tuple[list, dict]] = {}
        self.processes: dict[str, subprocess.Popen] = {}

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *_):
        for name in self.processes:
            self.kill(name)
        self._stack.close()

    def start(self, name: str, command: list, environment: dict | None = None) -> None:
        self.commands[name] = command, self.environment | (environment or {})
        with (self.folder / "log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                env=self.commands[name][1],
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
            )

    def serve(self, name: str, service: str, **settings) -> None:
        self.start(
            name,
            [CASEKIN, "serve", service],
            {f"CASEKIN_{k.upper()}": str(v) for k, v in settings.items()},
        )

    def kill(self, name: str) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, signal.SIGKILL)
        self.processes[name].wait()

    def revive(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                self.kill(name)
                self.start(name, *self.commands[name])

    def wait_until_ready(self, services: int) -> None:
        eventually(lambda: self.log.count(" is ready.") >= services, 240)
        self.api = self._stack.enter_context(self.client())
