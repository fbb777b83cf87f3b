"""No request can stall the rest, and a refusal names its limit."""

import io
import multiprocessing
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
from flask import Flask, Response, request
from limits.storage import MemoryStorage

from benchmarks.running import eventually, free_port, is_listening
from casekin import http_worker
from casekin.archive.access import audit
from casekin.serving import serve_http
from tests.support import add_case, certificate

STALLS = (
    b"GET /live HTTP/1.1\r\nHost: ",
    b"POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\nstart",
    b"GET /download HTTP/1.1\r\nHost: a\r\n\r\n",
    b"GET /live HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
)


def serve_impatiently(port, tls):
    app, http_worker.PATIENCE_SECONDS = Flask(__name__), 2
    app.add_url_rule("/live", "live", lambda: "live")
    app.add_url_rule("/slow", "slow", lambda: time.sleep(4) or "done")
    app.add_url_rule("/upload", "upload", lambda: str(len(request.data)), methods=["POST"])
    app.add_url_rule("/download", "download", lambda: Response(iter(lambda: bytes(2**20), None)))
    serve_http(lambda: app, "127.0.0.1", port, lambda: None, **tls)


def is_cut_off(connection):
    """An endless download ends only if the server has given up on it."""
    with suppress(ConnectionError, ssl.SSLError):
        return any(not connection.recv(2**20) for _ in range(5000))
    return True


@pytest.mark.parametrize("has_tls", [False, True])
def test_stalled_clients_hold_up_nobody_and_are_cut_off(tmp_path, has_tls):
    port, (public, key) = free_port(), certificate(tmp_path)
    tls = {"certfile": str(public), "keyfile": str(key)} if has_tls else {}
    trusted = ssl.create_default_context(cafile=public)
    server = multiprocessing.get_context("fork").Process(target=serve_impatiently, args=(port, tls))
    address = f"http{'s' * has_tls}://127.0.0.1:{port}"
    with (
        ExitStack() as stack,
        httpx.Client(base_url=address, verify=trusted, trust_env=False) as client,
    ):
        server.start()
        stack.callback(server.terminate)
        eventually(lambda: is_listening(port))
        stalled = []
        for start in STALLS * 10:
            connection = socket.create_connection(("127.0.0.1", port), timeout=30)
            if has_tls:
                connection = trusted.wrap_socket(connection, server_hostname="127.0.0.1")
            stalled.append(stack.enter_context(connection))
            connection.sendall(start)
        assert client.get("/live").text == "live"
        assert client.get("/slow", timeout=30).text == "done", (
            "the server's own time does not count"
        )
        assert all(map(is_cut_off, stalled))


def test_the_audit_log_is_exported_a_page_at_a_time(site, monkeypatch):
    monkeypatch.setattr(audit, "EVENTS_AT_ONCE", 2)
    for number in range(5):
        audit.record(site.archive, "one", "viewed", f"study {number}")
    response = site.api.get("/api/v1/audit.csv?actor=one")
    assert "Content-Length" not in response.headers
    assert [line.split(",")[4] for line in response.text.splitlines()[1:]] == [
        f"study {number}" for number in reversed(range(5))
    ]
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert len(site.call("get", "/audit?action=exported")) == 1


@pytest.mark.parametrize(
    ("columns", "answer"), [(20_000, '"studies":1'), (20_001, "20,000 columns")]
)
def test_the_limit_on_columns(site, tmp_path, columns, answer):
    add_case(site.archive, "RUL", "1")
    names = ["patient_id", *(f"f{number}" for number in range(1, columns))]
    (tmp_path / "wide.csv").write_text(f"{','.join(names)}\n{','.join('1' * columns)}")
    assert answer in site.upload("/records", tmp_path / "wide.csv").text


@pytest.mark.parametrize(("files", "answer"), [(1000, '"studies":[]'), (1001, "1,000 files")])
def test_the_limit_on_files(site, files, answer):
    form = {"files": [(io.BytesIO(b"text"), "note.txt") for _ in range(files)]}
    assert answer in site.api.post("/api/v1/uploads", data=form).text


def test_requests_that_meet_in_the_rate_limiter_all_succeed(site, monkeypatch):
    def slowly(storage, name, value):
        vars(storage)[name] = value
        time.sleep(0.02)

    def status(_):
        return site.client().get("/api/v1/system").status_code

    monkeypatch.setattr(MemoryStorage, "__setattr__", slowly, raising=False)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(status, range(40))) == {401}
