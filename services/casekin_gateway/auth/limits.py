"""Limits on the rate of requests, and on failed sign-ins."""

import hashlib
import threading
from typing import Any, cast

from flask import Flask, Response, request
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address
from flask_login import current_user
from limits.storage import MemoryStorage

from casekin.archive.access.accounts import canonical_name
from casekin.settings import Settings
from casekin_gateway.auth.access import actor

REDIS_PATIENCE: dict[str, Any] = {"socket_timeout": 1, "socket_connect_timeout": 1}
IN_MEMORY = "locked-memory://"


class LockedMemory(MemoryStorage):
    """Where two requests meet, the library's own may start one timer twice, and so fail one."""

    STORAGE_SCHEME = ["locked-memory"]  # noqa: RUF012
    _turn = threading.Lock()

    def incr(self, key: str, expiry: float, amount: int = 1) -> int:
        with self._turn:
            return super().incr(key, expiry, amount)


def limit_rates(app: Flask, settings: Settings) -> None:
    """Call this once the routes are registered."""
    rate = f"{settings.requests_per_minute} per minute"
    requests = Limiter(_caller, app=app, application_limits=[rate], storage_uri=IN_MEMORY)
    requests.request_filter(lambda: request.endpoint == "static")
    # Gateways count failures together where they can, or each replica would allow more guesses.
    failures = Limiter(
        get_remote_address,
        app=app,
        key_prefix="sign-in",
        storage_uri=settings.broker_url.get_secret_value() if settings.broker_url else IN_MEMORY,
        storage_options=REDIS_PATIENCE if settings.broker_url else {},
        in_memory_fallback_enabled=True,
    )
    for key, most in ((get_remote_address, 30), (_typed_name, 10)):
        limit = failures.limit(
            f"{most} per 5 minutes", key_func=key, methods=["POST"], deduct_when=_has_failed
        )
        app.view_functions["sign_in.ask"] = cast(Any, limit(app.view_functions["sign_in.ask"]))
    app.extensions["casekin_limiters"] = requests, failures  # They hold themselves only weakly.


def _caller() -> str:
    return actor().name if current_user.is_authenticated else get_remote_address()


def _typed_name() -> str:
    """Hashed, since people type their password there by mistake."""
    return hashlib.sha256(canonical_name(request.form.get("name", "")).encode()).hexdigest()


def _has_failed(response: Response) -> bool:
    return response.status_code == 401
