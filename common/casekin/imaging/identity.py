"""Whose study a set of files is."""

import io
import re
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.filereader import read_partial

from casekin.errors import InputError
from casekin.imaging.frames import MASK_CLASSES
from casekin.imaging.limits import MAX_INFLATED_BYTES
from casekin.imaging.tags import INJECTIONS, decoding, moment, named, read_header, text
from casekin.patients import PatientKey, agreed

STUDY_UID, FRAME_UID = 0x0020_000D, 0x0020_0052
META_START, META_LENGTH = b"DICM\2\0\0\0UL", slice(140, 144)
LONGEST_UID = 128  # The standard says 64, which some anonymisers exceed.
LONGEST_TEXT = 256
OLDEST_YEARS = 120  # Beyond this, an age or a birth date is a placeholder.
DAYS_IN = {"D": 1, "W": 7, "M": 30.44, "Y": 365.25}
# Two files with one instance UID are the same image only if these agree.
TELLING_TAGS = ("PatientID", "PatientWeight", "ImagePositionPatient", "RescaleSlope", INJECTIONS)


@dataclass(frozen=True)
class Identity:
    study_uid: str
    patient: PatientKey
    patient_name: str
    accession: str
    study_date: date | None
    sex: str
    age_years: float | None

    @classmethod
    def of(cls, tags: Dataset) -> Identity:
        studied, born = _day(tags, "StudyDate"), _day(tags, "PatientBirthDate")
        age = re.fullmatch(r"(\d{1,3})([DWMY])", text(tags, "PatientAge").upper())
        stated = int(age[1]) * DAYS_IN[age[2]] if age else None
        days = (studied - born).days if studied and born else None
        keywords = "StudyInstanceUID", "PatientName", "AccessionNumber", "PatientSex"
        study, name, accession, sex = (text(tags, word)[:LONGEST_TEXT] for word in keywords)
        lived = [one / DAYS_IN["Y"] for one in (stated, days) if one is not None]
        years = next((one for one in lived if 0 <= one <= OLDEST_YEARS), None)
        return cls(study, patient_of(tags), name, accession, studied, sex, years)


def patient_of(tags: Dataset) -> PatientKey:
    return PatientKey.of(
        *(text(tags, k)[:LONGEST_TEXT] for k in ("PatientID", "IssuerOfPatientID"))
    )


def bearer_of(content: bytes) -> tuple[str, PatientKey]:
    """A file's study UID and patient. In a damaged one, their elements are looked for as bytes."""
    try:
        tags = leading_tags(content)
        with decoding("The image"):
            if study := text(tags, "StudyInstanceUID"):
                return study, patient_of(tags)
    except InputError:
        pass
    study, patient, issuer = (_raw_text(content, t) for t in (STUDY_UID, 0x0010_0020, 0x0010_0021))
    return study, PatientKey.of(patient, issuer)


def uids_of(content: bytes) -> list[str | None]:
    """A file's instance UID and frame of reference, if it is DICOM."""
    with suppress(InputError), decoding("The image"):
        tags = leading_tags(content, FRAME_UID)
        return [
            text(tags, f"{one}UID")[:LONGEST_UID] or None
            for one in ("SOPInstance", "FrameOfReference")
        ]
    return []


def _raw_text(content: bytes, tag: int) -> str:
    start = re.escape(struct.pack("<HH", tag >> 16, tag & 0xFFFF))
    if not (found := re.search(start + rb"(?:(?:LO|UI)(.)\0|(.)\0{3})", content, re.DOTALL)):
        return ""
    return content[found.end() :][: ord(found[1] or found[2])].decode("latin-1").strip(" \0")


def _day(tags: Dataset, keyword: str) -> date | None:
    midnight = moment(text(tags, keyword) + "0000", tags)
    return midnight.date() if midnight else None


def read_images(paths: Iterable[Path], notes: list[str]) -> list[Dataset]:
    """Read headers, keeping one of each image."""
    images: dict[str, Dataset] = {}
    for path in paths:
        image = read_header(path)
        with decoding(f"The file {path.name}"):
            if not (instance := text(image, "SOPInstanceUID")):
                notes.append(f"{path.name} has no {named('SOPInstanceUID')}, so it is left out.")
                continue
            first = images.setdefault(instance, image)
            if first is not image and any(first.get(t) != image.get(t) for t in TELLING_TAGS):
                raise InputError(
                    f"Two files share a {named('SOPInstanceUID')} but differ. Remove the older."
                )
    return list(images.values())


def check_one_study(images: list[Dataset]) -> None:
    with decoding("An image's header"):
        # A planning system may put its contours in a study of their own.
        scans = [one for one in images if text(one, "SOPClassUID") not in MASK_CLASSES] or images
        studies = {text(image, "StudyInstanceUID") for image in scans}
        patient = agreed(set(map(patient_of, images)))
    if len(studies) > 1:
        raise InputError(
            f"The files belong to {len(studies)} studies, by {named('StudyInstanceUID')}. "
            "Give one study at a time."
        )
    if patient is None:
        raise InputError(
            f"The study holds two patients or more, by {named('PatientID')} and its issuer. "
            "Correct the images at their source, and send them again."
        )


def meta_length(content: bytes) -> int:
    """Of a file's preamble and meta information. Zero if it does not say."""
    length = META_LENGTH.stop + int.from_bytes(content[META_LENGTH], "little")
    return length if content[128:138] == META_START and length < len(content) else 0


def leading_tags(content: bytes, last: int = STUDY_UID) -> Dataset:
    with decoding("The image"):
        start = meta_length(content)
        if uid.DeflatedExplicitVRLittleEndian.encode() in content[:start]:  # pydicom inflates all.
            inflater = zlib.decompressobj(-zlib.MAX_WBITS)
            inflater.decompress(memoryview(content)[start:], MAX_INFLATED_BYTES)
            if not inflater.eof:
                raise InputError(
                    f"The deflated image is cut short, or is over the limit of "
                    f"{MAX_INFLATED_BYTES >> 20} MiB. Send it in another transfer syntax."
                )
        return read_partial(io.BytesIO(content), lambda tag, *_: tag.real > last)


def checked_study_uid(tags: Dataset) -> str:
    with decoding("The image"):
        for keyword in ("StudyInstanceUID", "SOPInstanceUID"):
            if not 0 < len(text(tags, keyword)) <= LONGEST_UID:
                raise InputError(f"{named(keyword)} is empty or too long.")
        return text(tags, "StudyInstanceUID")
