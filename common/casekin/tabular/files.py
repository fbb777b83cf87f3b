"""Read a file that may be gzipped, a piece at a time and within a limit."""

import codecs
import io
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from isal import igzip

from casekin.errors import InputError, is_machine_fault

MAX_BYTES = 256 * 2**20  # Once unpacked.
PIECE_BYTES = 2**18
LONGEST_LINE = 16 * 2**20
ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # The first that fits holds. UTF-16 needs its mark.
# Nearly any bytes fit Windows-1252. These betray another code page: a word without an ASCII
# letter, a letter that western languages lack, or a sign in the middle of a word.
NOT_WESTERN = re.compile(
    r"(?<![A-Za-z])[¡-ÿ]{2,}(?![A-Za-z])|[À-ÿ]{4}|\w*[ŠšŽžÐðÞþÝýŸƒ¨¯\xb8¤¦]\w*|\w*[A-Za-z][£¥³¹¼½¾¿±¶]\w+"
)
REMEDY = 'Save it as CSV UTF-8 or XLSX, or set the option "encoding", such as to windows-1250.'
BINARY = re.compile(rb"PK|Iout|.{128}DICM|\x08\0", re.DOTALL)


def pieces_of(path: Path) -> Iterator[bytes]:
    """Each but the last ends with a line, unless that is very long."""
    with path.open("rb") as file:
        source = igzip.IGzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        left = MAX_BYTES
        while left >= 0:
            try:
                piece = source.read(PIECE_BYTES) + source.readline(LONGEST_LINE)
                piece += source.read(source.peek(1)[:1] == b"\0")  # UTF-16's line ends there.
            except Exception as error:  # gzip raises three unrelated kinds.
                if is_machine_fault(error):
                    raise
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


def encoding_of(path: Path) -> str:
    """By the first piece that is not plain ASCII."""
    if (sample := next((p for p in pieces_of(path) if not p.isascii()), None)) is None:
        return "ascii"
    from charset_normalizer import from_bytes  # Slow to import.

    matches = from_bytes(sample, threshold=math.inf, cp_isolation=ENCODINGS)
    fitting = {name for match in matches for name in match.could_be_from_charset}
    encoding = next((name for name in ENCODINGS if name in fitting), "utf_8")
    if encoding == "cp1252" and (odd := NOT_WESTERN.search(sample.decode(encoding))):
        raise InputError(f'{path.name} is not UTF-8, and has "{odd[0]}" as Windows-1252. {REMEDY}')
    return encoding


def recode(paths: Iterable[Path], encoding: str | None) -> None:
    """Rewrite our own copies of text files as UTF-8."""
    for path in paths if encoding else ():
        if not BINARY.match(content := read_bytes(path)):
            try:
                path.write_bytes(content.decode(str(encoding)).encode())
            except LookupError, ValueError:
                raise InputError(f'{path.name} cannot be read as "{encoding}".') from None


def utf8_pieces(path: Path, encoding: str) -> Iterator[bytes]:
    refusal = InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. {REMEDY}")
    try:
        for text in codecs.iterdecode(pieces_of(path), encoding.replace("utf_8", "utf_8_sig")):
            if "\0" in text:
                raise refusal
            yield text.encode()
    except UnicodeDecodeError:
        raise refusal from None


def lines_of(path: Path) -> Iterator[str]:
    """With their ends."""
    for piece in utf8_pieces(path, encoding_of(path)):
        yield from io.StringIO(piece.decode(), newline="")
