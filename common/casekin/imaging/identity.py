"""Whose study a set of files is."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydicom import Dataset
from pydicom.filereader import read_partial

from casekin.errors import InputError
from casekin.imaging.tags import INJECTIONS, decoding, moment, named, read_header, text

STUDY_UID = 0x0020_000D
LONGEST_UID = 128  # The standard says 64, which some anonymisers exceed.
LONGEST_TEXT = 256
DAYS_IN = {"D": 1, "W": 7, "M": 30.44, "Y": 365.25}
# Two files with one instance UID are the same image only if these agree.
TELLING_TAGS = ("PatientID", "PatientWeight", "ImagePositionPatient", "RescaleSlope", INJECTIONS)


@dataclass(frozen=True)
class Identity:
    study_uid: str
    issuer: str
    patient_id: str
    patient_name: str
    accession: str
    study_date: date | None
    sex: str
    age_years: float | None

    @classmethod
    def of(cls, tags: Dataset) -> "Identity":
        studied, born = _day(tags, "StudyDate"), _day(tags, "PatientBirthDate")
        if age := re.fullmatch(r"(\d{1,3})([DWMY])", text(tags, "PatientAge").upper()):
            days: float | None = int(age[1]) * DAYS_IN[age[2]]
        else:
            days = (studied - born).days if studied and born else None
        keywords = "StudyInstanceUID IssuerOfPatientID PatientID PatientName AccessionNumber"
        uid, issuer, patient, name, accession = (
            text(tags, word)[:LONGEST_TEXT] for word in keywords.split()
        )
        years = None if days is None else days / DAYS_IN["Y"]
        return cls(uid, issuer, patient, name, accession, studied, text(tags, "PatientSex"), years)


def _day(tags: Dataset, keyword: str) -> date | None:
    midnight = moment(text(tags, keyword) + "0000", tags)
    return midnight.date() if midnight else None


def read_images(paths: Iterable[Path]) -> list[Dataset]:
    """Read headers, keeping one of each image."""
    images: dict[str, Dataset] = {}
    for path in paths:
        image = read_header(path)
        with decoding(f"The file {path.name}"):
            if not (instance := text(image, "SOPInstanceUID")):
                continue
            first = images.setdefault(instance, image)
            if first is not image and any(first.get(t) != image.get(t) for t in TELLING_TAGS):
                raise InputError(
                    f"Two files share a {named('SOPInstanceUID')} but differ. Remove the older."
                )
    return list(images.values())


def check_one_study(images: list[Dataset]) -> None:
    with decoding("An image's header"):
        studies = {text(image, "StudyInstanceUID") for image in images}
        patients = {text(image, "PatientID") for image in images} - {""}
        issuers = {text(image, "IssuerOfPatientID") for image in images} - {""}
    if len(studies) > 1:
        raise InputError(
            f"The files belong to {len(studies)} studies, by {named('StudyInstanceUID')}. "
            "Give one study at a time."
        )
    if len(patients) > 1 or len(issuers) > 1:
        raise InputError(
            f"The study holds two patients or more, by {named('PatientID')} and its issuer. "
            "Correct the images at their source, and send them again."
        )


def leading_tags(content: bytes) -> Dataset:
    """Read a file no further than its study's UID."""
    with decoding("The image"):
        return read_partial(io.BytesIO(content), lambda tag, *_: tag.real > STUDY_UID)


def checked_study_uid(tags: Dataset) -> str:
    with decoding("The image"):
        for keyword in ("StudyInstanceUID", "SOPInstanceUID"):
            if not 0 < len(text(tags, keyword)) <= LONGEST_UID:
                raise InputError(f"{named(keyword)} is empty or too long.")
        return text(tags, "StudyInstanceUID")
