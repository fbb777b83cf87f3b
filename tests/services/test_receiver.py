import errno
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pydicom
import pytest
from pydicom.filebase import DicomBytesIO
from pynetdicom.dsutils import create_file_meta
from pynetdicom.presentation import build_context

from benchmarks.running import eventually, free_port
from casekin.archive.db import tables
from casekin.archive.intake import filing
from casekin.archive.studies import views
from casekin.errors import InputError, UnavailableError
from casekin.imaging.file_meta import file_meta
from casekin.pacs.sending import DicomClient, Node
from casekin.settings import Settings
from casekin_receiver.scp import Receiver
from tests.support import certificate, header, program, receiving

impatient = pytest.mark.parametrize("options", [{"dicom_idle_seconds": 2}])


def listening(archive, **settings):
    return receiving(
        Settings(data_dir=archive.settings.data_dir, dicom_port=free_port(), **settings)
    )


@pytest.fixture
def client(archive, options):
    with listening(archive, **options) as port:
        yield DicomClient(Node("CASEKIN", "127.0.0.1", port), "TEST")


def filed(archive):
    filing.file_all(archive)
    return sum(study.instances for study in views.list_studies(archive))


def echoes(port, *options):
    command = [program("echoscu"), "-ta", "5", *options, "127.0.0.1", str(port)]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_images_are_stored_as_they_were_sent(archive, client, phantoms):
    assert [problem for _, problem in client.send(phantoms[0][:5])] == [None] * 5
    assert filed(archive) == 5
    stored = map(
        pydicom.dcmread, archive.folder(views.study_detail(archive, 1).study_uid).iterdir()
    )
    assert sorted(stored, key=lambda image: image.InstanceNumber) == list(
        map(pydicom.dcmread, phantoms[0][:5])
    )


@pytest.mark.parametrize("kind", ["1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.129"])
def test_a_private_or_retired_class_is_stored(archive, client, tmp_path, kind):
    header("1.2", SOPClassUID=kind).save_as(tmp_path / "odd.dcm", enforce_file_format=True)
    assert [problem for _, problem in client.send([tmp_path / "odd.dcm"])] == [None]
    assert filed(archive) == 1


@pytest.mark.parametrize("instance", ["1.2.3", "1.2.34"])
def test_the_file_meta_is_what_pydicom_writes(instance):
    meta = create_file_meta(
        sop_class_uid="1.2", sop_instance_uid=instance, transfer_syntax="1.2.840.10008.1.2"
    )
    del meta.ImplementationVersionName
    meta.ImplementationClassUID = pydicom.uid.PYDICOM_IMPLEMENTATION_UID
    expected = DicomBytesIO(bytes(128) + b"DICM")
    expected.seek(132)
    pydicom.filewriter.write_file_meta_info(expected, meta, enforce_standard=False)
    assert file_meta("1.2", instance, "1.2.840.10008.1.2") == expected.getvalue()


def test_a_full_disk_is_never_a_success(client, phantoms, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fdatasync", full)
        with pytest.raises(UnavailableError, match="disk full"):
            list(client.send(phantoms[0][:1]))
    assert [problem for _, problem in client.send(phantoms[0][:1])] == [None]


def test_an_image_without_a_study_is_refused(client, tmp_path):
    header("").save_as(tmp_path / "image", enforce_file_format=True)
    assert "0xC000" in dict(client.send([tmp_path / "image"]))[tmp_path / "image"]


def test_fifty_senders_at_once_with_an_association_for_each_image(archive, client, phantoms):
    command = [program("storescu"), "-R", "127.0.0.1", str(client.node.port)]
    with ThreadPoolExecutor(50) as pool:
        codes = list(
            pool.map(lambda file: subprocess.run([*command, file]).returncode, phantoms[0][:100])
        )
    assert (codes, filed(archive)) == ([0] * 100, 100)


@impatient
def test_a_slow_disk_is_not_taken_for_an_idle_sender(archive, client, phantoms, monkeypatch):
    monkeypatch.setattr(os, "fdatasync", lambda _: time.sleep(2.2))
    command = [program("storescu"), "-R", "127.0.0.1", str(client.node.port), phantoms[0][0]]
    assert subprocess.run(command).returncode == 0


@impatient
def test_an_aborted_transfer_and_a_stalled_peer_end_and_block_nobody(archive, client, phantoms):
    image = pydicom.dcmread(phantoms[0][0])
    with socket.create_connection(("127.0.0.1", client.node.port)) as stalled:
        stalled.sendall(b"\x01\0\0\0\1\0half of a request")
        with client.associated([build_context(image.SOPClassUID)]) as association:
            assert association.send_c_store(image).Status == 0
            association.dul.socket.socket.sendall(b"\x04\0\0\1\0\0half of an image")
            association.abort()
        assert echoes(client.node.port)
        stalled.settimeout(10)
        while stalled.recv(99):  # Until the receiver hangs up.
            pass

    def has_no_feeds():
        filing.file_all(archive)
        with archive.reading() as db:
            return not db.execute(tables.feeds.select()).all()

    eventually(has_no_feeds, 10)
    assert filed(archive) == 1


def test_beyond_loopback_it_needs_a_list_of_senders():
    with pytest.raises(InputError, match="CASEKIN_ALLOWED_SENDERS"):
        Receiver(Settings(dicom_host="0.0.0.0"))


def test_a_sender_needs_its_title_and_its_network(archive):
    with listening(archive, allowed_senders="PET1@127.0.0.1, PET2@127.9.9.0/24") as port:
        assert [echoes(port, "-aet", title) for title in ("PET1", "PET2", "OTHER")] == [
            True,
            False,
            False,
        ]


def test_tls_needs_a_trusted_client_certificate(archive, tmp_path):
    (ours, key), known, unknown = (
        certificate(tmp_path, name) for name in ("server", "known", "unknown")
    )
    with (
        listening(
            archive, dicom_tls_certificate=ours, dicom_tls_key=key, dicom_tls_authority=known[0]
        ) as port,
        socket.create_connection(("127.0.0.1", port)),  # It never shakes hands.
    ):
        assert echoes(port, "+tls", known[1], known[0], "+cf", ours)
        assert not echoes(port, "+tls", unknown[1], unknown[0], "+cf", ours)
        assert not echoes(port, "+tla", "+cf", ours)
        assert not echoes(port)
