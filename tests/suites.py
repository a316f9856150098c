"""The command-line runner that the benchmarks and the fault-injection suites share."""

import os
import platform
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

_STATUS_LABELS = {True: "yes", False: "NO", None: ""}


def _print_table_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def run_suites(suites, headings):
    """Run the suites named on the command line, or all of them, and exit with status 1 if a target is missed.

    Args:
        suites: Generator functions by name. Each takes a temporary directory and yields rows of a Markdown table. A
            row has one string per heading, and then whether its target is met, or None if it has no target.
        headings: The titles of the table's text columns.
    """
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    _print_table_row([*headings, "Met"])
    _print_table_row(["---"] * (len(headings) + 1))
    has_missed_target = False
    for suite_name in sys.argv[1:] or suites:
        # A suite may change to its temporary directory, so the working directory is restored before that is deleted.
        with tempfile.TemporaryDirectory() as directory, chdir(Path.cwd()):
            for *cells, is_met in suites[suite_name](Path(directory)):
                _print_table_row([*cells, _STATUS_LABELS[is_met]])
                if is_met is not None and not is_met:
                    has_missed_target = True
    sys.exit(1 if has_missed_target else 0)
