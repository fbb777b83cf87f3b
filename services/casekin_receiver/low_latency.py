"""Take the waiting out of pynetdicom's threads. All protocol handling stays its own.

As it comes, an image waits on three 1 ms sleeps and is read 4 kB at a time. This leans on
pynetdicom's internals, which is why its version is bounded and the receiver's tests use sockets.
"""

import queue
import select
import socket
import socketserver
import ssl
import threading
from typing import Any, cast

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.presentation import PresentationContext
from pynetdicom.transport import AssociationSocket, ThreadedAssociationServer

from casekin.imaging.limits import MAX_FILE_BYTES
from casekin.pacs.sending import hurry

READ_BYTES = 2**20
WAIT_SECONDS = 0.002
REST_SECONDS = 0.05


class SharedContexts(list[PresentationContext]):
    """Negotiation only reads them. A deep copy for each association takes 30 ms."""

    def __deepcopy__(self, _: object) -> list[PresentationContext]:
        return list(self)


class PromptServer(ThreadedAssociationServer):
    """Shakes hands on each connection's own thread, so that a stalled peer blocks no other."""

    request_queue_size = 128
    daemon_threads = True

    def server_activate(self) -> None:
        super().server_activate()
        cast(socket.socket, self.socket).setblocking(False)  # Another process may accept first.

    def get_request(self) -> tuple[socket.socket, Any]:
        return socket.socket.accept(cast(socket.socket, self.socket))

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            request.settimeout(self.ae.network_timeout)
            if self.ssl_context:
                request = self.ssl_context.wrap_socket(request, server_side=True)
        except OSError:
            request.close()
        else:
            super().process_request_thread(request, client_address)

    def stop(self) -> None:
        socketserver.BaseServer.shutdown(self)
        self.server_close()
        for association in self.active_associations:
            association.abort()


class _PromptSocket(AssociationSocket):
    unanswered_bytes = 0

    @property
    def ready(self) -> bool:
        """Wait on the socket, in place of sleeping between looks at it."""
        connection = self.socket
        is_buffered = isinstance(connection, ssl.SSLSocket) and connection.pending()
        if connection and connection.fileno() >= 0 and not is_buffered and self.event_queue.empty():
            select.select([connection], [], [], WAIT_SECONDS)
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        self.unanswered_bytes += nr_bytes
        if self.unanswered_bytes > MAX_FILE_BYTES:
            raise OSError("The message is too large.")
        data = bytearray()
        while self.socket and (missing := nr_bytes - len(data)):
            if not (piece := self.socket.recv(min(READ_BYTES, missing))):
                break
            data += piece
        return data

    def send(self, bytestream: bytes) -> None:
        self.unanswered_bytes = 0
        super().send(bytestream)


class _WakingQueue(queue.Queue[Any]):
    def __init__(self, news: threading.Event):
        super().__init__()
        self._news = news

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        self._news.set()


class _PromptQueue(_WakingQueue):
    """Serves a sound C-STORE on the thread that read it. Anything else takes the usual way."""

    def __init__(self, news: threading.Event, association: Association):
        super().__init__(news)
        self._association = association

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """The association's thread looks here every millisecond. Let it rest until news comes."""
        if not block and self.empty():
            self._news.wait(REST_SECONDS)
            self._news.clear()
        return super().get(block, timeout)

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        context, message = item
        accepted = self._association._accepted_cx.get(context)
        is_sound = isinstance(message, C_STORE) and message.is_valid_request
        if is_sound and accepted and accepted.abstract_syntax == message.AffectedSOPClassUID:
            idle = self._association.dul._idle_timer
            idle.stop()  # The time that a disk takes is not the sender's.
            self._association._serve_request(message, context)
            idle.restart()
        else:
            super().put(item, block, timeout)


def make_prompt(event: evt.Event) -> None:
    association = event.assoc
    if (wrapper := association.dul.socket) and wrapper.socket:
        wrapper.__class__ = _PromptSocket
        association.dul._run_loop_delay = 0
        news = threading.Event()
        association.dul.to_user_queue = _WakingQueue(news)
        association.dimse.msg_queue = _PromptQueue(news, association)
        hurry(event)
