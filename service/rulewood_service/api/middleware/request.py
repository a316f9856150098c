"""The outermost ASGI application. It checks access, limits body size and load, and serves single decisions itself.

FastAPI's routing and middleware would cost more than the decision, so an ordinary decide request takes a fast path that
bypasses them. The route in `routes/decisions.py` documents that request, declares its policy and handles its unusual
forms. Under uvicorn, `protocol.py` lets most of these requests skip ASGI as well, through `start_decision`.
"""

import re
from asyncio import Future
from collections.abc import Callable, Sequence
from time import perf_counter

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rulewood_service.api.middleware.access import SAFE_METHODS, authorize_request, find_cached_caller
from rulewood_service.api.middleware.admission import (
    MAX_CONCURRENT_DECISIONS,
    MAX_CONCURRENT_OTHER_REQUESTS,
    SMALL_BODY_BYTES,
    AdmissionController,
    check_container_count,
)
from rulewood_service.api.middleware.policies import RoutePolicyTable
from rulewood_service.api.service import DecideRequest, Service, insert_decision_id
from rulewood_service.errors import ServiceBusyError
from rulewood_service.json_codec import parse_json

_API_PREFIX = "/v1/"
_DECIDE_PATH_PATTERN = re.compile(r"/v1/models/([^/]+)/decide")
_DECIDE_QUERY_PATTERN = re.compile(rb"(?:version=(\d{1,9}))?")
# The group is the `call` label of the latency metric.
_CALL_LABEL_PATTERN = re.compile(r"/v1/models/[^/]+/(decide|decide/batch|explain)")
_UTF16_SURROGATE_ESCAPE_PATTERN = re.compile(rb"\\u[dD][89a-fA-F]")
_PATHS_WITHOUT_CONCURRENCY_LIMIT = ("/healthz", "/metrics")
_JSON_CONTENT_TYPE_HEADER = (b"content-type", b"application/json")
DECISION_HEADERS = (_JSON_CONTENT_TYPE_HEADER, (b"cache-control", b"no-store, private"))


