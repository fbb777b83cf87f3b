"""Where a study stands, as users see it."""

from enum import StrEnum

PIPELINE_VERSION = 2  # Raise it when the same files would give another graph.
HEARTBEAT_SECONDS = 5  # How often a worker shows that it is alive.
MANUFACTURER = "Casekin"
PHANTOM_ISSUER = "CASEKIN-SYNTHETIC"  # IssuerOfPatientID of every synthetic study.


class Status(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    PROCESSING = "processing"
    SEARCHABLE = "searchable"
    NEEDS_ATTENTION = "needs_attention"
    STORED = "stored"


FINISHED = (Status.SEARCHABLE, Status.NEEDS_ATTENTION, Status.STORED)


class Queue(StrEnum):
    INTERACTIVE = "interactive"  # Short work that a reviewer is waiting for.
    ANALYSIS = "analysis"
    SEGMENTATION = "segmentation"  # For segmenters that need machines of their own.
    PACS = "pacs"
    LEARNING = "learning"
