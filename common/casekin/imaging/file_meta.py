"""What turns an encoded data set into a DICOM file (PS3.10, section 7.1).

pydicom takes a quarter of an image's whole time to write these few bytes.
"""

import struct

from pydicom.uid import PYDICOM_IMPLEMENTATION_UID

PREAMBLE = bytes(128) + b"DICM"
VERSION = struct.pack("<HH2s2xI2s", 0x0002, 0x0001, b"OB", 2, b"\0\1")


def file_meta(sop_class: str, sop_instance: str, transfer_syntax: str) -> bytes:
    uids = {0x0002: sop_class, 0x0003: sop_instance, 0x0010: transfer_syntax}
    uids[0x0012] = PYDICOM_IMPLEMENTATION_UID
    rest = VERSION + b"".join(_element(tag, b"UI", uid.encode()) for tag, uid in uids.items())
    return PREAMBLE + _element(0x0000, b"UL", struct.pack("<I", len(rest))) + rest


def _element(tag: int, kind: bytes, value: bytes) -> bytes:
    even = value + b"\0" * (len(value) % 2)
    return struct.pack("<HH2sH", 0x0002, tag, kind, len(even)) + even
