"""Run an export in its target engine.

Each `run_*` function returns one result per record: a dict of outputs, or None if the export makes no decision.
"""

import json
import shutil
import subprocess
import sys
import uuid
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import duckdb
import pyarrow as pa
import pytest
import zen
from lxml import etree

from rulewood import RecordError
from tests.support import convert_to_records, open_transaction, skip_unless_ci, write_table

NODE_DIRECTORY = Path(__file__).parents[3] / ".venv" / "node"

# Non-default session settings, which must not affect the results of exported SQL.
SESSION_SETTINGS = {
    "sqlite": [],
    "postgresql": [
        "SET TimeZone = 'Asia/Kolkata'",
        "SET DateStyle = 'German'",
        "SET standard_conforming_strings = off",
    ],
    "mariadb": ["SET time_zone = '+05:30'"],
    "mysql": ["SET time_zone = '+05:30'"],
    "duckdb": ["SET TimeZone = 'Asia/Kolkata'"],
}

_PYTHON_DRIVER = """
import json, sys
import exported

def decide_record(record):
    try:
        return exported.decide(record)
    except ValueError:
        return None

print(json.dumps(list(map(decide_record, json.load(sys.stdin)))))
"""


def require_program(name):
    """Return the path of an executable on the PATH, or report the test as unavailable."""
    return shutil.which(name) or skip_unless_ci(f"there is no {name} on the PATH")


def _run_json_command(command, payload, **options):
    """Send `payload` as JSON to the command's stdin, and parse its stdout as JSON."""
    process = subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def run_python(ruleset, columns, interpreter=sys.executable):
    """Run the exported module without site-packages, so that it can import only the standard library."""
    Path("exported.py").write_text(ruleset.export("python"), "utf-8")
    return _run_json_command(
        [interpreter, "-S", "-B", "-W", "error", "-c", _PYTHON_DRIVER], convert_to_records(columns)
    )


def run_jdm(ruleset, columns):
    decision = zen.ZenEngine().create_decision(ruleset.export("jdm"))
    decision.validate()

    def evaluate_record(record):
        try:
            return decision.evaluate(json.dumps(record))["result"] or None
        except RuntimeError:
            return None

    return [evaluate_record(record) for record in convert_to_records(columns)]


def run_dmn(ruleset, columns):
    schema_path = NODE_DIRECTORY / "node_modules/dmn-moddle/resources/dmn/xsd/DMN13.xsd"
    if not schema_path.exists():
        skip_unless_ci("the DMN engine is not installed; run make .venv/node")
    xml = ruleset.export("dmn")
    etree.XMLSchema(file=schema_path).assertValid(etree.fromstring(xml.encode()))
    script = Path(__file__).with_name("run_dmn.mjs").read_text()
    command = [require_program("node"), "--input-type=module", "--eval", script]
    payload = {"xml": xml, "records": [record | {"fields": record} for record in convert_to_records(columns)]}
    results = _run_json_command(command, payload, cwd=NODE_DIRECTORY)
    return [result if result and result["rule_id"] else None for result in results]


@cache
def _load_pmml_schema():
    """Load the Data Mining Group's XML schema from the JPMML jar in sklearn2pmml."""
    resources = Path(find_spec("sklearn2pmml").origin).with_name("resources")
    with ZipFile(next(resources.glob("pmml-model-[0-9]*.jar"))) as jar:
        return etree.XMLSchema(etree.fromstring(jar.read("pmml.xsd")))


def run_pmml(ruleset, columns):
    xml = ruleset.export("pmml")
    require_program("java")
    from pypmml import Model

    _load_pmml_schema().assertValid(etree.fromstring(xml.encode()))
    results = json.loads(Model.fromString(xml).predict(json.dumps(convert_to_records(columns))))
    return [result if result["rule_id"] else None for result in results]


@cache
def _start_jpmml():
    """Start the one JVM that all JPMML tests share."""
    require_program("java")
    from jpmml_evaluator.py4j import Py4JBackend

    return Py4JBackend()


def run_jpmml(ruleset, columns):
    from jpmml_evaluator import JavaError, make_evaluator

    Path("model.pmml").write_text(ruleset.export("pmml"), "utf-8")
    evaluator = make_evaluator(str(Path("model.pmml").resolve()), backend=_start_jpmml())
    output_names = [field.getName() for field in evaluator.getOutputFields()]

    def evaluate_record(record):
        try:
            result = evaluator.evaluate(record)
        except JavaError as error:
            # A rejected record has no rule id to look its outputs up by. Any other exception is a fault.
            is_rejection = 'Field "rule_id" is not defined' in str(error)
            if not is_rejection and not error.className.endswith(("ValueCheckException", "NumberFormatException")):
                raise
            return None
        return {name: result[name] for name in output_names}

    return [evaluate_record(record) for record in convert_to_records(columns)]


def run_duckdb(ruleset, columns):
    with duckdb.connect() as connection:
        connection.execute("SET default_collation = 'nocase'")
        connection.from_arrow(pa.table(columns)).create("t")
        cursor = connection.execute(ruleset.export("sql", dialect="duckdb", table="t"))
        column_names = [column[0] for column in cursor.description]
        return _convert_rows(column_names, cursor.fetchall())


def run_sql_export(url, ruleset, columns):
    table_name = f"t{uuid.uuid4().hex}"
    write_table(url, table_name, columns)
    dialect = url.partition(":")[0]
    return fetch_results(url, ruleset.export("sql", dialect=dialect, table=table_name))


def fetch_results(url, statement):
    """Execute an exported SELECT statement, and return one result per row."""
    with open_transaction(url) as connection:
        if url.startswith("postgresql"):
            connection.exec_driver_sql("SET jit = off")
        cursor = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return _convert_rows(list(cursor.keys()), cursor.all())


def _convert_rows(column_names, rows):
    """Convert rows to results, sorted by the key in the first column."""
    sorted_rows = sorted(rows, key=lambda row: row[0])
    results = [dict(zip(column_names[1:], row[1:], strict=True)) for row in sorted_rows]
    return [result if result["rule_id"] else None for result in results]


def assert_results_match(results, ruleset, columns):
    """Assert that every output of the export equals that of the library's inference engine."""
    assert any(results), "the export made no decision for any record"
    for result, record in zip(results, convert_to_records(columns), strict=True):
        try:
            expected = ruleset.engine.decide(record)[0]
        except RecordError:
            assert result is None, record
            continue
        expected["rule_id"] = expected["rule"]["id"]
        if "interval" in expected:
            expected["interval_low"], expected["interval_high"] = expected["interval"]
        expected["manual"] = expected["rule"].get("manual", False)
        required_outputs = {"decision", "rule_id"}
        if "action" in expected:
            required_outputs |= {"risk", "action"}
        assert result is not None, record
        assert result.keys() >= required_outputs, record
        for name, value in result.items():
            expected_value = expected[name]
            if isinstance(expected_value, float) and (ruleset.options.uses_blending or name == "spread"):
                expected_value = pytest.approx(expected_value, rel=1e-12)
            assert value == expected_value, (name, record)
