"""Inject faults into servers that are started on loopback: python -m tests.faults [SUITE]..."""

from tests.faults import fuzzing, kills, limits, outages, pressure, replicas
from tests.suites import run_suites

SUITES = {
    "kills": kills.check_random_kills,
    "postgresql": outages.check_postgresql_restart,
    "locked": outages.check_locked_sqlite_file,
    "full": outages.check_full_disk,
    "promotions": replicas.check_promotions_under_load,
    "replicas": replicas.check_replicated_deployment,
    "overload": pressure.check_overload,
    "drain": pressure.check_graceful_shutdown,
    "limits": limits.check_input_limits,
    "openapi": fuzzing.fuzz_api,
    "parsers": fuzzing.fuzz_parsers,
    "soak": pressure.run_soak_test,
}

if __name__ == "__main__":
    run_suites(SUITES, ["Fault", "What happened"])
