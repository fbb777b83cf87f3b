"""Call the gateway of this machine's archive, as its operator."""

import hashlib
import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import urllib3

from casekin.errors import InputError, UnavailableError
from casekin.keys import secret_for
from casekin.settings import Settings

TIMEOUT = urllib3.Timeout(connect=5, read=600)
CERTIFICATE = re.compile("-+BEGIN CERTIFICATE.+?END CERTIFICATE-+", re.DOTALL)


def call_gateway(
    settings: Settings, method: str, path: str, body: object = None, files: Sequence[Path] = ()
) -> Any:
    form = [("files", (file.name, file.read_bytes())) for file in files]
    address = f"{settings.gateway_url}/api/v1{path}"
    headers = {"Authorization": f"Bearer {secret_for(settings, 'operator')}"}
    down = UnavailableError(
        f"Casekin is not answering at {settings.gateway_url}. Start it with: casekin up"
    )
    try:
        with urllib3.PoolManager(retries=False, timeout=TIMEOUT, **_trust(settings)) as pool:
            response = pool.request(method, address, fields=form, json=body, headers=headers)
    except urllib3.exceptions.HTTPError:
        raise down from None
    if response.status < 400:
        return response.json() if response.data else None
    is_ours = response.headers.get("Content-Type") == "application/json"
    raise InputError(response.json()["error"]) if is_ours else down


def _trust(settings: Settings) -> dict[str, Any]:
    """The certificate is made out to the public name, so it is pinned instead."""
    if not settings.tls_certificate:
        return {}
    if not (first := CERTIFICATE.search(Path(settings.tls_certificate).read_text())):
        raise InputError("CASEKIN_TLS_CERTIFICATE holds no PEM certificate.")
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(first[0])).hexdigest()
    return {"cert_reqs": "CERT_NONE", "assert_fingerprint": digest}
