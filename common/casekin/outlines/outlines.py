"""Outlines as files hold them, before they are made to correspond."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress, product

import numpy as np
from numpy.typing import ArrayLike

from casekin.arrays import Complex
from casekin.errors import InputError
from casekin.patients import PatientKey
from casekin.tabular.cells import column_name
from casekin.tabular.identifiers import (
    ISSUER,
    PATIENT_ID,
    SUBJECT_ID,
    UNCLEAR,
    holds_patients,
    identifier_in,
)

Fields = dict[str, dict[str, str]]  # By field, then by outline.
NO_ID = {"unknown", "not known", "missing", "anonymous", "none", "-", "?"}
LABEL, SUBJECT = "label", SUBJECT_ID


def patients_in(fields: Fields) -> list[dict[str, PatientKey]]:
    """For each field that may hold a patient's id, whom each outline is of."""
    of_issuers = (fields[name] for name in fields if identifier_in(name) == ISSUER)
    issuers = {outline: issuer for own in of_issuers for outline, issuer in own.items()}
    key_of = cache(PatientKey.of)
    return [
        {
            outline: key_of(value, issuers.get(outline))
            for outline, value in fields[name].items()
            if value.lower() not in NO_ID
        }
        for name in sorted(fields, key=lambda name: name != SUBJECT)
        if holds_patients(name)
    ]


def _may_be_centre(heading: str) -> bool:
    """A "hospital number" is a patient's in some files, and their hospital's in others."""
    return heading.startswith("hosp") and identifier_in(heading) == SUBJECT_ID


def check_no_centres(stored: Fields, given: Fields) -> None:
    """Taken for a patient's id, a centre's code would make one patient of all its subjects."""
    ids = filter(identifier_in, {*stored, *given})
    fields = {name: stored.get(name, {}) | given.get(name, {}) for name in ids}
    for heading in filter(_may_be_centre, fields):
        codes = fields[heading]
        for keys in patients_in({name: own for name, own in fields.items() if name != heading}):
            pairs = {(codes[name], key) for name, key in keys.items() if name in codes}
            counts = Counter(code for code, _ in pairs if code.lower() not in NO_ID)
            if max(counts.values(), default=0) > 2:
                raise InputError(
                    f"Several subjects share a {heading}. Head that column centre, or mrn if it "
                    'holds patients\' ids. With "replace", empty cells clear a stored one.'
                )


def remarks_on(fields: Fields) -> list[str]:
    """Where a heading leaves it open whether it holds patients' ids."""
    unclear = [
        f"{name} is hidden from readers, but not taken for a patient's id or an accession. "
        "If it is one, head it patient_id or accession."
        for name in fields
        if identifier_in(name) == UNCLEAR
    ]
    return unclear + [
        f"{name} is taken for a patient's id. If it is a hospital's own code, head it centre."
        for name, own in fields.items()
        if _may_be_centre(name) and len({*own.values()}) < len(own)
    ]


def id_kind(heading: str) -> str | None:
    """Headings of one kind are sure synonyms. "patient" might be either kind."""
    kind = identifier_in(heading)
    return (
        kind if kind == PATIENT_ID or (kind == SUBJECT and heading.startswith("subject")) else None
    )


def check_synonyms(stored: Fields, given: Fields) -> None:
    """Under a synonym, another id could be a correction or an addition."""
    for before, now in product(stored.keys() - given.keys(), given):
        if not id_kind(now) or id_kind(now) != id_kind(before):
            continue
        # An outline whose two ids differ already has two kinds of id.
        alike = {k: v for k, v in stored[before].items() if stored.get(now, {}).get(k, v) == v}
        if changed := [k for k, v in given[now].items() if alike.get(k, v) != v]:
            raise InputError(
                f'"{changed[0]}" has another id under {before}. To correct that, '
                "or to add another, give that column too."
            )


@dataclass
class Outlines:
    names: list[str] = field(default_factory=list)
    points: list[Complex] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)  # Such as "spine.csv, row 56".
    fields: Fields = field(default_factory=dict)
    blanks: dict[str, set[str]] = field(default_factory=dict)  # By field, whose cell is empty.
    # What the format says, if anything.
    closed: bool | None = None
    corresponding: bool | None = None
    are_slices: bool = False  # Of volumes.
    remarks: list[str] = field(default_factory=list)

    def only(self, kept: Sequence[bool]) -> Outlines:
        """The others' fields stay."""
        return replace(
            self,
            names=[*compress(self.names, kept)],
            points=[*compress(self.points, kept)],
            origins=[*compress(self.origins, kept)],
        )

    @classmethod
    def one(cls, name: str, pairs: ArrayLike, fields: dict[str, str] | None = None) -> Outlines:
        """From x and y pairs."""
        points = np.array(pairs, np.float64).ravel().view(np.complex128)
        own = {column_name(key): {name: value} for key, value in (fields or {}).items()}
        if "" in own or len(own) < len(fields or {}):
            raise InputError("Each field needs a name of its own, whatever its letter case.")
        return cls([name], [points], ["The outline"], own)

    def add(self, name: str, points: Complex, origin: str, **fields: str) -> None:
        self.names.append(name)
        self.points.append(points)
        self.origins.append(origin)
        for key, value in fields.items():
            if value:
                self.fields.setdefault(key, {})[name] = value

    def extend(self, other: Outlines) -> None:
        if {self.closed, other.closed} == {True, False}:
            kind = "closed" if other.closed else "open"
            raise InputError(
                f'{other.origins[0]}: "{other.names[0]}" is {kind}, unlike the outlines before it.'
            )
        if other.names:
            self.are_slices = other.are_slices and (self.are_slices or not self.names)
        self.remarks += other.remarks
        self.names += other.names
        self.points += other.points
        self.origins += other.origins
        for key, values in other.fields.items():
            own = self.fields.setdefault(key, {})
            for name in values.keys() & own.keys() if identifier_in(key) else ():
                if own[name] != values[name]:
                    raise InputError(f'Two files give "{name}" different values of {key}.')
            own.update(values)
        for key, names in other.blanks.items():
            self.blanks.setdefault(key, set()).update(names)
        if self.closed is None:
            self.closed = other.closed
        if self.corresponding is None:
            self.corresponding = other.corresponding
