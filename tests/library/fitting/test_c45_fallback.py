"""Check what a model reports when its table is too small for the search of algorithm tuned or auto."""

import numpy as np
import pytest

import rulewood


def generate_columns(row_count):
    x, z, draws = np.random.default_rng(0).random((3, row_count))
    return {"x": x, "z": z, "y": draws < 0.1 + 0.8 * (x > 0.5)}


def list_fallback_notes(ruleset):
    return [note for note in ruleset.report.notes if "c45 was used" in note]


@pytest.mark.parametrize("algorithm", ["tuned", "auto"])
def test_report_notes_too_few_rows(algorithm):
    ruleset = rulewood.train(generate_columns(49), "y", algorithm=algorithm)
    (note,) = list_fallback_notes(ruleset)
    assert f"{algorithm} needs 50 training rows" in note
    assert list_fallback_notes(rulewood.retrain(ruleset, generate_columns(45))) == [note]


@pytest.mark.parametrize("algorithm", ["tuned", "auto"])
def test_report_notes_too_few_groups(algorithm):
    columns = generate_columns(108) | {"customer": np.arange(108) % 9}
    (note,) = list_fallback_notes(rulewood.train(columns, "y", algorithm=algorithm, group="customer"))
    assert "10 groups" in note


@pytest.mark.parametrize(("algorithm", "row_count"), [("tuned", 50), ("c45", 49)])
def test_report_has_no_note_without_a_fallback(algorithm, row_count):
    assert list_fallback_notes(rulewood.train(generate_columns(row_count), "y", algorithm=algorithm)) == []


@pytest.mark.parametrize("algorithm", ["tuned", "auto"])
def test_split_diagnostics_use_c45_with_rounded_thresholds(algorithm):
    columns = generate_columns(49)
    diagnostics = rulewood.train(columns, "y", algorithm=algorithm).why(columns)
    (chosen,) = (candidate for candidate in diagnostics.candidates if candidate.chosen)
    assert chosen.test == diagnostics.branches[0].test
    assert chosen.penalty > 0
    assert diagnostics.notes == []


def test_split_diagnostics_use_the_mdl_correction_of_the_search():
    # With a fixed branch size, the correction cannot be inferred from the other settings.
    corrections = set()
    for row_count in range(60, 400, 40):
        columns = generate_columns(row_count)
        ruleset = rulewood.train(columns, "y", min_branch=5)
        has_correction = ruleset.report.search.settings.mdl_correction
        assert (ruleset.why(columns).candidates[0].penalty > 0) == has_correction
        corrections.add(has_correction)
    assert corrections == {False, True}
