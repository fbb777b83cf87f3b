"""A filter on an outcome tests the value that is shown, which is the patient's."""

from dataclasses import replace
from typing import Literal

import numpy as np
from sqlalchemy import select

from casekin.archive.db.database import Archive
from casekin.archive.db.tables import statements
from casekin.archive.outcomes.ledger import Column
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.outcomes.values import values_of
from casekin.archive.records.fields import studies_passing
from casekin.arrays import Integers
from casekin.tabular.conditions import Condition
from casekin.tabular.dates import Written

Passing = tuple[Literal["study_id", "patient"], Integers]


def passing_ids(archive: Archive, text: str) -> Passing:
    """Those of the studies that pass a condition, or of the patients."""
    condition, settings = Condition.parse(text), read_settings(archive)
    if condition.field not in settings.fields:
        return "study_id", np.array(studies_passing(archive, condition), np.int64)
    with archive.reading() as db:
        column = Column.of_values(
            values_of(db, condition.field), condition.field, settings, unsaid_too=True
        )
        named = select(*statements.c["value", "date_order"]).filter_by(field=condition.field)
        named = named.where(statements.c.value.in_(condition.options)).distinct()
        dates = {Written(*row).exported(is_date=False) for row in db.execute(named)}
    if respelt := dates - {*condition.options}:  # The column has them with the year first.
        condition = replace(condition, wanted="|".join([condition.wanted, *respelt]))
    codes = np.flatnonzero(condition.passing(column.values))
    return "patient", np.flatnonzero(np.isin(column.codes, codes))
