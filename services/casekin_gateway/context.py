"""What every request can reach."""

import threading
from functools import lru_cache
from typing import cast

from flask import current_app
from werkzeug.local import LocalProxy

from casekin.archive.db.database import Archive
from casekin.archive.records.fields import label_counts
from casekin.keys import secret_for
from casekin_gateway.index_client import IndexClient
from casekin_gateway.metrics import Metrics


class Backends:
    def __init__(self, archive: Archive, index: IndexClient):
        self.archive, self.index = archive, index
        self.metrics = Metrics(archive, index)
        # Work of each kind takes turns, or its memory would add up.
        self.outline_work, self.image_work = threading.Lock(), threading.Lock()
        self.operator_token = secret_for(archive.settings, "operator")
        self.label_counts = lru_cache(1)(lambda _epoch, _revision: label_counts(archive))


backends = cast(Backends, LocalProxy(lambda: current_app.extensions["casekin"]))
