"""The labelled studies, for scoring and teaching the search."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import select

from casekin.archive.database import Archive
from casekin.archive.tables import changes, records
from casekin.arrays import Integers
from casekin.errors import InputError
from casekin.graphs.layout import Graphs
from casekin.imaging.tracer import tracer_name
from casekin.tabular.sheets import column_name


@dataclass(frozen=True)
class Cohort:
    tracer: str
    study_ids: list[int]
    graphs: Graphs
    labels: Integers
    patients: Integers


def labelled_studies(archive: Archive, fields: Sequence[str], tracer: str | None = None) -> Cohort:
    """The searchable studies of one tracer that have all of these fields. Case is ignored."""
    names = list(dict.fromkeys(map(column_name, fields)))
    values: dict[int, dict[str, str]] = defaultdict(dict)
    with archive.reading() as db:
        known = sorted(db.scalars(select(records.c.field).distinct()))
        if missing := [name for name in names if name not in known]:
            raise InputError(
                f'No record has "{missing[0]}". The fields are: {", ".join(known) or "none yet"}.'
            )
        for record in db.execute(select(records).where(records.c.field.in_(names))):
            values[record.study_id][record.field] = " ".join(record.value.casefold().split())
        labelled = changes.c.study_id.in_(
            select(records.c.study_id).where(records.c.field == names[0])
        )
        rows = db.execute(
            select(changes)
            .where(labelled, changes.c.graph.is_not(None))
            .order_by(changes.c.study_id)
        ).all()
    rows = [row for row in rows if len(values[row.study_id]) == len(names)]
    chosen = (
        tracer_name(tracer or "")
        or max(Counter(row.tracer for row in rows).most_common(1), default=("",))[0]
    )
    if not (rows := [row for row in rows if row.tracer == chosen]):
        raise InputError(f"No searchable study has {' and '.join(names)}.")
    labels = [repr(sorted(values[row.study_id].items())) for row in rows]
    return Cohort(
        chosen,
        [row.study_id for row in rows],
        Graphs.of([np.frombuffer(row.graph, np.float32) for row in rows]),
        np.unique(labels, return_inverse=True)[1],
        np.array([row.patient for row in rows]),
    )
