"""Exports that parse a field's notation."""

import pytest

import rulewood
from tests.library.data.notation_samples import CLASSES, TEXTS_BY_NAME
from tests.library.export.engines import assert_results_match, run_duckdb, run_python, run_sql_export

OTHER_TEXTS = ["", "n/a", "12", "0.125", "1.2345", "1234.567", "1,23,4", "1$2", "£5", "1#", "2024-01-05", "2/30/2024"]


@pytest.mark.parametrize("runner", ["python", "duckdb", "sqlite", "postgresql", "mariadb", "mysql"])
def test_export_reads_each_notation_as_the_engine_does(runner, get_database_url):
    for texts in TEXTS_BY_NAME.values():
        ruleset = rulewood.train({"x": texts, "y": CLASSES}, target="y", algorithm="c45")
        columns = {"x": texts + OTHER_TEXTS}
        if runner in ("python", "duckdb"):
            results = (run_python if runner == "python" else run_duckdb)(ruleset, columns)
        else:
            results = run_sql_export(get_database_url(runner), ruleset, columns)
        assert_results_match(results, ruleset, columns)
