"""Send files to a DICOM node with C-STORE, as they are."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom.filereader import read_file_meta_info
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.status import code_to_category

from casekin.errors import InputError, UnavailableError
from casekin.imaging.tags import decoding

MAX_CONTEXTS = 128
CONNECT_SECONDS = 10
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


@contextmanager
def associated(
    node: Node, own_title: str, contexts: list[PresentationContext]
) -> Iterator[Association]:
    entity = AE(own_title)
    entity.connection_timeout = CONNECT_SECONDS
    association = entity.associate(
        node.host, node.port, contexts, node.ae_title, evt_handlers=[(evt.EVT_CONN_OPEN, hurry)]
    )
    if not association.is_established:
        refusal = "refused the association" if association.is_rejected else "is not answering"
        raise UnavailableError(f"{node} {refusal}.")
    try:
        yield association
    finally:
        association.release()


def send(files: Sequence[Path], node: Node, own_title: str) -> Iterator[tuple[Path, str | None]]:
    """Yield each file once it is stored, or with the reason why it was not."""
    kinds: dict[Path, tuple[str, str]] = {}
    for file in files:
        try:
            with decoding("It"):
                meta = read_file_meta_info(file)
                kinds[file] = meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID
        except InputError as error:
            yield file, str(error)
    distinct = sorted(set(kinds.values()))
    for start in range(0, len(distinct), MAX_CONTEXTS):
        offered = distinct[start : start + MAX_CONTEXTS]
        with associated(node, own_title, [build_context(*kind) for kind in offered]) as association:
            accepted = {
                (c.abstract_syntax, c.transfer_syntax[0]) for c in association.accepted_contexts
            }
            for file, kind in kinds.items():
                if kind in accepted:
                    yield file, _store(association, file, node)
                elif kind in offered:
                    yield file, "Its SOP class or transfer syntax is not accepted."


def _store(association: Association, file: Path, node: Node) -> str | None:
    status = association.send_c_store(file).get("Status") if association.is_established else None
    if status is None:
        raise UnavailableError(
            f"The connection to {node} was lost. Send again: repeats are harmless."
        )
    if status in OUT_OF_RESOURCES:
        raise UnavailableError(f"{node} cannot store more. Is its disk full?")
    stored = code_to_category(status) in ("Success", "Warning")
    return None if stored else f"It was refused with status 0x{status:04X}."
