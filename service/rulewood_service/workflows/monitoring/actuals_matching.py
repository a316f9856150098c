"""Find the logged decision that each actual refers to."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from rulewood_service.store.decisions import actuals as actuals_store


class DecisionReference(NamedTuple):
    """How an actual identifies its decision. A `decision_id` of 0 and an empty `record_key` match no decision."""

    decision_id: int
    record_key: str
    observed_at: datetime | None


class DecisionMatch(NamedTuple):
    """A row of the log or None, and the number of decisions of which it is the latest that fit the reference."""

    decision: Any
    candidate_count: int = 1
    pending_count: int = 0  # The number of those candidates that have no actual.


def match_decisions(
    connection: sa.Connection, model_name: str, references: Sequence[DecisionReference]
) -> list[DecisionMatch]:
    """Return the match for each of `references`."""
    decision_ids = [reference.decision_id for reference in references]
    untimed_indices_by_key = defaultdict(list)
    timed_indices_by_key = defaultdict(list)
    for index, (_, record_key, observed_at) in enumerate(references):
        # PostgreSQL rejects text that contains a NUL character.
        if not record_key or "\0" in record_key:
            continue
        if observed_at:
            timed_indices_by_key[record_key].append((index, observed_at))
        else:
            untimed_indices_by_key[record_key].append(index)

    counts_by_index = {}
    key_summaries = actuals_store.summarize_keys(connection, model_name, list(untimed_indices_by_key))
    for record_key, latest_id, decision_count, actual_count in key_summaries:
        for index in untimed_indices_by_key[record_key]:
            decision_ids[index] = latest_id
            counts_by_index[index] = decision_count, decision_count - actual_count
    for record_key, history in actuals_store.iterate_key_histories(connection, model_name, list(timed_indices_by_key)):
        for index, observed_at in timed_indices_by_key[record_key]:
            decision_ids[index] = _find_preceding_id(history, observed_at)

    decisions_by_id = actuals_store.find_decisions_by_id(connection, model_name, set(decision_ids))
    return [
        DecisionMatch(decisions_by_id.get(decision_id), *counts_by_index.get(index, (1, 0)))
        for index, decision_id in enumerate(decision_ids)
    ]


def _find_preceding_id(history: Sequence[Any], observed_at: datetime) -> int:
    """Return the id of the latest decision before `observed_at`, or 0. `history` is sorted by time."""
    get_decision_time = attrgetter("decided_at")
    preceding_count = bisect_left(history, observed_at, key=get_decision_time)
    if preceding_count == 0 and observed_at.time() == time.min:
        # A date has lost its time of day, so it may follow a decision on the same day, if that is the only candidate.
        same_day_count = bisect_left(history, observed_at + timedelta(days=1), key=get_decision_time)
        preceding_count = int(same_day_count == 1)
    return int(history[preceding_count - 1].id) if preceding_count else 0
