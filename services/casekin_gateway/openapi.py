"""Validation of API requests, and the OpenAPI document that results."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import flask
from flask import current_app, request
from pydantic import BaseModel
from spectree import Response, SecurityScheme, SpecTree
from spectree.models import SecureType, SecuritySchemeData

from casekin.errors import InputError
from casekin_gateway.context import backends

View = Callable[..., Any]
LONGEST_NAME = 255  # In bytes, as file systems count.
BEARER = SecuritySchemeData(type=SecureType.HTTP, scheme="bearer")


class Error(BaseModel):
    error: str


def _refuse(_request: Any, _response: Any, error: Exception | None, *_: Any) -> None:
    """Spectree would log the request's values, and answer in its own format."""
    if error:
        raise error


spec = SpecTree(
    "flask",
    title="Casekin",
    version="1",
    mode="strict",
    page_templates={},  # Its viewers load scripts from other hosts.
    before=_refuse,
    validation_error_model=Error,
    security_schemes=[SecurityScheme(name="token", data=BEARER)],
    security={"token": []},
)


def answers(
    model: type[BaseModel] | None, status: int = 200, *, is_upload: bool = False
) -> Callable[[View], View]:
    """Document a view. Its `json` and `query` arguments are validated by their types."""
    errors = {f"HTTP_{code}": Error for code in (400, 401, 403, 404, 413, 415, 422, 429, 503)}

    def document(view: View) -> View:
        validated = spec.validate(resp=Response(**{f"HTTP_{status}": model, **errors}))(view)
        validated.__dict__["is_upload"] = is_upload
        return validated  # type: ignore[no-any-return]

    return document


def download(content: Iterable[str] | Iterable[bytes], name: str) -> flask.Response:
    kind = "text/csv" if name.endswith(".csv") else "text/plain"
    return flask.Response(
        content, 200, {"Content-Disposition": f"attachment; filename={name}"}, kind
    )


def lift_upload_limit() -> None:
    if getattr(current_app.view_functions.get(request.endpoint or ""), "is_upload", False):
        request.max_content_length = backends.archive.settings.upload_megabytes * 2**20


@contextmanager
def uploaded_files() -> Iterator[list[Path]]:
    """A form's `files`, each in a folder of its own, under a name that is safe as a path."""
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        paths = []
        for number, file in enumerate(request.files.getlist("files")):
            name = re.sub(r".*[/\\\0]", "", file.filename or "", flags=re.DOTALL)
            short = name.encode(errors="replace")[-LONGEST_NAME:].decode(errors="ignore")
            paths.append(Path(scratch, str(number), short.lstrip(".") or "file"))
            paths[-1].parent.mkdir()
            file.save(paths[-1])
        if not paths:
            raise InputError('Send a multipart form with one or more "files".')
        yield paths
