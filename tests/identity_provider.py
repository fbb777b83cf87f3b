"""A small OpenID Connect provider on loopback, which signs in whoever it is told to."""

import base64
import hashlib
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from flask import Flask, redirect, request
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey
from werkzeug.serving import make_server


@contextmanager
def identity_provider(port, tls=None):
    """Yields the next person's claims, to be changed in place."""
    app, issuer, claims, asked = (
        Flask(__name__),
        f"http{'s' * bool(tls)}://127.0.0.1:{port}",
        {},
        {},
    )
    key = RSAKey.generate_key(2048, auto_kid=True)
    endpoints = {
        "authorization_endpoint": "authorize",
        "token_endpoint": "token",
        "jwks_uri": "keys",
        "userinfo_endpoint": "userinfo",
    }
    discovery = {"issuer": issuer} | {name: f"{issuer}/{path}" for name, path in endpoints.items()}
    app.add_url_rule("/.well-known/openid-configuration", "discovery", lambda: discovery)
    app.add_url_rule("/keys", "keys", lambda: KeySet([key]).as_dict(private=False))
    app.add_url_rule(
        "/userinfo", "userinfo", lambda: claims.get("userinfo", {"sub": claims["sub"]})
    )

    @app.get("/authorize")
    def authorize():
        asked.update(request.args)
        return redirect(
            f"{asked['redirect_uri']}?{urlencode({'code': 'code', 'state': asked['state']})}"
        )

    @app.post("/token")
    def token():
        proof = base64.urlsafe_b64encode(
            hashlib.sha256(request.form["code_verifier"].encode()).digest()
        )
        assert (proof.decode().rstrip("="), request.authorization.password) == (
            asked["code_challenge"],
            "secret",
        )
        now = int(time.time())
        standard = {
            "iss": issuer,
            "aud": asked["client_id"],
            "nonce": asked["nonce"],
            "iat": now,
            "exp": now + 60,
        }
        told = {
            name: value
            for name, value in claims.items()
            if name != "groups" or "groups" in asked["scope"]
        }
        signed, access = (
            jwt.encode({"alg": "RS256", "kid": key.kid}, standard | told | more, key)
            for more in ({}, claims.get("access", {}))
        )
        access = access if "access" in claims else "opaque"
        return {"access_token": access, "token_type": "Bearer", "id_token": signed}

    server = make_server("127.0.0.1", port, app, ssl_context=tls and tuple(map(str, tls)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield claims
    finally:
        server.shutdown()
