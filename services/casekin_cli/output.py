"""Results go to standard output. Progress and remarks go to standard error."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from casekin.client import Client

MOST_WRAPPED = 500  # Rich takes a millisecond a row.
ErasedToo = Annotated[bool, typer.Option("--erased-too", help="Bring back what was erased.")]
EncodingOption = Annotated[
    str | None,
    typer.Option("--encoding", help='Of text that is not Unicode, such as "windows-1250".'),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Where = Annotated[
    list[str] | None, typer.Option(help='On a field: "stage=III|IV", "age>60", "report~effusion".')
]
StudyReference = Annotated[str, typer.Argument(metavar="STUDY", help="Its id or StudyInstanceUID.")]


def group(purpose: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=purpose, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def connect(*, create: bool = False, needs_services: bool = False) -> Client:
    """`create` makes this machine's archive, if there is none."""
    from casekin_cli.connecting import client_for  # So that --help loads no library.

    return client_for(create=create, needs_services=needs_services)


def print_rows(
    as_json: bool, found: object, rows: Sequence[Mapping[str, Any]], empty: str = "None."
) -> None:
    return print_json(found) if as_json else print_table(rows, empty)


def print_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=2, inf_nan_mode="null").decode())


def print_table(rows: Sequence[Mapping[str, Any]], empty: str = "None.") -> None:
    if not rows:
        print(empty)
        return
    headings = [name.replace("_", " ") for name in rows[0]]
    lines = [[*map(_cell, row.values())] for row in rows]
    if sys.stdout.isatty() and len(rows) <= MOST_WRAPPED:
        _print_wrapped(headings, lines)
        return
    lines = [headings, *([cell.replace("\n", " ") for cell in line] for line in lines)]
    form = "  ".join(f"{{:{max(map(len, column))}}}" for column in zip(*lines, strict=True))
    print("\n".join(form.format(*line).rstrip() for line in lines))


def _print_wrapped(headings: list[str], lines: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*map(Column, map(Text, headings)), box=None, pad_edge=False)
    for line in lines:
        table.add_row(*map(Text, line))
    Console().print(table)


def report(as_json: bool, value: object, sentence: str) -> None:
    if as_json:
        print_json(value)
    else:
        print(printable(sentence))


def remark(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def tracked[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    from rich.console import Console
    from rich.progress import track

    yield from track(items, description, total=total, console=Console(stderr=True))


def printable(text: str) -> str:
    """A DICOM tag must not be able to send escape codes to the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else printable(str(value))
