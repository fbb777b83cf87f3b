import pytest
from kombu.exceptions import OperationalError
from pydantic import ValidationError

from benchmarks.running import free_port, server
from casekin.settings import Settings, is_loopback
from casekin_worker.broker import celery_app
from tests.support import certificate, program


@pytest.mark.parametrize("name", ["database_url", "broker_url"])
def test_an_unsupported_server_is_refused_without_showing_its_password(name):
    with pytest.raises(ValidationError, match="must start with") as refusal:
        Settings(**{name: "mysql://user:hidden@127.0.0.1/casekin"})
    assert "hidden" not in str(refusal.value)


def test_only_loopback_counts_as_this_machine():
    hosts = ("127.0.0.1", "::1", "localhost", "127.example.org", "0.0.0.0")
    assert [host for host in hosts if is_loopback(host)] == ["127.0.0.1", "::1", "localhost"]


def test_redis_over_tls_needs_a_trusted_certificate(tmp_path, monkeypatch):
    (own, key), port = certificate(tmp_path), free_port()
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        own,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    ]
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", 0, "--save", "", *tls]

    def connect():
        app = celery_app(Settings(data_dir=tmp_path, broker_url=f"rediss://127.0.0.1:{port}"))
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)

    with server(command, port):
        with pytest.raises(OperationalError, match="certificate verify failed"):
            connect()
        monkeypatch.setenv("SSL_CERT_FILE", str(own))
        connect()
