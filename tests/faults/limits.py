"""Check that input above each documented limit is rejected quickly, by a process that has a memory limit."""

import resource
import subprocess
import time
import zipfile
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import httpx2
import xlsxwriter

from tests.faults.harness import DECIDE_PATH, RECORDS, FaultResult, run_quiet_server, set_up_model
from tests.support import RULEWOOD_EXECUTABLE

MEBIBYTE = 1 << 20
MEMORY_LIMIT_MEBIBYTES = 1_500
MAX_REJECTION_SECONDS = 10
_LONG_LINE_LENGTH = 300_000_000
_ZIP_PADDING_CHUNK_BYTES = 100_000_000
_ZIP_PADDING_CHUNK_COUNT = 30


class RequestCase(NamedTuple):
    """A POST request that must be rejected. `body` is either JSON data, or bytes or an iterator of bytes."""

    title: str
    expected_message: str
    path: str
    body: object


class FileCase(NamedTuple):
    """A source file that `rulewood train` must reject."""

    title: str
    expected_message: str
    file_name: str
    extra_arguments: tuple[str, ...] = ()


class CaseOutcome(NamedTuple):
    """Whether an input was rejected with the expected message, and how long that took."""

    title: str
    is_rejected: bool
    seconds: float


def _apply_memory_limit():
    limit_bytes = MEMORY_LIMIT_MEBIBYTES * MEBIBYTE
    resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))


def _build_request_cases():
    batch_path = f"{DECIDE_PATH}/batch"
    edits_path = "/v1/models/m/edits"
    actuals_path = "/v1/models/m/actuals/batch"
    remarks_path = "/v1/models/m/rules/0/remarks"
    versions_path = "/v1/models/m/versions"

    empty_objects = b"{}," * 10_000_000
    empty_object_array = b"[" + empty_objects + b"{}]"
    invalid_export = b'{"outcomes": [' + empty_objects + b"0]}"
    deep_json = b"[" * 100_000
    wide_record = {f"n{index}": 1 for index in range(50_000)} | {"amount": 1}
    overrides = [f"IF amount < {threshold} THEN bad" for threshold in range(1, 502)]
    return [
        RequestCase("a record of 2 MB", "limit of 1 MiB", DECIDE_PATH, b" " * (2 * MEBIBYTE)),
        RequestCase("a batch of 2 GB", "limit of 32 MiB", batch_path, repeat(b" " * MEBIBYTE, 2048)),
        RequestCase("10,001 records", "limit is 10,000", batch_path, [RECORDS[0]] * 10_001),
        RequestCase("ten million empty records", "limit is 1,000,000", batch_path, empty_object_array),
        RequestCase("JSON 100,000 deep", "recursion limit", DECIDE_PATH, deep_json),
        RequestCase("settings 100,000 deep", "parsing the body", edits_path, deep_json),
        RequestCase("50,000 names", "limit is 4,000", DECIDE_PATH, wide_record),
        RequestCase("a key of 501 characters", "up to 500 characters", DECIDE_PATH, RECORDS[0] | {"id": "x" * 501}),
        RequestCase("10,001 actuals", "at most 10000", actuals_path, [{"key": 1, "actual": "bad"}] * 10_001),
        RequestCase("ten million empty actuals", "limit of 4 MiB", actuals_path, empty_object_array),
        RequestCase("501 overrides", "at most 500", edits_path, {"version": 1, "edit": {"overrides": overrides}}),
        RequestCase("a comment of 5,000 characters", "at most 4000", remarks_path, {"text": "x" * 5000}),
        RequestCase("an invalid export of 30 MB", "limit is 1,000,000", versions_path, invalid_export),
    ]


def _write_lines(file_name, *lines):
    Path(file_name).write_text("\n".join(lines))


def _write_sparse_workbook(file_name):
    """Write a workbook with a header and one distant cell, so that its used range has billions of cells."""
    with xlsxwriter.Workbook(file_name) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write(1_000_000, 16_000, 1)


