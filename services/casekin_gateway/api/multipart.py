"""Write a request's parts to files as they come, so that neither size nor number costs memory."""

import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from flask import request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from werkzeug.exceptions import RequestEntityTooLarge

from casekin.errors import InputError

FORM, RELATED = "multipart/form-data", "multipart/related"
MAX_FILES = 1000
LONGEST_NAME = 255  # In bytes, as file systems count.


@contextmanager
def uploaded_files(most: int = MAX_FILES) -> Iterator[list[Path]]:
    """A form's `files`."""
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        paths = list(
            itertools.islice(parts(Path(scratch)), most + 1) if request.mimetype == FORM else ()
        )
        if len(paths) > most:
            raise RequestEntityTooLarge(
                f"An upload is limited to {most:,} files. Send a zip, or fewer at a time."
            )
        if not paths:
            raise InputError('Send a multipart form with one or more "files".')
        yield paths


def parts(folder: Path) -> Iterator[Path]:
    """Each in a folder of its own, under a name that is safe as a path."""
    writer = _PartWriter(folder)
    try:
        boundary = request.mimetype_params.get("boundary", "").encode()
        callbacks: Any = {
            name: getattr(writer, name) for name in dir(writer) if name.startswith("on_")
        }
        parser = MultipartParser(boundary, callbacks)
        while chunk := request.stream.read(2**20):
            parser.write(chunk)
            yield from writer.whole
            writer.whole.clear()
    except FormParserError:
        raise InputError("The request is not a well-formed multipart message.") from None
    finally:
        if is_cut := writer.file:
            is_cut.close()
    if is_cut:
        raise InputError("The request ends in the middle of a part.")


class _PartWriter:
    def __init__(self, folder: Path):
        self._folder, self._headers = folder, [b""]
        self.file: IO[bytes] | None = None
        self.whole: list[Path] = []

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._headers[-1] += data[start:end]

    def on_header_end(self) -> None:
        self._headers.append(b"")

    def on_headers_finished(self) -> None:
        options = {
            k: v for value in self._headers for k, v in parse_options_header(value)[1].items()
        }
        self._headers = [b""]
        if request.mimetype == RELATED or options.get(b"name") == b"files":
            name = re.sub(rb".*[/\\\0]", b"", options.get(b"filename", b""), flags=re.DOTALL)
            short = name[-LONGEST_NAME:].decode(errors="ignore").lstrip(".") or "file"
            self.file = Path(tempfile.mkdtemp(dir=self._folder), short).open("wb")  # noqa: SIM115

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self.file:
            self.file.write(memoryview(data)[start:end])

    def on_part_end(self) -> None:
        if self.file:
            self.file.close()
            self.whole.append(Path(self.file.name))
        self.file = None
