"""Prometheus metrics. Request metrics are summed over a server's processes, and the others come from the store."""

import os
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from rulewood_service.errors import StoreError
from rulewood_service.store.database import Store
from rulewood_service.workflows.monitoring.metrics import collect_operational_metrics

_LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class MetricsCollector(Collector):
    """The metrics of one application, in a registry of their own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._registry = CollectorRegistry()
        is_multiprocess = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        self._latency = Histogram(
            "rulewood_request_seconds",
            "Time until a reply starts.",
            ["call", "status"],
            buckets=_LATENCY_BUCKETS_SECONDS,
            registry=None if is_multiprocess else self._registry,
        )
        self._latency_by_labels: dict[tuple[str, int], Histogram] = {}
        if is_multiprocess:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._registry.register(self)

    def observe_request(self, call: str, status: int, seconds: float) -> None:
        """Record a request's latency under the labels `call` and `status`."""
        histogram = self._latency_by_labels.get((call, status))
        if histogram is None:
            histogram = self._latency.labels(call, status)
            self._latency_by_labels[call, status] = histogram
        histogram.observe(seconds)

    def render_text(self) -> bytes:
        """Return all metrics in the Prometheus text exposition format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics that come from the store. The registry calls this on every scrape."""
        store_metrics = []
        with suppress(StoreError):  # The request metrics matter most while the store is down.
            store_metrics = collect_operational_metrics(self._store)
        yield GaugeMetricFamily("rulewood_store_up", "Whether the store answers.", bool(store_metrics))
        for name, description, label_names, samples in store_metrics:
            family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = family_type(f"rulewood_{name}", description, labels=label_names)
            for *label_values, value in samples:
                if value is not None:
                    family.add_metric(list(map(str, label_values)), value)
            yield family
