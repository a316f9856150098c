"""Compare whole `train`, `score` and `import` commands with a pandas and scikit-learn script, start-up included.

RULEWOOD_BENCHMARK_ROWS sets the row count, and RULEWOOD_BENCHMARK_RUNS the number of runs of each command.
"""

import os
import sys
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from tests.benchmarks import pandas_peer
from tests.benchmarks.measurement import (
    BenchmarkResult,
    build_speedup_result,
    compute_column_medians,
    measure_command,
    measure_process,
)
from tests.benchmarks.tables import (
    WARM_UP_ROW_COUNT,
    build_train_arguments,
    create_postgresql_source,
    load_table,
    write_sqlite_source,
)

ROW_COUNT = int(os.environ.get("RULEWOOD_BENCHMARK_ROWS", "1000000"))
_RUN_COUNT = int(os.environ.get("RULEWOOD_BENCHMARK_RUNS", "3"))
# The wide table has this many times the columns of `mixed`, and proportionally fewer rows.
_WIDTH_FACTOR = 10


def _build_wide_table(frame):
    row_count = len(frame) // _WIDTH_FACTOR
    blocks = [frame.iloc[index * row_count : (index + 1) * row_count] for index in range(_WIDTH_FACTOR)]
    extra_blocks = [block.drop(columns="class").add_suffix(f"_{index}") for index, block in enumerate(blocks[1:])]
    return pd.concat([block.reset_index(drop=True) for block in (blocks[0], *extra_blocks)], axis=1)


def _build_text_heavy_table(frame):
    """Add a unique e-mail address, and a comment that needs quoting."""
    rng = np.random.default_rng(1)
    words = np.array(["late", "payment,", "called", "the", "customer", '"urgent"', "café", "refund", "again", "new"])
    comments = [" ".join(row) for row in words[rng.integers(len(words), size=(len(frame), 10))].tolist()]
    return frame.assign(email=[f"user{index}@example.com" for index in range(len(frame))], comment=comments)


def _measure_job(directory, arguments, peer_arguments, needs_new_store=False):
    """Return the median seconds and peak megabytes of Rulewood, and then of the peer, over alternating runs."""
    measurements = []
    for run_index in range(_RUN_COUNT):
        # The first run uses the store in `directory`, where later jobs find its model.
        store_directory = Path(mkdtemp(dir=directory)) if needs_new_store and run_index else directory
        run = measure_command(arguments, store_directory)
        peer_run = measure_process([sys.executable, pandas_peer.__file__, *peer_arguments], directory)
        measurements.append((run.seconds, run.peak_megabytes, peer_run.seconds, peer_run.peak_megabytes))
    return compute_column_medians(measurements)


def _build_time_result(title, measurements, min_speedup):
    seconds, _, peer_seconds, _ = measurements
    return build_speedup_result(title, seconds, peer_seconds, min_speedup, seconds_format=".1f")


def _measure_scoring(directory, source, *table_arguments):
    output_path = directory / "scores.csv"
    arguments = ["score", "bench", "--source", source, *table_arguments, "--output", output_path]
    return _measure_job(directory, arguments, ["score", source, directory / "model.pickle", output_path])


def _benchmark_file(description, frame, csv_path, **csv_options):
    directory = Path(mkdtemp(dir=csv_path.parent))
    frame.to_csv(csv_path, index=False, **csv_options)
    title = f"{description} CSV, {len(frame):,} x {frame.shape[1]}"

    arguments = ["train", "bench", "--source", csv_path, "--target", "class", "--json"]
    training = _measure_job(directory, arguments, ["train", csv_path, directory / "model.pickle"], needs_new_store=True)
    yield _build_time_result(f"Train from {title}", training, min_speedup=3)
    yield _build_time_result("... score it", _measure_scoring(directory, csv_path), min_speedup=2)

    arguments = ["import", csv_path, "--into", directory / "rows.db", "--table", "rows", "--replace"]
    importing = _measure_job(directory, arguments, ["import", csv_path, directory / "peer.db"])
    yield _build_time_result("... import it into SQLite", importing, min_speedup=1.2)


def _compile_kernels(frame, directory):
    """Run each command once on a small table, so that no measured run includes compiling."""
    source_url = write_sqlite_source(frame.head(WARM_UP_ROW_COUNT), directory / "small.db")
    for algorithm in ("c45", "tuned"):
        measure_command(build_train_arguments(source_url, algorithm, algorithm), directory)
    measure_command(["score", "tuned", "--source", source_url, "--table", "rows", "--into", "scores"], directory)


def benchmark_file_jobs(directory):
    """Train from a CSV file with the default settings, score it, and import it."""
    frame = load_table("mixed", ROW_COUNT)
    _compile_kernels(frame, directory)
    yield from _benchmark_file("plain", frame, directory / "plain.csv")


def benchmark_file_shapes(directory):
    """Run the jobs of `benchmark_file_jobs` on a wide, a text-heavy and a semicolon-delimited file."""
    frame = load_table("mixed", ROW_COUNT)
    _compile_kernels(frame, directory)
    yield from _benchmark_file("wide", _build_wide_table(frame), directory / "wide.csv")
    yield from _benchmark_file("text-heavy", _build_text_heavy_table(frame), directory / "text.csv")
    yield from _benchmark_file("decimal-comma", frame, directory / "semicolon.csv", sep=";", decimal=",")


def _benchmark_table(database_name, source_url, directory):
    peer_arguments = ["train", source_url, directory / "model.pickle"]
    training = _measure_job(directory, build_train_arguments(source_url), peer_arguments, needs_new_store=True)
    yield _build_time_result(f"`mixed` in {database_name} to stored rules", training, min_speedup=4)
    _, megabytes, _, peer_megabytes = training
    memory_ratio = megabytes / peer_megabytes
    yield BenchmarkResult(
        "... peak memory",
        rulewood=f"{megabytes:.0f} MB",
        peer=f"{peer_megabytes:.0f} MB",
        comparison=f"{memory_ratio:.0%}",
        target="50%",
        is_met=memory_ratio <= 0.5,
    )
    scoring = _measure_scoring(directory, source_url, "--table", "rows")
    yield _build_time_result("... score the table", scoring, min_speedup=2)


def benchmark_table_jobs(directory):
    """Train from a table and score it. Only Rulewood evaluates its model."""
    frame = load_table("mixed", ROW_COUNT)
    _compile_kernels(frame, directory)
    sqlite_url = write_sqlite_source(frame, directory / "source.db")
    yield from _benchmark_table("SQLite", sqlite_url, Path(mkdtemp(dir=directory)))
    with create_postgresql_source(frame) as postgresql_url:
        yield from _benchmark_table("PostgreSQL", postgresql_url, Path(mkdtemp(dir=directory)))
