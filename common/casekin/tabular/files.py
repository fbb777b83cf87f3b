"""Read a file that may be gzipped, within a limit."""

from collections.abc import Iterator
from pathlib import Path

from isal import igzip

from casekin.errors import InputError

MAX_BYTES = 512 * 2**20  # Once unpacked.
PIECE_BYTES = 2**20


def pieces_of(path: Path) -> Iterator[bytes]:
    """Each but the last ends with a line."""
    with path.open("rb") as file:
        source = igzip.IGzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        left = MAX_BYTES
        while left >= 0:
            try:
                piece = source.read(PIECE_BYTES) + source.readline(left)
            except Exception as error:  # gzip raises three unrelated kinds.
                raise InputError(f"{path.name} is damaged, and cannot be unpacked.") from error
            if not piece:
                return
            left -= len(piece)
            yield piece
    raise too_large(path.name)


def too_large(name: str) -> InputError:
    return InputError(f"{name} unpacks to over the limit of {MAX_BYTES >> 20} MiB. Split it.")


def read_bytes(path: Path) -> bytes:
    return b"".join(pieces_of(path))


def read_text(content: bytes, name: str) -> str:
    from bs4 import UnicodeDammit  # Slow to import.

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8 or XLSX."
        )
    return text
