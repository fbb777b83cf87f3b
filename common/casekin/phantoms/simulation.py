"""Make whole synthetic studies: DICOM files, true masks and labels."""

import csv
import hashlib
import itertools
import re
import zlib
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from numpy.random import Generator

from casekin.errors import InputError
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin.imaging.volume import Volume
from casekin.phantoms.anatomy import DEFAULT_LEGEND, Anatomy, invented_anatomy, mapped_anatomy
from casekin.phantoms.body import build_body
from casekin.phantoms.diseases import DISEASES, invent_disease, treated
from casekin.phantoms.outcomes import invented_outcome
from casekin.phantoms.painter import Canvas, Phantom, Scanner, paint
from casekin.phantoms.physiology import normal_spots
from casekin.phantoms.writer import Patient, write_study

NIFTI_SUFFIX = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)
FIRST_DAY = date(2020, 1, 1)


CLEAR = "clear"
DAYS_BETWEEN_VISITS = 120
RESPONSES = 0.25, 0.55, 1, 1.5  # Complete, partial, none, and progression.


@dataclass(frozen=True)
class Hardship:
    faint: float = 0  # The chance that a lesion is.
    lures: float = 0.3  # The chance of a ureter, of brown fat, and so on.
    scanner: Scanner = Scanner(noise=(0.06, 0.16))


@dataclass(frozen=True)
class Recipe:
    """The same recipe always gives the same study. With a `disease` it is of the whole body."""

    patient_id: str
    seed: int = 0
    label_map: Path | None = None
    legend: str = DEFAULT_LEGEND
    disease: str | None = None  # One of DISEASES, or CLEAR.
    visit: int = 0
    hardship: Hardship = Hardship()

    @property
    def name(self) -> str:
        return self.patient_id + f"-{self.visit + 1}" * bool(self.visit)

    def phantom(self) -> Phantom:
        random = self._random()
        try:
            anatomy = (
                mapped_anatomy(read_nifti(self.label_map), self.legend)
                if self.label_map
                else invented_anatomy(random, to_thighs=bool(self.disease))
            )
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        return self._whole_body(anatomy, random) if self.disease else paint(anatomy, random)

    def write(self, out: Path) -> dict[str, str]:
        """Write `out/<name>/`, and return the study's labels."""
        phantom, folder, random = self.phantom(), out / self.name, self._random("patient")
        sex = str(random.choice(["F", "M"]))
        patient = Patient(
            self.patient_id,
            accession=self.name[-16:],
            sex="M" if phantom.tracer == "PSMA" else sex,
            age_years=int(random.integers(45, 86)),
            weight_kg=max(int(random.integers(55, 105)), int(_uptake_kg(phantom.suv)) + 1),
            study_date=FIRST_DAY
            + timedelta(days=int(random.integers(1800)) + self.visit * DAYS_BETWEEN_VISITS),
            fingerprint=hashlib.sha256(phantom.suv.array.tobytes()).hexdigest(),
        )
        write_study(phantom.ct, phantom.suv, patient, folder, phantom.tracer)
        write_nifti(phantom.truth, folder / "truth.nii.gz")
        if not self.disease:
            return {"patient_id": self.patient_id, **phantom.labels}
        first_scan = patient.study_date - timedelta(self.visit * DAYS_BETWEEN_VISITS)
        outcome = invented_outcome(first_scan, len(phantom.sites), self._random("outcome"))
        outcome = dict.fromkeys(outcome, "") if self.visit else outcome
        keys = {"patient_id": self.patient_id, "accession": patient.accession}
        return keys | phantom.labels | outcome

    def _whole_body(self, anatomy: Anatomy, random: Generator) -> Phantom:
        """Every visit has the same body and the same disease, and its own uptake and noise."""
        body, disease = build_body(anatomy, random), DISEASES.get(self.disease or CLEAR)
        tracer, tumours = "FDG", []
        if disease:
            tracer = disease.tracer
            tumours = invent_disease(disease, anatomy, body.fat, self.hardship.faint, random)
        if self.visit:
            tumours = treated(tumours, random.choice(RESPONSES) ** self.visit, random)
        canvas = Canvas(anatomy, body, tracer, today := self._random(str(self.visit)))
        canvas.add_spots(normal_spots(anatomy, tracer, self.hardship.lures, today))
        canvas.add_lesions(
            [one.voxels(anatomy.grid) for one in tumours], [one.suv for one in tumours]
        )
        labels = {"diagnosis": str(self.disease), "scan": "follow-up" if self.visit else "first"}
        sites = [tumour.site for tumour in tumours]
        return Phantom(*canvas.scanned(self.hardship.scanner), labels, tracer, sites)

    def _random(self, *purpose: str) -> Generator:
        words = (self.patient_id, *purpose)
        return np.random.default_rng([self.seed, *(zlib.crc32(word.encode()) for word in words)])


def _uptake_kg(suv: Volume) -> float:
    """A lighter patient's image would hold more than the dose."""
    return float(suv.array.sum()) * suv.grid.voxel_ml / 1000


def department(count: int, seed: int = 0) -> list[Recipe]:
    """Whole-body studies of every disease in turn, with some clear scans and follow-ups."""
    kinds, studies = itertools.cycle([*DISEASES, *DISEASES, CLEAR]), []
    for number, disease in zip(range(count), kinds, strict=False):
        first = Recipe(f"DEMO-{seed}-{number + 1:04}", seed, disease=disease)
        studies += [first, replace(first, visit=1)][: 1 + (number % 4 == 1 and disease != CLEAR)]
    return studies[:count]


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
