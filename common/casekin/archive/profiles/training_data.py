"""Turn a profile's stored judgements into the searches that a learner takes."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from casekin.api.outlines import OutlineQuery
from casekin.api.search import StudyQuery
from casekin.archive.collections.collections import load_collection
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.profiles.judgements import judged_graphs
from casekin.arrays import Floats
from casekin.errors import CasekinError
from casekin.feedback.learning import Judged
from casekin.feedback.outlines import PartLearner, WholeLearner
from casekin.feedback.profiles import Learner
from casekin.feedback.studies import StudyLearner
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.graphs.sketch import sketch_case
from casekin.outlines.queries import embedded_query

TrainingData = dict[
    str, tuple[Learner, list[Judged]]
]  # For whole queries and, of outlines, for parts.


@dataclass(frozen=True)
class Marks:
    """One reviewer's, on the results of one query."""

    query: str
    reviewer: str
    by_item: dict[str, bool]

    def on(self, query: Any, items: Any, part: Floats | None = None) -> Judged:
        """The key changes with what was judged too, as when a study is analysed again."""
        judged = items.patterns if isinstance(items, Graphs) else items
        content = json.dumps(vars(self)).encode() + query.tobytes() + judged.tobytes()
        key = hashlib.sha256(content).hexdigest()[:16]
        return Judged(query, items, np.array([*self.by_item.values()]), self.reviewer, key, part)


def of_studies(archive: Archive, judgements: Sequence[AnyRow]) -> TrainingData:
    graphs, searches = judged_graphs(archive, judgements[0].profile) if judgements else {}, []
    for marks in _by_search(judgements, graphs):
        with suppress(CasekinError, ValidationError, KeyError):  # Its query is gone or unreadable.
            query = StudyQuery.model_validate_json(marks.query)
            sketch = query.sketch
            graph = graphs[str(query.study)] if sketch is None else encode(sketch_case(sketch))
            searches.append(marks.on(graph, Graphs.of([graphs[item] for item in marks.by_item])))
    return {"whole": (StudyLearner(), searches)}


def of_outlines(archive: Archive, collection: int, judgements: Sequence[AnyRow]) -> TrainingData:
    loaded = load_collection(archive, collection)
    catalogue, space = loaded.catalogue, loaded.space
    searches = []
    for marks in _by_search(judgements, set(catalogue.names)):
        # A fitted outline's query also names its study, which matters only to erasure.
        asked = OutlineQuery.model_validate_json(marks.query, extra="ignore")
        with suppress(CasekinError):  # Its query or its named part is gone.
            query = embedded_query(catalogue, space, loaded.collection.parts, **dict(asked))
            shapes = space.shapes[[catalogue.row_of(item) for item in marks.by_item]]
            searches.append(marks.on(query.shape, shapes, query.weights))
    return {
        "whole": (WholeLearner(space), [s for s in searches if s.part is None]),
        "part": (
            PartLearner(np.ones(len(space.mean))),
            [s for s in searches if s.part is not None],
        ),
    }


def _by_search(judgements: Sequence[AnyRow], existing: Container[str]) -> Iterator[Marks]:
    marks: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
    for judgement in judgements:
        if judgement.item in existing:
            marks[judgement.query, judgement.reviewer][judgement.item] = judgement.is_relevant
    for (query, reviewer), own in sorted(marks.items()):
        yield Marks(query, reviewer, dict(sorted(own.items())))
