"""The labelled studies or outlines, for scoring and teaching the search."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from casekin.archive.collections.collections import load_collection
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import changes, records
from casekin.archive.outcomes.ledger import Column
from casekin.archive.outcomes.values import values_of
from casekin.archive.records.fields import check_known, outcomes_chosen
from casekin.arrays import Integers
from casekin.errors import InputError
from casekin.feedback.domains import Domain, Labelling, OutlineDomain, StudyDomain
from casekin.graphs.layout import Graphs
from casekin.imaging.tracer import tracer_name
from casekin.tabular.cells import column_name
from casekin.tabular.conditions import folded


@dataclass(frozen=True)
class Cohort:
    tracer: str
    study_ids: list[int]
    graphs: Graphs
    labels: Integers
    patients: Integers

    @property
    def labelled(self) -> Labelled:
        labelling = Labelling.complete(self.labels)
        return Labelled(StudyDomain(self.graphs), self.study_ids, self.patients, labelling)


@dataclass(frozen=True)
class Labelled:
    """Studies or outlines, as a simulated reviewer needs them."""

    domain: Domain
    ids: Sequence[int | str]
    subjects: Integers
    labelling: Labelling


def labelled_outlines(archive: Archive, collection: int, labels: Sequence[str]) -> Labelled:
    loaded = load_collection(archive, collection)
    catalogue, labelling = loaded.catalogue, Labelling.of(loaded.catalogue, labels)
    return Labelled(OutlineDomain(loaded.space), catalogue.names, catalogue.subjects, labelling)


def labelled_studies(archive: Archive, fields: Sequence[str], tracer: str | None = None) -> Cohort:
    """The searchable studies of one tracer that have all of these fields. Case is ignored."""
    names = list(dict.fromkeys(map(column_name, fields)))
    found = select(*changes.c["study_id", "patient", "tracer", "graph"]).order_by(
        changes.c.study_id
    )
    with archive.reading() as db:
        labellers = [_labeller(db, name) for name in names]
        every = db.execute(found.where(changes.c.graph.is_not(None))).all()
    values = {row.study_id: [label(row) for label in labellers] for row in every}
    rows = [row for row in every if all(values[row.study_id])]
    tracers = Counter(row.tracer for row in rows)
    chosen = tracer_name(tracer or "") or max(tracers, key=tracers.__getitem__, default="")
    if not (rows := [row for row in rows if row.tracer == chosen]):
        raise InputError(f"No searchable study has {' and '.join(names)}.")
    ids, patients, _, graphs = zip(*rows, strict=True)
    labels = [repr([*map(folded, values[study])]) for study in ids]
    return Cohort(
        chosen,
        list(ids),
        Graphs.of([np.frombuffer(graph, np.float32) for graph in graphs]),
        np.unique(labels, return_inverse=True)[1],
        np.array(patients),
    )


def _labeller(db: Connection, name: str) -> Callable[[AnyRow], str]:
    """An outcome is the patient's, and any other field the scan's own."""
    check_known(db, name)
    if name in (chosen := outcomes_chosen(db)).fields:
        column = Column.of_values(values_of(db, name), name, chosen)
        values = [*column.values, ""]
        return lambda row: values[column.of(row.patient)]
    shown = select(records.c.study_id, records.c.value).filter_by(field=name)
    own: dict[int, str] = dict(db.execute(shown).all())
    return lambda row: own.get(row.study_id, "")
