"""Run the service under uvicorn, together with a supervised background worker."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

import uvicorn

from rulewood.core import RulewoodError
from rulewood_service.api.middleware.access import is_loopback
from rulewood_service.errors import StoreNotFoundError
from rulewood_service.store.database import Store
from rulewood_service.workflows.keys import list_keys

_WORKER_POLL_INTERVAL_SECONDS = 0.5
_WORKER_RESTART_DELAY_SECONDS = 2
_SHUTDOWN_TIMEOUT_SECONDS = 25


def run_server(
    host: str, port: int, on_start: Callable[[str], None], *, process_count: int = 1, with_worker: bool = True
) -> None:
    """Serve until the process is stopped. Each process opens the store that `RULEWOOD_DATABASE_URL` names.

    Args:
        host: The address to listen on.
        port: The port to listen on, or 0 for any free port.
        on_start: Called with the service's URL, just before the server starts listening.
        process_count: The number of uvicorn processes.
        with_worker: Whether to run a background worker in a subprocess.
    """
    port = resolve_listen_port(host, port)
    # Open the store here first, so that an error is reported once, and not as a traceback from each process.
    Store(create=True).close()
    url_host = f"[{host}]" if _is_ipv6(host) else host
    on_start(f"http://{url_host}:{port}")
    with ExitStack() as stack:
        if process_count > 1:
            # The Prometheus client aggregates the processes' metrics through files.
            metrics_directory = stack.enter_context(TemporaryDirectory(prefix="rulewood-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
        if with_worker:
            stack.enter_context(_run_background_worker())
        _run_uvicorn(host, port, process_count)


def resolve_listen_port(host: str, port: int) -> int:
    """Check that the service can listen on `host` and `port`. Return `port`, or a free port if it is 0.

    Raises:
        RulewoodError: `host` is not a loopback address and there are no API keys, or the address cannot be bound.
    """
    if not is_loopback(host) and not _has_api_keys():
        raise RulewoodError(
            f"The service has no API keys, so it listens only on loopback, not on {host}. "
            "Create one first: rulewood keys create NAME --role admin"
        )
    family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise RulewoodError(f"Cannot listen on {host} port {port}: {cause}. Choose another with --port.") from None


def _is_ipv6(host: str) -> bool:
    return ":" in host


def _has_api_keys() -> bool:
    try:
        with Store() as store:
            return bool(list_keys(store))
    except StoreNotFoundError:
        return False


@contextmanager
def _run_background_worker() -> Iterator[None]:
    """Keep a worker subprocess running for the duration of the block."""
    stop_event = threading.Event()
    supervisor = threading.Thread(target=_supervise_worker, args=(stop_event,), daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stop_event.set()
        supervisor.join()


def _supervise_worker(stop_event: threading.Event) -> None:
    """Start a worker, and restart it whenever it exits, until `stop_event` is set."""
    command = [sys.executable, "-P", "-m", "rulewood_service.worker"]
    while not stop_event.is_set():
        # Leaving this block closes the worker's standard input, which stops it, and waits for it to exit.
        with subprocess.Popen(command, stdin=subprocess.PIPE) as worker_process:
            while worker_process.poll() is None and not stop_event.is_set():
                stop_event.wait(_WORKER_POLL_INTERVAL_SECONDS)
        stop_event.wait(_WORKER_RESTART_DELAY_SECONDS)


def _run_uvicorn(host: str, port: int, process_count: int) -> None:
    uvicorn.run(
        "rulewood_service.app:create_app",
        factory=True,
        host=host,
        port=port,
        workers=process_count,
        http="rulewood_service.api.middleware.protocol:DecisionHttpProtocol",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
    )
