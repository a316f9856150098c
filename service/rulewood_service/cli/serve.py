"""The `serve`, `demo` and `worker` commands, which run until they are stopped."""

import shlex
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from rulewood.evaluation import format_method, format_score
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import JsonFlag, resolve_author
from rulewood_service.cli.progress import show_progress_bar

# Lazy, so that `serve` imports neither numba nor DBOS, and `worker` does not import uvicorn.
lazy from rulewood_service.server import resolve_listen_port, run_server
lazy from rulewood_service.store.database import LazyStore
lazy from rulewood_service.worker import run_worker
lazy from rulewood_service.workflows.registry.queries import VersionDetail
lazy from rulewood_service.workflows.training.demo import DemoDataset, prepare_demo

PortOption = Annotated[
    int, Parameter(help="The port to listen on. 0 selects a free one.", validator=validators.Number(gte=0, lte=65535))
]

_DEFAULT_HOST = "127.0.0.1"
_DEFAULT_PORT = 8000
_DEMO_DATABASE_PATH = Path("rulewood-demo.db")


def serve_http(
    *,
    host: Annotated[
        str, Parameter(help="The address to listen on. It must be a loopback address until an API key exists.")
    ] = _DEFAULT_HOST,
    port: PortOption = _DEFAULT_PORT,
    workers: Annotated[int, Parameter(help="The number of server processes.", validator=validators.Number(gte=1))] = 1,
    no_worker: Annotated[bool, Parameter(help="Do not start a background worker for jobs and monitoring.")] = False,
    json: JsonFlag = False,
) -> None:
    """Serve the HTTP API and the workbench."""
    on_start = partial(_print_server_url, as_json=json)
    run_server(host, port, on_start, process_count=workers, with_worker=not no_worker)


def run_demo(*, port: PortOption = _DEFAULT_PORT, json: JsonFlag = False) -> None:
    """Write the sample tables, train a model on each, and serve the models on loopback."""
    resolve_listen_port(_DEFAULT_HOST, port)  # Fails before training if the port is in use.
    with LazyStore() as store, show_progress_bar() as progress:
        demo_models = list(prepare_demo(store, _DEMO_DATABASE_PATH, resolve_author(), progress))
    on_start = partial(_print_demo_instructions, demo_models=demo_models, as_json=json)
    run_server(_DEFAULT_HOST, port, on_start)


def start_worker(*, json: JsonFlag = False) -> None:
    """Run a background worker in this process."""
    run_worker(on_start=partial(_print_worker_name, as_json=json))


def _print_server_url(url: str, as_json: bool) -> None:
    if as_json:
        print_json({"url": url})
    else:
        print(f"The workbench is at {url}, with API docs at {url}/docs. Ctrl+C stops it.", flush=True)


def _print_worker_name(worker_name: str, as_json: bool) -> None:
    if as_json:
        print_json({"worker": worker_name})
    else:
        print(f"{worker_name} is running. Ctrl+C stops it.", flush=True)


def _print_demo_instructions(url: str, demo_models: list[tuple[DemoDataset, VersionDetail]], as_json: bool) -> None:
    curl_commands = [_format_curl_command(url, dataset) for dataset, _ in demo_models]
    if as_json:
        model_names = [dataset.model for dataset, _ in demo_models]
        print_json({"url": url, "models": model_names, "curl": curl_commands})
        return
    rows = [
        [
            dataset.model,
            f"{len(dataset.rows):,}",
            version.rules,
            format_score(version.auc, version.accuracy, version.rmse),
            format_method(version.measured_by),
            dataset.description,
        ]
        for dataset, version in demo_models
    ]
    printer = Printer()
    printer.print_line(f"The sample tables are in {_DEMO_DATABASE_PATH}.")
    printer.print_line()
    printer.print_table(["Model", ">Rows", ">Rules", ">Score", "Measured on", "Data"], rows)
    print("\nTry a decision:\n", *curl_commands, "", sep="\n")
    _print_server_url(url, as_json=False)


def _format_curl_command(url: str, dataset: DemoDataset) -> str:
    body = shlex.quote(dumps(dataset.example_record))
    return f"curl {url}/v1/models/{dataset.model}/decide -d {body}"
