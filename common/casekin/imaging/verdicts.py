"""What became of each series, for the reader."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class SeriesChoice:
    series_uid: str
    modality: str
    description: str
    images: int
    used: bool
    reason: str

    def with_verdict(self, used: bool, reason: str) -> "SeriesChoice":
        return replace(self, used=used, reason=reason)
