"""Versioned prototypes, and the vectors of studies against them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, delete, insert, select, update

from casekin.archive.changes import ROWS_AT_ONCE, Cases, all_cases, archive_state
from casekin.archive.database import Archive, put
from casekin.archive.tables import embeddings, prototype_sets, state
from casekin.arrays import Floats
from casekin.graphs.layout import Graphs
from casekin.graphs.prototypes import EMBEDDINGS, Prototypes


@dataclass(frozen=True)
class PrototypeSet:
    version: int
    methods: dict[str, Prototypes]

    @classmethod
    def active(cls, archive: Archive) -> "PrototypeSet | None":
        live = prototype_sets.c.id == select(state.c.prototypes_version).scalar_subquery()
        with archive.reading() as db:
            row = db.execute(select(prototype_sets).where(live)).first()
        if row is None:
            return None
        graphs = {name: Graphs.of([np.array(g) for g in row.graphs[name]]) for name in EMBEDDINGS}
        return cls(row.id, {name: Prototypes(chosen) for name, chosen in graphs.items()})

    def embed(self, graphs: Graphs) -> Floats:
        """Every method's vector, side by side."""
        return np.hstack([prototypes.embed(graphs) for prototypes in self.methods.values()])

    def vectors_of(self, cases: Cases) -> dict[str, Floats]:
        """The stored vectors by method. A study committed during a refit has none yet."""
        stops = np.cumsum([prototypes.graphs.size for prototypes in self.methods.values()])
        blank = bytes(4 * stops[-1])
        joined = bytearray().join(vector or blank for vector in cases.vectors)
        vectors = np.frombuffer(joined, np.float32).reshape(-1, stops[-1])
        if missing := [row for row, vector in enumerate(cases.vectors) if vector is None]:
            vectors[missing] = self.embed(Graphs.of([cases.graphs.graph(row) for row in missing]))
        parts = map(np.ascontiguousarray, np.hsplit(vectors, stops[:-1]))
        return dict(zip(self.methods, parts, strict=True))

    def store(self, db: Connection, analyses: Sequence[int], vectors: Floats) -> None:
        if db.scalar(select(prototype_sets.c.id).where(prototype_sets.c.id == self.version)):
            rows = zip(analyses, vectors, strict=True)
            put(
                db,
                embeddings,
                [{"version": self.version, "analysis": a, "vectors": v.tobytes()} for a, v in rows],
            )


def refit(archive: Archive) -> None:
    """Choose prototypes from the stored graphs, embed every study, and only then switch over."""
    started = archive_state(archive)
    cases, version = all_cases(archive), None
    if cases.graphs.size:
        methods = {name: Prototypes.fit(cases.graphs, name) for name in EMBEDDINGS}
        stored = {
            name: [p.graphs.graph(i).tolist() for i in range(p.graphs.size)]
            for name, p in methods.items()
        }
        new_set = insert(prototype_sets).values(graphs=stored).returning(prototype_sets.c.id)
        with archive.writing() as db:
            version = db.scalars(new_set).one()
        fitted = PrototypeSet(version, methods)
        vectors, analyses = fitted.embed(cases.graphs), cases.columns["analysis"].tolist()
        for start in range(0, len(vectors), ROWS_AT_ONCE):
            batch = slice(start, start + ROWS_AT_ONCE)
            with archive.writing() as db:
                fitted.store(db, analyses[batch], vectors[batch])
    with archive.writing() as db:
        # Due again once the archive has seen as many changes as it holds studies.
        due = started.change + max(1, cases.graphs.size)
        not_overtaken = state.c.prototypes_version.is_not_distinct_from(started.prototypes_version)
        db.execute(
            update(state)
            .where(not_overtaken)
            .values(refit_at_change=due, prototypes_version=version)
        )
    _drop_before(
        archive, archive_state(archive).prototypes_version or (started.prototypes_version or 0) + 1
    )


def _drop_before(archive: Archive, version: int) -> None:
    """In batches, so that intake is never kept waiting."""
    old = embeddings.c.version < version
    batch = select(embeddings.c.analysis).where(old).limit(ROWS_AT_ONCE)
    deleting = delete(embeddings).where(old, embeddings.c.analysis.in_(batch))
    while True:
        with archive.writing() as db:
            if not db.execute(deleting).rowcount:
                db.execute(delete(prototype_sets).where(prototype_sets.c.id < version))
                return
