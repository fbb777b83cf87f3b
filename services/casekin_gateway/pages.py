"""The pages."""

from flask import Blueprint, render_template

from casekin.archive import views
from casekin.contracts import SearchRequest
from casekin_gateway import searching
from casekin_gateway.context import backends

pages = Blueprint("pages", __name__)


@pages.get("/")
def worklist() -> str:
    return render_template("worklist.html", studies=views.list_studies(backends.archive, limit=100))


@pages.get("/studies/<id:study>")
def study(study: int) -> str:
    found = views.study_detail(backends.archive, study)
    result = searching.search(SearchRequest(study=study)) if found.searchable else None
    return render_template("study.html", study=found, result=result)
