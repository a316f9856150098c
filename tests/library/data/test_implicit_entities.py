"""Dependent rows that are not grouped automatically give a warning that names the option to use."""

import numpy as np
import pandas as pd
import pytest

import rulewood
from rulewood.data.split_warnings import list_split_warnings
from tests.library.data.test_groups import detect_groups, generate_copies


def generate_join(row_count=400, decimal_places=6):
    frame = generate_copies(row_count=row_count).drop(columns="id").round(decimal_places)
    return frame.assign(amount=np.random.default_rng(1).normal(size=len(frame)))


def get_warnings(frame, **options):
    return list_split_warnings(detect_groups(frame, **options).roles)


@pytest.mark.parametrize(("row_count", "decimal_places"), [(400, 6), (20_000, 3)])
def test_join_is_reported_in_any_row_order(row_count, decimal_places):
    frame = generate_join(row_count, decimal_places)
    [warning] = get_warnings(frame)
    assert "one-to-many join" in warning
    assert "amount" not in warning
    assert get_warnings(frame.sample(frac=1, random_state=0)) == [warning]
    assert not get_warnings(frame, split_by="row")


def test_join_warning_is_in_the_evaluation_and_its_group_gives_chance_accuracy():
    frame = generate_join()
    assert "--group a," in rulewood.train(frame, "y", holdout=0.3).report.evaluation.warnings[0]
    assert rulewood.train(frame, "y", holdout=0.3, group="a").report.evaluation.accuracy < 0.65


def test_retraining_reports_a_new_join():
    frame = generate_join()
    ruleset = rulewood.train(frame[::5], "y")
    assert list_split_warnings(rulewood.retrain(ruleset, frame).report.columns)


@pytest.mark.parametrize("seed", range(5))
def test_measurements_with_derived_fields_are_not_reported(seed):
    rng = np.random.default_rng(seed)
    values = rng.permutation(np.arange(200).repeat(10))
    frame = pd.DataFrame({"x": values, "square": values**2, "band": values // 20, "noise": rng.normal(size=2_000)})
    assert not get_warnings(frame.assign(y=values + seed * 10 * rng.normal(size=2_000) > 100))


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize("is_balanced", [False, True])
def test_panel_with_an_uninformative_name_is_reported(is_balanced, is_regression):
    rng = np.random.default_rng(0)
    entities = np.arange(300).repeat(8 if is_balanced else rng.integers(2, 14, 300))
    scores = 1.5 * rng.normal(size=300)[entities] + rng.normal(size=len(entities))
    frame = pd.DataFrame({"nr": entities, "wage": rng.normal(size=len(entities))})
    frame["y"] = scores if is_regression else scores > 0
    if not is_balanced:
        assert not get_warnings(frame)
        frame = frame.assign(school=rng.integers(8, size=300)[entities], origin=rng.integers(3, size=300)[entities])
    [warning] = get_warnings(frame)
    assert "--group nr," in warning
    assert not get_warnings(frame.assign(y=rng.permutation(frame["y"])))
