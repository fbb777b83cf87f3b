"""Whether new points under an outline's name are still the same patient's."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, product
from typing import NamedTuple

from casekin.errors import InputError
from casekin.outlines.catalogue import Catalogue
from casekin.outlines.outlines import NO_ID, SUBJECT, Fields, Outlines, id_kind, patients_in
from casekin.patients import NOBODY, PatientKey
from casekin.tabular.identifiers import holds_accessions, identifier_in


def given_to_others(
    stored: Catalogue, given: Outlines, pictured: PatientKey | None, afresh: bool
) -> set[str]:
    """The outlines that are given new points and another patient, and so share only a name.

    `pictured` is whose image they were fitted to. Without one, they keep the one that they had.
    """
    then = _ids_of(stored.fields, stored.pictured)
    now = _ids_of(given.fields, dict.fromkeys(given.names, pictured or NOBODY))
    staying = _ids_of(
        {} if afresh else left_alone(stored.fields, given), {} if pictured else stored.pictured
    )

    is_on_theirs = bool(pictured and pictured.patient_id)
    return {
        name
        for name in given.names
        if _is_anothers(name, then(name), now(name), staying(name), is_on_theirs)
    }


def left_alone(fields: Fields, given: Outlines) -> Fields:
    """The identifying cells that are neither filled nor emptied."""
    left = {}
    for name in filter(identifier_in, fields):
        touched = {*given.fields.get(name, ()), *given.blanks.get(name, ())}
        left[name] = {outline: fields[name][outline] for outline in fields[name].keys() - touched}
    return left


class _Ids(NamedTuple):
    """An outline's. Its subject may be a hospital's id, or a researcher's own code."""

    subjects: list[PatientKey]
    patients: list[PatientKey]
    accessions: list[PatientKey]

    @property
    def people(self) -> list[PatientKey]:
        return self.subjects + self.patients


def _is_anothers(name: str, old: _Ids, new: _Ids, staying: _Ids, is_on_theirs: bool) -> bool:
    """It is refused where that is unclear, or where the outline would come to be nobody's."""
    has_other_patient = old.patients and new.patients and not _any_alike(old.patients, new.patients)
    if _any_alike(old.people, new.people):
        is_unclear = bool(has_other_patient)
    elif has_other_patient or (old.subjects and new.subjects):
        return True
    elif _any_alike(old.accessions, new.accessions):
        is_unclear = False
    elif old.accessions and new.accessions and not old.people:
        return True
    else:
        is_unclear = any(old) and any(new) and not is_on_theirs
    if is_unclear:
        raise InputError(
            f'"{name}" has new points, and another id or its id under another heading. Give it its '
            "old ids if it is the same patient's, or delete it first."
        )
    after = [*chain(*new, *staying)]
    is_lost = (
        was and not (now or _any_alike(was, after)) for was, now in zip(old, new, strict=True)
    )
    if not is_on_theirs and any(is_lost):
        raise InputError(
            f'"{name}" would lose its patient, so that no erasure would find it. Give it '
            "their patient_id and its other ids again, or delete it first."
        )
    return False


def _ids_of(fields: Fields, pictured: dict[str, PatientKey]) -> Callable[[str], _Ids]:
    subjects = patients_in({name: own for name, own in fields.items() if id_kind(name) == SUBJECT})
    others = patients_in({name: own for name, own in fields.items() if id_kind(name) != SUBJECT})
    accessions = [
        {name: PatientKey(value) for name, value in own.items() if value.lower() not in NO_ID}
        for heading, own in fields.items()
        if holds_accessions(heading)
    ]
    kinds = [defaultdict[str, list[PatientKey]](list) for _ in range(3)]
    for ids, sources in zip(kinds, (subjects, [*others, pictured], accessions), strict=True):
        for name, key in (pair for source in sources for pair in source.items()):
            ids[name] += [PatientKey(key.patient_id.casefold(), key.issuer)] * bool(key.patient_id)
    return lambda name: _Ids(*(ids[name] for ids in kinds))


def _any_alike(some: Iterable[PatientKey], others: Iterable[PatientKey]) -> bool:
    return any(one.may_be(other) for one, other in product(some, others))
