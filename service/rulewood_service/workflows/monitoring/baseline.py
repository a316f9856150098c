"""What monitoring expects of a version: its training distributions and the holdout results of its rules."""

import time
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rulewood.core import Value, format_value
from rulewood.evaluation import ClassEvaluation, Evaluation, Histogram, Report, TreeSegments
from rulewood.inference import Engine
from rulewood.model import Statistics
from rulewood_service.store.database import Store
from rulewood_service.store.versions.catalog import find_version, load_report
from rulewood_service.store.versions.loader import load_holdout_statistics
from rulewood_service.store.versions.training_sets import load_training_set
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.privacy import MASK

# Eviction is by idle time and not by count, so that no number of active versions makes the cache thrash.
_CACHE_IDLE_SECONDS = 3_600


class Expectation(NamedTuple):
    """Results on rows that a version was not trained on."""

    row_count: int
    mean_loss: float
    mean_target: float  # The fraction of rows with the positive class or, in regression, the mean.


class Baseline:
    """The immutable reference values of one version. It keeps no reference to the tree.

    Attributes:
        histograms: Those of the fields that the rules use, followed by the others. Stored bins refer to this order.
        has_comparable_firings: False if a blended decision can name another rule than the one that counts its row.
        rule_expectations: By rule id. It is empty without a holdout set or without comparable firings.
        overall_expectation: None if the version was evaluated on its training rows.
        action_row_counts: By action in order of rising risk, the holdout rows or, without any, the training rows.
    """

    def __init__(
        self, engine: Engine, histograms: list[Histogram], evaluation: Evaluation, holdout: dict[int, Statistics]
    ) -> None:
        model = engine.tree_model
        self.schema = engine.schema
        self.record_reader = engine.record_reader
        self.logs_unknown_values = model.options.missing != "reject"
        self.used_fields = {self.schema.fields[index].name for index in model.used_field_indices}
        self.histograms = sorted(histograms, key=lambda histogram: histogram.field not in self.used_fields)
        has_missing = any(field.has_missing for field in self.schema.fields)
        self.has_comparable_firings = not (engine.uses_blending and has_missing)

        segments = TreeSegments(engine)
        rule_ids = {node: rule_ref.id for node, rule_ref in engine.rule_refs.items()}
        rule_segments = segments.find_segment_nodes(list(rule_ids.values())).tolist()
        self.segment_nodes: list[int] = segments.nodes.tolist()
        self.segment_row_counts: list[int] = segments.row_counts.tolist()
        self.segment_by_rule: dict[str, int] = dict(zip(rule_ids.values(), rule_segments, strict=True))
        self._segment_conditions = [segments.list_conditions(node) for node in self.segment_nodes]

        positive_index = None if self.schema.is_regression else model.policy.positive_class
        positive_class = None if positive_index is None else self.schema.classes[positive_index]
        self.positive_label = None if positive_class is None else format_value(positive_class)
        self.overall_expectation = _build_overall_expectation(evaluation)
        self.rule_expectations = {}
        if evaluation.method == "holdout" and self.has_comparable_firings:
            self.rule_expectations = {
                rule_ids[node]: _build_rule_expectation(statistics, positive_class)
                for node, statistics in holdout.items()
            }

        node_actions = model.node_actions
        self.action_by_rule = {rule_id: action for node, rule_id in rule_ids.items() if (action := node_actions[node])}
        self.action_row_counts = Counter(dict.fromkeys(model.policy.band_actions, 0))
        row_counts = {node: statistics.rows for node, statistics in holdout.items()}
        if not self.rule_expectations:
            rule_row_counts = model.training_counts.counts[model.rule_nodes].sum(axis=1)
            row_counts = dict(zip(model.rule_nodes.tolist(), rule_row_counts.tolist(), strict=True))
        for node, row_count in row_counts.items():
            if action := node_actions[node]:
                self.action_row_counts[action] += row_count

    def format_segment_names(self, private_fields: Collection[str]) -> list[str]:
        """Return the conditions of each segment as text, without the values of `private_fields`."""
        names = []
        for conditions in self._segment_conditions:
            texts = [
                f"{condition.field} {MASK}" if condition.field in private_fields else condition.text
                for condition in conditions
            ]
            names.append(" AND ".join(texts) or "every record")
        return names


# By store, model and version: the time of the latest use, and the baseline.
_caches: WeakKeyDictionary[Store, dict[tuple[str, int], tuple[float, Baseline]]] = WeakKeyDictionary()


def load_baseline(store: Store, model_cache: ModelCache, model_name: str, version_number: int) -> Baseline:
    """Return a version's baseline, which is cached while it is in use."""
    cache = _caches.setdefault(store, {})
    now = time.monotonic()
    if cached := cache.get((model_name, version_number)):
        _, baseline = cached
    else:
        baseline = _build_baseline(store, model_cache, model_name, version_number)
    cache[model_name, version_number] = now, baseline
    for cache_key, (used_at, _) in list(cache.items()):
        if now - used_at > _CACHE_IDLE_SECONDS:
            cache.pop(cache_key, None)
    return baseline


def _build_baseline(store: Store, model_cache: ModelCache, model_name: str, version_number: int) -> Baseline:
    engine = model_cache.load(model_name, version_number).engine
    with store.begin_transaction() as connection:
        version = find_version(connection, model_name, version_number)
        training_set = load_training_set(connection, model_name, version_number)
        report = Report.model_validate(load_report(connection, version))
        holdout = load_holdout_statistics(connection, version)
    return Baseline(engine, training_set.histograms if training_set else [], report.evaluation, holdout)


def _build_overall_expectation(evaluation: Evaluation) -> Expectation | None:
    if evaluation.method == "training":
        return None
    mean_loss = 1 - evaluation.accuracy if isinstance(evaluation, ClassEvaluation) else evaluation.rmse**2
    return Expectation(evaluation.rows, mean_loss, mean_target=0)


def _build_rule_expectation(statistics: Statistics, positive_class: Value | None) -> Expectation:
    """Return the expectation from a rule's holdout rows. Its confidence is not used, as a manual rule's is 1."""
    if statistics.precision is None:
        return Expectation(statistics.rows, (statistics.error or 0) ** 2, statistics.mean or 0)
    positive_count = 0 if positive_class is None else statistics.class_counts.get(positive_class, 0)
    return Expectation(statistics.rows, 1 - statistics.precision, positive_count / statistics.rows)
