"""Prometheus metrics. All but the search latency are read from the archive, for every service."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from casekin.api.system import IndexStatus
from casekin.archive.db.database import Archive
from casekin.archive.maintenance.health import activity
from casekin.archive.studies.changes import archive_state
from casekin.errors import UnavailableError
from casekin_gateway.index_client import IndexClient


class Metrics(Collector):
    def __init__(self, archive: Archive, index: IndexClient):
        self._archive, self._index = archive, index
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.search_seconds = Histogram(
            "casekin_search_seconds", "Time to answer a search.", ["kind"], registry=self.registry
        )

    def collect(self) -> Iterator[Metric]:
        now = activity(self._archive)
        yield _labelled("studies", "Failures need attention.", "status", now.studies)
        yield _labelled("stage_seconds", "Means of 100 analyses.", "stage", now.stage_seconds)
        for name, meaning, value in (
            ("queue_age_seconds", "Of the oldest queued study.", now.oldest_queued_seconds),
            ("machine_faults", "That keep work from being done.", len(now.faults)),
            ("inbox_spools", "Received, and not yet filed.", now.inbox),
            ("worker_processes", "That are alive.", sum(now.workers.values())),
            ("disk_free_bytes", "Under the data folder.", now.free_bytes),
            ("index_lag_changes", "NaN while the index is down.", self._index_lag()),
        ):
            yield GaugeMetricFamily(f"casekin_{name}", meaning, value)

    def _index_lag(self) -> float:
        committed = archive_state(self._archive).change
        try:
            return max(0, int(committed) - self._index.ask("/status", None, IndexStatus).change)
        except UnavailableError:
            return float("nan")


def _labelled(name: str, meaning: str, label: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"casekin_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
