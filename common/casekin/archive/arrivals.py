"""Read what filing needs from an image: whose it is, and its part in the study."""

import hashlib
import io
from dataclasses import dataclass
from typing import Any

import pydicom
from pydicom import Dataset

from casekin.archive.inbox import StoredImage
from casekin.errors import InputError
from casekin.imaging.frames import MASK_CLASSES, MODALITY_OF_CLASS, is_corrected, sections
from casekin.imaging.identity import Identity, checked_study_uid, leading_tags, meta_length
from casekin.imaging.tags import decoding, number, text
from casekin.status import MANUFACTURER


@dataclass(frozen=True)
class Arrival:
    identity: Identity
    digest: str
    instance: dict[str, Any]  # Its row in `instances`.

    @classmethod
    def of(cls, image: StoredImage, digest: str) -> "Arrival":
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
        "frame_of_reference": text(image, "FrameOfReferenceUID"),
        "role": role,
        "heights_mm": [float(piece.position_mm[2]) for piece in slices],
        "expected_slices": int(min(expected, 2**16)) if expected and expected > 0 else None,
    }
