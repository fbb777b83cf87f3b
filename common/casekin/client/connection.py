"""Requests to a gateway, and its answers as the API's models."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import urllib3
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from casekin.errors import ForbiddenError, InputError, NotFoundError, UnavailableError

TIMEOUT = urllib3.Timeout(connect=5, read=3600)  # A large import is answered when it has ended.
PIECE_BYTES = 2**20
ERROR_OF_STATUS = {
    401: ForbiddenError,
    403: ForbiddenError,
    404: NotFoundError,
    429: UnavailableError,
}


class Reply(NamedTuple):
    status: int
    media_type: str
    pieces: Iterable[bytes]


# Takes a method, an address, headers and a body.
Transport = Callable[[str, str, dict[str, str], Iterable[bytes]], Reply]


def http(url: str, **pool_options: Any) -> Transport:
    """It follows no redirect, so the token goes to no other host."""
    pool = urllib3.PoolManager(retries=False, timeout=TIMEOUT, **pool_options)

    def send(method: str, address: str, headers: dict[str, str], body: Iterable[bytes]) -> Reply:
        with _explained(url):
            answer = pool.urlopen(
                method, url.rstrip("/") + address, body=body, headers=headers, preload_content=False
            )
        return Reply(answer.status, answer.headers.get("Content-Type", ""), read(answer))

    def read(answer: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        with _explained(url):
            yield from answer.stream(PIECE_BYTES)

    return send


class ApiConnection:
    def __init__(self, transport: Transport, token: str):
        self._transport, self._token = transport, token.strip()

    def call[Answer](self, answer: type[Answer], address: str, /, **request: Any) -> Answer:
        content = b"".join(self.stream(address, **request))
        parsed: Answer = _adapter(answer).validate_json(content)  # type: ignore[arg-type]
        return parsed

    def tell(self, address: str, /, **request: Any) -> None:
        b"".join(self.stream(address, **request))

    def stream(
        self,
        address: str,
        *,
        json: object = None,
        query: Mapping[str, Any] | None = None,
        files: Sequence[Path] = (),
        content: Path | None = None,
    ) -> Iterable[bytes]:
        """The address is such as "GET /studies". Files are sent as they are read."""
        method, path = address.split()
        given = {name: value for name, value in (query or {}).items() if value is not None}
        kind, parts = _form(files) if files else _body(json, content)
        size = sum(len(one) if isinstance(one, bytes) else one.stat().st_size for one in parts)
        headers = {"Content-Type": kind, "Content-Length": str(size)}
        headers["Authorization"] = f"Bearer {self._token}"
        target = f"/api/v1{path}?{urlencode(given)}".removesuffix("?")
        reply = self._transport(method, target, headers, _read(parts))
        if reply.status < 300:
            return reply.pieces
        if reply.media_type != "application/json":
            raise UnavailableError(f"The answer, with status {reply.status}, is not Casekin's.")
        usual = InputError if reply.status < 500 else UnavailableError
        raise ERROR_OF_STATUS.get(reply.status, usual)(
            from_json(b"".join(reply.pieces)).get("error")
        )


def segment(name: str) -> str:
    """A user's text as one part of a path."""
    return quote(name, safe="").replace(".", "%2E")


def _body(json: object, content: Path | None) -> tuple[str, list[bytes | Path]]:
    if content:
        return "application/octet-stream", [content]
    return "application/json", [] if json is None else [to_json(json)]


def _form(files: Sequence[Path]) -> tuple[str, list[bytes | Path]]:
    boundary, parts = secrets.token_hex(16), list[bytes | Path]()
    for file in files:
        name = re.sub(r'["\\\r\n]', "_", file.name)
        start = f'--{boundary}\r\nContent-Disposition: form-data; name="files"; filename="{name}"'
        parts += [f"{start}\r\n\r\n".encode(errors="replace"), file, b"\r\n"]
    return f"multipart/form-data; boundary={boundary}", [*parts, f"--{boundary}--\r\n".encode()]


def _read(parts: list[bytes | Path]) -> Iterator[bytes]:
    for part in parts:
        if isinstance(part, bytes):
            yield part
        else:
            with part.open("rb") as file:
                yield from iter(partial(file.read, PIECE_BYTES), b"")


_adapter = cache(TypeAdapter)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.SSLError as error:
        raise UnavailableError(
            f"{url} has no certificate that is trusted here. Name its authority in SSL_CERT_FILE."
        ) from error
    except urllib3.exceptions.HTTPError as error:
        raise UnavailableError(f"Casekin is not answering at {url}.") from error
