"""Update the hourly and per-rule aggregates from the decision log. Any process may do so at any time."""

import time
from math import inf

from rulewood_service.store.database import Store
from rulewood_service.store.decisions import aggregation
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.baseline import load_baseline
from rulewood_service.workflows.monitoring.traffic_counts import TrafficCounts

# Parsing a record costs as much as deciding it, so each batch bins only about this many records per version and hour.
_SAMPLE_SIZE = 1_000


def aggregate_log(store: Store, model_cache: ModelCache, time_limit_seconds: float = inf) -> None:
    """Aggregate the committed decisions in batches, stopping after the first batch that ends past the time limit."""
    last_committed_id = aggregation.find_committed_watermark(store)
    deadline = time.monotonic() + time_limit_seconds
    while _aggregate_next_batch(store, model_cache, last_committed_id):
        if time.monotonic() >= deadline:
            break


def _aggregate_next_batch(store: Store, model_cache: ModelCache, last_committed_id: int) -> bool:
    """Aggregate one batch of decisions, and return False if there was none left.

    Everything is read first, so that the log is locked only while the totals are written.
    """
    with store.begin_transaction() as connection:
        watermark = aggregation.get_aggregation_watermark(connection)
        id_range = aggregation.find_next_batch(connection, watermark, last_committed_id)
        if id_range is None:
            return False
        hourly_totals = aggregation.aggregate_by_hour(connection, id_range)
        rule_totals = aggregation.aggregate_by_rule(connection, id_range)
        samples = [aggregation.sample_decisions(connection, totals, _SAMPLE_SIZE) for totals in hourly_totals]
        firings = [aggregation.count_rule_firings(connection, totals) for totals in hourly_totals]
        stored_hours = [aggregation.load_hourly_aggregate(connection, totals) for totals in hourly_totals]

    for totals, sampled_rows, firing_rows, stored_hour in zip(
        hourly_totals, samples, firings, stored_hours, strict=True
    ):
        baseline = load_baseline(store, model_cache, totals["model"], totals["version"])
        counts = TrafficCounts(baseline, [stored_hour] if stored_hour else [])
        counts.add_firings(firing_rows)
        counts.add_sample(sampled_rows, totals["decisions"])
        totals["bins"] = dict(counts.bins)

    _, last_id = id_range
    with store.begin_transaction() as connection:
        # The claim fails if another process has aggregated this batch in the meantime.
        if aggregation.claim_batch(connection, watermark, last_id):
            aggregation.add_batch_totals(connection, hourly_totals, rule_totals)
    return True
