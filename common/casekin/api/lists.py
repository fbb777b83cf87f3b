"""Case lists, for a tumour board or a teaching file."""

from typing import Annotated

from pydantic import Field

from casekin.api.base import Contract, Model, RowId, Text
from casekin.api.outcomes import Course
from casekin.api.studies import Study

MAX_CASES = 200
Note = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=4000)]


class NewList(Contract):
    name: Text
    studies: list[RowId] = Field([], max_length=MAX_CASES)


class ListChange(Contract):
    name: Text | None = None
    is_shared: bool | None = Field(None, description="With every reviewer, who may then edit it.")


class CaseChange(Contract):
    note: Note | None = None
    old_note: Note | None = Field(None, description="If the note is another by now, it stays.")
    position: int | None = Field(None, ge=0, le=MAX_CASES)


class ListOptions(Contract):
    for_room: bool = Field(False, description="With only the outcome fields that a deck shows.")


class DeckOptions(Contract):
    notes: bool = Field(
        False, description="With the notes and the list's name, which are free text."
    )


class CaseList(Model):
    id: int
    name: str
    owner: str
    is_shared: bool
    size: int


class ListedCase(Model):
    study: Study
    note: str
    course: Course


class CaseListDetail(CaseList):
    cases: list[ListedCase]
