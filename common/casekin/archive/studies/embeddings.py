"""Versioned prototypes, and the vectors of studies against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, Select, delete, func, insert, select, update

from casekin.archive.db.database import Archive, put
from casekin.archive.db.tables import analyses, embeddings, prototype_sets, state
from casekin.archive.studies.changes import ROWS_AT_ONCE, Cases, all_cases, archive_state
from casekin.arrays import Floats
from casekin.graphs.layout import Graphs
from casekin.graphs.prototypes import EMBEDDINGS, Prototypes


@dataclass(frozen=True)
class PrototypeSet:
    version: int
    methods: dict[str, Prototypes]

    @classmethod
    def active(cls, archive: Archive) -> PrototypeSet | None:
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

    def store(self, db: Connection, numbers: Sequence[int], vectors: Floats) -> None:
        """A later set may have replaced this one meanwhile, and a study may have been erased."""
        if _exists(db, self.version):
            left = set(db.scalars(_kept(select(analyses.c.id).where(analyses.c.id.in_(numbers)))))
            rows = [
                {"version": self.version, "analysis": number, "vectors": vector.tobytes()}
                for number, vector in zip(numbers, vectors, strict=True)
                if number in left
            ]
            put(db, embeddings, rows)


def refit(archive: Archive) -> None:
    """Choose prototypes from the stored graphs, embed every study, and only then switch over.

    The version is taken first, so that of two refits the one that read the graphs last wins.
    """
    started = archive_state(archive)
    with archive.writing() as db:
        new_set = insert(prototype_sets).values(graphs={}).returning(prototype_sets.c.id)
        version = db.scalars(new_set).one()
    cases, stored = all_cases(archive), {}
    if cases.graphs.size:
        methods = {name: Prototypes.fit(cases.graphs, name) for name in EMBEDDINGS}
        stored = {
            name: [p.graphs.graph(i).tolist() for i in range(p.graphs.size)]
            for name, p in methods.items()
        }
        fitted = PrototypeSet(version, methods)
        vectors, numbers = fitted.embed(cases.graphs), cases.columns["analysis"].tolist()
        for start in range(0, len(vectors), ROWS_AT_ONCE):
            batch = slice(start, start + ROWS_AT_ONCE)
            with archive.writing() as db:
                fitted.store(db, numbers[batch], vectors[batch])
    # Due again once the archive has seen as many changes as it holds studies.
    due = started.change + max(1, cases.graphs.size)
    not_overtaken = func.coalesce(state.c.prototypes_version, 0) < version
    live = {"refit_at_change": due, "prototypes_version": version if stored else None}
    with archive.writing() as db:
        if db.execute(update(prototype_sets).filter_by(id=version).values(graphs=stored)).rowcount:
            db.execute(update(state).where(not_overtaken).values(live))
    _drop_before(archive, archive_state(archive).prototypes_version or version + 1)


def _exists(db: Connection, version: int) -> bool:
    return bool(db.scalar(_kept(select(prototype_sets.c.id).filter_by(id=version))))


def _kept(rows: Select[Any]) -> Select[Any]:
    """Nobody deletes them until this transaction ends."""
    return rows.with_for_update(read=True, key_share=True)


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
