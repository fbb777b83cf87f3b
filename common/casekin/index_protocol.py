"""What the gateway asks the index, and its answers. It is private to the two."""

from casekin.api.base import Contract
from casekin.api.search import Explanation, Filters, Likeness


class Revisions(Contract):
    """What the gateway has seen committed, so that every replica of the index answers alike."""

    epoch: str
    weights: int = 0  # A profile version's id. Zero is the default.
    change: int = 0
    records: int = 0
    collection: int = 0
    revision: int = 0
    parts: dict[str, str] = {}


class Question[Asked](Contract):
    revisions: Revisions
    asked: Asked


class Hit(Contract):
    id: int
    analysis: int
    distance: float
    likeness: Likeness
    overlap: float
    closer_than: float
    explanation: Explanation


class Population(Contract):
    patients: list[int]
    days: list[float | None]


class Hits(Contract):
    query_analysis: int | None
    filters: Filters  # With the tracer and the kind of scan that were searched.
    prototypes_version: int | None
    hits: list[Hit]
