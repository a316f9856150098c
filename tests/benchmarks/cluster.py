"""Compare commands with and without `--cluster`, on local Dask workers that have memory limits."""

import json
import logging
import os
import signal
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import psutil

from tests.benchmarks.measurement import BenchmarkResult, measure_command
from tests.benchmarks.tables import WARM_UP_ROW_COUNT, build_train_arguments, load_table, write_sqlite_source
from tests.clusters import create_local_cluster

WORKER_COUNT = 3
WORKER_MEMORY_LIMIT_BYTES = 550_000_000
LARGE_ROW_COUNT = 5_000_000
MAX_ACCURACY_DIFFERENCE_POINTS = 0.2
# After this many scheduler tasks, the rows have been read and the tree is being grown.
_TASK_COUNT_BEFORE_KILL = 1500
# Distributed training uses quantile splits for a column with more distinct values than this.
_MAX_EXACT_VALUE_COUNT = 1024
_RULE_TABLES = ("rules", "nodes", "conditions", "class_counts", "statistics")


@dataclass
class TrainingRun:
    """The measurements of one `rulewood train` command, and the directory of the store that it wrote."""

    store_directory: Path
    seconds: float
    peak_megabytes: float
    holdout_accuracy: float

    def read_rule_tables(self):
        """Return the set of rows in each store table that describes the rules, from ids and WHERE clauses to counts."""
        with closing(sqlite3.connect(self.store_directory / "store.db")) as connection:
            return {name: set(connection.execute(f"SELECT * FROM rulewood_{name}")) for name in _RULE_TABLES}


@dataclass
class MonitoredCluster:
    """The arguments that select a cluster, and what has been observed of its workers so far."""

    arguments: list[str]
    peak_worker_megabytes: float = 0
    has_killed_worker: bool = False


def _write_keyed_source(frame, path):
    """Write `frame` to SQLite with its index as the primary key `id`, and return the database URL."""
    url = write_sqlite_source(frame.head(0), path)
    with closing(sqlite3.connect(path)) as connection, connection:
        [[create_statement]] = connection.execute("SELECT sql FROM sqlite_master")
        connection.execute("DROP TABLE rows")
        connection.execute(create_statement.replace("(", "(id INTEGER PRIMARY KEY,", 1))
        insert_statement = f"INSERT INTO rows VALUES (?{', ?' * frame.shape[1]})"
        connection.executemany(insert_statement, frame.itertuples(name=None))
    return url


def _round_high_cardinality_columns(frame):
    """Round to two significant digits, in place, each column that has too many values for exact splits."""
    for column_name in frame.select_dtypes("number"):
        column = frame[column_name]
        if column.nunique() > _MAX_EXACT_VALUE_COUNT:
            rounding_unit = 10 ** (np.floor(np.log10(column)) - 1)
            frame[column_name] = (column / rounding_unit).round() * rounding_unit


def _run_training(directory, source_url, *extra_arguments):
    """Run `rulewood train` with a new store under `directory`."""
    store_directory = Path(mkdtemp(dir=directory))
    measurement = measure_command([*build_train_arguments(source_url), *extra_arguments], store_directory)
    holdout_accuracy = json.loads(measurement.stdout)["report"]["evaluation"]["accuracy"]
    return TrainingRun(store_directory, measurement.seconds, measurement.peak_megabytes, holdout_accuracy)


def _time_scoring(training_run, source_url, output_path, *extra_arguments):
    arguments = ["score", "bench", "--source", source_url, "--table", "rows", "--output", output_path]
    return measure_command([*arguments, *extra_arguments], training_run.store_directory).seconds


@contextmanager
def _run_monitored_cluster(kill_worker=False):
    """Start a cluster and yield its `MonitoredCluster`. With `kill_worker`, one worker is killed during training."""
    stop_event = threading.Event()

    def monitor_workers():
        while not stop_event.wait(0.1):
            worker_pids = [nanny.pid for nanny in cluster.workers.values() if nanny.pid]
            with suppress(psutil.Error):
                worker_megabytes = [psutil.Process(pid).memory_info().rss / 1e6 for pid in worker_pids]
                state.peak_worker_megabytes = max([state.peak_worker_megabytes, *worker_megabytes])
            if kill_worker and not state.has_killed_worker and cluster.scheduler.n_tasks > _TASK_COUNT_BEFORE_KILL:
                os.kill(worker_pids[0], signal.SIGKILL)
                state.has_killed_worker = True

    with create_local_cluster(
        WORKER_COUNT, memory_limit=WORKER_MEMORY_LIMIT_BYTES, silence_logs=logging.CRITICAL
    ) as cluster:
        state = MonitoredCluster(["--cluster", cluster.scheduler_address])
        monitor_thread = threading.Thread(target=monitor_workers)
        monitor_thread.start()
        try:
            yield state
        finally:
            stop_event.set()
            monitor_thread.join()


