"""The state that a server process shares between requests, and the decide operations that use it."""

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from rulewood.core import RecordError
from rulewood.inference import JsonObject
from rulewood_service.api.idempotency import build_idempotency_key, check_same_request
from rulewood_service.api.log_queue import LogQueue
from rulewood_service.api.metrics import MetricsCollector
from rulewood_service.api.middleware.access import LocalUser
from rulewood_service.api.problems import build_problem
from rulewood_service.api.store_calls import await_store, read_store
from rulewood_service.errors import StoreError
from rulewood_service.json_codec import dump_json, parse_json
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.idempotency import DuplicateKeyError, delete_expired_keys, find_idempotency_key
from rulewood_service.store.decisions.log import LogEntry
from rulewood_service.store.decisions.writer import create_log_writer
from rulewood_service.store.history import Promotion
from rulewood_service.store.keys import Key
from rulewood_service.store.timeouts import SHORT_RESPONSE_TIMEOUT_SECONDS, response_timeout
from rulewood_service.workflows.decisions import explanations
from rulewood_service.workflows.decisions.model_cache import LoadedModel, ModelCache, mark_trial
from rulewood_service.workflows.keys import Keyring

_POLL_INTERVAL_SECONDS = 0.4
_LOAD_RETRY_DELAY_SECONDS = 1
_RECORDS_PER_YIELD = 200
_READINESS_TIMEOUT_SECONDS = 3
_KEY_EXPIRY_INTERVAL_SECONDS = 60
# The pause between deletions lets the log writer acquire the lock.
_KEY_EXPIRY_PAUSE_SECONDS = 0.02
_GC_THRESHOLD = 20_000
# A thread that loads a version keeps the GIL for one switch interval each time that the event loop or the log writer
# releases it, which happens several times per request.
_LOADING_SWITCH_INTERVAL_SECONDS = 0.0005
_DEFAULT_SWITCH_INTERVAL_SECONDS = sys.getswitchinterval()

logger = logging.getLogger("rulewood")

type _Result = tuple[JsonObject, LogEntry] | RecordError
# Yields a result for each record in a request body.
type _Operation = Callable[[LoadedModel, bytes], AsyncIterator[_Result]]


class DecideRequest(NamedTuple):
    """A request for logged decisions. A `version` of None selects the live version."""

    model: str
    version: int | None
    body: bytes
    caller: Key | LocalUser
    idempotency_key: str | None


class _SerializedResults(NamedTuple):
    """The JSON of each result of a request, and the log entry and the index of each result that is a decision."""

    json_items: list[bytes]
    log_entries: list[LogEntry]
    decided_indices: list[int]

    def insert_decision_ids(self, decision_ids: Sequence[int]) -> list[bytes]:
        for index, decision_id in zip(self.decided_indices, decision_ids, strict=True):
            self.json_items[index] = insert_decision_id(self.json_items[index], decision_id)
        return self.json_items


