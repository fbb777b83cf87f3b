"""Find a patient's id or accession among outlines, where no heading says that it is one."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from sqlalchemy import Connection, select

from casekin.archive.collections import batches
from casekin.archive.db.tables import collections
from casekin.outlines.outlines import Fields
from casekin.tabular.identifiers import holds_patients

DISTINCT_LENGTH = 5  # A shorter id is in many a text by chance.


def mentions(
    db: Connection, patient_id: str, aliases: Collection[str], theirs: Mapping[int, set[str]]
) -> list[str]:
    """The columns in which other outlines than `theirs` have the id, or one of its `aliases`.

    It may be a researcher's own number there, or a measurement, so only a person can tell.
    """
    if not (ids := {patient_id, *aliases} - {""}):
        return []
    places, holds_id = [], _finder(ids)
    for number, title in db.execute(select(collections.c.id, collections.c.name)).all():
        names = {name: name for name in batches.stored_names(db, number)}
        for heading, cells in [("shape_id", names), *batches.stored_fields(db, number).items()]:
            texts = {text for name, text in cells.items() if name not in theirs.get(number, ())}
            if holds_patients(heading):
                texts.discard(patient_id)  # It is another issuer's.
            if any(map(holds_id, texts)):
                places.append(f'{heading} in "{title}"')
    return places


def overwritten(
    fields: Fields, merged: Fields, own: Collection[str], aliases: Collection[str]
) -> dict[str, set[str]]:
    """An import's cells that have an id, and that nobody can see or clear since a later one."""
    if not (ids := {*own, *aliases} - {""}):
        return {}
    found, holds_id = defaultdict(set), _finder(ids)
    for heading in fields:
        spared = own if holds_patients(heading) else ()  # Its issuer says whose that is.
        for name, text in fields[heading].items():
            is_unseen = merged[heading][name] != text and text not in spared
            if is_unseen and holds_id(text):
                found[heading].add(name)
    return dict(found)


def _finder(ids: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(form for one in ids for form in _forms(one)), re.IGNORECASE).search


def _forms(written: str) -> list[str]:
    """As a spreadsheet or pandas may have saved it or, unless it is short, in a file's name."""
    bare = written.lstrip("0") if written.isdecimal() else ""
    forms = {written: re.escape(written)} | ({bare: rf"0*{bare}(\.0)?"} if bare else {})
    return [
        rf"(?<!\d){form}(?!\d)" if len(text) >= DISTINCT_LENGTH else f"^{form}$"
        for text, form in forms.items()
    ]
