"""Measure the time and peak memory of calls and processes, and format the measurements as result rows."""

import subprocess
import sys
from statistics import median
from time import perf_counter
from typing import NamedTuple

from tests.benchmarks.tables import build_environment
from tests.support import RULEWOOD_EXECUTABLE

# A child's peak RSS includes that of the process it was forked from, so a small launcher starts the command.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_BYTES_PER_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class BenchmarkResult(NamedTuple):
    """One row of the results table. `is_met` is None if the measurement has no target."""

    title: str
    rulewood: str
    peer: str = ""
    comparison: str = ""
    target: str = ""
    is_met: bool | None = None


class ProcessMeasurement(NamedTuple):
    """The wall-clock time, peak RSS and standard output of a finished process."""

    seconds: float
    peak_megabytes: float
    stdout: bytes


def time_call(function):
    """Return the seconds that `function()` takes."""
    start_time = perf_counter()
    function()
    return perf_counter() - start_time


def time_command(arguments, directory, **environment_overrides):
    """Return the seconds that a `rulewood` command takes with the store in `directory`."""
    command = [RULEWOOD_EXECUTABLE, *arguments]
    environment = build_environment(directory) | environment_overrides
    return time_call(lambda: subprocess.run(command, env=environment, capture_output=True, check=True))


def measure_process(command, directory):
    """Run any `command` with the store in `directory`, and return its `ProcessMeasurement`."""
    launcher_command = [sys.executable, "-c", _LAUNCHER_SCRIPT, *command]
    start_time = perf_counter()
    output = subprocess.check_output(launcher_command, env=build_environment(directory))
    seconds = perf_counter() - start_time
    stdout, _, max_rss = output.rstrip().rpartition(b"\n")
    return ProcessMeasurement(seconds, int(max_rss) * _BYTES_PER_MAXRSS_UNIT / 1e6, stdout)


def measure_command(arguments, directory):
    """Run a `rulewood` command with the store in `directory`, and return its `ProcessMeasurement`."""
    return measure_process([RULEWOOD_EXECUTABLE, *arguments], directory)


def compute_column_medians(rows):
    """Return the median of each column, where `rows` holds one sequence of measurements per run."""
    return [median(column) for column in zip(*rows, strict=True)]


def build_time_limit_result(title, seconds, max_seconds):
    """Return a result whose target is that `seconds` is below `max_seconds`."""
    return BenchmarkResult(title, f"{seconds:.2f} s", target=f"under {max_seconds} s", is_met=seconds < max_seconds)


def build_speedup_result(title, rulewood_seconds, peer_seconds, min_speedup, seconds_format):
    """Return a result whose target is that Rulewood is at least `min_speedup` times as fast as the peer."""
    speedup = peer_seconds / rulewood_seconds
    return BenchmarkResult(
        title,
        rulewood=f"{rulewood_seconds:{seconds_format}} s",
        peer=f"{peer_seconds:{seconds_format}} s",
        comparison=f"{speedup:.1f}x",
        target=f"{min_speedup}x",
        is_met=speedup >= min_speedup,
    )
