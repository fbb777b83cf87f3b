"""Real Redis, PostgreSQL and Orthanc servers on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from benchmarks.data import ROOT
from benchmarks.running import free_port, server


def find_program(name: str) -> str | None:
    """Not on PATH, where pynetdicom puts a storescu of its own."""
    folders = [
        "/usr/bin",
        "/usr/sbin",
        "/usr/local/bin",
        "/opt/homebrew/bin",
        ROOT / "build/tools/bin",
    ]
    return shutil.which(
        name, path=":".join(map(str, [*folders, *Path("/usr/lib/postgresql").glob("*/bin")]))
    )


def redis_server(port: int, *options):
    return server(
        [
            find_program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--save",
            "",
            *options,
        ],
        port,
    )


class Postgres:
    def __init__(self, pg_ctl: str, folder: Path):
        self.port, self._command = free_port(), [pg_ctl, "-s", "-D", folder / "data"]
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        self._folder = folder
        self.control("initdb", "-o", "-U casekin -A trust -E UTF8 --no-sync")

    def control(self, *arguments) -> None:
        subprocess.run(
            [*self._command, *arguments], user=self._user, cwd="/", check=True, capture_output=True
        )

    def start(self, options: str = "") -> None:
        options += f" -p {self.port} -h 127.0.0.1 -k ''"
        self.control("start", "-l", self._folder / "log", "-o", options)

    def new_database(self, like: str = "template1") -> str:
        address, name = f"postgresql://casekin@127.0.0.1:{self.port}", f"db{secrets.token_hex(4)}"
        with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like}")
        return f"{address}/{name}"


@contextmanager
def postgres_server(pg_ctl: str | None = None, options: str = ""):
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(pg_ctl or find_program("pg_ctl"), Path(folder))
        postgres.start(options)
        try:
            yield postgres
        finally:
            postgres.control("stop", "-m", "immediate")


def orthanc_server(folder: Path, dicom_port: int, **options):
    """The HTTP interface is off unless asked for. Orthanc syncs its files by default."""
    configuration = {
        "StorageDirectory": str(folder / "files"),
        "IndexDirectory": str(folder / "files"),
        "DicomAet": "ORTHANC",
        "DicomPort": dicom_port,
        "HttpServerEnabled": False,
        "SyncStorageArea": True,
    }
    (folder / "orthanc.json").write_text(json.dumps(configuration | options))
    # Without this, Orthanc's DCMTK delays every answer by 40 ms.
    return server(
        [find_program("Orthanc"), folder / "orthanc.json"],
        dicom_port,
        env=os.environ | {"TCP_NODELAY": "1"},
    )
