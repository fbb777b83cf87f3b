"""Sends, corrections, erasures, backups and restores in any order, against a plain model."""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import hypothesis
import pydicom
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from casekin.api.review import Correction
from casekin.archive.maintenance import backup, erasure, restoration, storage
from casekin.archive.records.importing import import_records
from casekin.archive.studies import identity, review, views
from casekin.errors import InputError, NotFoundError
from casekin.patients import PatientKey
from tests.support import encoded, header, holders_of, number_of, store

UIDS, IDS = st.sampled_from(["1.1", "1.2", "1.3"]), st.sampled_from(["PAT-X", "PAT-Y"])
KEYS = st.builds(PatientKey, IDS, st.sampled_from(["", "", "A", "B"]))


@dataclass
class Study:
    number: int
    owner: PatientKey
    versions: list = field(default_factory=list)  # Each (image, key), as first sent.
    current: dict = field(default_factory=dict)  # By image.
    corrections: int = 0
    is_mixed: bool = False

    def settle(self):
        ids, issuers = (set(part) - {""} for part in zip(*self.current.values(), strict=True))
        self.is_mixed = len(ids) > 1 or len(issuers) > 1
        if not self.is_mixed and (issuers or ids != {self.owner.patient_id}):
            self.owner = PatientKey(*ids, *issuers)

    def set_aside(self, is_unwanted):
        for image in [image for image, key in self.current.items() if is_unwanted(key)]:
            del self.current[image]
            self.current |= {i: k for i, k in self.versions if i == image and not is_unwanted(k)}


