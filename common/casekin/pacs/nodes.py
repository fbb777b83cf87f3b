"""The DICOM nodes that a site has configured."""

import ssl

from casekin.errors import InputError
from casekin.pacs.sending import DicomClient, Node
from casekin.pacs.tls import dicom_tls
from casekin.settings import Settings


def pacs_client(settings: Settings) -> DicomClient:
    client = _client(settings, settings.pacs, "CASEKIN_PACS")
    titles = {sender.rpartition("@")[0] for sender in settings.allowed_senders}
    if titles and client.node.ae_title not in titles:
        raise InputError(
            f"The receiver would refuse what the PACS sends. Add {client.node.ae_title}, with its "
            "address, to CASEKIN_ALLOWED_SENDERS."
        )
    return client


def export_client(settings: Settings) -> DicomClient:
    return _client(settings, settings.export_node, "CASEKIN_EXPORT_NODE")


def _client(settings: Settings, address: str | None, setting: str) -> DicomClient:
    if not address:
        raise InputError(f"No such DICOM node is configured. Set {setting} to TITLE@host:port.")
    title, _, place = address.rpartition("@")
    host, _, port = place.rpartition(":")
    return DicomClient(
        Node(title, host.strip("[]"), int(port)),
        settings.ae_title,
        dicom_tls(settings, ssl.Purpose.SERVER_AUTH),
    )
