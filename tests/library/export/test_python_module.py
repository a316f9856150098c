"""The exported Python module: input validation, and compatibility with Python 3.11."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import rulewood
from tests.library.export.engines import assert_results_match, run_python
from tests.library.export.loans import train_loan_model
from tests.library.export.probes import append_probes
from tests.support import WEATHER, skip_unless_ci


@pytest.fixture
def decide():
    namespace = {}
    exec(rulewood.train(WEATHER, target="play").export("python"), namespace)
    return namespace["decide"]


@pytest.fixture(scope="module")
def python311():
    """The first python3.11 on the PATH that runs. A pyenv shim can exist and still fail."""
    for directory in os.get_exec_path():
        interpreter = shutil.which("python3.11", path=directory)
        if interpreter is None:
            continue
        process = subprocess.run([interpreter, "--version"], capture_output=True, text=True)
        if process.stdout.startswith("Python 3.11."):
            return interpreter
    return skip_unless_ci("there is no working python3.11 on the PATH")


def test_numpy_scalars_and_unnormalized_text_are_accepted(decide):
    record = {"Outlook": "ＳＵＮＮＹ", "humidity": np.int64(70), "windy": np.False_}  # noqa: RUF001
    assert decide(record)["decision"] == "yes"


def test_nan_is_a_missing_value(decide):
    assert decide({"outlook": "sunny", "humidity": np.nan}) == decide({"outlook": "sunny"})


@pytest.mark.parametrize(
    ("record", "message"),
    [({"outlok": "sunny"}, "Did you mean"), ({}, "none of"), ({"humidity": np.inf}, "finite")],
)
def test_invalid_record_raises_value_error(decide, record, message):
    with pytest.raises(ValueError, match=message):
        decide(record)


def test_blending_module_runs_on_python_311(python311):
    ruleset = rulewood.train(WEATHER, target="play", missing="blend")
    columns = append_probes(ruleset, WEATHER)
    assert None in columns["outlook"]  # a missing value at the root blends several rules
    assert_results_match(run_python(ruleset, columns, python311), ruleset, columns)


def test_module_with_dates_and_overrides_runs_on_python_311(python311):
    ruleset, training_columns = train_loan_model()
    columns = append_probes(ruleset, training_columns)
    results = run_python(ruleset, columns, python311)
    assert_results_match(results, ruleset, columns)
    override_ids = {rule.id for rule in ruleset.rules if rule.override}
    assert override_ids & {result["rule_id"] for result in results if result}
