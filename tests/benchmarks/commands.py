"""Time and peak memory of whole `rulewood` processes."""

import json
import sys
from statistics import median

from tests.benchmarks.measurement import (
    BenchmarkResult,
    build_time_limit_result,
    measure_command,
    measure_process,
    time_command,
)
from tests.benchmarks.tables import (
    build_train_arguments,
    load_table,
    write_sqlite_source,
)

BASELINE_ROW_COUNT = 1_000_000
LARGE_ROW_COUNT = 10_000_000
_SHORT_COMMAND_RUN_COUNT = 9


def _measure_frame_training(row_count, directory):
    """Return the seconds that `rulewood.train` takes in a new process, and the peak megabytes of that process."""
    measurement = measure_process([sys.executable, "-m", "tests.benchmarks.scale", str(row_count)], directory)
    return float(measurement.stdout), measurement.peak_megabytes


def benchmark_training_scalability(directory):
    """Train on ten times the baseline's rows. The peak memory includes the 1.6 GB data frame."""
    first_baseline_seconds, _ = _measure_frame_training(BASELINE_ROW_COUNT, directory)
    large_seconds, peak_megabytes = _measure_frame_training(LARGE_ROW_COUNT, directory)
    second_baseline_seconds, _ = _measure_frame_training(BASELINE_ROW_COUNT, directory)
    baseline_seconds = (first_baseline_seconds + second_baseline_seconds) / 2
    yield BenchmarkResult(
        f"Train {LARGE_ROW_COUNT:,} x 20, against {BASELINE_ROW_COUNT:,}",
        rulewood=f"{large_seconds:.1f} s",
        peer=f"{baseline_seconds:.1f} s",
        comparison=f"{large_seconds / baseline_seconds:.1f} times",
        target="15 times",
        is_met=large_seconds <= 15 * baseline_seconds,
    )
    yield BenchmarkResult(
        "... peak memory", f"{peak_megabytes:.0f} MB", target="under 6 GB", is_met=peak_megabytes < 6000
    )


def _time_short_command(arguments, directory):
    return median(time_command(arguments, directory) for _ in range(_SHORT_COMMAND_RUN_COUNT))


def _benchmark_decide_command(frame, directory, model_description):
    record = json.loads(frame.iloc[0].to_json())
    seconds = _time_short_command(["decide", "bench", json.dumps(record)], directory)
    return build_time_limit_result(f"`rulewood decide`, {model_description}", seconds, max_seconds=1)


def benchmark_training_memory(directory):
    """Measure the peak memory of training from SQLite, and time `rulewood decide` on the resulting model."""
    frame = load_table("numeric")
    source_url = write_sqlite_source(frame, directory / "source.db")
    measurement = measure_command(build_train_arguments(source_url), directory)
    yield BenchmarkResult(
        "SQLite table of 1,000,000 x 20 to stored rules",
        rulewood=f"{measurement.seconds:.1f} s, {measurement.peak_megabytes:.0f} MB",
        target="under 1 GB",
        is_met=measurement.peak_megabytes < 1000,
    )
    yield _benchmark_decide_command(frame, directory, "about 17,000 rules")


def benchmark_startup_time(directory):
    """Time `train` with an empty and a warm numba cache, then `--help` and `decide`."""
    frame = load_table("adult")
    train_arguments = build_train_arguments(write_sqlite_source(frame, directory / "source.db"))
    cold_seconds = time_command(train_arguments, directory, NUMBA_CACHE_DIR=str(directory))
    yield build_time_limit_result("First `rulewood train`, compiling", cold_seconds, max_seconds=40)
    warm_seconds = time_command(train_arguments, directory, NUMBA_CACHE_DIR=str(directory))
    yield BenchmarkResult("Later `rulewood train`, `adult`", f"{warm_seconds:.2f} s")
    help_seconds = _time_short_command(["--help"], directory)
    yield build_time_limit_result("`rulewood --help`", help_seconds, max_seconds=0.3)
    yield _benchmark_decide_command(frame, directory, "`adult`")
