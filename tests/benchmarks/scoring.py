"""The speed of `predict`, and how the cost of `import` and `score` grows with the row count."""

from functools import partial

from sklearn.tree import DecisionTreeClassifier

import rulewood
from tests.benchmarks.measurement import (
    BenchmarkResult,
    build_speedup_result,
    compute_column_medians,
    measure_command,
    time_call,
)
from tests.benchmarks.tables import build_train_arguments, load_table

# Each case is a table and the number of its rows that are used for training.
_PREDICTION_CASES = (("numeric", 20_000), ("numeric", 200_000), ("mixed", 200_000))
_PREDICTION_RUN_COUNT = 9


def benchmark_prediction_speed(directory):
    """Compare `predict` with that of a scikit-learn tree that has the same number of leaves."""
    for table_name, training_row_count in _PREDICTION_CASES:
        frame = load_table(table_name)
        features = frame.drop(columns="class")
        ruleset = rulewood.train(frame.head(training_row_count), target="class", algorithm="c45")
        rule_count = len(ruleset.rules)
        classifier = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=rule_count, categorical_features="from_dtype"
        )
        classifier.fit(features.head(training_row_count), frame["class"].head(training_row_count))
        run_rulewood = partial(ruleset.predict, features)
        run_peer = partial(classifier.predict, features)
        run_seconds = [(time_call(run_rulewood), time_call(run_peer)) for _ in range(_PREDICTION_RUN_COUNT)]
        rulewood_seconds, peer_seconds = compute_column_medians(run_seconds)
        title = f"Predict 1,000,000 rows of `{table_name}`, {rule_count:,} rules"
        yield build_speedup_result(title, rulewood_seconds, peer_seconds, min_speedup=2, seconds_format=".3f")


def _build_scalability_result(command_name, small_run, large_run):
    summaries = [f"{run.seconds:.1f} s, {run.peak_megabytes:.0f} MB" for run in (small_run, large_run)]
    time_ratio = large_run.seconds / small_run.seconds
    return BenchmarkResult(
        f"`rulewood {command_name}`, 100,000 then 1,000,000 rows",
        rulewood=" then ".join(summaries),
        comparison=f"{time_ratio:.1f}x",
        target="at most 10x",
        is_met=time_ratio <= 10,
    )


def benchmark_import_and_score_scalability(directory):
    """Check that `import` and `score` take at most ten times as long for ten times the rows."""
    frame = load_table("mixed")
    source_url = f"sqlite:///{directory / 'source.db'}"

    def measure_import(table_name, row_count):
        csv_path = directory / f"{table_name}.csv"
        frame.head(row_count).to_csv(csv_path, index=False)
        return measure_command(["import", csv_path, "--into", source_url, "--table", table_name], directory)

    def measure_scoring(table_name):
        source_arguments = ["--source", source_url, "--table", table_name]
        return measure_command(["score", "bench", *source_arguments, "--output", directory / "scores.csv"], directory)

    small_import = measure_import("rows", 100_000)
    measure_command(build_train_arguments(source_url), directory)
    small_scoring = measure_scoring("rows")
    large_import = measure_import("large", 1_000_000)
    large_scoring = measure_scoring("large")
    yield _build_scalability_result("import", small_import, large_import)
    yield _build_scalability_result("score", small_scoring, large_scoring)
