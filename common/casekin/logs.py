"""Logging that never holds a patient's details."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

# Follows a study from the association that brought it to its result.
trace: ContextVar[str] = ContextVar("trace", default="")


class _JsonLines(logging.Formatter):
    def __init__(self, service: str):
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat()
        line = {"time": time, "level": record.levelname, "service": self._service}
        return json.dumps(line | {"trace": trace.get(), "message": record.getMessage()})


def configure_logging(service: str, *, as_json: bool) -> None:
    """Text is for a person at a terminal, and holds only what is wrong."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonLines(service) if as_json else logging.Formatter(f"%(asctime)s {service}: %(message)s")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for name in ("casekin", f"casekin_{service}") if as_json else ():
        logging.getLogger(name).setLevel(logging.INFO)
    logging.captureWarnings(True)
    # These quote the values of DICOM tags.
    for name in ("pydicom", "pynetdicom", "highdicom", "py.warnings"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def log_failure(log: logging.Logger, what: str, error: BaseException) -> None:
    """Say where it failed, but not the exception's message, which can quote its input."""
    frames = [
        f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    ours = [frame for frame in frames if "casekin" in frame][-3:]
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    log.error(
        "%s: %s%s, at %s",
        what,
        type(error).__name__,
        cause,
        " > ".join(dict.fromkeys(ours + frames[-1:])),
    )
