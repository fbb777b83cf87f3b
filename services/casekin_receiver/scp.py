"""C-ECHO and C-STORE (DICOM PS3.4, annexes A and B)."""

import logging
import secrets
from enum import IntEnum
from weakref import WeakKeyDictionary

from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer
from sqlalchemy.exc import SQLAlchemyError

from casekin.archive import intake
from casekin.archive.database import Archive
from casekin.errors import InputError
from casekin.network.sending import hurry

log = logging.getLogger(__name__)

MAX_ASSOCIATIONS = 128
MAX_PDU_BYTES = 2**20
# The receiver's order wins, and implicit VR would lose the types of private tags.
TRANSFER_SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGBaseline8Bit,
    uid.RLELossless,
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
]


class StoreStatus(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


class Receiver:
    def __init__(self, archive: Archive):
        self._archive = archive
        self._names: WeakKeyDictionary[Association, str] = WeakKeyDictionary()

    def listen(self) -> ThreadedAssociationServer:
        settings = self._archive.settings
        entity = AE(settings.ae_title)
        entity.maximum_associations, entity.maximum_pdu_size = MAX_ASSOCIATIONS, MAX_PDU_BYTES
        entity.add_supported_context(Verification)
        # Some senders abandon a study when one class is refused, so every class is stored.
        for context in AllStoragePresentationContexts:
            entity.add_supported_context(str(context.abstract_syntax), list(TRANSFER_SYNTAXES))
        server = entity.start_server(
            (settings.dicom_host, settings.dicom_port),
            block=False,
            evt_handlers=[
                (evt.EVT_CONN_OPEN, hurry),
                (evt.EVT_PDU_SENT, hurry),
                (evt.EVT_C_STORE, self._store),
                (evt.EVT_CONN_CLOSE, self._close),
            ],
        )
        assert server is not None
        assert server.socket is not None
        server.socket.listen(MAX_ASSOCIATIONS)
        return server

    def _store(self, event: evt.Event) -> StoreStatus:
        """Success tells the sender that it may delete its copy."""
        name = self._names.setdefault(event.assoc, secrets.token_hex(8))
        try:
            intake.store(self._archive, event.encoded_dataset(), name)
        except InputError as error:
            log.warning("An image was refused. %s", error)
            return StoreStatus.CANNOT_UNDERSTAND
        except (OSError, SQLAlchemyError) as error:
            log.error("An image could not be stored: %s", getattr(error, "strerror", type(error)))
            return StoreStatus.OUT_OF_RESOURCES
        return StoreStatus.SUCCESS

    def _close(self, event: evt.Event) -> None:
        if name := self._names.pop(event.assoc, None):
            intake.end_association(self._archive, name)
