"""List the best split of every field at a root node, for split diagnostics."""

from typing import NamedTuple

import numpy as np

from rulewood.grower.arena import Arena
from rulewood.grower.node_expansion import ThreadState, finalize_split, load_split_column, search_root_splits
from rulewood.grower.params import TreeParams, WeightedSample
from rulewood.grower.presort import presort_fields
from rulewood.grower.split_search import select_best_field


class SplitCandidate(NamedTuple):
    """The best split of one field. The gain, penalty and split information are per row."""

    threshold: float  # NaN for a categorical field.
    category_codes: list[int]  # The codes on the lighter side, if categories are grouped.
    gain: float  # Before the penalty is subtracted.
    penalty: float
    split_information: float
    gain_ratio: float
    is_eligible: bool  # False if the gain ratio criterion excludes the split for its below-average gain.


def find_split_candidates(sample: WeightedSample, params: TreeParams) -> dict[int, SplitCandidate]:
    """Return the best split of `sample` by field index, for each field that has a valid split."""
    params = params._replace(class_count=sample.class_count)
    # The node is never partitioned, so the arena needs no spare capacity even if values are missing.
    arena = Arena.from_root_labels(sample.packed_labels, len(sample.values), sample.class_count, is_complete=True)
    catalog = presort_fields(sample, params.use_mdl_correction, arena.sorted_entries, arena.ranks)
    thread_state = ThreadState.from_arena(arena, int(sample.category_counts.max()))
    search_root_splits(arena, catalog, params, thread_state)
    valid_fields = np.flatnonzero(arena.candidates["is_valid"]).tolist()
    select_best_field(arena.candidates, catalog.field_info, params)  # This invalidates the ineligible candidates.

    candidates = {}
    split = arena.splits[0]
    for field in valid_fields:
        split["field"] = field
        arena.state["group_code_count"] = 0
        load_split_column(arena, catalog, field, thread_state.buffers)
        finalize_split(arena, catalog, params, thread_state.buffers, split)
        net_gain, penalty, split_information, gain_ratio, _, is_eligible = arena.candidates[field].item()
        candidates[field] = SplitCandidate(
            threshold=float(split["threshold"]),
            category_codes=arena.category_groups[: split["group_stop"]].tolist(),
            gain=net_gain + penalty,
            penalty=penalty,
            split_information=split_information,
            gain_ratio=gain_ratio,
            is_eligible=is_eligible,
        )
    return candidates
