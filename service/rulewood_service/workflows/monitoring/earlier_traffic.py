"""A second reference for a version with bands: how it would have decided the traffic of its earlier versions.

Actions determine which cases get an outcome, so the rows that such a model is retrained on are not typical of its
traffic. A difference from those rows is therefore no evidence that the traffic has changed.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from weakref import WeakKeyDictionary

from rulewood.core import RecordError
from rulewood_service.json_codec import parse_json
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.earlier_records import sample_earlier_records
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.monitoring.baseline import Baseline
from rulewood_service.workflows.monitoring.traffic_counts import TrafficCounts

_PERIOD = timedelta(days=365)
_SAMPLE_SIZE = 5_000
# A smaller sample would be too imprecise to confirm a real shift, and would therefore hide it.
_MIN_SAMPLE_SIZE = 1_000

_bins_by_baseline: WeakKeyDictionary[Baseline, dict[str, float]] = WeakKeyDictionary()


def load_earlier_traffic(
    store: Store, model_cache: ModelCache, baseline: Baseline, model_name: str, version_number: int
) -> TrafficCounts | None:
    """Return the counts of a sample of the earlier versions' records, or None if there are too few."""
    counts = TrafficCounts(baseline, [])
    if bins := _bins_by_baseline.get(baseline):
        counts.bins = bins
        return counts
    with store.begin_transaction() as connection:
        rows = sample_earlier_records(connection, model_name, version_number, datetime.now(UTC) - _PERIOD, _SAMPLE_SIZE)
    if len(rows) < _MIN_SAMPLE_SIZE:
        return None
    engine = model_cache.load(model_name, version_number).engine
    firings = []
    for record_json, _ in rows:
        with suppress(RecordError):
            decision, _ = engine.decide(parse_json(record_json.encode()))
            firings.append((decision["rule"]["id"], decision.get("action"), 1))
    counts.add_firings(firings)
    counts.add_sample(rows, len(rows))
    _bins_by_baseline[baseline] = counts.bins
    return counts