class Service:
    """The store, caches, metrics and decision log queue of one server process.

    The decide methods return a JSON response body, and only after the log has committed the decisions.
    """

    _log_queue: LogQueue  # It needs the event loop, so `lifespan` creates it.

    def __init__(self, store: Store) -> None:
        self.store = store
        self.model_cache = ModelCache(store)
        self.keyring = Keyring(store)
        self.metrics = MetricsCollector(store)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """Run the log queue and the store polling while the application serves, then close the store."""
        # Requests create many short-lived objects and no cycles, and each garbage collection stalls all of them.
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)
        self._log_queue = LogQueue(create_log_writer(self.store))
        tasks = [asyncio.create_task(self._poll_store()), asyncio.create_task(self._expire_idempotency_keys())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await self._log_queue.close()
            self.store.close()

    def start_cached_decision(
        self, model: str, version: int | None, body: bytes
    ) -> tuple[bytes, asyncio.Future[Sequence[int]]] | None:
        """Decide one record and queue its log entry, or return None for a trial or a version that is not loaded.

        Returns:
            The decision's JSON without its id, and the future that resolves to that id once the entry is committed.
        """
        loaded_model = self.model_cache.get_cached(model, version)
        if loaded_model is None or self.model_cache.is_trial(model, version):
            return None
        decision, log_entry = loaded_model.decide(parse_json(body))
        decision_json = dump_json(decision, has_text_keys=loaded_model.has_text_classes)
        return decision_json, self._log_queue.commit_entries((log_entry,))

    async def decide_record(self, request: DecideRequest) -> bytes:
        """Decide and log one record."""
        [decision_json] = await self._serve_request(request, "decide", self._decide_one)
        return decision_json

    async def decide_batch(self, request: DecideRequest) -> bytes:
        """Decide and log a list of records. An invalid record gets an error object in place of its decision."""
        return b"[%b]" % b",".join(await self._serve_request(request, "batch", self._decide_many))

    async def explain_record(self, request: DecideRequest) -> bytes:
        """Decide, explain and log one record."""
        [explanation_json] = await self._serve_request(request, "explain", self._explain_one)
        return explanation_json

    async def check_log_writer(self) -> None:
        """Raise StoreError unless this process's own connection to the log responds promptly."""
        await await_store(self._log_queue.commit_entries(()), _READINESS_TIMEOUT_SECONDS)

    def compute_explanation(self, model: str, version: int | None, body: bytes) -> tuple[JsonObject, LogEntry]:
        """Return the explained decision for one record and its log entry, without logging it. This call blocks."""
        loaded_model = self.model_cache.load(model, version)
        return explanations.explain_record(self.store, loaded_model, parse_json(body))

    def apply_promotion(self, promotion: Promotion) -> None:
        """Serve a version that this process has just promoted, without waiting for the next poll. This call blocks."""
        self._set_live_version(promotion.model, promotion.version)

    def _set_live_version(self, model: str, version: int) -> None:
        sys.setswitchinterval(_LOADING_SWITCH_INTERVAL_SECONDS)
        try:
            self.model_cache.set_live_version(model, version)
        finally:
            sys.setswitchinterval(_DEFAULT_SWITCH_INTERVAL_SECONDS)

    async def _serve_request(self, request: DecideRequest, endpoint: str, operation: _Operation) -> list[bytes]:
        """Return the JSON of each result of `operation`. Decisions are logged, unless the request is a repetition.

        `endpoint` is part of the hash that is stored with an idempotency key, so it must not change between releases.
        """
        model, version, body, caller, header_value = request
        key = None
        if header_value is not None:
            key = build_idempotency_key(header_value, model, caller.name, endpoint, version, body)
            if stored_key := await read_store(find_idempotency_key, self.store, key.digest):
                check_same_request(key, stored_key)
                # A version never changes, so deciding the same body again reproduces the first response.
                loaded_model = await self._load_model(model, stored_key.version)
                results = await _serialize_results(operation(loaded_model, body), stored_key.trial)
                return results.insert_decision_ids(stored_key.decision_ids)

        is_restricted = caller.role == "decide"
        if is_restricted and self.model_cache.is_trial(model, version):
            await read_store(self.model_cache.check_released, model, version)
        loaded_model = await self._load_model(model, version)
        is_trial = not is_restricted and self.model_cache.is_trial(model, version)
        results = await _serialize_results(operation(loaded_model, body), is_trial)
        if not results.log_entries:
            return results.json_items
        try:
            decision_ids = await self._log_queue.commit_entries(results.log_entries, key)
        except DuplicateKeyError:  # A concurrent repetition was committed first.
            return await self._serve_request(request, endpoint, operation)
        return results.insert_decision_ids(decision_ids)

    async def _load_model(self, model: str, version: int | None) -> LoadedModel:
        if cached_model := self.model_cache.get_cached(model, version):
            return cached_model
        # Only the lookup has a timeout, because a large version can take longer to load from a healthy store.
        await read_store(self.model_cache.look_up_version, model, version)
        return await asyncio.to_thread(self.model_cache.load, model, version)

    async def _decide_one(self, loaded_model: LoadedModel, body: bytes) -> AsyncIterator[_Result]:
        yield loaded_model.decide(parse_json(body))

    async def _decide_many(self, loaded_model: LoadedModel, body: bytes) -> AsyncIterator[_Result]:
        for count, result in enumerate(loaded_model.decide_batch(parse_json(body)), start=1):
            yield result
            if count % _RECORDS_PER_YIELD == 0:
                await asyncio.sleep(0)  # Single decisions must not wait for a long batch.

    async def _explain_one(self, loaded_model: LoadedModel, body: bytes) -> AsyncIterator[_Result]:
        record = parse_json(body)
        decision, log_entry = loaded_model.decide(record)
        context = await read_store(explanations.load_explanation_context, self.store, log_entry)
        yield await asyncio.to_thread(explanations.explain_decision, loaded_model, record, decision, context), log_entry

    async def _expire_idempotency_keys(self) -> None:
        while True:
            await asyncio.sleep(_KEY_EXPIRY_INTERVAL_SECONDS)
            with suppress(StoreError):
                while await asyncio.to_thread(delete_expired_keys, self.store):
                    await asyncio.sleep(_KEY_EXPIRY_PAUSE_SECONDS)

    async def _poll_store(self) -> None:
        """Keep the cached API keys, settings, live versions and released versions up to date."""
        # Each model loads in a task of its own, so that a slow one does not delay the others.
        load_tasks: dict[str, asyncio.Task[None]] = {}
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            with suppress(StoreError):  # The log queue fails too, and reports the error.
                with response_timeout.set(SHORT_RESPONSE_TIMEOUT_SECONDS):
                    await asyncio.to_thread(self.keyring.reload_keys)
                    new_live_versions = await asyncio.to_thread(self.model_cache.find_outdated_models)
                for model, version in new_live_versions.items():
                    if model not in load_tasks or load_tasks[model].done():
                        load_tasks[model] = asyncio.create_task(self._load_live_version(model, version))

    async def _load_live_version(self, model: str, version: int) -> None:
        try:
            await asyncio.to_thread(self._set_live_version, model, version)
        except Exception:
            logger.exception("Could not load version %s of %s", version, model)
            await asyncio.sleep(_LOAD_RETRY_DELAY_SECONDS)


async def _serialize_results(results: AsyncIterator[_Result], is_trial: bool) -> _SerializedResults:
    json_items: list[bytes] = []
    log_entries = []
    decided_indices = []
    async for result in results:
        if isinstance(result, RecordError):
            json_items.append(dump_json({"error": build_problem(result)}))
        else:
            response, log_entry = mark_trial(*result) if is_trial else result
            decided_indices.append(len(json_items))
            json_items.append(dump_json(response))
            log_entries.append(log_entry)
    return _SerializedResults(json_items, log_entries, decided_indices)


def insert_decision_id(decision_json: bytes, decision_id: int) -> bytes:
    """Return the JSON object with `decision_id` as its first member.

    A decision is serialized immediately, while it is in the CPU cache, but its id is known only after the commit.
    """
    return b'{"decision_id":"%d",%b' % (decision_id, decision_json[1:])


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_get_service)]
