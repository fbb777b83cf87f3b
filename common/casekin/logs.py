"""Logging that never holds a patient's details."""

import logging
import traceback


def configure_logging(service: str) -> None:
    logging.basicConfig(level=logging.WARNING, format=f"%(asctime)s {service}: %(message)s")
    logging.captureWarnings(True)
    # These quote the values of DICOM tags.
    for name in ("pydicom", "pynetdicom", "py.warnings"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def log_failure(log: logging.Logger, what: str, error: BaseException) -> None:
    """Say where it failed, but not the exception's message, which can quote its input."""
    place = "".join(traceback.format_tb(error.__traceback__, limit=-4))
    log.error("%s: %s\n%s", what, type(error).__name__, place)
