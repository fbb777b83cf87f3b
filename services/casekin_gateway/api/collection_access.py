"""Reach a collection on the caller's behalf."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from casekin.api.outlines import Collection
from casekin.archive.collections import collections, pictures
from casekin.archive.studies.changes import archive_state
from casekin.errors import ForbiddenError, InputError
from casekin.index_protocol import Question, Revisions
from casekin.outlines.outlines import LABEL
from casekin.roles import Role
from casekin.tabular.conditions import Condition
from casekin_gateway.auth.access import actor, audited, require
from casekin_gateway.context import backends


def opened(name: str, *, to_change: bool = False) -> Collection:
    collection = collections.find_collection(backends.archive, name, actor(), to_change=to_change)
    audited(f"collection {collection.id}")
    return collection


def sees_subjects(collection: Collection) -> bool:
    """A subject may be a hospital's patient id, as from an RTSTRUCT."""
    return actor().may(Role.REVIEWER) or actor().name == collection.owner


def sees_field(collection: Collection, name: str) -> bool:
    """No rule can tell every heading under which a file holds names or ids."""
    return name == LABEL or name in collection.shared_fields or sees_subjects(collection)


def check_filters(collection: Collection, where: Iterable[str], subject: str | None = None) -> None:
    if subject and not sees_subjects(collection):
        raise ForbiddenError("Filtering by patient is for reviewers and the collection's owner.")
    for name in (Condition.parse(text).field for text in where):
        if not sees_field(collection, name):
            raise ForbiddenError(f"The collection's owner has not shared {name} with readers.")


def check_image(image: str) -> None:
    if study := pictures.study_of(image):
        require(Role.REVIEWER, "Seeing a study's own images")
        audited(studies=[study])


def conceal(collection: Collection, *fields: dict[str, Any]) -> None:
    """Drop the fields that the caller may not see."""
    for own in () if sees_subjects(collection) else fields:
        for name in [name for name in own if not sees_field(collection, name)]:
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
