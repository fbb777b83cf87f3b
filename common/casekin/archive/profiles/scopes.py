"""What a profile ranks: the studies, or one collection's outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from casekin.archive.db.database import AnyRow, Archive
from casekin.arrays import Floats
from casekin.graphs.weights import DEFAULT_WEIGHTS, as_factors, scaled

if TYPE_CHECKING:  # They load the compiled search, which storing a judgement has no need of.
    from casekin.archive.profiles.cohorts import Labelled
    from casekin.archive.profiles.training_data import TrainingData


class Scope(Protocol):
    @property
    def id(self) -> int:
        """As `profiles.scope` stores it."""

    def query_for(self, item: int | str) -> dict[str, Any]:
        """A search by one of its items, as a judgement stores it."""

    def study_of(self, item: str) -> int | None:
        """The study whose erasure takes a mark on this item with it."""

    def labelled(self, archive: Archive, labels: Sequence[str]) -> Labelled: ...

    def training_data(self, archive: Archive, marks: Sequence[AnyRow]) -> TrainingData: ...

    def stored(self, weights: Floats) -> Any:
        """As a profile's version keeps them."""

    def loaded(self, stored: Any) -> Floats: ...


class StudyScope:
    id = 0

    def query_for(self, item: int | str) -> dict[str, Any]:
        return {"study": item}

    def study_of(self, item: str) -> int:
        return int(item)

    def labelled(self, archive: Archive, labels: Sequence[str]) -> Labelled:
        from casekin.archive.profiles.cohorts import labelled_studies

        return labelled_studies(archive, labels).labelled

    def training_data(self, archive: Archive, marks: Sequence[AnyRow]) -> TrainingData:
        from casekin.archive.profiles.training_data import of_studies

        return of_studies(archive, marks)

    def stored(self, weights: Floats) -> dict[str, float]:
        return as_factors(weights)

    def loaded(self, stored: dict[str, float]) -> Floats:
        return scaled(DEFAULT_WEIGHTS, stored)


@dataclass(frozen=True)
class CollectionScope:
    id: int

    def query_for(self, item: int | str) -> dict[str, Any]:
        return {"outline": item}

    def study_of(self, item: str) -> None:
        return None

    def labelled(self, archive: Archive, labels: Sequence[str]) -> Labelled:
        from casekin.archive.profiles.cohorts import labelled_outlines

        return labelled_outlines(archive, self.id, labels)

    def training_data(self, archive: Archive, marks: Sequence[AnyRow]) -> TrainingData:
        from casekin.archive.profiles.training_data import of_outlines

        return of_outlines(archive, self.id, marks)

    def stored(self, weights: Floats) -> Any:
        return weights.tolist()

    def loaded(self, stored: Any) -> Floats:
        return np.array(stored)


def scope_of(collection: int | None) -> Scope:
    return CollectionScope(collection) if collection else StudyScope()
