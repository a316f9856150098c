"""Compare `rulewood.train` under algorithm c45 with scikit-learn's `fit`, as medians of alternating runs.

Rulewood's time includes building every rule with its statistics. The time that a first run spends compiling is
measured here too.
"""

from functools import partial

import rulewood
from tests.benchmarks.measurement import (
    build_speedup_result,
    build_time_limit_result,
    compute_column_medians,
    time_call,
    time_command,
)
from tests.benchmarks.pandas_peer import fit_sklearn_tree
from tests.benchmarks.shapes import TABLE_GENERATORS
from tests.benchmarks.tables import WARM_UP_ROW_COUNT, load_table

MIN_SPEEDUPS = {"letter": 6, "adult": 6, "flights": 6, "mixed": 6, "numeric": 15}
_MAX_SKLEARN_CATEGORY_COUNT = 255
# Short runs are repeated until either their total time or their count reaches these values.
_MIN_TOTAL_SECONDS = 3
_MAX_RUN_COUNT = 101
_MAX_COMPILE_SECONDS = 10.5


def _train_rules(frame):
    return rulewood.train(frame, target="class", algorithm="c45").rules


def _time_alternating_runs(functions, min_run_count):
    """Return the median seconds of each function."""
    run_seconds = []
    total_seconds = 0
    for run_count in range(1, _MAX_RUN_COUNT + 1):
        run_seconds.append([time_call(function) for function in functions])
        total_seconds += sum(run_seconds[-1])
        if run_count >= min_run_count and total_seconds >= _MIN_TOTAL_SECONDS:
            break
    return compute_column_medians(run_seconds)


def _compare_with_sklearn(table_title, frame, min_speedup, min_run_count):
    features = frame.drop(columns="class")
    for column_name in features.select_dtypes("category"):
        if len(features[column_name].cat.categories) > _MAX_SKLEARN_CATEGORY_COUNT:
            features[column_name] = features[column_name].cat.codes
            table_title += " (which scikit-learn refuses, so it gets their codes as numbers)"
    _train_rules(frame.head(WARM_UP_ROW_COUNT))
    run_rulewood = partial(_train_rules, frame)
    run_peer = partial(fit_sklearn_tree, features, frame["class"])
    rulewood_seconds, peer_seconds = _time_alternating_runs([run_rulewood, run_peer], min_run_count)
    title = f"Train {table_title}, {len(frame):,} x {features.shape[1]}"
    return build_speedup_result(title, rulewood_seconds, peer_seconds, min_speedup, seconds_format=".3g")


def benchmark_training_speed(directory):
    """Compare training times on the standard benchmark tables."""
    for table_name, min_speedup in MIN_SPEEDUPS.items():
        yield _compare_with_sklearn(f"`{table_name}`", load_table(table_name), min_speedup, min_run_count=3)


def benchmark_table_shapes(directory):
    """Compare training times on tables with unusual shapes."""
    for table_title, generate_table in TABLE_GENERATORS.items():
        yield _compare_with_sklearn(table_title, generate_table(), min_speedup=1, min_run_count=1)


def benchmark_first_run(directory):
    """Time a default `train` and a `score` with an empty kernel cache, minus the same commands with a full one."""
    source_path = directory / "adult.csv"
    load_table("adult").to_csv(source_path, index=False)

    def time_train_and_score(model_name):
        train_arguments = ["train", model_name, "--source", source_path, "--target", "class"]
        score_arguments = ["score", model_name, "--source", source_path, "--output", directory / f"{model_name}.csv"]
        return sum(
            time_command(arguments, directory, NUMBA_CACHE_DIR=str(directory), TMPDIR=str(directory))
            for arguments in (train_arguments, score_arguments)
        )

    compile_seconds = time_train_and_score("first") - time_train_and_score("second")
    yield build_time_limit_result("Compiling in a first `train` and `score`", compile_seconds, _MAX_COMPILE_SECONDS)
