"""The criterion and the interval coverage in the report of a regression model."""

import numpy as np
import pytest

import rulewood
from rulewood.evaluation import RegressionEvaluation
from rulewood_service.app import create_app
from tests.support import convert_to_records, create_test_client, train_from_columns


def generate_columns(row_count):
    generator = np.random.default_rng(0)
    x = generator.random(row_count)
    y = 10 * (x > 0.5) + generator.normal(size=row_count)
    return {"x": [None if index % 7 == 0 else value for index, value in enumerate(x.tolist())], "y": y.tolist()}


def compute_coverage(ruleset, columns):
    """Return the coverage of the intervals of single decisions."""
    intervals = [ruleset.decide(record).interval for record in convert_to_records(columns)]
    return np.mean([low <= target <= high for (low, high), target in zip(intervals, columns["y"], strict=True)])


@pytest.mark.parametrize("missing", ["route", "blend"])
def test_coverage_matches_the_intervals_of_decisions(missing):
    columns = generate_columns(1200)
    ruleset = rulewood.train(
        columns, "y", algorithm="cart", missing=missing, holdout=0, override=["IF x > 0.9 THEN 10"]
    )
    evaluation = ruleset.report.evaluation
    assert evaluation.method == "training"
    assert evaluation.interval_coverage == pytest.approx(compute_coverage(ruleset, columns))


def test_every_report_shows_the_criterion_and_the_coverage(cli, tmp_path):
    evaluation = train_from_columns(generate_columns(1200), "y").report.evaluation
    assert 0.9 < evaluation.interval_coverage < 1
    with create_test_client(create_app()) as client:
        page_html = client.get("/models/m").text
    for text in (cli("report", "m"), page_html, cli("export", "m", "--format", "markdown")):
        assert "variance reduction" in " ".join(text.split())
        assert "gini" not in text
        assert f"{evaluation.interval_coverage:.1%}" in text
    source_path = tmp_path / "rows.csv"
    source_path.write_text("x,y\n0.2,0\n0.8,10\n0.8,10.5\n0.2,99\n")
    assert cli("evaluate", "m", "--source", str(source_path), "--json")["evaluation"]["interval_coverage"] == 0.75


def test_evaluation_without_coverage_is_valid():
    evaluation = RegressionEvaluation(method="holdout", rows=1, rmse=1, mae=1, r2=None, baseline_rmse=1)
    assert evaluation.interval_coverage is None
