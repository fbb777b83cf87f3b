"""Which objects are taken, and in which encodings.

Some senders abandon a study when one class is refused, so every storage class is stored.
"""

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts, evt
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.presentation import build_context

from casekin.imaging.frames import MASK_CLASSES

STORAGE_SERVICE = uid.UID("1.2.840.10008.4.2")
STORAGE_BRANCH = "1.2.840.10008.5.1.4.1.1."
STORAGE_CLASSES = {str(c.abstract_syntax) for c in AllStoragePresentationContexts} | MASK_CLASSES
# The receiver's order wins, and implicit VR would lose the types of private tags.
TRANSFER_SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.RLELossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    # These may be lossy, so they come last.
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
]


def support_other_classes(event: evt.Event) -> dict[uid.UID, SOPClassCommonExtendedNegotiation]:
    """Take the private and retired classes that this association proposes, as storage."""
    proposed = {context.abstract_syntax for context in event.assoc.requestor.requested_contexts}
    others = [kind for kind in proposed if kind and _is_other_storage(kind)]
    event.assoc.acceptor.supported_contexts += [
        build_context(kind, list(TRANSFER_SYNTAXES)) for kind in others
    ]
    services = {kind: SOPClassCommonExtendedNegotiation() for kind in others}
    for kind, item in services.items():
        item.sop_class_uid, item.service_class_uid = kind, STORAGE_SERVICE
    return services


def _is_other_storage(kind: uid.UID) -> bool:
    return kind not in STORAGE_CLASSES and (kind.is_private or kind.startswith(STORAGE_BRANCH))
