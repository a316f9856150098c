"""Copies and the rows of one entity stay on one side of every split, and independent rows are still split."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import rulewood
from rulewood.core import DataError, Options
from rulewood.data import compute_holdout_mask, compute_split_hashes, flag_target_leakage
from rulewood.data.dataframes import build_grouped_table_from_frame


def generate_copies(seed=0, level_count=None, copy_counts=5, row_count=400):
    rng = np.random.default_rng(seed)
    shape = (row_count, 3)
    values = rng.normal(size=shape) if level_count is None else rng.integers(level_count, size=shape)
    frame = pd.DataFrame(values, columns=["a", "b", "c"]).assign(y=rng.choice(["no", "yes"], row_count))
    frame = frame.loc[frame.index.repeat(copy_counts)].reset_index(drop=True)
    return frame.assign(id=frame.index)


def generate_panel(seed=0, entity_count=160, name="customer_id", is_text=False):
    rng = np.random.default_rng(seed)
    entities = np.arange(entity_count).repeat(12)
    return pd.DataFrame(
        {
            "id": np.arange(len(entities)),
            name: [f"C{entity}" for entity in entities] if is_text else entities,
            "income": rng.normal(size=entity_count)[entities],
            "usage": rng.normal(size=len(entities)),
            "y": rng.choice(["no", "yes"], entity_count)[entities],
        }
    )


def detect_groups(frame, **options):
    return build_grouped_table_from_frame(frame, "y", Options(**options), detect_groups=True)


def assert_hashes_match_groups(table, groups):
    pairs = pd.DataFrame({"hash": compute_split_hashes(table), "group": np.asarray(groups)}).drop_duplicates()
    assert pairs["hash"].is_unique
    assert pairs["group"].is_unique


@pytest.mark.parametrize("key", [(), "id"])
@pytest.mark.parametrize(
    ("level_count", "copy_counts"), [(None, 5), (8, 5), (30, np.arange(400) % 4 + 1), (None, [3] * 60 + [1] * 340)]
)
def test_copies_share_a_hash(key, level_count, copy_counts):
    frame = generate_copies(level_count=level_count, copy_counts=copy_counts)
    table, _, options = detect_groups(frame, key=key)
    assert options.split_by == "values"
    assert_hashes_match_groups(table, frame.groupby(["a", "b", "c", "y"]).ngroup())


def test_copies_are_detected_in_a_sample_of_a_large_table():
    assert detect_groups(generate_copies(row_count=10_000)).options.split_by == "values"


@pytest.mark.parametrize("seed", range(30))
def test_independent_rows_with_correlated_fields_are_not_grouped(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.choice([300, 3_000, 30_000], p=[0.45, 0.45, 0.1])
    factor = rng.normal(size=row_count)
    noise = rng.uniform(0.2, 2)
    frame = pd.DataFrame(
        {
            f"x{index}": np.digitize(
                factor + noise * rng.normal(size=row_count), np.sort(rng.normal(size=rng.integers(1, 7)))
            )
            for index in range(rng.integers(2, 10))
        }
    )
    frame["x0_name"] = frame["x0"].map("level {}".format)
    frame["y"] = factor + seed % 2 * rng.normal(size=row_count) > 0
    assert not detect_groups(frame).options.specifies_split


def test_replicated_factorial_design_is_not_grouped():
    frame = pd.DataFrame([*product(range(5), repeat=3)] * 8, columns=["a", "b", "c"])
    assert not detect_groups(frame.assign(y=frame["a"] > frame["b"])).options.specifies_split


def test_category_with_a_redundant_name_is_not_grouped():
    codes = np.random.default_rng(0).integers(80, size=3_000)
    frame = {"code": [f"P{code}" for code in codes], "title": [f"T{code}" for code in codes], "y": codes % 3}
    assert not detect_groups(frame).options.specifies_split


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize(
    ("name", "entity_count"), [("customer_id", 40), ("customer_id", 300), ("unit_id", 100), ("holder", 160)]
)
def test_entity_is_detected_and_is_not_a_field(name, entity_count, is_text):
    frame = generate_panel(entity_count=entity_count, name=name, is_text=is_text)
    table, roles, options = detect_groups(frame, key="id")
    assert options.group == (name,)
    assert [field.name for field in table.schema.fields] == ["income", "usage"]
    assert np.array_equal(table.values[0], frame["income"])
    assert "12 rows per value" in next(role for role in roles if role.role == "group").warnings[0]
    assert_hashes_match_groups(table, frame[name])


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_categories_and_measurements_are_not_entities(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(200, size=3_000)
    rates = rng.uniform(size=200)
    cases = {
        "store_id": (codes, rates[codes] > 0.5),
        "depot_id": (codes, rates[codes] > rng.uniform(size=len(codes))),
        "colour": ([f"colour {code % 40}" for code in codes], rates[codes % 40] > 0.5),
        "age": (codes, codes > 70),
        "customer_id": (codes, rng.uniform(size=len(codes)) > 0.5),
    }
    for name, (values, targets) in cases.items():
        frame = {name: values, "usage": rng.normal(size=len(codes)), "y": targets}
        assert not detect_groups(frame).options.specifies_split, name


@pytest.mark.parametrize("frame", [generate_copies(), generate_panel(), generate_panel(is_text=True)])
def test_recorded_options_keep_each_hash_when_rows_are_added_and_reordered(frame):
    table, _, options = detect_groups(frame[:1_000], key="id")
    grown_table, _, _ = build_grouped_table_from_frame(frame[::-1], "y", options)
    assert np.array_equal(compute_split_hashes(grown_table)[::-1][:1_000], compute_split_hashes(table))


@pytest.mark.parametrize("frame", [generate_copies(), generate_panel()])
def test_random_labels_give_chance_accuracy_unless_detection_is_disabled(frame):
    ruleset = rulewood.train(frame, "y", key="id", holdout=0.3)
    assert ruleset.report.evaluation.accuracy < 0.65
    assert len(ruleset.rules) <= 3
    assert any("are not independent" in note for note in ruleset.report.notes)
    assert rulewood.train(frame, "y", key="id", holdout=0.3, split_by="row").report.evaluation.accuracy > 0.8


@pytest.mark.parametrize("options", [{}, {"cost": "yes:no=2"}])
def test_c45_keeps_its_tree_on_all_rows_and_is_evaluated_by_group(options):
    frame = generate_panel(entity_count=60)
    ruleset = rulewood.train(frame, "y", algorithm="c45", holdout=None, **options)
    ungrouped = rulewood.train(frame, "y", algorithm="c45", split_by="row", **options)
    assert [rule.id for rule in ruleset.rules] == [rule.id for rule in ungrouped.rules]
    assert ruleset.report.evaluation.accuracy < 0.7
    assert ruleset.why(frame) == ungrouped.why(frame)


def test_group_hashes_follow_the_rows_that_have_a_target_and_the_period_is_held_out():
    frame = generate_panel()
    frame["month"] = [f"2025-{row % 12 + 1:02}-01" for row in frame.index]
    frame.loc[::7, "y"] = None
    table, _, options = detect_groups(frame, time="month", window="200d")
    selected_rows = frame[frame["y"].notna() & (frame["month"] >= "2025-06-01")]
    assert options.group == ("customer_id",)
    assert_hashes_match_groups(table, selected_rows["customer_id"])
    holdout_mask = compute_holdout_mask(table, None)
    assert table.timestamps[holdout_mask].min() > table.timestamps[~holdout_mask].max()


@pytest.mark.parametrize("frame", [generate_copies(), generate_panel()])
def test_warning_does_not_claim_that_groups_are_held_out_together_with_a_time_column(frame):
    months = [f"2025-{row % 12 + 1:02}-01" for row in frame.index]
    roles = detect_groups(frame.assign(month=months), time="month").roles
    [warning] = [warning for role in roles for warning in role.warnings]
    assert "both the training period and the holdout period" in warning
    assert "held out together" not in warning


def test_constant_attribute_of_an_entity_is_not_flagged_as_target_leakage():
    table, roles, _ = detect_groups(generate_panel())
    assert flag_target_leakage(table, roles) == roles


def test_named_group_merges_spellings_and_separates_missing_values_and_large_integers():
    frame = {"owner": ["Ann", "ann ", None, "", 2**60, 2**60 + 1], "x": range(6), "y": [0, 1] * 3}
    assert_hashes_match_groups(detect_groups(frame, group="owner").table, [0, 0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "customer"}, 'no column "customer"'),
        ({"group": "y"}, "both the target and a group"),
        ({"group": "customer_id", "split_by": "row"}, "cannot be combined"),
    ],
)
def test_invalid_group_is_rejected(options, message):
    with pytest.raises(DataError, match=message):
        rulewood.train(generate_panel(), "y", **options)
