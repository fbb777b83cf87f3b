"""What every request can reach."""

from dataclasses import dataclass
from typing import cast

from flask import current_app
from werkzeug.local import LocalProxy

from casekin.archive.database import Archive
from casekin_gateway.index_client import IndexClient


@dataclass(frozen=True)
class Backends:
    archive: Archive
    index: IndexClient


backends = cast(Backends, LocalProxy(lambda: current_app.extensions["casekin"]))
