"""Declare a route of the API once: its access rule, its validation and its documentation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from typing import Any, get_type_hints

from flask import Blueprint, Response, request
from pydantic import TypeAdapter
from pydantic_core import from_json

from casekin.api.access import Action
from casekin.errors import InputError
from casekin.roles import Role
from casekin_gateway.auth.access import allow
from casekin_gateway.context import backends

api = Blueprint("api", __name__, url_prefix="/api/v1")


@dataclass(frozen=True)
class Route:
    """`query` and `json` are a view's arguments of those names, and `answer` is what it returns."""

    view: Callable[..., Any]
    method: str
    rule: str
    status: int
    upload: str | None  # The media type of a body that is not JSON.

    @cached_property
    def types(self) -> dict[str, TypeAdapter[Any]]:
        hints = get_type_hints(self.view, include_extras=True)
        given: dict[str, Any] = {name: hints[name] for name in ("query", "json") if name in hints}
        given |= {} if hints["return"] in (Response, type(None)) else {"answer": hints["return"]}
        return {name: TypeAdapter(kind) for name, kind in given.items()}

    def respond(self, **arguments: Any) -> Response:
        if self.upload:
            request.max_content_length = backends.archive.settings.upload_megabytes * 2**20
        if "query" in self.types:
            arguments["query"] = self.types["query"].validate_python(request.args.to_dict())
        if "json" in self.types:
            arguments["json"] = self.types["json"].validate_python(json_body())
        answer = self.view(**arguments)
        if "answer" not in self.types:
            return answer or Response(status=204)
        return Response(
            self.types["answer"].dump_json(answer), self.status, mimetype="application/json"
        )


def json_body() -> Any:
    """One that cannot be read is refused: taken as empty, it would drop a request's filters."""
    try:
        return from_json(request.get_data() or b"{}")
    except ValueError as error:
        raise InputError(f"The request's body is not JSON: {error}.") from None


ROUTES: list[Route] = []


def route[View: Callable[..., Any]](
    address: str,
    role: Role,
    action: Action | None = None,
    *,
    status: int = 200,
    upload: str | None = None,
) -> Callable[[View], View]:
    """Take an address such as "GET /studies", the least role, and the audit log's word for it."""

    def declare(view: View) -> View:
        method, rule = address.split()
        ROUTES.append(declared := Route(view, method, rule, status, upload))
        api.add_url_rule(
            rule,
            view.__name__,
            allow(role, action)(wraps(view)(partial(declared.respond))),
            methods=[method],
        )
        return view

    return declare


def download(content: Iterable[str] | Iterable[bytes], name: str) -> Response:
    kind = "text/csv" if name.endswith(".csv") else "text/plain"
    return Response(content, 200, {"Content-Disposition": f"attachment; filename={name}"}, kind)
