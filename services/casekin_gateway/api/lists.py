"""The API for case lists."""

from dataclasses import replace

from flask import Response

from casekin.api.lists import (
    CaseChange,
    CaseList,
    CaseListDetail,
    DeckOptions,
    ListChange,
    ListedCase,
    ListOptions,
    NewList,
)
from casekin.archive.outcomes import lists
from casekin.archive.outcomes.courses import courses, unnamed
from casekin.archive.studies import views
from casekin.roles import Role
from casekin_gateway.api.routing import route
from casekin_gateway.api.search import visible_ledger
from casekin_gateway.auth.access import actor, audited
from casekin_gateway.context import backends

SLIDES = "application/vnd.openxmlformats-officedocument.presentationml.presentation"


@route("GET /lists", Role.REVIEWER)
def list_lists() -> list[CaseList]:
    """Your lists and the shared ones, newest first."""
    return lists.visible(backends.archive, actor())


@route("POST /lists", Role.REVIEWER, "changed")
def create_list(json: NewList) -> CaseListDetail:
    """Start a private list."""
    return _detail(lists.create(backends.archive, actor(), json.name, json.studies))


@route("GET /lists/<int:number>", Role.REVIEWER, "viewed")
def get_list(number: int, query: ListOptions) -> CaseListDetail:
    """A list's cases in order, with their notes and outcomes."""
    return _detail(number, for_room=query.for_room)


@route("PATCH /lists/<int:number>", Role.REVIEWER, "changed")
def change_list(number: int, json: ListChange) -> None:
    """Rename or share a list."""
    audited(f"list {number}")
    lists.change(backends.archive, actor(), number, json)


@route("DELETE /lists/<int:number>", Role.REVIEWER, "erased")
def delete_list(number: int) -> None:
    """Delete a list with its notes."""
    audited(f"list {number}")
    lists.change(backends.archive, actor(), number, None)


@route("PUT /lists/<int:number>/studies/<int:study>", Role.REVIEWER, "changed")
def put_case(number: int, study: int, json: CaseChange) -> None:
    """Add a study to a list, move it, or write its note."""
    lists.change_case(backends.archive, actor(), number, study, json)


@route("DELETE /lists/<int:number>/studies/<int:study>", Role.REVIEWER, "changed")
def remove_case(number: int, study: int) -> None:
    """Take a study out of a list."""
    lists.change_case(backends.archive, actor(), number, study, None)


@route("GET /lists/<int:number>/deck.pptx", Role.REVIEWER, "exported")
def export_deck(number: int, query: DeckOptions) -> Response:
    """A slide for each case, without names, ids or dates. Of the fields, it has the shared ones."""
    from casekin.archive.outcomes.deck import deck  # Slow to import.

    found = _detail(number, for_room=True)
    stored = {
        case.study.id: views.stored_files(backends.archive, case.study.id)
        for case in found.cases
        if case.study.has_preview
    }
    pictures = {
        study: (folder / names.preview).read_bytes() for study, (folder, names) in stored.items()
    }
    content = deck(found.cases, pictures, found.name if query.notes else None)
    return Response(
        content, 200, {"Content-Disposition": "attachment; filename=cases.pptx"}, SLIDES
    )


def _detail(number: int, *, for_room: bool = False) -> CaseListDetail:
    ledger = visible_ledger()
    if for_room:
        ledger = replace(ledger, columns=visible_ledger(as_for_reader=True).columns)
    found, notes = lists.read(backends.archive, actor(), number)
    audited(f"list {number}", notes)
    studies = {study.id: study for study in views.list_studies(backends.archive, ids=notes)}
    cases = [
        ListedCase(
            study=studies[study], note=notes[study], course=unnamed(course) if for_room else course
        )
        for study, course in courses(backends.archive, ledger, notes)[0].items()
        if study in studies
    ]
    return CaseListDetail(**dict(found), cases=cases)
