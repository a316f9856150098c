"""Fuzz the API with Schemathesis, and the rule and file parsers with seeded mutations."""

import re
import signal
import subprocess
import sys
import traceback
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import httpx2
import pandas as pd

import rulewood
from rulewood.core.errors import RulewoodError
from rulewood.model.overrides import add_override_categories, parse_overrides
from rulewood_service.spec import Spec
from rulewood_service.store.database import LazyStore
from rulewood_service.workflows.datasets.profile import profile_source
from tests.faults.harness import DECIDE_PATH, RECORDS, FaultResult, run_quiet_server, set_up_model
from tests.support import load_stored_rules

EXAMPLES_PER_OPERATION = 40
RULE_MUTATION_COUNT = 100_000
FILE_MUTATION_COUNT = 6_000
_CASE_TIMEOUT_SECONDS = 10

# These parameters name existing resources, so that requests do not stop at HTTP 404.
_SCHEMATHESIS_CONFIGURATION = """
[parameters]
"path.model" = "m"
"path.rule_id" = "{rule_id}"
"path.decision_id" = "1"
"path.version" = 1
"query.a" = 1
"query.b" = 1
"""
# A new API key would lock the fuzzer out, and a new webhook would make a worker call a generated URL.
_EXCLUDED_PATH_PATTERN = "^/v1/(keys|webhook)$"

_SEED_RULES = [
    "IF amount < 18 THEN bad",
    'IF 600 <= amount < 650.5 AND channel IN (web, "a \\"b\\u00e9") THEN y = good',
    'IF "channel" != shop AND hour IS MISSING AND (day > 2024-03-01 OR MISSING) AND open = true THEN action = high',
]
_SPECIAL_BYTES = b"\"'\\,;\t\r\n\0 ()[]{}<>=-+.:%\xff"
_SPECIAL_STRINGS = ("1e999", "nan", "0000-00-00", "9999-12-31", "9" * 400, "\ufeff", "\\ud800", " AND ", "null", "é")
_MUTATION_TOKENS = [bytes([byte]) for byte in _SPECIAL_BYTES] + [text.encode() for text in _SPECIAL_STRINGS]


def _run_schemathesis(url):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{url}/openapi.json",
        "--seed=0",
        f"--max-examples={EXAMPLES_PER_OPERATION}",
        "--checks=not_a_server_error,response_schema_conformance",
        f"--request-timeout={_CASE_TIMEOUT_SECONDS}",
        f"--exclude-path-regex={_EXCLUDED_PATH_PATTERN}",
        "--no-color",
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=1800)


def fuzz_api(directory):
    """Check that no generated request causes a server error or a response that violates the OpenAPI document."""
    set_up_model(directory)
    rule_id = load_stored_rules()[0].id
    Path("schemathesis.toml").write_text(_SCHEMATHESIS_CONFIGURATION.format(rule_id=rule_id))
    with run_quiet_server("--no-worker") as (server_process, url):
        httpx2.post(url + DECIDE_PATH, json=RECORDS[0]).raise_for_status()
        fuzzer_process = _run_schemathesis(url)
        is_server_alive = server_process.poll() is None
    has_passed = fuzzer_process.returncode == 0
    if not has_passed:
        print(fuzzer_process.stdout, file=sys.stderr)
    case_count = int(re.search(r"(\d+) generated", fuzzer_process.stdout)[1])
    operation_count = int(re.search(r"Tested: (\d+)", fuzzer_process.stdout)[1])
    observation = f"{case_count:,} cases on {operation_count} operations"
    yield FaultResult("Schemathesis", observation, is_server_alive and has_passed)


def _mutate_bytes(rng, original):
    """Return `original` with a few random spans deleted, replaced or repeated."""
    content = bytearray(original)
    for _ in range(rng.choice([1, 1, 2, 5])):
        offset = rng.randrange(len(content) + 1)
        length = rng.choice([0, 1, 1, 4, 30])
        span = slice(offset, offset + length)
        replacements = [b"", rng.choice(_MUTATION_TOKENS), rng.randbytes(length), content[span] * 3]
        content[span] = rng.choice(replacements)
    return bytes(content)


def _raise_timeout(signal_number, stack_frame):
    raise TimeoutError(f"Parsing took more than {_CASE_TIMEOUT_SECONDS} s.")


def _fuzz_parser(input_kind, corpus, parse_input, mutation_count):
    """Check that `parse_input(name, content)` returns or raises `RulewoodError` within the timeout.

    Each input is a mutation of one of the (name, content) pairs in `corpus`.
    """
    rng = Random(0)
    outcome_counts = Counter(read=0, refused=0, crashed=0)
    signal.signal(signal.SIGALRM, _raise_timeout)
    for _ in range(mutation_count):
        name, original = rng.choice(corpus)
        content = _mutate_bytes(rng, original)
        signal.alarm(_CASE_TIMEOUT_SECONDS)
        try:
            parse_input(name, content)
            outcome_counts["read"] += 1
        except RulewoodError:
            outcome_counts["refused"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in a Rust extension does not derive from Exception.
            outcome_counts["crashed"] += 1
            print(name, content[:300], *traceback.format_exception(error, limit=-2), file=sys.stderr)
        signal.alarm(0)
    observation = ", ".join(f"{count:,} {outcome}" for outcome, count in outcome_counts.items())
    return FaultResult(f"{mutation_count:,} mutated {input_kind}", observation, outcome_counts["crashed"] == 0)


def _parse_rule(schema, name, content):
    """Parse an override, and check that its formatted text parses to the same conditions."""
    rule_texts = [content.decode(errors="replace")]
    extended_schema = add_override_categories(rule_texts, schema)
    [override] = parse_overrides(rule_texts, extended_schema, ["high"])
    [reparsed_override] = parse_overrides([override.text], extended_schema, ["high"])
    assert reparsed_override.encoded_conditions == override.encoded_conditions


def _parse_file(name, content):
    path = Path(f"mutated-{name}")
    path.write_bytes(content)
    profile_source(LazyStore(), Spec(source=str(path), target="y"))


def _build_file_corpus(frame):
    """Write `frame` in each supported file format, and return (name, content) pairs."""
    frame.to_csv("a.csv", index=False)
    frame.to_csv("b.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y", encoding="utf-16")
    frame.to_csv("a.csv.gz", index=False)
    frame.to_json("a.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_excel("a.xlsx", index=False, engine="xlsxwriter")
    frame.to_parquet("a.parquet")
    return [(path.name, path.read_bytes()) for path in sorted(Path().glob("[ab].*"))]


def fuzz_parsers(directory):
    """Check that no mutated rule or data file makes a parser crash or hang."""
    set_up_model(directory)
    frame = pd.DataFrame(RECORDS[:12]).assign(
        day=pd.date_range("2024-02-25", periods=12), open=[True, False] * 6, y=["bad", "good"] * 6
    )
    schema = rulewood.train(frame, "y").schema
    rule_corpus = [("rule", text.encode()) for text in _SEED_RULES]
    yield _fuzz_parser("rules", rule_corpus, partial(_parse_rule, schema), RULE_MUTATION_COUNT)
    yield _fuzz_parser("files", _build_file_corpus(frame), _parse_file, FILE_MUTATION_COUNT)
