"""Run a Flask application under gunicorn."""

import errno
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from flask import Flask, Response, jsonify
from gunicorn.app.base import BaseApplication
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError, TimeoutError
from werkzeug.exceptions import HTTPException

from casekin.errors import (
    CasekinError,
    ForbiddenError,
    NotFoundError,
    UnavailableError,
    first_problem,
)
from casekin.logs import log_failure
from casekin.settings import address

log = logging.getLogger(__name__)

THREADS = 500  # Started as they are needed. Most of them would only wait for a slow client.
# Gunicorn touches a file between requests, which on a disk waits for others' syncs.
MEMORY = "/dev/shm"
SWITCH_SECONDS = (
    0.001  # A search gives the interpreter up often, and must get it back from an import.
)
START_SECONDS = 600  # The index may have to compile, and load a large archive.
STATUS_OF_ERROR = {ForbiddenError: 403, NotFoundError: 404, UnavailableError: 503}


def explained(error: Exception) -> tuple[str, int]:
    """What to tell the client, and the HTTP status."""
    if isinstance(error, CasekinError):
        return str(error), STATUS_OF_ERROR.get(type(error), 422)
    if isinstance(error, ValidationError):
        return first_problem(error), 422
    if isinstance(error, HTTPException):
        return error.description or error.name, error.code or 500
    log_failure(log, "A request failed", error)
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "The archive's disk is full.", 507
    if isinstance(error, FileNotFoundError):
        return "A file is missing from the archive's disk. The System page says more.", 503
    if isinstance(error, OperationalError | TimeoutError):
        return "The database is not available. Try again in a moment.", 503
    return "Something failed. The service's log says where.", 500


def json_error(message: object, status: int) -> Response:
    response = jsonify(error=str(message))
    response.status_code = status
    return response


def serve_http(
    create: Callable[[], Flask], host: str, port: int, ready: Callable[[], None], **more: Any
) -> None:
    """One threaded process. There is no access log, as addresses can hold one-time links."""
    options: dict[str, Any] = {
        "bind": address(host, port),
        "worker_class": "casekin.http_worker.WatchfulWorker",
        "threads": THREADS,
        "sendfile": False,  # It would pass the watch on slow clients.
        "timeout": START_SECONDS,
        "graceful_timeout": 5,
        "loglevel": "warning",
        "control_socket_disable": True,
        "worker_tmp_dir": MEMORY if os.access(MEMORY, os.W_OK) else None,
        "post_worker_init": lambda _: ready(),
        **more,
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return create()

    sys.setswitchinterval(SWITCH_SECONDS)
    Server().run()
