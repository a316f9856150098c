"""Real server processes on the loopback interface."""

import json
import shlex
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import takewhile

import httpx2

from rulewood_service.cli import main
from tests.support import (
    RULEWOOD_EXECUTABLE,
    WEATHER,
    is_server_healthy,
    run_server,
    run_sql,
    train_from_columns,
    wait_until,
)

CLIENT_COUNT = 6


@contextmanager
def generate_load(url):
    """Yield a list that collects responses from concurrent clients, until the block exits or the server stops."""
    responses = []
    stop_event = threading.Event()

    def send_requests():
        # A new connection per request distributes the requests over the server's workers.
        client = httpx2.Client(trust_env=False, headers={"Connection": "close"})
        with suppress(httpx2.TransportError), client:
            while not stop_event.is_set() and len(responses) < 100_000:
                responses.append(client.post(f"{url}/v1/models/m/decide", json={"outlook": "overcast"}))

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        futures = [pool.submit(send_requests) for _ in range(CLIENT_COUNT)]
        try:
            yield responses
            # A client may stop early only because the server is down.
            if any(future.done() for future in futures):
                assert not is_server_healthy(url)
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def wait_until_version_is_served(responses, version):
    wait_until(lambda: [response.json()["version"] for response in responses[-200:]] == [version] * 200)


def test_every_acknowledged_decision_survives_sigkill(store_url):
    train_from_columns(WEATHER, "play")
    with run_server([RULEWOOD_EXECUTABLE, "serve"]) as (server, url), generate_load(url) as responses:
        wait_until(lambda: len(responses) > 300)
        server.kill()
        server.wait()
    logged_ids = {str(row.id) for row in run_sql(store_url, "SELECT id FROM rulewood_decisions")}
    acknowledged_ids = [response.json()["decision_id"] for response in responses]
    assert len(set(acknowledged_ids)) == len(acknowledged_ids)
    assert set(acknowledged_ids) <= logged_ids


def test_promotion_and_rollback_reach_every_worker_under_load(store_url):
    train_from_columns(WEATHER, "play")
    train_from_columns(WEATHER | {"play": [play.upper() for play in WEATHER["play"]]}, "play")
    with run_server([RULEWOOD_EXECUTABLE, "serve", "--workers", "2"]) as (_, url), generate_load(url) as responses:
        for command, live_version in ((["models"], 1), (["promote", "m", "2"], 2), (["rollback", "m"], 1)):
            assert main(command) == 0
            wait_until_version_is_served(responses, live_version)
    results = [response.json() for response in responses]
    assert {(result["version"], result["decision"]) for result in results} == {(1, "yes"), (2, "YES")}


def test_request_that_offers_an_upgrade_is_served_with_its_body():
    train_from_columns(WEATHER, "play")
    upgrade_headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    body = b'{"outlook": "overcast"}'
    with (
        run_server([RULEWOOD_EXECUTABLE, "serve", "--no-worker"]) as (_, url),
        httpx2.Client(base_url=url, headers=upgrade_headers, trust_env=False) as client,
    ):
        for content in (body, iter([body[:5], body[5:]]), body + b" " * 500_000):
            response = client.post("/v1/models/m/decide", content=content)
            assert response.json()["decision"] == "yes"
            assert "connection" not in response.headers
        assert client.get("/healthz").is_success
        assert client.post("/v1/models/m/retrain", json={"fresh": True}).json()["fresh"]

        # These requests are pipelined, and each body arrives in the same packet as its head.
        head = "POST /v1/models/m/decide HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\nContent-Length: {}\r\n"
        requests = [
            f"{head.format(len(body))}Connection: {options}\r\n\r\n".encode() + body
            for options in ("Upgrade", "Upgrade, close")
        ]
        with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
            connection.sendall(b"".join(requests))
            with connection.makefile("rb") as stream:
                assert stream.read().count(b'"decision":"yes"') == 2


def test_decisions_that_skip_asgi_keep_the_checks_and_errors(cli):
    train_from_columns(WEATHER, "play")
    train_from_columns(WEATHER, "play")
    secret = cli("keys", "create", "caller", "--role", "decide", "--json")["key"]
    path = "/v1/models/m/decide"
    record = {"outlook": "overcast"}
    with (
        run_server([RULEWOOD_EXECUTABLE, "serve", "--no-worker"]) as (_, url),
        httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {secret}"}, trust_env=False) as client,
    ):
        # The first request loads the model, and so runs the ASGI application.
        first, second = (client.post(path, json=record) for _ in range(2))
        assert second.json() == first.json() | {"decision_id": "2"}
        assert second.headers.keys() == first.headers.keys()
        assert client.post(path, json=record, headers={"Authorization": "Bearer other"}).status_code == 401
        assert httpx2.post(url + path, json=record, trust_env=False).status_code == 401
        assert client.post(f"{path}?version=2", json=record).status_code == 403
        assert client.post(path, json={"humidity": "x"}).status_code == 422
        assert client.get(path).status_code == 405
        repetitions = [client.post(path, json=record, headers={"Idempotency-Key": "k"}) for _ in range(2)]
        assert [response.json()["decision_id"] for response in repetitions] == ["3", "3"]

        run_sql("sqlite:///rulewood.db", "ALTER TABLE rulewood_decisions RENAME TO renamed_decisions")
        assert client.post(path, json=record).status_code == 503
        run_sql("sqlite:///rulewood.db", "ALTER TABLE renamed_decisions RENAME TO rulewood_decisions")
        assert client.post(path, json=record).json()["decision_id"] == "4"


def test_demo_prints_working_curl_commands_and_is_idempotent():
    for _ in range(2):
        with run_server([RULEWOOD_EXECUTABLE, "demo"], stdout=subprocess.PIPE, text=True) as (server, url):
            output = "".join(takewhile(lambda line: "workbench is at" not in line, server.stdout))
            curl_commands = [shlex.split(line) for line in output.splitlines() if line.startswith("curl ")]
            decisions = []
            for _, decide_url, _, body, *_ in curl_commands:
                response = httpx2.post(decide_url, content=body, trust_env=False)
                decisions.append(response.json()["decision"])
            models = httpx2.get(f"{url}/v1/models", trust_env=False).json()["items"]
        assert decisions == ["no", "hard", "default"]
        assert "synthetic" in output
        assert [model["latest_version"] for model in models] == [1, 1, 1]


def test_port_in_use_error_suggests_the_port_option(capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert main(["serve", "--port", str(port), "--json"]) == 1
    assert "Choose another with --port" in json.loads(capsys.readouterr().out)["error"]
