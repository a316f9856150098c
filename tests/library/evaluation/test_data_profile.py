"""A data profile finds broken loads, and accepts ordinary drift."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from rulewood.core import Options
from rulewood.data.dataframes import build_table_from_frame
from rulewood.evaluation import DataProfile, build_data_profile, data_profile, find_data_problems, select_new_rows
from tests.library.evaluation.monthly_loads import generate_loans, generate_months, generate_subscriptions, list_faults

LAYOUTS = {"key": {"key": "id"}, "no key": {}, "window": {"time": "day", "window": "240d"}}
FAULTS = list_faults("credit_score", "income", "housing")
LOADS = generate_months(generate_loans, seed=1, month_count=11, rows_per_month=500)


def build_table(loads, layout="key"):
    frame = pd.concat(loads, ignore_index=True)
    if layout == "key":
        frame["id"] = np.arange(len(frame))
    return build_table_from_frame(frame, "y", Options.from_keywords(**LAYOUTS[layout]))[0]


@cache
def build_baseline(layout="key"):
    profile = build_data_profile(build_table(LOADS[:8], layout))
    return DataProfile.model_validate_json(profile.model_dump_json())


def find_problems(profile, loads, layout="key"):
    table = build_table(loads, layout)
    return " ".join(find_data_problems(profile, table, len(table)))


@pytest.mark.parametrize("fault", ["nulls", "shuffled labels", "dropped segment"])
def test_load_that_updates_rows_by_key_is_not_diluted(fault):
    broken_load = FAULTS[fault](pd.concat(LOADS[8:10], ignore_index=True)).head(500)
    assert not find_problems(build_baseline(), [*LOADS[:7], LOADS[8]])
    assert "In the new rows" in find_problems(build_baseline(), [*LOADS[:7], broken_load])


@pytest.mark.parametrize(("fault", "layout"), [(name, list(LAYOUTS)[index % 3]) for index, name in enumerate(FAULTS)])
def test_fault_is_found_in_the_latest_load_and_in_the_whole_table(fault, layout):
    break_load = FAULTS[fault]
    assert find_problems(build_baseline(layout), [*LOADS[:8], break_load(LOADS[8])], layout)
    assert find_problems(build_baseline(layout), [break_load(pd.concat(LOADS[:9], ignore_index=True))], layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("generate_load", [generate_loans, generate_subscriptions])
def test_seasonal_drift_dates_and_counters_are_accepted(generate_load, layout):
    loads = generate_months(generate_load, seed=2, month_count=14, rows_per_month=300)
    profile = build_data_profile(build_table(loads[:8], layout))
    for month_count in range(9, 15):
        assert find_problems(profile, loads[:month_count], layout) == ""
        profile = build_data_profile(build_table(loads[:month_count], layout), previous=profile)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_truncated_table_is_found(layout):
    frame = pd.concat(LOADS[:9], ignore_index=True)
    assert "truncated" in find_problems(build_baseline(layout), [frame[:3300]], layout)


def test_accepted_change_may_continue_but_does_not_excuse_another_fault():
    loads = [*LOADS[:8], *(load.assign(income=load.income * 100) for load in LOADS[8:])]
    assert '"income"' in find_problems(build_baseline(), loads[:9])
    profile = build_data_profile(build_table(loads[:9]), previous=build_baseline())
    assert find_problems(profile, loads[:10]) == ""
    assert '"income"' in find_problems(profile, [*loads[:9], loads[9].assign(income=0)])


def test_problems_quote_no_values():
    problems = find_problems(build_baseline(), [*LOADS[:8], LOADS[8].assign(housing="secret", income=424242)])
    assert '"housing"' in problems
    assert '"income"' in problems
    assert not any(value in problems for value in ("secret", "rent", "mortgage", "424"))


def test_large_table_is_sampled(monkeypatch):
    monkeypatch.setattr(data_profile, "_MAX_SAMPLE_ROWS", 1000)
    profile = build_data_profile(build_table(LOADS[:8]))
    assert len(select_new_rows(profile, build_table(LOADS[:10]))) == pytest.approx(235, rel=0.15)
    assert "repeated" in find_problems(profile, LOADS[:8] * 2)
    assert '"income"' in find_problems(profile, [*LOADS[:9], LOADS[9].assign(income=0)])


def test_swap_of_similar_columns_names_both():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(0, 1, 2000), "b": rng.normal(0.6, 1, 2000), "y": rng.choice(["p", "q"], 2000)}
    )
    profile = build_data_profile(build_table([frame]))
    assert '"a" seems to have been swapped with "b"' in find_problems(profile, [frame.assign(a=frame.b, b=frame.a)])


@pytest.mark.parametrize(("column", "value"), [("housing", "rent"), ("debt_to_income", 0)])
def test_sorted_source_gives_the_same_profile_and_problems(column, value):
    loads = [load.drop(columns="day") for load in LOADS[:9]]
    profile = build_data_profile(build_table([pd.concat(loads[:8]).sort_values(column)], "no key"))
    assert profile.summary.columns[0] == build_data_profile(build_table(loads[:8], "no key")).summary.columns[0]
    assert (profile.sequential_columns, profile.latest_load) == ([], None)
    assert f'"{column}"' in find_problems(profile, [*loads[:8], loads[8].assign(**{column: value})], "no key")


def test_field_that_follows_a_birth_date_is_checked():
    def add_age(load):
        age = np.random.default_rng(0).integers(20, 70, len(load))
        return load.assign(age=age, day=(np.datetime64("2024-01-01") - 365 * age).astype(str))

    loads = [add_age(load) for load in LOADS[:9]]
    profile = build_data_profile(build_table(loads[:8]))
    assert '"age"' in find_problems(profile, [*loads[:8], loads[8].assign(age=30)])


def test_counter_without_a_date_is_accepted_after_one_promotion():
    loads = [load.drop(columns="day").assign(counter=500 * month + load.index) for month, load in enumerate(LOADS)]
    profile = build_data_profile(build_table(loads[:8]))
    assert '"counter"' in find_problems(profile, loads[:9])
    profile = build_data_profile(build_table(loads[:9]), previous=profile)
    assert find_problems(profile, loads[:10]) == ""
    assert '"counter"' in find_problems(profile, [*loads[:9], loads[9].assign(counter=0)])


def test_loss_of_the_oldest_rows_is_not_a_rolling_window():
    assert "truncated" in find_problems(build_baseline("window"), LOADS[4:9], "window")


def test_rewritten_targets_are_a_problem_until_they_are_routine():
    frame = pd.concat(LOADS[:8], ignore_index=True)
    profile = build_baseline()
    has_problems = []
    for remainder in range(3):
        frame["y"] = frame.y.mask(frame.index % 20 == remainder, "bad")
        has_problems.append('"y" has been rewritten' in find_problems(profile, [frame]))
        profile = build_data_profile(build_table([frame]), previous=profile)
    assert has_problems == [True, True, False]


def test_tiny_load_does_not_look_like_leakage():
    rng = np.random.default_rng(3)
    for _ in range(30):
        rows = pd.concat(LOADS[8:10]).sample(20, random_state=rng)
        assert "leaked" not in find_problems(build_baseline(), [*LOADS[:8], rows])


@pytest.mark.parametrize(("effect", "is_reported"), [(0.05, False), (0.3, True)])
def test_only_a_strong_association_must_persist(effect, is_reported):
    rng = np.random.default_rng(0)
    is_member = rng.random(20_000) < 0.5
    bad_rates = 0.5 + effect * np.where(is_member, 1, -1) * (np.arange(20_000) < 10_000)
    frame = pd.DataFrame({"member": is_member, "y": np.where(rng.random(20_000) < bad_rates, "bad", "good")})
    profile = build_data_profile(build_table([frame[:10_000]]))
    assert ("no longer related" in find_problems(profile, [frame])) == is_reported
