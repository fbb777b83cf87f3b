"""Send files to a DICOM node with C-STORE, as they are."""

import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_file_meta_info
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.status import code_to_category

from casekin.errors import UnavailableError

CONNECT_SECONDS = 10
EXPLICIT, IMPLICIT = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
OUT_OF_RESOURCES = range(0xA700, 0xA800)

_config.LOG_HANDLER_LEVEL = "none"
_config.STORE_SEND_CHUNKED_DATASET = True  # The bytes of the file, with no decoding.


@dataclass(frozen=True)
class Node:
    ae_title: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.ae_title} at {self.host}, port {self.port}"


def hurry(event: evt.Event) -> None:
    """Without these, each small image waits 40 ms on a delayed ACK. The second wears off."""
    if (wrapper := event.assoc.dul.socket) and (connection := wrapper.socket):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_QUICKACK"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


@dataclass(frozen=True)
class DicomClient:
    node: Node
    own_title: str
    tls: ssl.SSLContext | None = None

    @contextmanager
    def associated(self, contexts: list[PresentationContext]) -> Iterator[Association]:
        entity, node = AE(self.own_title), self.node
        entity.connection_timeout = CONNECT_SECONDS
        try:
            association = entity.associate(
                node.host,
                node.port,
                contexts,
                node.ae_title,
                tls_args=(self.tls, node.host) if self.tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, hurry)],
            )
        except socket.gaierror:
            raise UnavailableError(f"The host of {node} is unknown.") from None
        if not association.is_established:
            if association.is_rejected or association.rejected_contexts:
                raise UnavailableError(f"{node} refused {self.own_title}. Is it registered there?")
            raise UnavailableError(f"{node} is not answering.")
        # pynetdicom's idle thread can take a quick answer from under the call that awaits it.
        # We serve no requests on our own associations, so it need never look.
        fetch = association.dimse.get_msg
        association.dimse.get_msg = lambda block=False: fetch(block) if block else (None, None)  # type: ignore[method-assign]
        try:
            yield association
        finally:
            association.release()

    def send(self, files: Sequence[Path]) -> Iterator[tuple[Path, str | None]]:
        """Yield each file once it is stored, or with the reason why it was not."""
        metas = {file: read_file_meta_info(file) for file in files}
        kinds = {
            file: (meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID)
            for file, meta in metas.items()
        }
        # Implicit VR is the one syntax that every node must take.
        plain = {kind: (kind[0], IMPLICIT) for kind in kinds.values() if kind[1] == EXPLICIT}
        offers = [build_context(*kind) for kind in {*kinds.values(), *plain.values()}]
        with self.associated(offers) as association:
            accepted = {
                (c.abstract_syntax, c.transfer_syntax[0]) for c in association.accepted_contexts
            }
            for file, kind in kinds.items():
                if kind in accepted or plain.get(kind) in accepted:
                    yield (
                        file,
                        _store(association, file if kind in accepted else dcmread(file), self.node),
                    )
                else:
                    yield file, f"{self.node} does not accept {kind[0].name}."


def _store(association: Association, file: Path | Dataset, node: Node) -> str | None:
    status = association.send_c_store(file).get("Status") if association.is_established else None
    if status is None:
        raise UnavailableError(
            f"The connection to {node} was lost. Send again: repeats are harmless."
        )
    if status in OUT_OF_RESOURCES:
        raise UnavailableError(f"{node} cannot store more. Is its disk full?")
    stored = code_to_category(status) in ("Success", "Warning")
    return None if stored else f"It was refused with status 0x{status:04X}."