def _write_zip_bomb(template_name, file_name):
    """Copy the workbook `template_name`, and pad its shared strings with whitespace."""
    with zipfile.ZipFile(template_name) as template, zipfile.ZipFile(file_name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member_name in template.namelist():
            with archive.open(member_name, "w", force_zip64=True) as member:
                if member_name.endswith("sharedStrings.xml"):
                    member.writelines(repeat(b" " * _ZIP_PADDING_CHUNK_BYTES, _ZIP_PADDING_CHUNK_COUNT))
                member.write(template.read(member_name))


def _generate_file_cases():
    """Write each file to the working directory, and yield its case."""
    wide_header = ",".join(["y", *(f"c{index}" for index in range(2000))])
    wide_row = ",".join(["1"] * 2001)
    _write_lines("wide.csv", wide_header, *[wide_row] * 9)
    yield FileCase("2,001 columns", "2,000", "wide.csv")

    _write_lines("classes.csv", "x,y", *(f"{index},k{index}" for index in range(1001)))
    yield FileCase("1,001 classes", "more than 1,000", "classes.csv")

    _write_lines("categories.csv", "x,y", *(f"v{index},{index % 2}" for index in range(50_001)))
    yield FileCase("50,001 categories", "more than 50,000", "categories.csv", ("--nominal", "x"))

    _write_lines("line.csv", "x,y", "a" * _LONG_LINE_LENGTH)
    yield FileCase("a line of 300 MB", "limit of 16,777,216", "line.csv")

    _write_lines("deep.jsonl", "[" * 100_000)
    yield FileCase("a JSON line 100,000 deep", "not a JSON object", "deep.jsonl")

    _write_sparse_workbook("sparse.xlsx")
    yield FileCase("a sheet with a cell in row 1,000,001 and column 16,001", "Cannot read sparse.xlsx", "sparse.xlsx")

    _write_zip_bomb("sparse.xlsx", "bomb.xlsx")
    yield FileCase("a workbook that unpacks to 3 GB", "unpacks to", "bomb.xlsx")


def _run_request_case(client, case):
    body_keyword = "json" if isinstance(case.body, dict | list) else "content"
    start_time = time.monotonic()
    try:
        response = client.post(case.path, **{body_keyword: case.body})
        is_rejected = response.is_client_error and case.expected_message in response.json()["detail"]
    except httpx2.TransportError:
        is_rejected = False
    return CaseOutcome(case.title, is_rejected, time.monotonic() - start_time)


def _run_file_case(case):
    command = [RULEWOOD_EXECUTABLE, "train", "f", "--target", "y", "--source", case.file_name, *case.extra_arguments]
    start_time = time.monotonic()
    process = subprocess.run(command, capture_output=True, preexec_fn=_apply_memory_limit, timeout=300)
    seconds = time.monotonic() - start_time
    has_expected_message = case.expected_message.encode() in process.stderr
    is_rejected = process.returncode == 1 and has_expected_message and b"Traceback" not in process.stderr
    return CaseOutcome(case.title, is_rejected, seconds)


def check_input_limits(directory):
    """Send oversized requests to the server, and oversized files to `rulewood train`."""
    set_up_model(directory)
    with (
        run_quiet_server("--no-worker", preexec_fn=_apply_memory_limit) as (_, url),
        httpx2.Client(base_url=url, timeout=60) as client,
    ):
        outcomes = [_run_request_case(client, case) for case in _build_request_cases()]
    outcomes += [_run_file_case(case) for case in _generate_file_cases()]

    failures = [
        f"{outcome.title} ({outcome.seconds:.0f} s)"
        for outcome in outcomes
        if not outcome.is_rejected or outcome.seconds > MAX_REJECTION_SECONDS
    ]
    if failures:
        observation = f"not refused in time with the expected message: {'; '.join(failures)}"
    else:
        max_seconds = max(outcome.seconds for outcome in outcomes)
        observation = f"all refused, the slowest in {max_seconds:.1f} s"
    title = f"{len(outcomes)} inputs above a limit, with a memory limit of {MEMORY_LIMIT_MEBIBYTES:,} MiB"
    yield FaultResult(title, observation, is_met=not failures)
