"""An open-loop HTTP load generator, which sends requests at a constant rate.

Latency is measured from a request's scheduled time, so a stall counts against every request that it delays. This avoids
coordinated omission.
"""

import asyncio
import json
from itertools import count, cycle
from time import perf_counter
from typing import NamedTuple
from urllib.parse import urlsplit

import uvloop

CONNECTION_FAILED = 0


class Response(NamedTuple):
    """The outcome of posting `record`. `status` is an HTTP status code or `CONNECTION_FAILED`."""

    status: int
    latency_seconds: float
    record: dict
    body: bytes


def _encode_request(url_parts, record):
    body = json.dumps(record).encode()
    head = f"POST {url_parts.path} HTTP/1.1\r\nHost: {url_parts.netloc}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


async def _read_response(reader):
    """Return the status code and body of the next response, which must have a Content-Length header."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    status = int(head.split(maxsplit=2)[1])
    content_length = int(head.split(b"content-length:")[1].split()[0])
    return status, await reader.readexactly(content_length)


def generate_load(url, records, requests_per_second, should_stop, connection_count=64):
    """Post `records` to `url` in a cycle until `should_stop()` is true, and return every `Response`."""
    url_parts = urlsplit(url)
    requests = cycle([(record, _encode_request(url_parts, record)) for record in records])
    responses = []

    async def run_client(schedule):
        """Send one request per scheduled time, until None is dequeued. Reconnect after a failure."""
        writer = None
        while (scheduled_time := await schedule.get()) is not None:
            record, request = next(requests)
            try:
                if writer is None:
                    reader, writer = await asyncio.open_connection(url_parts.hostname, url_parts.port)
                writer.write(request)
                status, body = await _read_response(reader)
            except OSError, asyncio.IncompleteReadError:
                status = CONNECTION_FAILED
                body = b""
                if writer is not None:
                    writer.close()
                    writer = None
            responses.append(Response(status, perf_counter() - scheduled_time, record, body))
        if writer is not None:
            writer.close()

    async def schedule_requests():
        schedule = asyncio.Queue()
        start_time = perf_counter()
        clients = [asyncio.create_task(run_client(schedule)) for _ in range(connection_count)]
        for request_index in count():
            if should_stop():
                break
            scheduled_time = start_time + request_index / requests_per_second
            await asyncio.sleep(max(scheduled_time - perf_counter(), 0))
            schedule.put_nowait(scheduled_time)
        for _ in clients:
            schedule.put_nowait(None)
        await asyncio.gather(*clients)

    uvloop.run(schedule_requests())
    return responses
