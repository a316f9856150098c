"""Training windows and time-based holdout periods."""

import numpy as np
import pytest

import rulewood
from rulewood.core.errors import DataError
from tests.support import generate_order_columns


def generate_dated_orders():
    """Return 10 orders a day for 100 days from 2024-01-01, with the date in the column `on`."""
    return generate_order_columns(1000) | {"on": np.datetime64("2024-01-01") + np.arange(100).repeat(10)}


def test_window_ends_at_the_latest_row_with_a_target():
    columns = generate_dated_orders()
    columns["y"][-50:] = None
    columns["y"][:10] = "old"
    ruleset = rulewood.train(columns, "y", time="on", window="30d", holdout_period="1w")
    report = ruleset.report
    assert (report.training_rows, report.holdout_rows) == (230, 70)
    assert ruleset.schema.classes == ("bad", "good")
    assert report.period.first == "2024-03-06"
    assert report.period.training_to == "2024-03-28"
    assert report.period.last == "2024-04-04"
    assert "on" not in [field.name for field in ruleset.schema.fields]


def test_holdout_fraction_selects_the_latest_rows():
    report = rulewood.train(generate_dated_orders(), "y", time="on", holdout=0.1).report
    assert report.period.training_to == "2024-03-30"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "30d"}, "require option time"),
        ({"time": "on", "window": "a month"}, "as in 90d"),
        ({"time": "amount"}, "must hold dates"),
        ({"time": "on", "window": "5d", "holdout_period": "1w"}, "leaves no rows to train on"),
    ],
)
def test_invalid_period_is_rejected(options, message):
    with pytest.raises(DataError, match=message):
        rulewood.train(generate_dated_orders(), "y", **options)
