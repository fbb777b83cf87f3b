"""The API for labels, clinical fields and reports."""

from casekin.api.records import Dating, RecordField, RecordsImported, SharedFields
from casekin.archive.records import fields, importing
from casekin.errors import InputError
from casekin.roles import Role
from casekin.tabular.files import recode
from casekin_gateway.api.multipart import FORM, uploaded_files
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import audited
from casekin_gateway.context import backends


@route("POST /records", Role.ADMIN, "changed", upload=FORM)
def import_records(query: Dating) -> RecordsImported:
    """Attach the CSV or XLSX in a form's `files` to studies, wholly or not at all."""
    with uploaded_files() as paths:
        if len(paths) > 1:
            raise InputError("Import one file at a time.")
        recode(paths, query.encoding)
        options = query.model_dump(exclude={"encoding"})
        return importing.import_records(backends.archive, paths[0], **options)


@route("GET /records/fields", Role.ADMIN)
def list_fields() -> list[RecordField]:
    """Every record field, and whether readers see it."""
    return fields.list_fields(backends.archive)


@route("PUT /records/shared", Role.ADMIN, "changed")
def share_fields(json: SharedFields) -> None:
    """Say which record fields readers may see and filter by."""
    fields.share_fields(backends.archive, json.fields)
    audited("records", detail=", ".join(json.fields))
