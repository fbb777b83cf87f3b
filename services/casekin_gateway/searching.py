"""A search, as the API and the pages share it."""

from pydantic import BaseModel

from casekin.archive.views import Study, findings_of, list_studies, no_study
from casekin.contracts import Hits, Method, SearchRequest
from casekin.errors import InputError
from casekin.graphs.case import Lesion
from casekin.graphs.explanation import Explanation
from casekin.graphs.sketch import sketch_case
from casekin_gateway.context import backends


class Match(Study):
    distance: float
    explanation: Explanation
    lesions: list[Lesion]


class SearchResult(BaseModel):
    """An explanation numbers lesions by their place in `query_lesions` and a match's `lesions`."""

    method: Method
    tracer: str
    prototypes_version: int | None
    query_lesions: list[Lesion]
    matches: list[Match]


def search(request: SearchRequest) -> SearchResult:
    archive = backends.archive
    sketched = None if request.sketch is None else sketch_case(request.sketch).lesions
    try:
        found = backends.index.ask("/search", request, Hits)
    except InputError as error:
        raise _why_not_searchable(request.study) if request.study else error from None
    studies = {study.id: study for study in list_studies(archive, ids=[h.id for h in found.hits])}
    findings = findings_of(archive, [found.query_analysis or 0, *(h.analysis for h in found.hits)])
    matches = [
        Match(
            **dict(studies[hit.id]),
            distance=hit.distance,
            explanation=hit.explanation,
            lesions=findings[hit.analysis]["lesions"],
        )
        for hit in found.hits
        if hit.id in studies and hit.analysis in findings
    ]
    return SearchResult(
        method=request.method,
        tracer=found.tracer,
        prototypes_version=found.prototypes_version,
        query_lesions=findings[found.query_analysis]["lesions"]
        if found.query_analysis
        else sketched or [],
        matches=matches,
    )


def _why_not_searchable(study_id: int) -> Exception:
    if not (found := list_studies(backends.archive, ids=[study_id])):
        return no_study(study_id)
    status, reason = found[0].status, found[0].reason or ""
    return InputError(
        f"Study {study_id} is not searchable: its status is {status}. {reason}".strip()
    )
