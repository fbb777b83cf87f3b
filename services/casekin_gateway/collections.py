"""Reach a collection on the caller's behalf."""

from typing import TypeVar

from pydantic import BaseModel

from casekin.archive import collections
from casekin.archive.changes import archive_state
from casekin.archive.collections import Collection
from casekin.contracts import (
    Question,
    Seen,
)
from casekin.errors import InputError
from casekin_gateway.access import actor, audited
from casekin_gateway.context import backends

Answer = TypeVar("Answer", bound=BaseModel)


def opened(name: str, *, to_change: bool = False) -> Collection:
    collection = collections.find_collection(backends.archive, name, actor(), to_change=to_change)
    audited(f"collection {collection.id}")
    return collection


def ask_about(
    collection: Collection,
    what: str,
    asked: BaseModel | None,
    answer: type[Answer],
    weights: int | None = None,
) -> Answer:
    if not collection.size:
        raise InputError("The collection is empty.")
    seen = Seen(
        epoch=archive_state(backends.archive).epoch,
        collection=collection.id,
        revision=collection.revision,
        parts=collection.parts,
        weights=weights or 0,
    )
    return backends.index.ask(f"/outlines/{what}", Question(seen=seen, asked=asked), answer)
