"""A candidate is not promoted automatically if the stored split separates dependent rows."""

import pandas as pd
import pytest

from tests.library.data.test_groups import generate_copies, generate_panel

NOT_PROMOTED_STATUS = 3
COPIES = generate_copies(row_count=500).drop(columns="id")
PANEL = generate_panel(entity_count=200).drop(columns="id")


@pytest.mark.parametrize(
    ("frame", "step", "arguments"), [(COPIES, 5, "--split-by values"), (PANEL, 12, "--group customer_id")]
)
def test_new_dependent_rows_require_review_until_the_suggested_option_is_used(cli, frame, step, arguments):
    # With one repeated row, the customer is not inferred as the key, which would keep its rows together.
    pd.concat([frame[::step], frame[1:2]]).to_csv("rows.csv", index=False)
    cli("train", "m", "--source", "rows.csv", "--target", "y", "--holdout", "0.2")
    cli("settings", "m", "--promotion", "automatic")
    frame.to_csv("rows.csv", index=False)
    job = cli("retrain", "m", "--json", status=NOT_PROMOTED_STATUS)
    assert f"train with {arguments}," in job["message"]
    assert "`rulewood train m`" in job["message"]
    assert "a gain of" not in job["message"]

    cli("train", "m", *arguments.split())
    cli("promote", "m", "3")
    cli("settings", "m", "--promotion", "manual")
    frame[:-120].to_csv("rows.csv", index=False)
    assert "a gain of" in cli("retrain", "m", "--json", status=NOT_PROMOTED_STATUS)["message"]
