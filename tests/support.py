"""What many tests need: data, programs, edited files, and the services in one process."""

import io
import shutil
import time

import httpx
import pydicom
import pytest

from benchmarks import data
from casekin.archive import completion, intake, jobs, results, views
from casekin.graphs import layout
from casekin.graphs.sketch import sketch_case
from casekin.keys import secret_for
from casekin.pipeline.analysis import Analysis
from casekin_gateway import service as gateway
from casekin_gateway.index_client import IndexClient
from casekin_index import service as index_service
from casekin_index.live import LiveIndex
from casekin_worker import tasks


def shared(name=""):
    if not data.SHARED.exists():
        pytest.skip("The public test data is not beside the checkout.")
    return data.SHARED / name


def unpacked(name):
    shared()
    return data.unpacked(name)


def real_files():
    shared()
    return data.real_study()


def program(name):
    """A system program. pynetdicom puts its own storescu in the environment, which is not it."""
    found = shutil.which(name, path="/usr/bin:/usr/sbin:/usr/local/bin:/opt/homebrew/bin")
    return found or pytest.skip(f"{name} is not installed.")


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition did not come true in time."
        time.sleep(0.05)
    return result


def edited(files, folder, edit):
    """Copy files through `edit`, which changes a dataset in place."""
    folder.mkdir(parents=True, exist_ok=True)
    copies = []
    for number, file in enumerate(files):
        image = pydicom.dcmread(file)
        edit(image)
        copies.append(folder / f"{number}.dcm")
        pydicom.dcmwrite(copies[-1], image, enforce_file_format=True)
    return copies


def encoded(image):
    buffer = io.BytesIO()
    image.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def random_graph(random, lesions):
    records = random.normal(size=(lesions, layout.RECORD_SIZE))
    records[:, layout.HOST] = random.integers(3, size=lesions)
    return layout.graph_of(0.1 * random.normal(size=layout.ANATOMY_SIZE), records)


def random_graphs(random, count, most_lesions=4):
    return layout.Graphs.of(
        [random_graph(random, n) for n in random.integers(most_lesions + 1, size=count)]
    )


def push(archive, files, association="test"):
    for file in files:
        intake.store(archive, file.read_bytes(), association)
    intake.end_association(archive, association)


def work(archive):
    """Do what the dispatcher and a worker would, until nothing is left."""
    for study in views.list_studies(archive, status="receiving"):
        completion.declare_arrived(archive, study.study_uid)
    while due := jobs.studies_to_announce(archive):
        for study in due:
            tasks.analyse_study(archive, study)


def header(uid, patient="P1", **tags):
    """A small image that is no part of any volume."""
    image = pydicom.Dataset()
    image.file_meta = pydicom.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    image.SpecificCharacterSet = "ISO_IR 192"
    image.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    image.SOPInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[uid])
    image.StudyInstanceUID, image.PatientID = uid, patient
    for keyword, value in tags.items():
        setattr(image, keyword, value)
    return image


def add_case(archive, sketch, patient=None, uid=None, tracer="FDG", **tags):
    """Make a searchable study from a sketch, without images to analyse. Returns its id."""
    uid = uid or pydicom.uid.generate_uid()
    intake.store(archive, encoded(header(uid, uid if patient is None else patient, **tags)), "test")
    completion.declare_arrived(archive, uid)
    study = views.study_id(archive, uid)
    analysis = Analysis(tracer=tracer, case=sketch_case(sketch))
    assert results.commit(archive, jobs.claim(archive, study), analysis, None)
    return study


class Site:
    """The gateway and the index over one archive, called without sockets."""

    def __init__(self, archive):
        self.archive = archive
        self.index = LiveIndex(archive)
        self.index_app = index_service.create_app(self.index, secret_for(archive.settings, "index"))
        self.app = gateway.create_app(
            archive, IndexClient(archive, httpx.WSGITransport(self.index_app))
        )
        self.api = self.client(secret_for(archive.settings, "operator"))

    def client(self, token=None):
        client = self.app.test_client()
        if token:
            client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
        return client

    def search(self, **request):
        response = self.api.post("/api/v1/search", json=request)
        assert response.status_code == 200, response.text
        return response.json["matches"]

    def found(self, **request):
        return [match["id"] for match in self.search(**request)]
