"""Benchmark Rulewood side by side with its peers: python -m tests.benchmarks [SUITE]..."""

from tests.benchmarks import (
    accuracy,
    business,
    cluster,
    commands,
    exports,
    jobs,
    monitoring,
    retraining,
    scoring,
    serving,
    training,
    workbench,
)
from tests.simulation.results import benchmark_simulated_years
from tests.suites import run_suites

SUITES = {
    "training": training.benchmark_training_speed,
    "shapes": training.benchmark_table_shapes,
    "first-run": training.benchmark_first_run,
    "from-table": jobs.benchmark_table_jobs,
    "from-file": jobs.benchmark_file_jobs,
    "file-shapes": jobs.benchmark_file_shapes,
    "scale": commands.benchmark_training_scalability,
    "predict": scoring.benchmark_prediction_speed,
    "growth": scoring.benchmark_import_and_score_scalability,
    "memory": commands.benchmark_training_memory,
    "serving": serving.benchmark_throughput,
    "commands": commands.benchmark_startup_time,
    "workbench": workbench.benchmark_page_latency,
    "retraining": retraining.benchmark_rule_stability,
    "year": benchmark_simulated_years,
    "during-retraining": monitoring.benchmark_latency_during_retraining,
    "drift": monitoring.benchmark_drift_detection,
    "long-log": monitoring.benchmark_large_log,
    "exports": exports.benchmark_export_formats,
    "cluster": cluster.benchmark_quantile_splits,
    "cluster-large": cluster.benchmark_table_above_memory_limit,
    "auto-time": accuracy.benchmark_auto_time,
    "accuracy": accuracy.benchmark_accuracy,
    "business": business.benchmark_business_tables,
    "default-training": business.benchmark_default_training,
}

if __name__ == "__main__":
    run_suites(SUITES, ["Measure", "Rulewood", "Peer", "Result", "Target"])
