"""The command tree."""

import atexit
import gc
import os
import sys

import typer

from casekin.errors import CasekinError, first_problem
from casekin_cli import (
    access,
    analysing,
    cohorts,
    comparing,
    evaluating,
    importing,
    maintenance,
    outlines,
    pacs,
    profiles,
    records,
    running,
    studies,
    tasks,
)
from casekin_cli.output import group

# Work is spread over processes. Threads inside libraries would only compete with them.
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
# Between searches for cycles. At Python's default they are a fifth of a command's start.
YOUNG_OBJECTS = 100_000

app = group("Find a hospital's similar past cases.")
for commands in (
    running, studies, comparing, importing, cohorts, analysing, outlines, records,
    evaluating, profiles, pacs, tasks, access, maintenance,
):  # fmt: skip
    app.add_typer(commands.app)


def main() -> None:
    for name in THREAD_LIMITS:
        os.environ.setdefault(name, "1")
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # Or every module would be collected, just before the end.
    try:
        sys.exit(app(prog_name="casekin", standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        print(f"casekin: {' '.join(message.split())}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))


def _explained(error: Exception) -> str | None:
    if isinstance(error, CasekinError):
        return str(error)
    if hasattr(error, "format_message"):  # Typer's own, for a mistyped command.
        return str(error.format_message())
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}" if error.filename else str(error)
    from pydantic import ValidationError
    from sqlalchemy.exc import DBAPIError

    if isinstance(error, DBAPIError):
        return f"The database cannot be used: {error.orig}"
    return first_problem(error) if isinstance(error, ValidationError) else None
