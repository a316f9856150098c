"""The subprocess in which a worker runs one job: `python -m rulewood_service.worker.job JOB_ID`."""

import os
import sys

# Lazy, so that these load only after the priority is lowered. On Linux the priority belongs to a thread, so the BLAS
# threads that NumPy starts when it is imported would otherwise keep the normal one.
lazy from rulewood_service.errors import StoreError
lazy from rulewood_service.store.database import Store
lazy from rulewood_service.workflows.retraining.job_runner import run_job

# This exit status makes the worker retry the job without counting the attempt.
EXIT_STORE_UNAVAILABLE = 75
_NICENESS = 19


def main() -> None:
    """Run the job whose id is the first command-line argument, at the lowest CPU priority."""
    job_id = int(sys.argv[1])
    if hasattr(os, "nice"):
        os.nice(_NICENESS)  # Serving decisions takes priority on a shared machine.
    try:
        with Store() as store:
            run_job(store, job_id)
    except StoreError, KeyboardInterrupt:  # Ctrl+C also reaches the worker, which stops instead of retrying.
        sys.exit(EXIT_STORE_UNAVAILABLE)


if __name__ == "__main__":
    main()
