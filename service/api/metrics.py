"""Prometheus metrics. Verdicts come only from routes, statuses and models that exist."""

import os
from collections.abc import Iterable, Mapping
from functools import cache

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from chipqa.model.decision import DECISIONS, REASONS

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where workers keep their counts for each other
_BUCKETS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter(
            "chipqa_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "chipqa_request_seconds",
            "From a request's headers to its answer.",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._decisions = prometheus.Counter(
            "chipqa_decisions", "Chips decided.", ["model", "decision", "reason"], registry=registry
        )
        # Looking a series up by its labels costs more than counting does.
        self._route_series = cache(self._find_route_series)
        self.decisions = cache(self._find_decision_series)

    def _find_route_series(
        self, route: str, status: int
    ) -> tuple[prometheus.Counter, prometheus.Histogram]:
        return self._requests.labels(route, status), self._seconds.labels(route)

    def _find_decision_series(self, model: str) -> list[prometheus.Counter]:
        """A model's counters, by reason code."""
        return [
            self._decisions.labels(model, *pair) for pair in zip(DECISIONS, REASONS, strict=True)
        ]

    def count_request(self, route: str, status: int, seconds: float) -> None:
        requests, latency = self._route_series(route, status)
        requests.inc()
        latency.observe(seconds)

    def count_decisions(self, model: str, reasons: bytes) -> None:
        by_reason = self.decisions(model)
        if len(reasons) == 1:
            by_reason[reasons[0]].inc()
            return
        for code, series in enumerate(by_reason):
            if code in reasons:
                series.inc(reasons.count(code))

    def render(self, gauges: Iterable[Metric]) -> bytes:
        shared = SHARED_FOLDER in os.environ
        counts = MultiProcessCollector(None) if shared else self._registry  # type: ignore[no-untyped-call]
        return prometheus.generate_latest(_Fixed([*counts.collect(), *gauges]))


def gauge(
    name: str, text: str, labels: list[str], values: Mapping[tuple[str, ...], float]
) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


class _Fixed:
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics
