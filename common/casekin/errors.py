"""Failures whose message is written for the person who can put them right."""

import errno
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class CasekinError(Exception):
    """Something that a user can act on. The message names the cause and the remedy."""


class InputError(CasekinError, ValueError):
    """Input that cannot be used as it is."""


class NotFoundError(CasekinError, LookupError):
    """The named thing does not exist."""


class UnavailableError(CasekinError):
    """A service cannot answer now; the same request may succeed later."""


def first_problem(error: ValidationError) -> str:
    """One line that names the field, and does not repeat its value."""
    # Of a union's branches, the one that got furthest is the one that was meant.
    problem = max(
        error.errors(),
        key=lambda one: (one["loc"][:1] == error.errors()[0]["loc"][:1], len(one["loc"])),
    )
    message = problem["msg"].removeprefix("Value error, ")
    names = [str(part) for part in problem["loc"] if not re.search(r"[\[-]", str(part))]
    place = ".".join(names)
    place = f"CASEKIN_{place.upper()}" if error.title == "Settings" and place else place
    return f"{place}: {message}" if place else message


class ForbiddenError(CasekinError):
    """The caller's role does not allow it."""


def is_machine_fault(error: BaseException) -> bool:
    """Parsers raise OSError for bad content too, but only the system's own has a number."""
    has_number = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
    return has_number or isinstance(error, MemoryError | FileNotFoundError | UnavailableError)


def all_of(*steps: Callable[[], Any]) -> list[Any]:
    """Each step's result, or one refusal that gives all of theirs."""
    results, problems = [], []
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(" ".join(problems))
    return results
