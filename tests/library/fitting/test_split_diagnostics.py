"""The diagnostics that `RuleSet.why` reports for a node."""

import numpy as np
import pytest

import rulewood
from tests.support import WEATHER, declare_column_kinds, generate_random_columns, load_reference_dataset


def test_diagnostics_reproduce_the_splits_of_c45():
    frame, metadata = load_reference_dataset("credit-a")
    ruleset = rulewood.train(frame, "class", algorithm="c45", nominal=metadata["nominal"], prune="none", max_depth=4)
    split_nodes = np.flatnonzero(ruleset.tree.field >= 0).tolist()
    assert len(split_nodes) > 1
    for node in split_nodes:
        diagnostics = ruleset.why(frame, node)
        eligible_candidates = [candidate for candidate in diagnostics.candidates if candidate.eligible]
        max_ratio = max(candidate.ratio for candidate in eligible_candidates)
        assert [candidate.ratio for candidate in eligible_candidates if candidate.chosen] == [pytest.approx(max_ratio)]
        assert diagnostics.weight == pytest.approx(ruleset.tree.weights[node].sum())
        assert diagnostics.notes == []
    assert "changed since training" in ruleset.why(frame[1:]).notes[0]


@pytest.mark.parametrize("seed", range(6))
def test_diagnostics_use_the_settings_that_tuned_chose(seed):
    columns = generate_random_columns(seed, row_count=300, missing_fraction=0)
    ruleset = rulewood.train(columns, "y", **declare_column_kinds(columns))
    assert ruleset.why(columns).notes == []


def test_diagnostics_of_a_table_too_small_to_tune_are_those_of_c45():
    tuned, c45 = (rulewood.train(WEATHER, "play", algorithm=algorithm) for algorithm in ("tuned", "c45"))
    for node in range(tuned.tree.size):
        assert tuned.why(WEATHER, node) == c45.why(WEATHER, node)
