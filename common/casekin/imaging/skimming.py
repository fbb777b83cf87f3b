"""Pick a few raw values out of a DICOM file, twenty times as fast as parsing it."""

import re
import struct
from contextlib import suppress

from casekin.imaging.identity import meta_length

IMPLICIT, EXPLICIT = struct.Struct("<HHI"), struct.Struct("<HH2sH")
LONG_KINDS = frozenset(b"OB OD OF OL OV OW SQ SV UC UR UT UV".split())
UNDEFINED, ITEMS, PIXELS = 0xFFFF_FFFF, 0xFFFE, 0x7FE0
SYNTAX = re.compile(rb"\x02\x00\x10\x00UI..1\.2\.840\.10008\.1\.2(\x00|\.1\x00|\.[45])", re.DOTALL)


def skim(content: bytes, wanted: frozenset[int]) -> dict[int, bytes] | None:
    """Top-level values by tag. None unless the file is little-endian and sound to its pixels."""
    if not (syntax := SYNTAX.search(content, 0, at := meta_length(content))):
        return None
    found, depth, is_explicit = dict[int, bytes](), 0, syntax[1] != b"\0"
    with suppress(struct.error):
        while True:
            group, element, kind, length = EXPLICIT.unpack_from(content, at)
            if group == PIXELS and not depth:
                return found
            if group == ITEMS or not is_explicit:
                length = IMPLICIT.unpack_from(content, at)[2]
            elif kind in LONG_KINDS or kind == b"UN":
                length = IMPLICIT.unpack_from(content, at := at + 4)[2]
                if kind == b"UN" and length == UNDEFINED:
                    return None
            at += 8
            if not depth and (tag := group << 16 | element) in wanted:
                found[tag] = content[at : at + length]
            if length == UNDEFINED:
                depth += 1
            else:
                depth, at = depth - (group == ITEMS and element != 0xE000), at + length
    return None
