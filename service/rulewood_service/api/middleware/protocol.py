"""A uvicorn HTTP protocol that ignores offers to upgrade, and serves ordinary decisions without an ASGI task.

uvicorn discards the body of a request with an `Upgrade` header, which Java's HttpClient sends by default. Its task, its
messages and its separate writes of a head and a body cost more than a decision.
"""

from asyncio import TimerHandle
from functools import partial
from typing import Any, override

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from rulewood_service.api.middleware.request import DECISION_HEADERS, RequestMiddleware

# Many clients send a body just after its head. A slower body is read by the application, which enforces the limits.
_BODY_WAIT_SECONDS = 0.01
_DECISION_HEAD = b"HTTP/1.1 200 OK\r\n" + b"".join(b"%b: %b\r\n" % header for header in DECISION_HEADERS)


class DecisionHttpProtocol(HttpToolsProtocol):
    """The httptools protocol, except that a decide request is first offered to `RequestMiddleware.start_decision`."""

    app: RequestMiddleware
    _deferred_cycle: RequestResponseCycle | None = None  # A decide request whose body is incomplete.
    _body_timer: TimerHandle | None = None

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        try:
            self._parse_requests(data)
        except HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        self._limit_body_wait()

    @override
    def on_response_complete(self) -> None:
        super().on_response_complete()  # This starts the next pipelined request.
        self._limit_body_wait()

    @override
    def on_message_complete(self) -> None:
        super().on_message_complete()
        if self._deferred_cycle is not None:
            self._start_deferred_cycle()

    @override
    def _should_upgrade(self) -> bool:
        """Keep the base class from starting the application for an upgrade request, which is parsed again."""
        return True

    @override
    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        if cycle.more_body and cycle.scope["path"].endswith("/decide") and not cycle.waiting_for_100_continue:
            self._deferred_cycle = cycle
        else:
            super()._start_asgi_task(cycle, app)

    def _parse_requests(self, data: bytes | memoryview) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":
                    raise HttpParserError from None
                # The parser has stopped after the head, so a new one parses the request again as an ordinary one.
                [head_end] = upgrade.args
                data = self._render_head_without_upgrade() + data[head_end:]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # This is uvicorn's setting.

    def _render_head_without_upgrade(self) -> bytes:
        request_line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.scope["http_version"].encode())
        header_lines = [b"%b: %b" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([request_line, *header_lines, b"", b""])

    def _limit_body_wait(self) -> None:
        if self._deferred_cycle is not None and self._body_timer is None:
            self._body_timer = self.loop.call_later(_BODY_WAIT_SECONDS, self._start_deferred_cycle)

    def _start_deferred_cycle(self) -> None:
        cycle: Any = self._deferred_cycle
        self._deferred_cycle = None
        if self._body_timer is not None:
            self._body_timer.cancel()
            self._body_timer = None
        is_ready = not cycle.more_body and not self.flow.write_paused
        respond = partial(self._send_response, cycle)
        if not (is_ready and self.app.start_decision(cycle.scope, bytes(cycle.body), respond)):
            super()._start_asgi_task(cycle, self.app)  # type: ignore[arg-type]

    def _send_response(self, cycle: RequestResponseCycle, result: bytes | Response) -> None:
        """Send a decision's JSON in one write, or send an error response."""
        if isinstance(result, Response):
            super()._start_asgi_task(cycle, result)  # type: ignore[arg-type]
            return
        if cycle.disconnected or self.transport.is_closing():
            return
        head = _DECISION_HEAD
        for header in cycle.default_headers:
            head += b"%b: %b\r\n" % header
        if not cycle.keep_alive:
            head += b"connection: close\r\n"
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(result), result))
        cycle.response_started = True
        cycle.response_complete = True
        if not cycle.keep_alive:
            self.transport.close()
        self.on_response_complete()
