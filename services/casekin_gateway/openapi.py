"""Validation of API requests, and the OpenAPI document that results."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from spectree import Response, SecurityScheme, SpecTree

View = Callable[..., Any]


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
    path="api/v1",
    mode="strict",
    page_templates={},  # Its viewers load scripts from other hosts.
    before=_refuse,
    validation_error_model=Error,
    security_schemes=[SecurityScheme(name="token", data={"type": "http", "scheme": "bearer"})],  # type: ignore[arg-type]
    security={"token": []},
)


def answers(model: type[BaseModel] | None, status: int = 200) -> Callable[[View], View]:
    """Document a view. Its `json`, `query` and `form` arguments are validated by their types."""
    errors = {f"HTTP_{code}": Error for code in (401, 403, 404, 422, 429, 503)}
    response = Response(**{f"HTTP_{status}": model, **errors})
    return spec.validate(resp=response)
