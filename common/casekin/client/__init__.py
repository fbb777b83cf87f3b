"""Casekin's API from Python. docs/client.md describes it."""

from casekin.client.client import Client

__all__ = ["Client"]
