"""Reach Casekin: at CASEKIN_URL, through this machine's gateway, or with no service running."""

import hashlib
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from casekin.client import Client
from casekin.client.connection import http
from casekin.errors import ForbiddenError, InputError, UnavailableError
from casekin.keys import SECRET_KEY, secret_for
from casekin.settings import Settings
from casekin_cli.local import current_settings

CERTIFICATE = re.compile("-+BEGIN CERTIFICATE.+?END CERTIFICATE-+", re.DOTALL)


def client_for(*, create: bool, needs_services: bool) -> Client:
    if (settings := Settings()).url:
        if not settings.token:
            raise InputError(
                "CASEKIN_URL needs CASEKIN_TOKEN. Make one with: casekin tokens create"
            )
        return Client(settings.url, settings.token.get_secret_value())
    settings = current_settings()
    with suppress(UnavailableError, ForbiddenError):  # The port may be another archive's.
        if (settings.data_dir / SECRET_KEY).exists():
            (client := local_client(settings)).me()
            return client
    if needs_services:
        raise UnavailableError(
            f"Casekin is not answering at {settings.gateway_url}. Start it with: casekin up"
        )
    from casekin_cli.embedded import embedded_gateway

    transport = embedded_gateway(settings, create=create)
    return Client("", secret_for(settings, "operator"), transport=transport)


def local_client(settings: Settings) -> Client:
    """As the operator. The certificate is made out to the public name, so it is pinned instead."""
    trust: dict[str, Any] = {}
    if settings.tls_certificate:
        if not (first := CERTIFICATE.search(Path(settings.tls_certificate).read_text())):
            raise InputError("CASEKIN_TLS_CERTIFICATE holds no PEM certificate.")
        digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(first[0])).hexdigest()
        trust = {"cert_reqs": "CERT_NONE", "assert_fingerprint": digest}
    url = settings.gateway_url
    return Client(url, secret_for(settings, "operator"), transport=http(url, **trust))
