"""Reach a collection on the caller's behalf."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from casekin.api.outlines import Collection
from casekin.archive.collections import collections, pictures
from casekin.archive.studies.changes import archive_state
from casekin.errors import ForbiddenError, InputError
from casekin.index_protocol import Question, Revisions
from casekin.roles import Role
from casekin.tabular.conditions import Condition
from casekin.tabular.identifiers import identifier_in
from casekin_gateway.auth.access import actor, audited, require
from casekin_gateway.context import backends


def opened(name: str, *, to_change: bool = False) -> Collection:
    collection = collections.find_collection(backends.archive, name, actor(), to_change=to_change)
    audited(f"collection {collection.id}")
    return collection


def sees_subjects(collection: Collection) -> bool:
    """A subject may be a hospital's patient id, as from an RTSTRUCT."""
    return actor().may(Role.REVIEWER) or actor().name == collection.owner


def check_filters(collection: Collection, where: Iterable[str], subject: str | None = None) -> None:
    by_subject = subject or any(identifier_in(Condition.parse(text).field) for text in where)
    if by_subject and not sees_subjects(collection):
        raise ForbiddenError("Filtering by patient is for reviewers and the collection's owner.")


def check_image(image: str) -> None:
    if study := pictures.study_of(image):
        require(Role.REVIEWER, "Seeing a study's own images")
        audited(studies=[study])


def conceal(collection: Collection, *fields: dict[str, Any]) -> None:
    """Drop the fields that identify a patient."""
    for own in () if sees_subjects(collection) else fields:
        for name in list(filter(identifier_in, own)):
            del own[name]


def ask_about[Answer: BaseModel](
    collection: Collection,
    what: str,
    asked: BaseModel | None,
    answer: type[Answer],
    weights: int | None = None,
) -> Answer:
    if not collection.size:
        raise InputError("The collection is empty.")
    revisions = Revisions(
        epoch=archive_state(backends.archive).epoch,
        collection=collection.id,
        revision=collection.revision,
        parts=collection.parts,
        weights=weights or 0,
    )
    return backends.index.ask(
        f"/outlines/{what}", Question(revisions=revisions, asked=asked), answer
    )
