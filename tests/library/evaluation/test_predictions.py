"""Predictions for tables, scored columns and JSON records must agree with each other."""

import numpy as np
import pytest

import rulewood
from rulewood.core import Options
from rulewood.data import ColumnBuilder, build_table
from rulewood.evaluation.predictions import decode_scores, predict_records, predict_table
from rulewood.inference import score_columns

ORDER_TOTALS = [None if row % 11 == 0 else row for row in range(200)]
TARGETS = ["bad" if row > 120 or row % 7 == 0 else "good" for row in range(200)]


def build_columns():
    columns = []
    for name, values in (("amount", ORDER_TOTALS), ("y", TARGETS)):
        builder = ColumnBuilder(name)
        builder.append_values(values)
        columns.append(builder.build_column())
    return columns


@pytest.mark.parametrize("missing", ["route", "blend", "reject"])
def test_tables_columns_and_records_give_the_same_predictions(missing):
    ruleset = rulewood.train(
        {"amount": ORDER_TOTALS, "y": TARGETS},
        "y",
        missing=missing,
        band={"approve": 0, "refer": 0.5},
        override=["IF amount <= 5 THEN refer"],
    )
    tree_model = ruleset.tree_model
    expected = predict_records(ruleset.engine, [{"amount": amount} for amount in ORDER_TOTALS])
    decided_mask = expected.decided_mask
    assert decided_mask.all() == (missing != "reject")
    assert expected.actions[[1, 50, 150]].tolist() == ["refer", "approve", "refer"]

    table, _ = build_table(build_columns(), "y", Options())
    scores = score_columns(ruleset.engine, {column.name: column for column in build_columns()})
    for predictions in (predict_table(tree_model, table), decode_scores(tree_model, scores)):
        assert predictions.decided_mask.tolist() == decided_mask.tolist()
        assert predictions.decisions[decided_mask].tolist() == expected.decisions[decided_mask].tolist()
        assert predictions.actions[decided_mask].tolist() == expected.actions[decided_mask].tolist()
        np.testing.assert_allclose(predictions.risks[decided_mask], expected.risks[decided_mask])
