"""Case lists. An erased study's place and note go with it."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, delete, func, insert, select, update

from casekin.api.lists import MAX_CASES, CaseChange, CaseList, ListChange
from casekin.archive.db.database import Archive, put
from casekin.archive.db.tables import case_lists, listed_cases, studies
from casekin.archive.studies.views import no_study
from casekin.errors import ForbiddenError, InputError, NotFoundError
from casekin.roles import OPERATOR, Actor, Role

_SIZE = select(func.count()).where(listed_cases.c.list == case_lists.c.id).scalar_subquery()


def visible(archive: Archive, actor: Actor) -> list[CaseList]:
    with archive.reading() as db:
        return [
            CaseList(**row)
            for row in db.execute(_visible(actor).order_by(case_lists.c.id.desc())).mappings()
        ]


def read(archive: Archive, actor: Actor, number: int) -> tuple[CaseList, dict[int, str]]:
    """With its studies' notes, in order."""
    with archive.reading() as db:
        return _opened(db, actor, number), _notes(db, number)


def create(archive: Archive, actor: Actor, name: str, ids: Sequence[int]) -> int:
    """The same list, asked for twice, is made once."""
    notes, own = dict.fromkeys(ids, ""), {"owner": actor.name, "name": name}
    with archive.writing() as db:
        for number in db.scalars(select(case_lists.c.id).filter_by(**own)).all():
            if [*_notes(db, number)] == [*notes]:
                return int(number)
        number = db.scalar(insert(case_lists).values(own).returning(case_lists.c.id))
        _store(db, number, notes)
    return int(number)


def change(archive: Archive, actor: Actor, number: int, asked: ListChange | None) -> None:
    """None deletes it."""
    with archive.writing() as db:
        if _opened(db, actor, number).owner != actor.name and not actor.may(Role.ADMIN):
            raise ForbiddenError("Only its owner can rename, share or delete a list.")
        if asked is None:
            db.execute(delete(case_lists).filter_by(id=number))
        elif values := asked.model_dump(exclude_none=True):
            db.execute(update(case_lists).filter_by(id=number).values(values))


def change_case(
    archive: Archive, actor: Actor, number: int, study: int, asked: CaseChange | None
) -> None:
    """A study that is not listed is added at the end. None takes it out."""
    with archive.writing() as db:
        db.execute(select(case_lists.c.id).filter_by(id=number).with_for_update())
        _opened(db, actor, number)
        if asked is None:
            db.execute(delete(listed_cases).filter_by(list=number, study_id=study))
            return
        notes = {study: ""} | (listed := _notes(db, number))
        if study not in listed and (asked.position, asked.old_note) != (None, None):
            raise NotFoundError("That case is no longer on the list.")
        if asked.old_note is not None and notes[study] not in (asked.old_note, asked.note):
            raise InputError("Somebody has changed this note meanwhile. Copy yours, and reload.")
        notes[study] = notes[study] if asked.note is None else asked.note
        order = [*dict.fromkeys([*listed, study])]
        if asked.position is not None:
            order.remove(study)
            order.insert(asked.position, study)
        _store(db, number, {one: notes[one] for one in order})


def _visible(actor: Actor) -> Select[Any]:
    """Those of people who have left pass to the admins."""
    owners = [actor.name] + [OPERATOR.name] * actor.may(Role.ADMIN)
    return select(case_lists, _SIZE.label("size")).where(
        case_lists.c.owner.in_(owners) | case_lists.c.is_shared
    )


def _opened(db: Connection, actor: Actor, number: int) -> CaseList:
    if row := db.execute(_visible(actor).where(case_lists.c.id == number)).mappings().first():
        return CaseList(**row)
    raise NotFoundError("There is no such list, or it is not shared.")


def _notes(db: Connection, number: int) -> dict[int, str]:
    own = select(*listed_cases.c["study_id", "note"]).filter_by(list=number)
    return dict(db.execute(own.order_by(listed_cases.c.position)).all())


def _store(db: Connection, number: int, notes: dict[int, str]) -> None:
    if len(notes) > MAX_CASES:
        raise InputError(f"A list takes at most {MAX_CASES} cases.")
    if (
        missing := notes.keys()
        - db.scalars(select(studies.c.id).where(studies.c.id.in_(notes))).all()
    ):
        raise no_study(min(missing))
    rows = [
        {"list": number, "study_id": study, "note": note, "position": position}
        for position, (study, note) in enumerate(notes.items())
    ]
    put(db, listed_cases, rows)
