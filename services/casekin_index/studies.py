"""Answer a search for studies."""

import numpy as np

from casekin.contracts import Hit, Hits, SearchRequest
from casekin.errors import InputError, UnavailableError
from casekin.graphs.encoding import encode
from casekin.graphs.explanation import explain
from casekin.graphs.sketch import sketch_case
from casekin.graphs.spaces import Query
from casekin.graphs.weights import DEFAULT_WEIGHTS
from casekin.imaging.tracer import tracer_name
from casekin_index.live import LiveIndex
from casekin_index.segment import ANY_TRACER
from casekin_index.snapshot import NO_PATIENT

SKETCH_TRACER = "FDG"


def search(index: LiveIndex, request: SearchRequest, seen_change: int) -> Hits:
    snapshot = index.at_least(seen_change)
    if request.method not in snapshot.main.spaces:
        raise UnavailableError("The prototypes are not fitted yet. Try again in a moment.")
    if request.sketch is not None:
        # A sketch says nothing of the organs.
        query = Query([encode(sketch_case(request.sketch))], DEFAULT_WEIGHTS.without_anatomy())
        analysis, patient, tracer = None, NO_PATIENT, SKETCH_TRACER
    elif entry := snapshot.entry(request.study or 0):
        query = Query([entry.graph.copy()])
        analysis, patient, tracer = entry["analysis"], entry["patient"], entry["tracer"]
    else:
        raise InputError(f"Study {request.study} is not searchable.")
    if asked := request.filters.tracer:
        tracer = ANY_TRACER if asked.lower() == ANY_TRACER else tracer_name(asked) or asked

    filters = request.filters.model_copy(update={"tracer": tracer})
    radius = np.inf if request.radius is None else request.radius
    found = snapshot.search(request.method, query, request.k, radius, filters, patient)
    index.note(request.method, query)
    hits = [
        Hit(
            id=match["study_id"],
            analysis=match["analysis"],
            distance=distance,
            explanation=explain(query.examples[0], match.graph, query.weights),
        )
        for distance, match in found
    ]
    version = None if request.method == "edit" else snapshot.prototypes_version
    return Hits(query_analysis=analysis, tracer=tracer, prototypes_version=version, hits=hits)
