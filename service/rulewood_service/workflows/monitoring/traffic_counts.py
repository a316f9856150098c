"""Additive counts of a version's traffic, which are stored as the `bins` of its hourly aggregates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from math import sqrt
from statistics import median
from typing import Any

import numpy as np

from rulewood.core import RecordError
from rulewood_service.json_codec import parse_json
from rulewood_service.store.decisions.daily_actuals import PLACEHOLDER_KEY_RATIO
from rulewood_service.workflows.monitoring.baseline import Baseline

_KEY_BUCKET_COUNT = 256
# The key sketch has a relative standard error of 9%, so a smaller design effect than this is treated as noise.
_MIN_DESIGN_EFFECT = 1.3
# 1.96 standard deviations of a proportion of one half, which has the largest variance.
MARGIN_FACTOR = 0.98


class TrafficCounts:
    """The sum of some hourly aggregates, to which decisions can be added.

    Attributes:
        bins: Exact decision counts under "<segment node>" and "action <name>". The sample's weights under
            "<histogram index>.<bin index>", where bin 0 is for unknown values, and under "key <hash bucket>". The
            sample's size under "sampled", and the sums of its weights and their squares under "weight" and "squares".
    """

    def __init__(self, baseline: Baseline, hours: Iterable[Any]) -> None:
        self._baseline = baseline
        self.bins: dict[str, float] = {}
        for hour in hours:
            if hour.bins:
                self._add_bins(hour.bins if "sampled" in hour.bins else _convert_unweighted_bins(hour))

    def add_firings(self, rows: Iterable[Any]) -> None:
        """Add rows of (rule id, logged action, decision count)."""
        counts = Counter[str]()
        for rule_id, logged_action, decision_count in rows:
            counts[str(self._baseline.segment_by_rule[rule_id])] += decision_count
            if action := logged_action or self._baseline.action_by_rule.get(rule_id):
                counts[f"action {action}"] += decision_count
        self._add_bins(counts)

    def add_sample(self, rows: Sequence[Any], decision_count: int) -> None:
        """Add rows of (record JSON, record key), which are a uniform sample of `decision_count` decisions."""
        weight = decision_count / max(len(rows), 1)
        counts = Counter(f"key {_hash_key(record_key)}" for _, record_key in rows if record_key)
        fields = self._baseline.schema.fields
        field_indices = {field.name: index for index, field in enumerate(fields)}
        values = self._encode_records(rows)
        for histogram_index, histogram in enumerate(self._baseline.histograms):
            field_index = field_indices[histogram.field]
            bin_counts = histogram.count_values(fields[field_index], values[:, field_index])
            for bin_index, count in enumerate(bin_counts.tolist()):
                counts[f"{histogram_index}.{bin_index}"] = count
        self._add_bins({key: count * weight for key, count in counts.items() if count})
        self._add_bins({"sampled": len(rows), "weight": decision_count, "squares": decision_count * weight})

    def get_segment_counts(self) -> list[float]:
        """Return the decision count of each of the baseline's segments."""
        return [self.bins.get(str(node), 0) for node in self._baseline.segment_nodes]

    def get_action_counts(self) -> list[float]:
        """Return the decision count of each of the baseline's actions."""
        return [self.bins.get(f"action {action}", 0) for action in self._baseline.action_row_counts]

    def get_histogram_counts(self, histogram_index: int) -> list[float]:
        """Return the estimated decision count of each bin of one histogram, in the order of its training counts."""
        bin_indices = range(len(self._baseline.histograms[histogram_index].counts))
        return [self.bins.get(f"{histogram_index}.{bin_index}", 0) for bin_index in bin_indices]

    @property
    def record_count(self) -> int:
        """The number of decisions."""
        return round(self.bins.get("weight", 0))

    @property
    def sampled_count(self) -> int:
        """The number of records that were binned."""
        return round(self.bins.get("sampled", 0))

    @property
    def effective_count(self) -> float:
        """Kish's effective sample size, in which the records of one key are one cluster unless it is a placeholder."""
        if not self.record_count:
            return 0
        buckets = [self.bins.get(f"key {bucket}", 0) for bucket in range(_KEY_BUCKET_COUNT)]
        median_weight = median([weight for weight in buckets if weight] or [0])
        buckets = [median_weight if weight > PLACEHOLDER_KEY_RATIO * median_weight else weight for weight in buckets]
        bucket_squares = sum(weight**2 for weight in buckets)
        # An unbiased estimate of the sum of the keys' squared weights, which corrects for hash collisions.
        key_squares = (_KEY_BUCKET_COUNT * bucket_squares - sum(buckets) ** 2) / (_KEY_BUCKET_COUNT - 1)
        record_squares = self.bins["squares"]
        has_repeats = key_squares > _MIN_DESIGN_EFFECT * record_squares
        return self.record_count**2 / (key_squares if has_repeats else record_squares)

    @property
    def sampling_margin(self) -> float:
        """The 95% margin of error of a sampled proportion against the log. It is 0 if every record was binned."""
        if not self.record_count:
            return 0
        return MARGIN_FACTOR * sqrt(max(self.bins["squares"] - self.record_count, 0)) / self.record_count

    def _add_bins(self, bins: Any) -> None:
        for key, count in bins.items():
            self.bins[key] = self.bins.get(key, 0) + count

    def _encode_records(self, rows: Sequence[Any]) -> np.ndarray:
        """Return the readable records as an array of shape (record_count, field_count), with NaN where unknown."""
        encoded_records = []
        for record_json, _ in rows:
            # The record was valid when it was logged, but that may have been in an earlier release.
            with suppress(RecordError):
                _, values = self._baseline.record_reader.read(parse_json(record_json.encode()))
                encoded_records.append(values)
        return np.array(encoded_records, np.float64).reshape(-1, len(self._baseline.schema.fields))


def _hash_key(record_key: str) -> int:
    return blake2b(record_key.encode(), digest_size=1).digest()[0]


def _convert_unweighted_bins(hour: Any) -> dict[str, float]:
    """Return weighted bins for an aggregate of store format 0003, which has only a sample's segment and bin counts."""
    sampled_count = sum(count for key, count in hour.bins.items() if "." not in key)
    weight = hour.decisions / sampled_count
    weighted_bins = {key: count * weight for key, count in hour.bins.items()}
    return weighted_bins | {"sampled": sampled_count, "weight": hour.decisions, "squares": hour.decisions * weight}
