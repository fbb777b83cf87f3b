"""Validation of API requests, and the OpenAPI document that results."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import flask
from flask import after_this_request, current_app, request
from pydantic import BaseModel
from spectree import Response, SecurityScheme, SpecTree
from spectree.models import SecureType, SecuritySchemeData
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import RequestEntityTooLarge

from casekin.errors import InputError
from casekin_gateway.context import backends

View = Callable[..., Any]
LONGEST_NAME = 255  # In bytes, as file systems count.
MAX_FILES = 1000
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
        @wraps(view)
        def deferring(**arguments: Any) -> Any:
            """Spectree would read a streamed answer whole."""
            answer = view(**arguments)
            if isinstance(answer, flask.Response) and answer.is_streamed:
                after_this_request(lambda _: answer)
                return ""
            return answer

        validated = spec.validate(resp=Response(**{f"HTTP_{status}": model, **errors}))(deferring)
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


def _form_files() -> list[FileStorage]:
    request.max_form_parts = MAX_FILES
    try:
        return request.files.getlist("files")
    except RequestEntityTooLarge:
        raise RequestEntityTooLarge(
            f"An upload is limited to {MAX_FILES:,} files and "
            f"{backends.archive.settings.upload_megabytes:,} MB. Send a zip, or fewer at a time."
        ) from None


@contextmanager
def uploaded_files() -> Iterator[list[Path]]:
    """A form's `files`, each in a folder of its own, under a name that is safe as a path."""
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        paths = []
        for number, file in enumerate(_form_files()):
            name = re.sub(r".*[/\\\0]", "", file.filename or "", flags=re.DOTALL)
            short = name.encode(errors="replace")[-LONGEST_NAME:].decode(errors="ignore")
            paths.append(Path(scratch, str(number), short.lstrip(".") or "file"))
            paths[-1].parent.mkdir()
            file.save(paths[-1])
        if not paths:
            raise InputError('Send a multipart form with one or more "files".')
        yield paths
