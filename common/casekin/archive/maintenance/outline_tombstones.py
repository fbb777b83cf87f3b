"""Know an erased outline or cell in a backup, where it may not yet bear its patient's id."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from zlib import crc32

from sqlalchemy import Connection, select

from casekin.archive.collections import batches
from casekin.archive.db.tables import collections, outline_batches
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.outlines.outlines import patients_in

Names = dict[int, set[str]]  # By collection.
Cells = dict[int, dict[str, set[str]]]  # By batch, and then by field.
_BATCHES = select(outline_batches, collections.c.name).join_from(outline_batches, collections)


def outline_digests(db: Connection, tombstones: Tombstones, gone: Names, cells: Cells) -> set[str]:
    digests = set[str]()
    for number, names in gone.items():
        for _, *own in _versions(db, tombstones, number, names):
            digests.update(own)
    for batch in db.execute(_BATCHES.where(outline_batches.c.id.in_(cells))).all():
        fields = batches.fields_of(batch)
        for heading, names in cells[batch.id].items():
            digests |= {tombstones.of_cell(batch.name, heading, fields[heading][n]) for n in names}
    return digests


def erased_outlines(
    now: Connection, then: Connection, tombstones: Tombstones, digests: Collection[str]
) -> Names:
    """Those of a copy that have since been erased, and not imported again.

    A name may have passed to another patient's outline, so it tells only of one that was nobody's.
    """
    found = defaultdict[int, set[str]](set)
    for number in then.scalars(select(collections.c.id)).all():
        saved = _versions(then, tombstones, number, batches.stored_names(then, number))
        if not (marked := [one for one in saved if one[1] in digests]):
            continue
        again = {drawn for *_, drawn in _versions(now, tombstones, number, {n for n, *_ in marked})}
        known = batches.stored_names(now, number).union(
            *patients_in(batches.stored_fields(then, number)),
            batches.sources_of(then, number, {name for name, *_ in marked}),
        )
        for name, _, drawn in marked:
            if drawn not in again and (drawn in digests or name not in known):
                found[number].add(name)
    return found


def erased_cells(then: Connection, tombstones: Tombstones, digests: Collection[str]) -> Cells:
    found = Cells()
    for batch in then.execute(_BATCHES).all():
        for heading, cells in batches.fields_of(batch).items():
            texts = {*cells.values()}
            gone = {one for one in texts if tombstones.of_cell(batch.name, heading, one) in digests}
            if gone:
                names = {name for name, text in cells.items() if text in gone}
                found.setdefault(batch.id, {})[heading] = names
    return found


def _versions(
    db: Connection, tombstones: Tombstones, collection: int, names: set[str]
) -> Iterator[tuple[str, str, str]]:
    """Of each outline, with its digest by name and that by name and points."""
    for batch in db.execute(_BATCHES.where(collections.c.id == collection)).all():
        size, title, points = (
            len(batch.points) // max(1, len(batch.names)),
            batch.name,
            batch.points,
        )
        for row, name in enumerate(batch.names):
            if name in names:
                drawn = f"{crc32(points[row * size : (row + 1) * size]):x}"
                by_name = tombstones.of_outline(title, name)
                yield name, by_name, tombstones.of_outline(title, name, drawn)
