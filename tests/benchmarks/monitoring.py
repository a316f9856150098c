"""Page latency with a large decision log, decision latency during background jobs, and drift detection rates."""

import gc
import json
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

import httpx2
import numpy as np
import pandas as pd

from rulewood_service.app import create_app
from tests.benchmarks.load_generator import generate_load
from tests.benchmarks.measurement import BenchmarkResult
from tests.benchmarks.tables import (
    build_environment,
    build_train_arguments,
    load_table,
    run_json_command,
    run_rulewood_server,
    write_sqlite_source,
)
from tests.support import create_test_client, run_sql, train_from_source, wait_until

REQUESTS_PER_SECOND = 1000
MAX_P99_MILLISECONDS = 50
_LOAD_RECORD_COUNT = 2000

LOG_DECISION_COUNT = 10_000_000
_POSTED_DECISION_COUNT = 50_000
_LOG_DAYS = 30
_BATCH_SIZE = 10_000
_ACTUALS_BATCH_COUNT = 20

# The number of rows that the first version is trained on, before the table grows to 1,000,000.
_INITIAL_ROW_COUNT = 900_000

_UNSHIFTED_CHECK_COUNT = 100
_SHIFTED_CHECK_COUNT = 20
_UNSHIFTED_SAMPLE_SIZES = (100, 300, 1000, 3000)

# Replaces the posted decisions with copies of them, whose timestamps are evenly spaced over the preceding days.
_REPLICATE_DECISIONS_SQL = """
    CREATE TEMP TABLE posted AS SELECT * FROM rulewood_decisions;
    DELETE FROM rulewood_decisions;
    WITH RECURSIVE copies(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {total} / {posted})
    INSERT INTO rulewood_decisions (decided_at, model, version, record_key, record, rule_id, decision, confidence)
    SELECT strftime('%Y-%m-%d %H:%M:%f000', julianday('now') - {days}.0 * ({total} - n * {posted} - id) / {total}),
        model, version, n * {posted} + id, record, rule_id, decision, confidence
    FROM copies CROSS JOIN posted;
    PRAGMA wal_checkpoint(TRUNCATE);
"""


def _convert_to_json_records(frame):
    return json.loads(frame.drop(columns="class").to_json(orient="records"))


def _measure_latency_during(run_job, job_title, url, records):
    """Return the decision latency under constant load while `run_job()` runs. It returns a summary for the title."""
    gc.disable()  # A garbage collection in this process would be measured as server latency.
    with ThreadPoolExecutor() as executor:
        job_future = executor.submit(run_job)
        responses = generate_load(f"{url}/v1/models/bench/decide", records, REQUESTS_PER_SECOND, job_future.done)
    gc.enable()
    failure_count = sum(response.status != 200 for response in responses)
    latencies = [response.latency_seconds for response in responses]
    p99_milliseconds, max_milliseconds = 1000 * np.quantile(latencies, [0.99, 1])
    return BenchmarkResult(
        f"{REQUESTS_PER_SECOND:,} decisions a second while {job_title} ({job_future.result()})",
        rulewood=f"p99 {p99_milliseconds:.0f} ms, worst {max_milliseconds:.0f} ms",
        comparison=f"{failure_count} of {len(responses):,} failed",
        target=f"p99 {MAX_P99_MILLISECONDS} ms",
        is_met=p99_milliseconds < MAX_P99_MILLISECONDS and failure_count == 0,
    )


def _populate_decision_log(directory, records):
    """Decide `records` over HTTP, then replicate their log entries up to `LOG_DECISION_COUNT`."""
    with run_rulewood_server(build_environment(directory), "--no-worker") as url:
        for offset in range(0, len(records), _BATCH_SIZE):
            batch = records[offset : offset + _BATCH_SIZE]
            httpx2.post(f"{url}/v1/models/bench/decide/batch", json=batch, timeout=60).raise_for_status()
    script = _REPLICATE_DECISIONS_SQL.format(total=LOG_DECISION_COUNT, posted=len(records), days=_LOG_DAYS)
    with closing(sqlite3.connect(directory / "store.db")) as connection:
        connection.executescript(script)


