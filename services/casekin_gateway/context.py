"""What every request can reach."""

import threading
from functools import lru_cache
from typing import cast

from flask import current_app
from werkzeug.local import LocalProxy

from casekin.api.search import Filters
from casekin.archive.db.database import Archive
from casekin.archive.outcomes.ledger import Ledger, Scans
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.records.fields import label_counts
from casekin.index_protocol import Population, Question, Revisions
from casekin.keys import secret_for
from casekin_gateway.index_client import IndexClient
from casekin_gateway.metrics import Metrics


class Backends:
    def __init__(self, archive: Archive, index: IndexClient):
        self.archive, self.index = archive, index
        self.metrics = Metrics(archive, index)
        # Work of each kind takes turns, or its memory would add up.
        self.outline_work, self.image_work = threading.Lock(), threading.Lock()
        self.export_work = threading.Lock()
        self.operator_token = secret_for(archive.settings, "operator")
        self.label_counts = lru_cache(1)(lambda _epoch, _revision: label_counts(archive))
        self.ledger = lru_cache(1)(
            lambda _epoch, _revision: Ledger.read(archive, read_settings(archive))
        )
        self.population = lru_cache(8)(self._population)

    def _population(self, epoch: str, change: int, records: int, filters: Filters) -> Scans:
        revisions = Revisions(epoch=epoch, change=change, records=records)
        found = self.index.ask(
            "/population", Question(revisions=revisions, asked=filters), Population
        )
        return Scans.first_of(found.patients, found.days)


backends = cast(Backends, LocalProxy(lambda: current_app.extensions["casekin"]))
