"""The OpenAPI document, made from the routes' own declarations."""

import json
import re
from collections import defaultdict
from functools import cache
from typing import Any

from flask import Response
from pydantic import TypeAdapter

from casekin.roles import Role
from casekin_gateway.api.multipart import FORM
from casekin_gateway.api.routing import ROUTES, Route, route

BINARY = {"type": "string", "format": "binary"}
FILES = {
    "type": "object",
    "required": ["files"],
    "properties": {"files": {"type": "array", "items": BINARY}},
}
ERROR = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}
REFERENCE = "#/components/schemas/"


@route("GET /openapi.json", Role.READER)
def describe_api() -> Response:
    """This document."""
    return Response(_document(), mimetype="application/json")


@cache
def _document() -> str:
    schemas, shared = TypeAdapter.json_schemas(
        [
            ((one, part), "serialization" if part == "answer" else "validation", kind)
            for one in ROUTES
            for part, kind in one.types.items()
        ],
        ref_template=REFERENCE + "{model}",
    )
    models, paths = shared["$defs"], defaultdict[str, dict[str, Any]](dict)
    for one in ROUTES:
        own = {part: schema for ((owner, part), _), schema in schemas.items() if owner is one}
        path = "/api/v1" + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", one.rule)
        paths[path][one.method.lower()] = _operation(one, own, models)
    security = {"token": {"type": "http", "scheme": "bearer"}}
    return json.dumps(
        {
            "openapi": "3.1.0",
            "info": {"title": "Casekin", "version": "1"},
            "security": [{"token": []}],
            "paths": paths,
            "components": {"schemas": models | {"Error": ERROR}, "securitySchemes": security},
        }
    )


def _operation(one: Route, schemas: dict[str, Any], models: dict[str, Any]) -> dict[str, Any]:
    query = models[schemas["query"]["$ref"].removeprefix(REFERENCE)] if "query" in schemas else {}
    parameters = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": "integer" if kind else "string"},
        }
        for kind, name in re.findall(r"<(int:)?(\w+)>", one.rule)
    ] + [
        {
            "name": name,
            "in": "query",
            "required": name in query.get("required", ()),
            "schema": schema,
        }
        for name, schema in query.get("properties", {}).items()
    ]
    is_empty = one.view.__annotations__["return"] is None
    answer = _content("application/json", schemas["answer"]) if "answer" in schemas else {}
    operation = {
        "operationId": one.view.__name__,
        "summary": " ".join((one.view.__doc__ or "").split()),
        "tags": [one.view.__module__.rpartition(".")[2]],
        "parameters": parameters,
        "responses": {
            204 if is_empty else one.status: {"description": "Done.", **answer},
            "default": {
                "description": "Refused.",
                **_content("application/json", {"$ref": REFERENCE + "Error"}),
            },
        },
    }
    if body := schemas.get("json") or (one.upload and (FILES if one.upload == FORM else BINARY)):
        operation["requestBody"] = {
            "required": True,
            **_content(one.upload or "application/json", body),
        }
    return operation


def _content(kind: str, schema: object) -> dict[str, Any]:
    return {"content": {kind: {"schema": schema}}}
