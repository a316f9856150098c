"""Time whole `rulewood export` commands on a very large model."""

from statistics import median

from rulewood.export.formats import DIALECT_TITLES, EXPORT_FORMATS
from tests.benchmarks.measurement import BenchmarkResult, build_time_limit_result, time_command
from tests.benchmarks.tables import (
    build_environment,
    build_train_arguments,
    load_table,
    run_json_command,
    write_sqlite_source,
)

MIN_RULE_COUNT = 20_000
MAX_EXPORT_SECONDS = 5
_RUN_COUNT = 3
# These formats are not executable, and have no time limit.
_DOCUMENT_FORMATS = ("xlsx", "markdown", "dot", "svg")


def benchmark_export_formats(directory):
    """Time the export in every format and SQL dialect."""
    source_url = write_sqlite_source(load_table("numeric", 330_000), directory / "source.db")
    train_arguments = [*build_train_arguments(source_url, algorithm="cart"), "--prune", "none"]
    rule_count = run_json_command(train_arguments, build_environment(directory))["rules"]
    assert rule_count >= MIN_RULE_COUNT, f"Expected at least {MIN_RULE_COUNT:,} rules, got {rule_count:,}."

    format_variants = [["sql", "--dialect", dialect] for dialect in DIALECT_TITLES]
    format_variants += [[format_name] for format_name in EXPORT_FORMATS if format_name != "sql"]
    output_path = directory / "export"
    for format_arguments in format_variants:
        arguments = ["export", "bench", "--format", *format_arguments, "--output", str(output_path)]
        seconds = median(time_command(arguments, directory) for _ in range(_RUN_COUNT))
        megabytes = output_path.stat().st_size / 1e6
        title = f"`export --format {' '.join(format_arguments)}`, {rule_count:,} rules, {megabytes:.0f} MB"
        if format_arguments[0] in _DOCUMENT_FORMATS:
            yield BenchmarkResult(title, f"{seconds:.2f} s")
        else:
            yield build_time_limit_result(title, seconds, MAX_EXPORT_SECONDS)
