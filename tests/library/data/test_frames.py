"""Reading the data frames that `rulewood.train` accepts."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rulewood
from rulewood.data.float32 import convert_float32
from tests.support import WEATHER, generate_random_columns

LABELS = ["a", "b"] * 20

FRAME_FACTORIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype({"y": "category", "c": "category"}),
    "polars": pl.DataFrame,
    "polars categories": lambda columns: pl.DataFrame(columns).cast({"y": pl.Categorical, "c": pl.Categorical}),
    "numpy": lambda columns: {name: np.array(values) for name, values in columns.items()},
}


def mask_every_nth(values, step):
    return [None if index % step == 0 else value for index, value in enumerate(values)]


@pytest.mark.parametrize("create_frame", FRAME_FACTORIES.values(), ids=FRAME_FACTORIES)
def test_every_frame_type_gives_the_same_rules(create_frame):
    columns = generate_random_columns(4, row_count=400, missing_fraction=0.1)
    rng = np.random.default_rng(0)
    noisy_labels = [int(label[1]) + int(rng.integers(3)) for label in columns["y"]]
    timestamps = [datetime(2024, 1, 1) + timedelta(hours=label + index % 2) for index, label in enumerate(noisy_labels)]
    columns["c"] = mask_every_nth(["pqrs"[label % 4] for label in noisy_labels], 9)
    columns["flag"] = mask_every_nth([label > 1 for label in noisy_labels], 7)
    columns["count"] = mask_every_nth(noisy_labels, 5)
    columns["at"] = mask_every_nth(timestamps, 3)
    expected = rulewood.train(columns, "y")
    ruleset = rulewood.train(create_frame(columns), "y")
    assert ruleset.schema == expected.schema
    assert ruleset.rules == expected.rules
    assert ruleset.predict(create_frame(columns)).tolist() == expected.predict(columns).tolist()


@pytest.mark.parametrize("classes", [["01", "1"], [0, 1], [False, True], [0.5, 1.5], [2**53, 2**53 + 1]], ids=str)
@pytest.mark.parametrize("create_frame", [dict, pd.DataFrame, pl.DataFrame])
def test_decision_has_the_type_of_the_target(classes, create_frame):
    ruleset = rulewood.train(create_frame({"x": [1, 2] * 3, "y": classes * 3}), "y")
    decisions = [ruleset.decide({"x": x}).decision for x in (1, 2)]
    predictions = ruleset.predict({"x": [1, 2]}).tolist()
    assert repr(decisions) == repr(classes)
    assert repr(predictions) == repr(classes)


def test_float32_converts_to_its_shortest_decimal():
    ruleset = rulewood.train({"x": np.array([0.7, 2] * 3, np.float32), "y": ["a", "b"] * 3}, "y")
    assert ruleset.rules[0].text == "IF x <= 0.7 THEN y = a"
    rng = np.random.default_rng(0)
    values = (rng.normal(size=50_000) * 10.0 ** rng.integers(-20, 20, 50_000)).astype(np.float32)
    assert convert_float32(values).tolist() == [float(str(value)) for value in values]


def test_category_spellings_merge_into_the_most_frequent_unless_exact():
    columns = {"c": ["Web", "shop", "Web", "Shop", " WEB", "shop"] * 3, "y": ["a", "b"] * 9}
    assert rulewood.train(columns, "y").schema.fields[0].categories == ("Web", "shop")
    assert rulewood.train(columns, "y", exact="c").schema.fields[0].categories == (" WEB", "Shop", "Web", "shop")


def test_rows_without_a_target_are_skipped_and_counted():
    report = rulewood.train({"x": range(43), "y": [*LABELS, None, "", float("nan")]}, "y").report
    assert (report.training_rows, report.skipped_rows) == (40, 3)


@pytest.mark.parametrize(
    ("frame", "target", "options", "message"),
    [
        (WEATHER, "paly", {}, 'no column "paly". Did you mean "play"'),
        (WEATHER, "play", {"ignore": "wind"}, 'Did you mean "windy"'),
        (WEATHER, "play", {"holdot": 0}, 'Did you mean "holdout"'),
        (WEATHER, "play", {"holdout": 1}, "holdout cannot be 1"),
        (WEATHER, "play", {"holdout": 1e-9}, "leaves none to test on"),
        (WEATHER, "play", {"missing": "drop"}, "'route', 'blend'"),
        (WEATHER, "play", {"numeric": "outlook"}, "should hold numbers, but holds 'sunny'"),
        (WEATHER, "play", {"numeric": "humidity", "nominal": "humidity"}, "both nominal and numeric"),
        ({"x": [], "y": []}, "y", {}, "no rows"),
        ({"x": [1, 2], "y": ["a", "a"]}, "y", {}, "more than one class"),
        ({"x": range(40), "y": np.linspace(0, 1, 40)}, "y", {"class_weight": "balanced"}, "continuous"),
        ({"x": [1] * 40, "y": LABELS}, "y", {}, 'No column is left to learn from: "x" has only one value'),
        ({"x": [1], "y": LABELS}, "y", {}, 'Column "y" has 40 values'),
        ([[1, 2]], "y", {}, "not a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_error_names_the_cause(frame, target, options, message):
    with pytest.raises(rulewood.DataError, match=message):
        rulewood.train(frame, target, **options)
