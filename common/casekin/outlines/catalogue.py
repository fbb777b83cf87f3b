"""Corresponding outlines, with their names and fields."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from casekin.arrays import Complex, Floats, Integers, Mask
from casekin.errors import InputError, NotFoundError
from casekin.outlines.outlines import Fields, Outlines, patients_in
from casekin.patients import NOBODY, PatientKey
from casekin.tabular.conditions import Condition
from casekin.tabular.texts import Texts


@dataclass(frozen=True)
class Catalogue:
    names: list[str]
    points: Complex  # A row an outline.
    fields: Fields
    closed: bool
    resampled: bool
    as_drawn: bool = False  # As in `Form`.
    mirrored: frozenset[str] = frozenset()  # Their points are their drawings' reflections.
    # Those that were fitted to a patient's image, and so have square pixels, and whose it was.
    pictured: dict[str, PatientKey] = field(default_factory=dict)

    def as_given(self, rows: slice) -> Complex:
        """Where they lie on their images."""
        is_mirrored = np.array([name in self.mirrored for name in self.names[rows]], np.bool_)
        return np.where(is_mirrored[:, None], self.points[rows].conj() + 0, self.points[rows])

    def row_of(self, name: str) -> int:
        if name not in self._rows:
            raise NotFoundError(f'The collection has no outline "{name}".')
        return self._rows[name]

    def rows_named_by(self, files: Sequence[str]) -> dict[str, list[int]]:
        """An outline's image is named as its id is, or as the id begins: a.png has a and a-wall."""
        stems, found = {file.rpartition(".")[0] or file: file for file in files}, defaultdict(list)
        stems |= {file: file for file in files}
        for row, name in enumerate(self.names):
            starts = [name[: gap.start()] for gap in re.finditer(r"[\W_]|$", name)]
            if stem := next((start for start in reversed(starts) if start in stems), None):
                found[stems[stem]].append(row)
        return found

    def without_unchanged(self, given: Outlines, drawn: dict[str, Complex]) -> Outlines:
        """Their fields stay. An export rounds its points, so that much is no change."""
        stored = dict(zip(self.names, self.as_given(slice(None)), strict=True))

        def is_new(name: str, points: Complex) -> bool:
            return not any(
                len(old) == len(points) and abs(old - points).max() <= 1e-5 * abs(old).max()
                for old in (own[name] for own in (stored, drawn) if name in own)
            )

        return given.only([*map(is_new, given.names, given.points, strict=True)])

    def fields_of(self, row: int) -> dict[str, str]:
        name = self.names[row]
        return {key: values[name] for key, values in self.fields.items() if name in values}

    def column(self, field: str) -> tuple[list[str], Integers]:
        """A field's distinct values, and each outline's place among them. A blank is a value."""
        if field not in self.fields:
            raise InputError(f'The collection has no field "{field}".')
        if field not in self._columns:
            values = self.fields[field]
            texts = Texts.of([values.get(name, "") for name in self.names])
            self._columns[field] = texts.values, texts.codes
        return self._columns[field]

    def passing(self, condition: Condition) -> Mask:
        values, codes = self.column(condition.field)
        return np.array(condition.passing(values), np.bool_)[codes]

    def of_patient(self, patient: PatientKey) -> Mask:
        """The outlines that may be this patient's. Letter case counts for nothing here."""
        own = np.zeros(len(self.names), np.bool_)
        for key, rows in self._by_patient.get(patient.patient_id.casefold(), {}).items():
            own[rows] |= key.may_be(PatientKey(key.patient_id, patient.issuer))
        return own

    def of_same_patient(self, row: int) -> Mask:
        return np.asarray(self.of_ids(self._ids_of(row)) | (np.arange(len(self.names)) == row))

    def of_ids(self, ids: list[PatientKey]) -> Mask:
        """Through any chain of ids, such as a study's code that one outline has beside an MRN."""
        own, waiting, followed = np.zeros(len(self.names), np.bool_), [*ids], set[str]()
        while waiting:
            if (key := waiting.pop(0)).patient_id not in followed:
                followed.add(key.patient_id)
                rows = np.flatnonzero(self.of_patient(key) & ~own)
                own[rows] = True
                waiting.extend(other for row in rows.tolist() for other in self._ids_of(row))
        return own

    def _ids_of(self, row: int) -> list[PatientKey]:
        return [patients.get(self.names[row], NOBODY) for patients in self._patients]

    @cached_property
    def subjects(self) -> Integers:
        """Alike for outlines that may be one patient's. One without a subject is its own."""
        subjects, groups = np.arange(len(self.names)), list[list[int]]()
        for keys in self._by_patient.values():
            has_blank = not all(key.issuer for key in keys)
            groups += [[*chain(*keys.values())]] if has_blank else keys.values()
        # One outline's two ids join their groups, which may join others in turn.
        while mixed := [rows for rows in groups if np.ptp(subjects[rows])]:
            for rows in mixed:
                subjects[rows] = subjects[rows].min()
        return subjects

    @cached_property
    def _patients(self) -> list[dict[str, PatientKey]]:
        return [*patients_in(self.fields), self.pictured]

    @cached_property
    def _by_patient(self) -> dict[str, dict[PatientKey, list[int]]]:
        rows: dict[str, dict[PatientKey, list[int]]] = {}
        for name, key in (pair for patients in self._patients for pair in patients.items()):
            if key.patient_id and name in self._rows:
                own = rows.setdefault(key.patient_id.casefold(), {})
                own.setdefault(key, []).append(self._rows[name])
        return rows

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    @cached_property
    def _columns(self) -> dict[str, tuple[list[str], Integers]]:
        return {}


def part_weights(part: str, named: dict[str, str], count: int) -> Floats:
    """Read a part's name, or its points, counted from 0: "17-27" or "50-3,9"."""
    weights = np.zeros(count)
    for span in {k.casefold(): v for k, v in named.items()}.get(part.casefold(), part).split(","):
        match = re.fullmatch(r"\s*(\d{1,6})\s*(?:-\s*(\d{1,6})\s*)?", span)
        if not match or max(first := int(match[1]), last := int(match[2] or first)) >= count:
            names = f", or one of: {', '.join(named)}" if named else ""
            raise InputError(
                f'"{part}" is not a part. Give points from 0 to {count - 1}, such as 2-9{names}.'
            )
        weights[np.arange(first, last + 1 + count * (last < first)) % count] = 1
    return weights
