"""Make whole synthetic studies: DICOM files, true masks and labels."""

import csv
import hashlib
import re
import zlib
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from casekin.errors import InputError
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin.phantoms.anatomy import DEFAULT_LEGEND, invented_anatomy, mapped_anatomy
from casekin.phantoms.painter import Phantom, paint
from casekin.phantoms.writer import Patient, write_study

NIFTI_SUFFIX = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)
FIRST_DAY = date(2020, 1, 1)


@dataclass(frozen=True)
class Recipe:
    """The same recipe always gives the same study."""

    patient_id: str
    seed: int = 0
    label_map: Path | None = None
    legend: str = DEFAULT_LEGEND

    def phantom(self) -> Phantom:
        random = np.random.default_rng([self.seed, zlib.crc32(self.patient_id.encode())])
        if self.label_map is None:
            return paint(invented_anatomy(random), random)
        try:
            return paint(mapped_anatomy(read_nifti(self.label_map), self.legend), random)
        except InputError as error:
            raise InputError(f"{self.label_map.name}: {error}") from error

    def write(self, out: Path) -> dict[str, str]:
        """Write `out/<patient id>/`, and return the study's labels."""
        phantom, folder = self.phantom(), out / self.patient_id
        digest = hashlib.sha256(phantom.suv.array.tobytes()).digest()
        random = np.random.default_rng(list(digest))
        patient = Patient(
            self.patient_id,
            sex=str(random.choice(["F", "M"])),
            age_years=int(random.integers(45, 86)),
            weight_kg=int(random.integers(55, 105)),
            study_date=FIRST_DAY + timedelta(days=int(random.integers(1800))),
            fingerprint=digest.hex(),
        )
        write_study(phantom.ct, phantom.suv, patient, folder)
        write_nifti(phantom.truth, folder / "truth.nii.gz")
        return {"patient_id": self.patient_id, **phantom.labels}


def recipes(
    count: int | None, seed: int = 0, anatomy: Path | None = None, legend: str = DEFAULT_LEGEND
) -> list[Recipe]:
    """Invented patients (ten unless counted), or one for each label map in a folder."""
    if anatomy is None:
        return [Recipe(f"PHANTOM-{seed}-{i + 1:04}", seed) for i in range(count or 10)]
    maps = sorted(path for path in anatomy.rglob("*") if NIFTI_SUFFIX.search(path.name))[:count]
    names = [NIFTI_SUFFIX.sub("", path.name) for path in maps]
    if not maps:
        raise InputError(f"{anatomy} holds no label maps (.nii or .nii.gz).")
    if len(set(names)) < len(names) or not all(
        re.fullmatch(r"[^.\\][^\\]{0,63}", n) for n in names
    ):
        raise InputError("A label map's name becomes a PatientID: unique, up to 64 characters.")
    return [Recipe(name, seed, path, legend) for name, path in zip(names, maps, strict=True)]


def write_labels(rows: list[dict[str, str]], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
