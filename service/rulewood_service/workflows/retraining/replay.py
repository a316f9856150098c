"""Replay logged traffic on a candidate and a baseline version, and score both on the recorded actuals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import batched, compress, islice
from typing import Any, NamedTuple

import numpy as np

from rulewood.core import FrozenModel
from rulewood.data import TrainingRowIndex
from rulewood.evaluation import (
    Contest,
    VersionPredictions,
    compare_predictions,
    format_count,
    format_percent,
    predict_records,
)
from rulewood.inference import Engine
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.search import LogQuery
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.store.versions.row_signatures import load_row_signatures
from rulewood_service.workflows.decisions.log import iterate_logged_rows
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.retraining.promotion_gate import format_score_comparison

MAX_REPLAY_LIMIT = 200_000
DEFAULT_REPLAY_LIMIT = 20_000
_RECORDS_PER_BATCH = 500


class ActionChange(FrozenModel):
    """The number of records that get the action `live` from one version and `candidate` from the other."""

    live: str
    candidate: str
    rows: int


class RefusalCounts(FrozenModel):
    """The number of records that each version cannot decide."""

    live: int
    candidate: int


class Replayed(FrozenModel):
    """Paired comparisons of `version` with the version `against` on logged records."""

    model: str
    version: int
    against: int
    traffic: Contest
    """The comparison on the latest decisions. It has no score."""
    refused: RefusalCounts
    """Among the latest decisions."""
    action_changes: list[ActionChange] | None
    """Among the latest decisions, most frequent first. Null unless both versions have bands."""
    actuals: Contest
    """The comparison on the latest decisions that have an actual, without those that `left_out` counts."""
    left_out: int
    """The number of decisions with an actual that are not scored, because a version may have trained on the record."""
    message: str


class _ReplayedVersion(NamedTuple):
    engine: Engine
    training_rows: TrainingRowIndex
    trained_at: datetime
    has_signatures: bool


class _Comparison(NamedTuple):
    contest: Contest
    live: VersionPredictions
    candidate: VersionPredictions
    left_out_count: int


def replay_traffic(
    store: Store,
    model_cache: ModelCache,
    model_name: str,
    candidate_version: int,
    baseline_version: int | None,
    limit: int,
) -> Replayed:
    """Compare a candidate with a baseline, by default the live version, on up to `limit` logged records.

    Nothing is logged.
    """
    with store.begin_transaction() as connection:
        baseline_version = find_version(connection, model_name, baseline_version).summary.version
    versions = [
        _load_version(store, model_cache, model_name, number) for number in (baseline_version, candidate_version)
    ]
    on_traffic = _compare_on_log(store, LogQuery(model=model_name, with_actual=False), limit, versions)
    on_actuals = _compare_on_log(store, LogQuery(model=model_name, with_actual=True), limit, versions)
    result = Replayed(
        model=model_name,
        version=candidate_version,
        against=baseline_version,
        traffic=on_traffic.contest,
        refused=RefusalCounts(live=_count_refusals(on_traffic.live), candidate=_count_refusals(on_traffic.candidate)),
        action_changes=_count_action_changes(on_traffic.live, on_traffic.candidate),
        actuals=on_actuals.contest,
        left_out=on_actuals.left_out_count,
        message="",
    )
    sentences = list(_iterate_summary_sentences(result))
    if result.left_out:
        sentences += [
            f"Version {number} has no hashes of its training rows, so every record decided before it is left out."
            for number, version in zip((baseline_version, candidate_version), versions, strict=True)
            if not version.has_signatures
        ]
    return result.model_copy(update={"message": " ".join(sentences)})


def _load_version(store: Store, model_cache: ModelCache, model_name: str, version_number: int) -> _ReplayedVersion:
    engine = model_cache.load(model_name, version_number).engine
    with store.begin_transaction() as connection:
        signatures, trained_at = load_row_signatures(connection, model_name, version_number)
    return _ReplayedVersion(engine, TrainingRowIndex(engine.schema, signatures), trained_at, bool(signatures))


def _compare_on_log(store: Store, query: LogQuery, limit: int, versions: Sequence[_ReplayedVersion]) -> _Comparison:
    """Compare two versions on the matching decisions. Only their predictions are kept in memory, not their records.

    A query for actuals is scored, so it leaves out the records that either version may have trained on.
    """
    # The empty batch gives the arrays their types if the log is empty.
    prediction_batches = [[predict_records(version.engine, [])] for version in versions]
    actuals = []
    left_out_count = 0
    for batch in batched(islice(iterate_logged_rows(store, query), limit), _RECORDS_PER_BATCH, strict=False):
        rows = _drop_trained_rows(batch, versions) if query.with_actual else batch
        left_out_count += len(batch) - len(rows)
        actuals += [row.actual if query.with_actual else None for row in rows]
        for version, batches in zip(versions, prediction_batches, strict=True):
            batches.append(predict_records(version.engine, [row.record for row in rows]))
    live, candidate = map(_concatenate_predictions, prediction_batches)
    live_model, candidate_model = (version.engine.tree_model for version in versions)
    contest = compare_predictions((live_model, candidate_model), (live, candidate), actuals)
    return _Comparison(contest, live, candidate, left_out_count)


def _drop_trained_rows(rows: Sequence[Any], versions: Sequence[_ReplayedVersion]) -> Sequence[Any]:
    records = [row.record for row in rows]
    trained_mask = np.zeros(len(rows), bool)
    for version in versions:
        predates_training = np.array([row.decided_at < version.trained_at for row in rows])
        trained_mask |= version.training_rows.compute_trained_mask(records, predates_training)
    return list(compress(rows, ~trained_mask))


def _concatenate_predictions(batches: Sequence[VersionPredictions]) -> VersionPredictions:
    columns = zip(*batches, strict=True)
    return VersionPredictions._make(None if arrays[0] is None else np.concatenate(arrays) for arrays in columns)


def _count_refusals(predictions: VersionPredictions) -> int:
    return int(np.count_nonzero(~predictions.decided_mask))


def _count_action_changes(live: VersionPredictions, candidate: VersionPredictions) -> list[ActionChange] | None:
    if live.actions is None or candidate.actions is None:
        return None
    is_changed = live.decided_mask & candidate.decided_mask & (live.actions != candidate.actions)
    row_counts = Counter(zip(live.actions[is_changed], candidate.actions[is_changed], strict=True))
    return [
        ActionChange(live=live_action, candidate=candidate_action, rows=row_count)
        for (live_action, candidate_action), row_count in row_counts.most_common()
    ]


def _iterate_summary_sentences(result: Replayed) -> Iterator[str]:
    row_count = result.traffic.rows
    if not row_count:
        yield "No decision has been logged yet."
        return
    changed_text = format_percent(result.traffic.changed / row_count)
    yield f"Version {result.version} would change {changed_text} of the latest {format_count(row_count, 'decision')}."
    if result.action_changes is not None:
        changed_action_count = sum(change.rows for change in result.action_changes)
        yield f"The action changes in {format_percent(changed_action_count / row_count)}."
    if result.refused.candidate or result.refused.live:
        refused_text = format_count(result.refused.candidate, "record")
        yield f"It refuses {refused_text}, and version {result.against} refuses {result.refused.live:,}."
    if result.left_out:
        left_out_text = format_count(result.left_out, "actual")
        yield f"Scoring leaves out {left_out_text} on records that either version may have trained on."
    if score := result.actuals.score:
        yield f"On {format_count(score.rows, 'actual')}, {format_score_comparison(score, result.against)}"
    else:
        yield f"Too few {'others ' if result.left_out else ''}have an actual to score it."
