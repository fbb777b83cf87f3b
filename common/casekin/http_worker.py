"""Gunicorn's threaded worker, made proof against slow clients.

Each connection has a thread, so a stalled one holds up nobody, and is cut off when it falls behind.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

PATIENCE_SECONDS = 20
LEAST_BYTES_A_SECOND = 1000  # Each byte that passes earns some of the patience back.
PIECE_BYTES = 2**16


class _Patience:
    """How long a connection may still keep its thread waiting."""

    def __init__(self, connection: Any):
        self.connection, self.left = connection, float(PATIENCE_SECONDS)
        self.deadline: float | None = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self.deadline = time.monotonic() + self.left
        try:
            yield
        finally:
            self.left, self.deadline = (self.deadline or 0) - time.monotonic(), None

    def earn(self, size: int) -> None:
        self.left = min(PATIENCE_SECONDS, self.left + size / LEAST_BYTES_A_SECOND)


class _WatchedSocket:
    def __init__(self, wrapped: socket.socket, patience: _Patience):
        self._wrapped, self._patience = wrapped, patience

    def recv(self, size: int) -> bytes:
        with self._patience.waiting():
            data = self._wrapped.recv(size)
        self._patience.earn(len(data))
        return data

    def sendall(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            with self._patience.waiting():
                self._wrapped.sendall(piece := memoryview(data)[start : start + PIECE_BYTES])
            self._patience.earn(len(piece))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)


class WatchfulWorker(ThreadWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        self._watched: dict[int, _Patience] = {}
        threading.Thread(target=self._watch, daemon=True).start()
        super().init_process()

    def handle(self, conn: Any) -> Any:
        patience = self._watched[id(conn)] = _Patience(conn)
        patience.deadline = time.monotonic() + PATIENCE_SECONDS  # For the handshake and headers.
        try:
            if not (outcome := super().handle(conn)):
                # Gunicorn would wait for the client's goodbye on the thread that accepts others.
                conn.close(graceful=True)
            return outcome
        finally:
            del self._watched[id(conn)]

    def handle_request(self, req: Any, conn: Any) -> Any:
        patience, plain = self._watched[id(conn)], conn.sock
        patience.deadline = None
        conn.sock = req.unreader.sock = _WatchedSocket(plain, patience)
        try:
            return super().handle_request(req, conn)
        finally:
            conn.sock = req.unreader.sock = plain

    def _watch(self) -> None:
        while True:
            time.sleep(1)
            for patience in list(self._watched.values()):
                if (deadline := patience.deadline) and deadline < time.monotonic():
                    with suppress(OSError):  # Beneath TLS, which is not safe across threads.
                        copy = socket.socket(fileno=os.dup(patience.connection.sock.fileno()))
                        with copy:
                            copy.shutdown(socket.SHUT_RDWR)
