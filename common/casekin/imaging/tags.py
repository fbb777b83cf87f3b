"""Read DICOM values as plain Python ones, and name tags in messages."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path

import pydicom
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.valuerep import DT

from casekin.errors import CasekinError, InputError, is_machine_fault

# Scanners bend the value rules, and pydicom's warnings about that would put patients in the log.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
INJECTIONS = "RadiopharmaceuticalInformationSequence"
ZONED = (
    "TimezoneOffsetFromUTC", "DecayCorrectionDateTime", "FrameReferenceDateTime",
    "FrameAcquisitionDateTime", "AcquisitionDateTime",
)  # fmt: skip
PLAIN = {"CS", "DA", "DS", "IS", "TM", "UI", "US"}  # No character set bears on these.
DEFERRED_BYTES = 16_000  # Longer values, such as pixels, stay on disk until they are used.


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turn any failure to parse into a refusal. pydicom and its codecs raise many kinds."""
    try:
        yield
    except CasekinError:
        raise
    except Exception as error:
        if is_machine_fault(error):
            raise
        raise InputError(f"{what} is damaged and cannot be read. Send it again.") from error


def read_header(path: Path) -> Dataset:
    with decoding(f"The file {path.name}"):
        return pydicom.dcmread(path, defer_size=DEFERRED_BYTES)


def read_bare(path: Path) -> Dataset:
    """A file that may lack its preamble, and even the name of its transfer syntax."""
    image = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in image.file_meta:
        syntaxes = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
        image.file_meta.TransferSyntaxUID = syntaxes[bool(image.original_encoding[0])]
    return image


def named(keyword: str) -> str:
    return f"{keyword} {Tag(keyword)}"


def texts(tags: Dataset, keyword: str) -> list[str]:
    raw = tags.get_item(_tag(keyword), keep_deferred=True)
    if (
        isinstance(raw, RawDataElement)
        and raw.value
        and (raw.VR or dictionary_VR(raw.tag)) in PLAIN
    ):
        return [*_plain_texts(raw._replace(value_tell=0))]
    return _as_texts(tags.get(keyword))


_tag = cache(Tag)


@lru_cache(4096)
def _plain_texts(raw: RawDataElement) -> list[str]:
    """A series' slices repeat most values, and parsing each anew is a tenth of an analysis."""
    return _as_texts(convert_raw_data_element(raw).value)


def _as_texts(value: object) -> list[str]:
    values = value if isinstance(value, MultiValue | list) else [] if value is None else [value]
    return [str(item).replace("\0", "").strip() for item in values]


def text(tags: Dataset, keyword: str) -> str:
    return "\\".join(texts(tags, keyword))


def words(tags: Dataset, keyword: str) -> list[str]:
    """A code string's values, in the upper case that the standard asks for."""
    return [value.upper() for value in texts(tags, keyword)]


def numbers(tags: Dataset, keyword: str) -> list[float]:
    """A numeric tag's values: none unless all are finite numbers."""
    try:
        values = [float(value) for value in texts(tags, keyword)]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def number(tags: Dataset, keyword: str) -> float | None:
    values = numbers(tags, keyword)
    return values[0] if len(values) == 1 else None


def item(tags: Dataset, keyword: str) -> Dataset:
    """A sequence's first item, or an empty one."""
    first: Dataset = (tags.get(keyword) or [Dataset()])[0]
    return first


def private_text(tags: Dataset, group: int, element: int, creator: str) -> str:
    """A vendor's value, from whichever block it has reserved. Implicit VR leaves it as bytes."""

    def read(element: int) -> str:
        value = tags[group, element].value if (group, element) in tags else None
        plain = value.decode("latin-1") if isinstance(value, bytes) else str(value or "")
        return plain.strip(" \0")

    for block in range(0x10, 0x20):
        if read(block).upper() == creator.upper():
            return read(block << 8 | element & 0xFF)
    return "" if read(element >> 8) else read(element)  # Some anonymisers drop the creator.


def moment(value: str, tags: Dataset) -> datetime | None:
    """Parse a date and time, given at least to the minute, as the scanner's local time."""
    try:
        parsed = DT(value.replace(":", "")) if value.replace(":", "")[:12].isdigit() else None
        zone = scanners_zone(tags) if parsed and parsed.tzinfo else None
    except ValueError:
        return None
    if parsed is None or len(value) < len("YYYYMMDDhhmm"):
        return None
    given = parsed.utcoffset()
    shift = timedelta() if given is None or zone is None else zone - given
    return datetime.combine(parsed.date(), parsed.time()) + shift


def scanners_zone(tags: Dataset) -> timedelta | None:
    """As the header states it, or as the scanner wrote it in one of its own times."""
    offsets = (re.search(r"[-+]\d{4}$", text(tags, keyword)) for keyword in ZONED)
    offset = next(filter(None, offsets), None)
    return DT("20000101" + offset[0]).utcoffset() if offset else None


def dated(tags: Dataset, event: str) -> datetime | None:
    """Join a pair such as SeriesDate and SeriesTime."""
    return moment(text(tags, f"{event}Date") + text(tags, f"{event}Time"), tags)
