"""The API for labels, clinical fields and reports."""

from typing import Literal

from flask import Blueprint
from pydantic import Field, RootModel

from casekin.archive import fields, records
from casekin.contracts import Contract, Text
from casekin.errors import InputError
from casekin.roles import Role
from casekin_gateway.access import allow, audited
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, uploaded_files

api = Blueprint("records", __name__, url_prefix="/api/v1")


class Dating(Contract):
    date_column: Text | None = None
    order: Literal["day-first", "month-first"] | None = None
    within_days: int = Field(records.WITHIN_DAYS, ge=0, le=36_500)


class RecordsResult(RootModel[records.Outcome]):
    pass


class SharedFields(Contract):
    fields: list[Text] = Field(max_length=200)


@api.post("/records")
@allow(Role.ADMIN, "changed")
@answers(RecordsResult, is_upload=True)
def import_records(query: Dating) -> RecordsResult:
    """Attach the CSV or XLSX in a form's `files` to studies, wholly or not at all."""
    with uploaded_files() as paths:
        if len(paths) > 1:
            raise InputError("Import one file at a time.")
        return RecordsResult(records.import_records(backends.archive, paths[0], **dict(query)))


@api.put("/records/shared")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def share_fields(json: SharedFields) -> tuple[str, int]:
    """Say which record fields readers may see and filter by."""
    fields.share_fields(backends.archive, json.fields)
    audited("records", detail=", ".join(json.fields))
    return "", 204
