"""C-ECHO and C-STORE (DICOM PS3.4, annexes A and B)."""

import ipaddress
import logging
import secrets
import ssl
import threading
import time
from collections.abc import Callable
from enum import IntEnum
from io import BytesIO
from typing import cast

from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from casekin.archive.intake import inbox
from casekin.errors import InputError
from casekin.imaging.file_meta import file_meta
from casekin.imaging.identity import checked_study_uid, leading_tags
from casekin.logs import log_failure, trace
from casekin.pacs.sending import hurry
from casekin.pacs.tls import dicom_tls
from casekin.settings import Settings, is_loopback
from casekin_receiver.classes import STORAGE_CLASSES, TRANSFER_SYNTAXES, support_other_classes
from casekin_receiver.low_latency import PromptServer, SharedContexts, make_prompt

log = logging.getLogger(__name__)

MAX_ASSOCIATIONS = 128
MAX_PDU_BYTES = 2**20
HAND_OVER_SECONDS = 0.05
HEADER_BYTES = 2**15
UNKNOWN_CALLER = 1, 1, 3  # Permanent, by the service user: calling AE title not recognised.


class StoreStatus(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


class Receiver:
    def __init__(self, settings: Settings):
        if not is_loopback(settings.dicom_host) and not settings.allowed_senders:
            raise InputError(
                "To listen beyond this machine, the receiver needs CASEKIN_ALLOWED_SENDERS, "
                "such as PET1@10.1.2.3,PACS@10.1.4.0/24."
            )
        self._settings = settings
        self._spools: dict[Association, inbox.Spool] = {}
        self._last_study = b""
        self._server = self._bind()

    def serve(self, goes_on: Callable[[], bool]) -> None:
        """Several forked processes may do this at once."""
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        while goes_on():
            time.sleep(HAND_OVER_SECONDS)
            self._hand_over()
        self._server.stop()
        self._hand_over()

    def _bind(self) -> PromptServer:
        settings = self._settings
        entity = AE(settings.ae_title)
        entity.maximum_associations, entity.maximum_pdu_size = MAX_ASSOCIATIONS, MAX_PDU_BYTES
        entity.network_timeout = entity.acse_timeout = settings.dicom_idle_seconds
        entity.add_supported_context(Verification)
        for kind in STORAGE_CLASSES:
            entity.add_supported_context(kind, list(TRANSFER_SYNTAXES))
        tls = dicom_tls(settings, ssl.Purpose.CLIENT_AUTH)
        server = entity.make_server(
            (settings.dicom_host, settings.dicom_port),
            ssl_context=tls,
            evt_handlers=[
                (evt.EVT_CONN_OPEN, make_prompt),
                (evt.EVT_PDU_SENT, hurry),
                (evt.EVT_REQUESTED, self._admit),
                (evt.EVT_SOP_COMMON, support_other_classes),
                (evt.EVT_C_STORE, self._store),
                (evt.EVT_CONN_CLOSE, self._close),
            ],
            server_class=PromptServer,
        )
        server.contexts = SharedContexts(server.contexts)
        assert isinstance(server, PromptServer)
        return server

    def _admit(self, event: evt.Event) -> None:
        requestor, senders = event.assoc.requestor, self._settings.allowed_senders
        title = getattr(requestor.primitive, "calling_ae_title", "").strip()
        origin = ipaddress.ip_address(requestor.address)
        origin = getattr(origin, "ipv4_mapped", None) or origin
        pairs = (sender.rpartition("@") for sender in senders)
        networks = [
            ipaddress.ip_network(net, strict=False) for own, _, net in pairs if own == title
        ]
        if senders and not any(origin in network for network in networks):
            log.warning("%r at %s is not among CASEKIN_ALLOWED_SENDERS.", title, origin)
            event.assoc.acse.send_reject(*UNKNOWN_CALLER)
            event.assoc.kill()

    def _store(self, event: evt.Event) -> StoreStatus:
        """Success tells the sender that it may delete its copy."""
        if not (spool := self._spools.get(event.assoc)):
            spool = self._spools[event.assoc] = inbox.Spool(self._settings, secrets.token_hex(8))
            trace.set(spool.association)
            log.info("Receiving from %r.", event.assoc.requestor.ae_title)
        try:
            meta, data_set = _as_file(event)
            # An image that names the last one's study needs no parsing to be worth keeping.
            if not self._last_study or self._last_study not in bytes(data_set[:HEADER_BYTES]):
                tags = leading_tags(meta + data_set[: inbox.HEAD_BYTES])
                self._last_study = checked_study_uid(tags).encode().ljust(16)
            spool.append(lambda: (meta, data_set))
        except InputError as error:
            log.warning("An image was refused. %s", error)
            return StoreStatus.CANNOT_UNDERSTAND
        except OSError as error:
            log_failure(log, "An image could not be stored", error)
            return StoreStatus.OUT_OF_RESOURCES
        return StoreStatus.SUCCESS

    def _close(self, event: evt.Event) -> None:
        if spool := self._spools.pop(event.assoc, None):
            spool.end()

    def _hand_over(self) -> None:
        """So that an open association's images are filed too."""
        for association, spool in list(self._spools.items()):
            spool.release(if_older_than=inbox.OPEN_SECONDS)
            if not association.is_alive():
                self._spools.pop(association, None)
                spool.end()


def _as_file(event: evt.Event) -> tuple[bytes, memoryview]:
    request = cast(C_STORE, event.request)
    uids = (
        request.AffectedSOPClassUID,
        request.AffectedSOPInstanceUID,
        event.context.transfer_syntax,
    )
    return file_meta(*map(str, uids)), cast(BytesIO, request.DataSet).getbuffer()
