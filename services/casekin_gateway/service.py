"""Assemble and run the gateway."""

import threading
from collections.abc import Callable
from typing import Any

from flask import Flask, Request, Response, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import ImmutableMultiDict
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.routing import IntegerConverter, Map

from casekin.archive.db.database import Archive
from casekin.archive.studies.views import LARGEST_ID
from casekin.errors import InputError
from casekin.keys import secret_for
from casekin.roles import Role
from casekin.serving import explained, json_error, serve_http
from casekin.settings import Settings, is_loopback
from casekin.tabular.blocks import warm_up
from casekin_gateway.api.routing import api
from casekin_gateway.auth import access
from casekin_gateway.auth.callers import logins
from casekin_gateway.auth.limits import limit_rates
from casekin_gateway.auth.sign_in import sign_in
from casekin_gateway.auth.sso import register_provider, sso
from casekin_gateway.context import Backends
from casekin_gateway.health import health
from casekin_gateway.index_client import IndexClient
from casekin_gateway.web.pages import pages

MAX_JSON_BYTES = 2 * 2**20  # Uploads have a limit of their own.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class IdConverter(IntegerConverter):
    def __init__(self, url_map: Map):
        super().__init__(url_map, min=1, max=LARGEST_ID)


class _Request(Request):
    @property
    def form(self) -> Any:
        """The API reads its uploads as they come, so the CSRF check must not look in them."""
        return ImmutableMultiDict() if self.path.startswith("/api/") else super().form


KEPT_ALIVE_SECONDS = 130  # Longer than a proxy keeps one, or it sends on a connection just closed.


def create_app(archive: Archive, index: IndexClient) -> Flask:
    app, settings = (
        Flask(__name__, "/static", "web/static", template_folder="web/templates"),
        archive.settings,
    )
    is_secure = settings.browser_url.startswith("https:") or settings.behind_proxy
    app.config.update(
        SECRET_KEY=secret_for(settings, "sessions"),
        SESSION_COOKIE_NAME="casekin",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=is_secure,
        MAX_CONTENT_LENGTH=MAX_JSON_BYTES,
        WTF_CSRF_CHECK_DEFAULT=False,
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.request_class = _Request
    app.extensions["casekin"] = Backends(archive, index)
    app.url_map.converters["int"] = IdConverter
    app.jinja_env.globals.update(settings=settings, Role=Role)
    for blueprint in (api, health, sign_in, sso, pages):
        app.register_blueprint(blueprint)
    logins.init_app(app)
    limit_rates(app, settings)
    register_provider(app, settings)
    access.csrf.init_app(app)
    app.before_request(access.admit)
    app.after_request(_secure)
    app.after_request(access.record)
    app.register_error_handler(Exception, _fail)
    if settings.behind_proxy:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_host=1)  # type: ignore[method-assign]
    return app


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    def create() -> Flask:
        threading.Thread(target=warm_up, daemon=True).start()
        return create_app(Archive(settings, create=True), IndexClient(settings))

    tls: dict[str, Any] = {}
    if settings.tls_certificate:
        key = settings.tls_key or settings.tls_certificate
        tls = {"certfile": str(settings.tls_certificate), "keyfile": str(key)}
    elif not (is_loopback(settings.http_host) or settings.behind_proxy):
        raise InputError(
            "Beyond this machine, passwords and images need HTTPS. Set CASEKIN_TLS_CERTIFICATE and "
            "CASEKIN_TLS_KEY, or CASEKIN_BEHIND_PROXY=true if a proxy provides it."
        )
    serve_http(
        create, settings.http_host, settings.http_port, ready, keepalive=KEPT_ALIVE_SECONDS, **tls
    )


def _secure(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _fail(error: Exception) -> ResponseReturnValue:
    message, status = explained(error)
    if message == RequestEntityTooLarge.description:
        message = f"The request is over the limit of {(request.max_content_length or 0) >> 20} MB."
    if access.is_api() or request.blueprint == "health":
        return json_error(message, status)
    return render_template("error.html", message=message, is_bare=status >= 500), status