def _build_overhead_result(title, cluster_seconds, local_seconds):
    ratio = cluster_seconds / local_seconds
    return BenchmarkResult(title, f"{cluster_seconds:.1f} s", f"{local_seconds:.1f} s", f"{ratio:.1f} times")


def _compile_kernels(directory):
    """Fill numba's cache on a cluster without a memory limit, because compiling needs more than the limit allows."""
    source_url = _write_keyed_source(load_table("mixed", WARM_UP_ROW_COUNT), directory / "small.db")
    with create_local_cluster(1) as cluster:
        _run_training(directory, source_url, "--cluster", cluster.scheduler_address)
    _run_training(directory, source_url)


def benchmark_quantile_splits(directory):
    """Compare time, holdout accuracy and scores on tables for which the cluster uses quantile splits."""
    _compile_kernels(directory)
    for table_name in ("mixed", "numeric"):
        source_url = _write_keyed_source(load_table(table_name), directory / f"{table_name}.db")
        local_scores_path = directory / "local.csv"
        cluster_scores_path = directory / "cluster.csv"
        local_run = _run_training(directory, source_url)
        with _run_monitored_cluster() as cluster:
            cluster_run = _run_training(directory, source_url, *cluster.arguments)
            cluster_scoring_seconds = _time_scoring(local_run, source_url, cluster_scores_path, *cluster.arguments)
        title = f"Train `{table_name}`, 1,000,000 rows, with and without a cluster"
        yield _build_overhead_result(title, cluster_run.seconds, local_run.seconds)

        difference_points = 100 * (cluster_run.holdout_accuracy - local_run.holdout_accuracy)
        yield BenchmarkResult(
            "... holdout accuracy with quantile splits",
            rulewood=f"{cluster_run.holdout_accuracy:.2%}",
            peer=f"{local_run.holdout_accuracy:.2%}",
            comparison=f"{difference_points:+.2f} points",
            target=f"within {MAX_ACCURACY_DIFFERENCE_POINTS}",
            is_met=abs(difference_points) <= MAX_ACCURACY_DIFFERENCE_POINTS,
        )

        local_scoring_seconds = _time_scoring(local_run, source_url, local_scores_path)
        scoring_result = _build_overhead_result("... scoring", cluster_scoring_seconds, local_scoring_seconds)
        has_same_scores = local_scores_path.read_bytes() == cluster_scores_path.read_bytes()
        yield scoring_result._replace(target="the same file", is_met=has_same_scores)


def benchmark_table_above_memory_limit(directory):
    """Train on a table that exceeds a worker's memory limit, kill one worker, and expect identical rules."""
    _compile_kernels(directory)
    frame = load_table("mixed", LARGE_ROW_COUNT)
    _round_high_cardinality_columns(frame)
    source_url = _write_keyed_source(frame, directory / "large.db")
    table_megabytes = frame.size * 8 / 1e6  # As float64 values.
    del frame
    local_run = _run_training(directory, source_url)
    with _run_monitored_cluster(kill_worker=True) as cluster:
        cluster_run = _run_training(directory, source_url, *cluster.arguments)
    title = f"Train `mixed`, {LARGE_ROW_COUNT:,} rows, with a worker killed"
    yield _build_overhead_result(title, cluster_run.seconds, local_run.seconds)

    cluster_tables = cluster_run.read_rule_tables()
    local_tables = local_run.read_rule_tables()
    has_same_rules = cluster_tables == local_tables
    yield BenchmarkResult(
        "... rules",
        rulewood=f"{len(cluster_tables['rules']):,}",
        peer=f"{len(local_tables['rules']):,}",
        comparison="equal" if has_same_rules else "different",
        target="equal",
        is_met=has_same_rules and cluster.has_killed_worker,
    )

    limit_megabytes = WORKER_MEMORY_LIMIT_BYTES / 1e6
    yield BenchmarkResult(
        "... peak memory of a worker, and of the command",
        rulewood=f"{cluster.peak_worker_megabytes:.0f} MB, {cluster_run.peak_megabytes:.0f} MB",
        peer=f"{local_run.peak_megabytes:.0f} MB",
        comparison=f"table {table_megabytes:.0f} MB",
        target=f"workers under {limit_megabytes:.0f} MB",
        is_met=cluster.peak_worker_megabytes < limit_megabytes < table_megabytes,
    )