def _measure_log_aggregation(client):
    """Time the background worker until it has aggregated every logged decision."""

    def is_aggregated():
        time.sleep(1)  # Poll slowly, to leave the CPU to the worker.
        return "rulewood_uncounted_decisions 0.0" in client.get("/metrics").text

    start_time = time.perf_counter()
    wait_until(is_aggregated, timeout_seconds=3600)
    seconds = time.perf_counter() - start_time
    return BenchmarkResult(f"A worker aggregates {LOG_DECISION_COUNT:,} decisions from scratch", f"{seconds:.0f} s")


def _record_actuals(client, labels):
    """Record `labels` as the actuals of consecutive decisions, at evenly spaced offsets in the log."""
    for offset in range(0, LOG_DECISION_COUNT, LOG_DECISION_COUNT // _ACTUALS_BATCH_COUNT):
        actuals = [{"key": key, "actual": label} for key, label in enumerate(labels, start=offset + 1)]
        response = client.post("/v1/models/bench/actuals/batch", json=actuals)
        assert response.json()["recorded"] == len(actuals), response.text


def _measure_page_latencies(client):
    rule_id = client.get("/v1/decisions?limit=1").json()[0]["rule_id"]
    paths = [
        "/",
        "/models/bench/monitor",
        "/models/bench/rules",
        f"/models/bench/rules/{rule_id}",
        "/decisions",
        "/metrics",
        "/decisions?key=77",
        f"/decisions?rule={rule_id}",
        "/decisions?decision=never",
    ]
    for path in paths:
        responses = [client.get(path).raise_for_status() for _ in range(6)]
        milliseconds = [1000 * response.elapsed.total_seconds() for response in responses]
        yield BenchmarkResult(
            f"`{path.replace(rule_id, 'ID')}`",
            rulewood=f"{median(milliseconds):.0f} ms, first {milliseconds[0]:.0f} ms",
            target="1 s",
            is_met=max(milliseconds) < 1000,
        )


def benchmark_large_log(directory):
    """Measure aggregation time, page latency, and decision latency during trimming, with a large decision log."""
    environment = build_environment(directory)
    frame = load_table("mixed", 250_000)
    source_url = write_sqlite_source(frame[_POSTED_DECISION_COUNT:], directory / "source.db")
    run_json_command(build_train_arguments(source_url), environment)
    records = _convert_to_json_records(frame[:_POSTED_DECISION_COUNT])
    _populate_decision_log(directory, records)

    with run_rulewood_server(environment) as url, httpx2.Client(base_url=url, timeout=60) as client:
        yield _measure_log_aggregation(client)
        _record_actuals(client, frame["class"][:_BATCH_SIZE])
        yield from _measure_page_latencies(client)

        def trim_log():
            client.patch("/v1/models/bench/settings", json={"retention_days": _LOG_DAYS - 2}).raise_for_status()
            report = run_json_command(["storage", "--trim", "--json"], environment)
            return f"{report['trimmed']['bench']:,} deleted"

        yield _measure_latency_during(trim_log, "the log is trimmed", url, records[:_LOAD_RECORD_COUNT])


def benchmark_latency_during_retraining(directory):
    """Measure decision latency while a large model is retrained and promoted."""
    environment = build_environment(directory)
    frame = load_table("mixed")
    source_path = directory / "source.db"
    source_url = write_sqlite_source(frame[:_INITIAL_ROW_COUNT], source_path)
    run_json_command(build_train_arguments(source_url), environment)
    source_path.unlink()
    write_sqlite_source(frame, source_path)

    with run_rulewood_server(environment) as url, httpx2.Client(base_url=url, timeout=60) as client:
        client.patch("/v1/models/bench/settings", json={"promotion": "automatic"}).raise_for_status()
        records = _convert_to_json_records(frame[:_LOAD_RECORD_COUNT])
        client.post("/v1/models/bench/decide", json=records[0]).raise_for_status()

        def retrain_model():
            start_time = time.perf_counter()
            job_path = client.post("/v1/models/bench/retrain").headers["location"]
            while True:
                job = client.get(job_path).json()
                if job["finished_at"]:
                    break
                time.sleep(1)
            seconds = time.perf_counter() - start_time
            time.sleep(3)  # Keep measuring while the server loads the promoted version.
            return f"{job['findings']['rules']:,} rules, {job['status']} in {seconds:.0f} s"

        yield _measure_latency_during(retrain_model, "1,000,000 rows are retrained", url, records)


def _check_drift(client, store_url, model_name, traffic):
    """Clear the log's aggregates, post `traffic` with its actuals, and return whether drift is reported."""
    run_sql(store_url, *(f"DELETE FROM rulewood_{name}" for name in ("hours", "firings", "daily_actuals")))
    model_path = f"/v1/models/{model_name}"
    decisions = client.post(f"{model_path}/decide/batch", json=_convert_to_json_records(traffic)).json()
    actuals = [
        {"decision_id": decision["decision_id"], "actual": label}
        for decision, label in zip(decisions, traffic["class"], strict=True)
    ]
    client.post(f"{model_path}/actuals/batch", json=actuals).raise_for_status()
    return client.get(f"{model_path}/drift").json()["drifting"]


def _sample_unshifted_traffic(frame):
    for seed in range(_UNSHIFTED_CHECK_COUNT):
        sample_size = _UNSHIFTED_SAMPLE_SIZES[seed % len(_UNSHIFTED_SAMPLE_SIZES)]
        yield frame.sample(sample_size, random_state=seed)


def _sample_shifted_traffic(frame, field_name):
    """Yield samples in which a quarter of the rows are drawn from above the median of `field_name`."""
    upper_half = frame[frame[field_name] > frame[field_name].median()]
    for seed in range(_SHIFTED_CHECK_COUNT):
        yield pd.concat([frame.sample(750, random_state=seed), upper_half.sample(250, random_state=seed)])


def benchmark_drift_detection(directory):
    """Count false alarms and detected shifts, on traffic sampled from rows that were not used for training."""
    os.environ.update(build_environment(directory))
    store_url = os.environ["RULEWOOD_DATABASE_URL"]
    for table_name in ("adult", "letter", "flights", "mixed"):
        frame = load_table(table_name, 100_000).sample(frac=1, random_state=0)
        training_row_count = len(frame) // 2
        source_url = write_sqlite_source(frame[:training_row_count], directory / f"{table_name}.db")
        version = train_from_source(source_url, "rows", "class", model=table_name, algorithm="c45")
        # The shift is applied to the most important numeric field.
        field_name = next(name for name in version.report.importance if frame[name].dtype != "category")
        unseen_frame = frame[training_row_count:]
        unshifted_samples = _sample_unshifted_traffic(unseen_frame)
        shifted_samples = _sample_shifted_traffic(unseen_frame, field_name)
        with create_test_client(create_app()) as client:
            false_alarm_count = sum(_check_drift(client, store_url, table_name, sample) for sample in unshifted_samples)
            detection_count = sum(_check_drift(client, store_url, table_name, sample) for sample in shifted_samples)
        yield BenchmarkResult(
            f"`{table_name}`, shifted in `{field_name}`",
            rulewood=f"{false_alarm_count} of {_UNSHIFTED_CHECK_COUNT} false alarms",
            comparison=f"{detection_count} of {_SHIFTED_CHECK_COUNT} shifts detected",
            target="under 5%",
            is_met=false_alarm_count < 5 and detection_count >= 18,
        )
