"""The worker that `serve` starts. Its standard input is a pipe from the server, so it stops when the server exits."""

from rulewood_service.worker.runner import run_worker

run_worker(stop_on_stdin_eof=True)
