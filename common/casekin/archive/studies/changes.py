"""The numbered changes that the index follows, and the searchable cases that they add up to."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, Select, select, update

from casekin.api.findings import case_of
from casekin.archive.db.database import AnyRow, Archive, put
from casekin.archive.db.tables import analyses, changes, embeddings, state, studies
from casekin.arrays import Array
from casekin.graphs.encoding import encode, sites_beyond_graph
from casekin.graphs.layout import Graphs

ROWS_AT_ONCE = 20_000
# A missing number becomes NaN.
COLUMN_TYPES: dict[str, Any] = {
    "study_id": np.int64,
    "analysis": np.int64,
    "patient": np.int64,
    "day": np.float32,
    "sex": "U1",
    "age_years": np.float64,
    "tracer": np.dtypes.StringDType(),
    "suv_max": np.float64,
    "more_sites": object,
}
_STATE = select(state)
_ANALYSED = select(studies, *analyses.c["tracer", "findings"]).join_from(
    studies, analyses, analyses.c.id == studies.c.analysis
)


@dataclass(frozen=True)
class Cases:
    """Searchable studies in columns, ordered by id."""

    columns: dict[str, Array]
    graphs: Graphs
    vectors: list[bytes | None]  # Each study's stored embeddings.

    @classmethod
    def of(cls, batches: Iterable[Sequence[AnyRow]]) -> Cases:
        columns: dict[str, list[Array]] = {
            n: [np.empty(0, kind)] for n, kind in COLUMN_TYPES.items()
        }
        vectors: list[bytes | None] = []

        def stored_graphs() -> Iterator[bytes]:
            for batch in filter(None, batches):
                *parts, graphs, embedded = zip(*batch, strict=True)
                for (name, kind), part in zip(COLUMN_TYPES.items(), parts, strict=True):
                    columns[name].append(np.array(part, kind))
                vectors.extend(embedded)
                yield from graphs

        graphs = Graphs.read(stored_graphs())
        return cls({name: np.concatenate(own) for name, own in columns.items()}, graphs, vectors)


def archive_state(archive: Archive) -> AnyRow:
    with archive.reading() as db:
        return db.execute(_STATE).one()


def record_change(db: Connection, study: int, searchable: dict[str, Any]) -> None:
    """With nothing searchable, the study leaves the index."""
    change = db.scalar(update(state).values(change=state.c.change + 1).returning(state.c.change))
    blank = dict.fromkeys(changes.c.keys())
    put(db, changes, [blank | searchable | {"study_id": study, "change": change}])


def publish(db: Connection, study: int) -> None:
    """Offer a study's analysis to the index, as it and its patient stand now."""
    row = db.execute(_ANALYSED.where(studies.c.id == study)).first()
    case = case_of(row.findings) if row and row.findings and not row.lacks_issuer else None
    if row is None or case is None or case.assessment == "none":
        record_change(db, study, {})
        return
    searchable = {
        "analysis": row.analysis,
        "patient": row.patient,
        "day": row.study_date and row.study_date.toordinal(),
        "sex": row.sex.upper(),
        "age_years": row.age_years,
        "tracer": row.tracer,
        "suv_max": max((lesion.suv_max for lesion in case.lesions), default=None),
        "more_sites": sites_beyond_graph(case),
        "graph": encode(case).tobytes(),
    }
    record_change(db, study, searchable)


def all_cases(archive: Archive, prototypes_version: int | None = None) -> Cases:
    everything = (
        _rows(prototypes_version).where(changes.c.graph.is_not(None)).order_by(changes.c.study_id)
    )
    with archive.reading() as db:
        return Cases.of(
            db.execution_options(yield_per=ROWS_AT_ONCE).execute(everything).partitions()
        )


def changed_since(
    archive: Archive, change: int, prototypes_version: int | None
) -> Sequence[AnyRow]:
    with archive.reading() as db:
        return db.execute(_rows(prototypes_version).where(changes.c.change > change)).all()


def _rows(prototypes_version: int | None) -> Select[Any]:
    embedded = (embeddings.c.version == (prototypes_version or 0)) & (
        embeddings.c.analysis == changes.c.analysis
    )
    columns = [changes.c[name] for name in (*COLUMN_TYPES, "graph")]
    return select(*columns, embeddings.c.vectors).outerjoin_from(changes, embeddings, embedded)
