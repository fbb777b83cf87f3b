"""Casekin's API from Python. docs/client.md describes it."""

from casekin.client.client import Client
from casekin.client.cohorts import as_frame

__all__ = ["Client", "as_frame"]