class Ownership(RuleBasedStateMachine):
    def __init__(self, new_archive):
        super().__init__()
        self.folder, self.numbers = Path(tempfile.mkdtemp()), itertools.count(1)
        self.archive = new_archive(self.folder / "data", quiet_seconds=1e-6)
        self.studies, self.backups, self.clicks = {}, [], itertools.count()

    def teardown(self):
        self.archive.close()
        shutil.rmtree(self.folder)

    def some(self, data):
        return self.studies[data.draw(st.sampled_from(sorted(self.studies)))]

    def issuers(self, patient_id):
        keys = (s.owner for s in self.studies.values() if s.owner.patient_id == patient_id)
        return {key.issuer for key in keys} - {""}

    @rule(uid=UIDS, key=KEYS, images=st.sampled_from([[1, 2], [1, 2], [1], [3]]))
    def send(self, uid, key, images):
        tags = {"IssuerOfPatientID": key.issuer, "PatientName": f"Name^{key.patient_id}"}
        sent = (header(uid, key.patient_id, SOPInstanceUID=f"{uid}.{i}", **tags) for i in images)
        store(self.archive, map(encoded, sent))
        if uid not in self.studies:
            self.studies[uid] = Study(number_of(self.archive, uid), key)
        study = self.studies[uid]
        study.versions += [(i, key) for i in images if (i, key) not in study.versions]
        study.current |= dict.fromkeys(images, key)
        study.settle()

    @precondition(lambda self: self.studies)
    @rule(data=st.data())
    def correct_and_attach_a_record(self, data):
        study = self.some(data)
        review.correct(
            self.archive, study.number, [Correction("confirm", (next(self.clicks), 0, 0))], "a"
        )
        study.corrections += 1
        patient_id, issuer = study.owner
        table = f"patient_id,issuer,whose\n{patient_id},{issuer},{patient_id}"
        (self.folder / "records.csv").write_text(table)
        try:
            import_records(self.archive, self.folder / "records.csv")
        except InputError:
            assert not issuer  # Only a row without one can be unclear.

    @precondition(lambda self: any(study.is_mixed for study in self.studies.values()))
    @rule(data=st.data())
    def choose(self, data):
        study = next(study for study in self.studies.values() if study.is_mixed)
        key = data.draw(st.sampled_from(sorted(study.current.values())))
        key = PatientKey(key.patient_id, key.issuer or "A")
        identity.choose_patient(self.archive, study.number, key)
        study.set_aside(lambda other: not key.may_be(other))
        study.owner = key
        study.settle()

    @precondition(lambda self: self.studies)
    @rule(data=st.data())
    def erase_study(self, data):
        study = self.some(data)
        erasure.erase(self.archive, erasure.study(study.number))
        self.studies = {uid: other for uid, other in self.studies.items() if other is not study}

    @precondition(lambda self: self.studies)
    @rule(data=st.data())
    def erase_everyone_with_an_id(self, data):
        patient_id = data.draw(st.sampled_from(sorted(self.some(data).versions)))[1].patient_id
        for issuer in ("A", "B", ""):
            with suppress(NotFoundError):
                erasure.erase(self.archive, erasure.patient(patient_id, issuer))
        assert holders_of(self.archive, patient_id) == []
        for uid, study in list(self.studies.items()):
            if study.owner.patient_id == patient_id:
                left = {i: k for i, k in study.current.items() if k.patient_id != patient_id}
                del self.studies[uid]
                if not left:
                    continue
                detail = views.study_detail(self.archive, number_of(self.archive, uid))
                owner = PatientKey(detail.patient_id, min(left.items())[1].issuer)
                study = self.studies[uid] = Study(detail.id, owner, [*left.items()], left)
            study.set_aside(lambda key: key.patient_id == patient_id)
            study.versions = [(i, k) for i, k in study.versions if k.patient_id != patient_id]
            study.settle()

    @rule()
    def back_up(self):
        folder = self.folder / str(next(self.numbers))
        backup.back_up(self.archive, folder)
        self.backups.append((folder, {s.number: s.corrections for s in self.studies.values()}))

    @precondition(lambda self: self.backups)
    @rule(data=st.data())
    def restore(self, data):
        folder, corrections = data.draw(st.sampled_from(self.backups))
        done = restoration.restore(self.archive, folder, replace=True)
        for study in self.studies.values():
            if study.number not in done.kept:
                study.corrections = corrections[study.number]

    @invariant()
    def every_study_is_its_owners(self):
        found = {
            s.study_uid: views.study_detail(self.archive, s.id)
            for s in views.list_studies(self.archive)
        }
        assert found.keys() == self.studies.keys()
        for uid, study in self.studies.items():
            shown, (patient_id, issuer) = found[uid], study.owner
            assert (shown.id, shown.patient_id) == (study.number, patient_id)
            assert (len(shown.corrections), shown.instances) == (
                study.corrections,
                len(study.current),
            )
            assert shown.patient_name == f"Name^{patient_id}"
            assert shown.records in ({}, {"whose": patient_id})
            if study.is_mixed or (not issuer and len(self.issuers(patient_id)) > 1):
                assert shown.is_held
            elif issuer:
                assert (shown.is_held, shown.issuer) == (False, issuer)
            files = map(pydicom.dcmread, self.archive.folder(uid).glob("*.dcm"))
            stored = [
                (int(f.SOPInstanceUID[-1]), (f.PatientID, f.IssuerOfPatientID)) for f in files
            ]
            assert sorted(stored) == sorted(study.versions)
        for one, other in itertools.combinations([s for s in found.values() if not s.is_held], 2):
            is_same = self.studies[one.study_uid].owner.may_be(self.studies[other.study_uid].owner)
            assert (one.pseudonym == other.pseudonym) == is_same
        assert list(storage.disagreements(self.archive)) == []


@pytest.mark.parametrize(("database", "runs"), [("sqlite", 12), ("postgresql", 3)])
def test_no_order_of_events_confuses_two_patients(database, runs, new_archive):
    settings = hypothesis.settings(
        max_examples=int(os.environ.get("OWNERSHIP_RUNS", runs)),
        stateful_step_count=25,
        phases=[hypothesis.Phase.generate],  # Shrinking would take minutes.
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.stateful.run_state_machine_as_test(lambda: Ownership(new_archive), settings=settings)