class RequestMiddleware:
    """ASGI middleware that gives routes the caller in `scope["caller"]` and the whole body in `scope["body"]`.

    Args:
        app: The FastAPI application, which handles every request outside the fast path.
        service: The state of this server process.
        policies: The roles and body size limits of the routes of `app`.
        build_error_response: Converts an exception that is raised before `app` runs into a response.
    """

    def __init__(
        self,
        app: ASGIApp,
        service: Service,
        policies: RoutePolicyTable,
        build_error_response: Callable[[Exception, Scope], Response],
    ) -> None:
        self._app = app
        self._service = service
        self._policies = policies
        self._build_error_response = build_error_response
        self._admission = AdmissionController()
        # This is looked up once, so that the fast path never searches the table.
        self._decide_policy = policies.get_policy("POST", "/v1/models/{model}/decide")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time = perf_counter()
        method = scope["method"]
        path_match = _DECIDE_PATH_PATTERN.fullmatch(scope["path"]) if method == "POST" else None
        query_match = _DECIDE_QUERY_PATTERN.fullmatch(scope["query_string"])
        policy = self._decide_policy if path_match else self._policies.get_policy(method, scope["path"])

        body = b""
        decision_json = None
        try:
            try:
                headers = dict(scope["headers"])
                scope["caller"] = await authorize_request(self._service.keyring, scope, headers, policy.role)
                if method not in SAFE_METHODS:
                    content_length = int(headers.get(b"content-length", 0))
                    body = await self._admission.read_body(receive, policy.max_body_bytes, content_length)
                    scope["body"] = body
                if path_match and query_match:
                    version = int(query_match[1]) if query_match[1] else None
                    key = headers[b"idempotency-key"].decode("latin-1") if b"idempotency-key" in headers else None
                    request = DecideRequest(path_match[1], version, body, scope["caller"], key)
                    decision_json = await self._decide_record(request)
                else:
                    self._check_admission(scope["path"], body)
            except Exception as error:
                response = self._build_error_response(error, scope)
                return await response(scope, receive, self._instrument_send(send, scope["path"], start_time))
            if decision_json is None:
                return await self._forward_request(scope, receive, send, start_time)
        finally:
            self._admission.buffered_bytes -= len(body)

        self._service.metrics.observe_request("decide", 200, perf_counter() - start_time)
        content_length_header = (b"content-length", b"%d" % len(decision_json))
        response_headers = [*DECISION_HEADERS, content_length_header]
        await send({"type": "http.response.start", "status": 200, "headers": response_headers})
        return await send({"type": "http.response.body", "body": decision_json})

    def start_decision(self, scope: Scope, body: bytes, respond: Callable[[bytes | Response], None]) -> bool:
        """Decide a valid request that needs nothing from the store but the commit, and return True.

        `respond` receives the decision's JSON once it is logged, or else an error response. For any other request, this
        has no effect and returns False, and the caller must run the ASGI application instead.
        """
        start_time = perf_counter()
        admission = self._admission
        path_match = _DECIDE_PATH_PATTERN.fullmatch(scope["path"]) if scope["method"] == "POST" else None
        query_match = _DECIDE_QUERY_PATTERN.fullmatch(scope["query_string"])
        headers = dict(scope["headers"])
        if not path_match or not query_match or b"idempotency-key" in headers:
            return False
        if len(body) > SMALL_BODY_BYTES or admission.active_decision_count >= MAX_CONCURRENT_DECISIONS:
            return False
        try:
            if find_cached_caller(self._service.keyring, scope, headers) is None:  # Every role may decide.
                return False
            version = int(query_match[1]) if query_match[1] else None
            started_decision = self._service.start_cached_decision(path_match[1], version, body)
        except Exception:  # The ASGI application raises it again, and reports it.
            return False
        if started_decision is None:
            return False
        decision_json, commit = started_decision

        def finish_decision(commit: Future[Sequence[int]]) -> None:
            admission.active_decision_count -= 1
            result: bytes | Response
            try:
                result = insert_decision_id(decision_json, commit.result()[0])
                status = 200
            except Exception as error:
                result = self._build_error_response(error, scope)
                status = result.status_code
            self._service.metrics.observe_request("decide", status, perf_counter() - start_time)
            respond(result)

        admission.active_decision_count += 1
        commit.add_done_callback(finish_decision)
        return True

    async def _decide_record(self, request: DecideRequest) -> bytes:
        """Return the response body of a fast path request, within the limit on concurrent decisions."""
        admission = self._admission
        if admission.active_decision_count >= MAX_CONCURRENT_DECISIONS:
            raise ServiceBusyError
        admission.active_decision_count += 1
        try:
            return await self._service.decide_record(request)
        finally:
            admission.active_decision_count -= 1

    def _check_admission(self, path: str, body: bytes) -> None:
        """Raise if the process is saturated, or if `body` must not reach FastAPI's JSON parser."""
        is_saturated = self._admission.active_other_request_count >= MAX_CONCURRENT_OTHER_REQUESTS
        if is_saturated and path not in _PATHS_WITHOUT_CONCURRENCY_LIMIT:
            raise ServiceBusyError
        check_container_count(body)
        if path.startswith(_API_PREFIX) and _UTF16_SURROGATE_ESCAPE_PATTERN.search(body):
            parse_json(body)  # This rejects an unpaired surrogate, which FastAPI accepts but no database can store.

    async def _forward_request(self, scope: Scope, receive: Receive, send: Send, start_time: float) -> None:
        """Pass an admitted request to the FastAPI application."""
        if scope["path"].startswith(_API_PREFIX):
            # The API reads every body as JSON, because `curl -d` sends a form content type by default.
            other_headers = [header for header in scope["headers"] if header[0] != b"content-type"]
            scope["headers"] = [*other_headers, _JSON_CONTENT_TYPE_HEADER]
        if "body" in scope:
            receive = _prepend_body(scope["body"], receive)
        send = self._instrument_send(send, scope["path"], start_time)

        self._admission.active_other_request_count += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._admission.active_other_request_count -= 1

    def _instrument_send(self, send: Send, path: str, start_time: float) -> Send:
        """Return a wrapper of `send` that records the latency when the response starts."""
        label_match = _CALL_LABEL_PATTERN.fullmatch(path)
        call_label = label_match[1] if label_match else "other"

        async def send_message(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._service.metrics.observe_request(call_label, message["status"], perf_counter() - start_time)
            await send(message)

        return send_message


def _prepend_body(body: bytes, receive: Receive) -> Receive:
    """Return a receive channel that first delivers `body`, which has already been read, and then calls `receive`."""
    pending_messages = [{"type": "http.request", "body": body}]

    async def receive_message() -> Message:
        return pending_messages.pop() if pending_messages else await receive()

    return receive_message
