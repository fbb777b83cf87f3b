"""What many tests need: data, programs, edited files, and the services in one process."""

import io
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pydicom
import pytest
from sqlalchemy import select, update

from benchmarks import data
from benchmarks.servers import find_program
from casekin.archive.access import accounts
from casekin.archive.db import tables
from casekin.archive.intake import completion, filing, inbox
from casekin.archive.jobs import analysing, leasing
from casekin.archive.studies import results, views
from casekin.graphs import layout
from casekin.graphs.sketch import sketch_case
from casekin.keys import secret_for
from casekin.outlines.writing import WRITERS
from casekin.pipeline.analysis import Analysis
from casekin.status import Queue
from casekin_gateway import service as gateway
from casekin_gateway.index_client import IndexClient
from casekin_index import service as index_service
from casekin_index.studies.live import LiveIndex
from casekin_receiver.scp import Receiver
from casekin_worker.running import run_job

on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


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
    return find_program(name) or pytest.skip(f"{name} is not installed.")


def storescu(port, files):
    command = [program("storescu"), "-aec", "CASEKIN", "127.0.0.1", str(port), *files]
    subprocess.run(command, env={"TCP_NODELAY": "1"}, check=True)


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


def as_text(catalogue, form="csv"):
    return b"".join(WRITERS[form](catalogue)).decode()


def random_graph(random, lesions):
    records = random.normal(size=(lesions, layout.RECORD_SIZE))
    records[:, layout.SHARE] = random.random(lesions)
    records[:, layout.SITE] = random.integers(20, size=lesions)
    return layout.graph_of(0.1 * random.normal(size=layout.PATTERN_SIZE), records)


def random_graphs(random, count, most_lesions=4):
    return layout.Graphs.of(
        [random_graph(random, n) for n in random.integers(most_lesions + 1, size=count)]
    )


def store(archive, contents, association="test", *, end=True):
    spool = inbox.Spool(archive.settings, association)
    for content in contents:
        spool.append(lambda content=content: [content])
    spool.end() if end else spool.release()
    filing.file_all(archive)


def push(archive, files):
    store(archive, [file.read_bytes() for file in files])


def due_jobs(archive):
    return [job for queue in Queue for job in leasing.to_announce(archive, queue)]


def work(archive):
    """Do what the scheduler and a worker would, until nothing is due."""
    receiving = views.list_studies(archive, status="receiving")
    completion.declare_arrived(archive, [study.id for study in receiving])
    for _ in range(200):
        with archive.writing() as db:
            waiting = update(tables.jobs).filter_by(status="waiting", study_id=None)
            db.execute(waiting.values(due_at=0))
        if not (due := due_jobs(archive)):
            break
        for job in due:
            run_job(archive, job)


def job_of(archive, study):
    with archive.reading() as db:
        return db.scalar(select(tables.jobs.c.id).filter_by(study_id=study))


def begin_analysis(archive, study):
    """Lease a study's job, as a worker would."""
    return (job := leasing.claim(archive, job_of(archive, study))) and analysing.begin(archive, job)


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


def tags(**values):
    item = pydicom.Dataset()
    item.update(values)
    return item


def send(archive, uid, patient, issuer="", number=0, **tags):
    """One small image. Another `number` is another image of the study."""
    image = header(uid, patient, IssuerOfPatientID=issuer, **tags)
    if number:
        image.SOPInstanceUID = f"{uid}.{number}"
    store(archive, [encoded(image)])


def holders_of(archive, text):
    """The files of the data folder, and the dump of PostgreSQL, that hold a text in any case."""
    files = filter(Path.is_file, archive.settings.data_dir.rglob("*"))
    contents = {file.name: file.read_bytes() for file in files}
    if url := archive.settings.database_url:
        contents["dump"] = subprocess.check_output([program("pg_dump"), url.get_secret_value()])
    return [name for name, content in contents.items() if text.lower().encode() in content.lower()]


def number_of(archive, uid):
    return views.list_studies(archive, study_uids=[uid])[0].id


def add_case(archive, sketch, patient=None, uid=None, tracer="FDG", **tags):
    """Make a searchable study from a sketch, without images to analyse. Returns its id."""
    uid = uid or pydicom.uid.generate_uid()
    store(archive, [encoded(header(uid, uid if patient is None else patient, **tags))])
    study = number_of(archive, uid)
    completion.declare_arrived(archive, [study])
    analysis = Analysis(tracer=tracer, case=sketch_case(sketch))
    assert results.commit(archive, begin_analysis(archive, study), analysis, None)
    return study


class DirectIndex(IndexClient):
    def __init__(self, settings, app):
        super().__init__(settings)
        self._app = app

    def post(self, address, body):
        response = self._app.test_client().post(address, data=body, headers=self._headers)
        return response.status_code, response.data


class Site:
    """The gateway and the index over one archive, called without sockets."""

    def __init__(self, archive):
        self.archive = archive
        self.index = LiveIndex(archive)
        self.index_app = index_service.create_app(archive, self.index)
        self.app = gateway.create_app(archive, DirectIndex(archive.settings, self.index_app))
        self.api = self.client(secret_for(archive.settings, "operator"))

    def client(self, token=None):
        client = self.app.test_client()
        if token:
            client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
        return client

    def as_role(self, role, name=None):
        return self.client(accounts.create_token(self.archive, name or role, role))

    def call(self, method, path, client=None, **request):
        response = (client or self.api).open(f"/api/v1{path}", method=method, **request)
        assert response.status_code < 300, response.text
        return response.get_json(silent=True)

    def study(self, number):
        """Without its `revision`, which each analysis raises."""
        return self.call("get", f"/studies/{number}") | {"revision": None}

    def upload(self, path, *files, client=None):
        data = {"files": [(io.BytesIO(file.read_bytes()), file.name) for file in files]}
        return (client or self.api).post(f"/api/v1{path}", data=data)

    def finish(self, task):
        work(self.archive)
        return self.call("get", f"/tasks/{task['id']}")

    def search(self, **request):
        response = self.api.post("/api/v1/search", json=request)
        assert response.status_code == 200, response.text
        return response.json["matches"]

    def found(self, **request):
        return [match["id"] for match in self.search(**request)]


def certificate(folder, name="server"):
    """A self-signed certificate for loopback, and its key."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-out",
        files[0],
        "-keyout",
        files[1],
    ]
    subprocess.run([program("openssl"), *command, *subject], check=True, capture_output=True)
    return files


@contextmanager
def receiving(settings):
    """The receiver's DICOM side, on threads of this process. Yields its port."""
    receiver, stop = Receiver(settings), threading.Event()
    thread = threading.Thread(target=receiver.serve, args=(lambda: not stop.is_set(),))
    thread.start()
    try:
        yield settings.dicom_port
    finally:
        stop.set()
        thread.join()
