"""Read what filing needs from an image: whose it is, and its part in the study."""

import hashlib
import io
import re
from dataclasses import dataclass
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.tag import Tag

from casekin.archive.intake.inbox import StoredImage
from casekin.errors import InputError
from casekin.imaging.frames import MASK_CLASSES, MODALITY_OF_CLASS, is_corrected, sections
from casekin.imaging.identity import Identity, checked_study_uid, leading_tags, meta_length
from casekin.imaging.skimming import skim
from casekin.imaging.tags import decoding, item, number, text
from casekin.status import MANUFACTURER


@dataclass(frozen=True)
class Arrival:
    identity: Identity
    digest: str
    instance: dict[str, Any]  # Its row in `instances`.

    @classmethod
    def of(cls, image: StoredImage, digest: str) -> Arrival:
        """Raises InputError only if the image does not say which study it belongs to."""
        tags = leading_tags(image.head)
        checked_study_uid(tags)
        with decoding("The image"):
            identity = Identity.of(tags)
        row = {"instance_uid": text(tags, "SOPInstanceUID"), "digest": digest, **_UNUSABLE}
        try:
            with decoding("The image"):
                row |= _described(pydicom.dcmread(io.BytesIO(image.head), stop_before_pixels=True))
        except InputError as error:
            row["problem"] = str(error)
        return cls(identity, digest, row)

    @property
    def uid(self) -> str:
        return str(self.instance["instance_uid"])


class ArrivalReader:
    """A series' slices differ in little that filing needs, so only its first one is parsed."""

    def __init__(self) -> None:
        self._firsts: dict[tuple[tuple[int, bytes], ...], Arrival] = {}

    def read(self, image: StoredImage, digest: str) -> Arrival:
        values = skim(image.head, _TELLING) or {}
        uid, place = (
            _UID.fullmatch(values.pop(_INSTANCE, b"")),
            _PLACE.fullmatch(values.pop(_POSITION, b"")),
        )
        if not (uid and place) or _FRAMES in values:
            return Arrival.of(image, digest)
        if (first := self._firsts.get(key := tuple(values.items()))) is None:
            first = self._firsts[key] = Arrival.of(image, digest)
        heights_mm = [float(place[3])] * len(first.instance["heights_mm"])
        own = {"instance_uid": uid[1].decode(), "digest": digest, "heights_mm": heights_mm}
        return Arrival(first.identity, digest, first.instance | own)


_INSTANCE, _POSITION, _FRAMES = 0x0008_0018, 0x0020_0032, 0x5200_9230
_TELLING = frozenset({_INSTANCE, _POSITION, _FRAMES}) | {
    int(Tag(keyword))
    for keyword in """
    SpecificCharacterSet ImageType SOPClassUID StudyDate AccessionNumber Manufacturer
    TimezoneOffsetFromUTC PatientName PatientID IssuerOfPatientID PatientBirthDate PatientSex
    PatientAge StudyInstanceUID SeriesInstanceUID ImageOrientationPatient FrameOfReferenceUID
    SamplesPerPixel NumberOfFrames Rows Columns PixelSpacing CorrectedImage NumberOfSlices
    SeriesType Units
    """.split()  # noqa: SIM905
}
_UID = re.compile(rb"([\d.]{1,64})\x00?")
_PLACE = re.compile(rb"\\".join([rb" *([-+]?\d{1,9}\.?\d*(?:[eE][-+]?\d\d?)?) *"] * 3))
_UNUSABLE: dict[str, Any] = {
    "series_uid": "", "frame_of_reference": "", "role": None, "heights_mm": [],
    "expected_slices": None, "problem": None,
}  # fmt: skip


def digest_of(image: StoredImage) -> str:
    """The file's preamble says who wrote it, which is no part of the image."""
    digest = hashlib.sha256(memoryview(image.head)[meta_length(image.head) :])
    for piece in image.tail():
        digest.update(piece)
    return digest.hexdigest()[:32]


def _described(image: Dataset) -> dict[str, Any]:
    """What it takes to tell, without the files, whether a study is complete."""
    slices, kind = sections(image), text(image, "SOPClassUID")
    role = MODALITY_OF_CLASS[kind] if slices else "mask" if kind in MASK_CLASSES else None
    if role == "PT" and not is_corrected(slices[0].tags):
        role = None
    elif not slices and text(image, "Manufacturer") == MANUFACTURER:
        role = "export"
    expected = len(slices) if len(slices) > 1 else number(image, "NumberOfSlices")
    return {
        "series_uid": text(image, "SeriesInstanceUID"),
        "frame_of_reference": text(image, "FrameOfReferenceUID")
        or text(item(image, "StructureSetROISequence"), "ReferencedFrameOfReferenceUID"),
        "role": role,
        "heights_mm": [float(piece.position_mm[2]) for piece in slices],
        "expected_slices": int(min(expected, 2**16)) if expected and expected > 0 else None,
    }
