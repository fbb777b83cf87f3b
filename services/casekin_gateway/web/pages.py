"""The pages. Each is a frame, which its script fills from the API."""

from flask import Blueprint, redirect, render_template, request
from flask.typing import ResponseReturnValue

from casekin.anatomy.sites import SITES, lineage
from casekin.api.system import WantedStudy
from casekin.archive.studies import views
from casekin.roles import Role
from casekin_gateway.auth.access import allow
from casekin_gateway.context import backends

pages = Blueprint("pages", __name__)
pages.add_app_template_global(SITES.values, "sites")
pages.add_app_template_filter(vars, "vars")
pages.add_app_template_global(lineage, "lineage")
# The address, and its template and script.
PAGES = {
    "/": "worklist",
    "/studies/<int:study>": "study",
    "/studies/<int:study>/compare/<int:match>": "compare",
    "/studies/<int:study>/since/<int:earlier>": "change",
    "/patients/<int:patient>": "patient",
    "/lists": "lists",
    "/lists/<int:number>": "list",
    "/sketch": "sketch",
    "/shapes": "collections",
    "/shapes/<name>": "collection",
    "/shapes/<name>/search": "outlines",
    "/shapes/<name>/fit": "fitting",
    "/profiles": "profiles",
    "/system": "system",
    "/admin": "admin",
    "/admin/fields": "fields",
}
LEAST_ROLES = {"admin": Role.ADMIN, "lists": Role.REVIEWER}  # By the address's first part.


def _add(address: str, page: str) -> None:
    @pages.get(address, endpoint=page)
    @allow(LEAST_ROLES.get(address.split("/")[1], Role.READER))
    def view(**known: object) -> str:
        return render_template(f"{page}.html", page=page, known=known)


for _address, _page in PAGES.items():
    _add(_address, _page)


@pages.get("/open")
@allow(Role.REVIEWER)
def open_study() -> ResponseReturnValue:
    """For a button in the PACS: /open?accession=… or /open?study_uid=…"""
    wanted = WantedStudy(**{key: request.args.get(key) or None for key in WantedStudy.model_fields})
    uids = [wanted.study_uid] if wanted.study_uid else None
    found = views.list_studies(backends.archive, accession=wanted.accession, study_uids=uids)
    if len(found) == 1:
        return redirect(f"/studies/{found[0].id}")
    return render_template("absent.html", page="absent", known=wanted.model_dump(), found=found)
