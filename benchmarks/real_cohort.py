"""The real whole-body cohort, through the same steps as an import."""

import zlib
from dataclasses import asdict, dataclass
from functools import cache

import numpy as np
from pydantic_core import from_json, to_json

from benchmarks.data import CACHE, ORGAN_LEGEND, unpacked
from casekin.api.findings import Case, case_of
from casekin.durable import write_durably
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.pipeline.analysis import Review
from casekin.pipeline.imported import ImportedStudy, analyse_import
from casekin.status import PIPELINE_VERSION
from casekin.tabular.studies import read_lesions, read_studies


@dataclass(frozen=True)
class RealCohort:
    """The studies of one tracer that have lesions."""

    cases: list[Case]
    graphs: Graphs
    patients: np.ndarray
    diagnoses: np.ndarray
    is_tuning: np.ndarray  # The half of the patients whose queries chose the defaults.


@cache
def real_cohort(tracer: str) -> RealCohort:
    rows = [row for row in _analysed() if row["tracer"] == tracer]
    cases, names = [case_of(row["case"]) for row in rows], [row["patient"] for row in rows]
    return RealCohort(
        cases,
        Graphs.of([*map(encode, cases)]),
        np.unique(names, return_inverse=True)[1],
        np.unique([row["diagnosis"] for row in rows], return_inverse=True)[1],
        np.array([zlib.crc32(name.encode()) % 2 == 0 for name in names]),
    )


def _analysed() -> list[dict]:
    folder, file = unpacked("petct/autopet-cohort"), CACHE / f"autopet-{PIPELINE_VERSION}.json"
    if not file.exists():
        read_lesions(folder / "lesions.csv", studies := read_studies(folder / "studies.csv"))
        rows = []
        for study in (study for study in studies.values() if study.lesions):
            source = ImportedStudy(study.tracer, study.files, ORGAN_LEGEND, study.lesions)
            case = asdict(analyse_import(folder, source, Review()).case)
            about = {"patient": study.patient.patient_id, "tracer": study.tracer, "case": case}
            rows.append(about | {"diagnosis": study.fields.get("diagnosis", "")})
        write_durably(file, to_json(rows))
    return from_json(file.read_bytes())
