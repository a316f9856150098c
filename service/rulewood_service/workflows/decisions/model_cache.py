"""Load stored versions into memory, and decide records with them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import sqlalchemy as sa

from rulewood.core import FieldErrorDetail, RecordError, format_value
from rulewood.inference import Decision, Engine, Explainer, JsonObject
from rulewood_service.errors import ForbiddenError, LimitExceededError
from rulewood_service.json_codec import dump_json
from rulewood_service.store.database import Store
from rulewood_service.store.decisions.log import MAX_RECORD_KEY_BYTES, LogEntry
from rulewood_service.store.decisions.writer import create_log_writer
from rulewood_service.store.history import get_live_versions, load_released_versions
from rulewood_service.store.settings import Settings, load_all_settings
from rulewood_service.store.versions.catalog import StoredVersion, find_version
from rulewood_service.store.versions.loader import load_engine
from rulewood_service.workflows.privacy import mask_field_errors, mask_training_ranges

MAX_BATCH_SIZE = 10_000
# Up to this many versions stay loaded for callers that request them by number, even if they are not live.
_MAX_CACHED_VERSIONS = 16


class Answer(Decision):
    """A decision, with its id in the decision log and the version that made it."""

    decision_id: str
    model: str
    version: int
    trial: bool = False
    """Present and true if the version has never been live or is rejected. A trial is not counted as traffic."""


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """One version of a model, ready to decide. `get_settings` returns the model's cached settings without blocking."""

    model_name: str
    version: int
    engine: Engine
    get_settings: Callable[[], Settings]

    @cached_property
    def explainer(self) -> Explainer:
        """The version's explainer, which is built on first use."""
        return Explainer(self.engine)

    @cached_property
    def has_text_classes(self) -> bool:
        """Whether the keys of a decision's `probabilities` are strings, as all of its other keys are."""
        return all(isinstance(value, str) for value in self.engine.schema.classes)

    def decide(self, record: Any) -> tuple[JsonObject, LogEntry]:
        """Decide one record.

        Returns:
            An `Answer` without its `decision_id`, and the entry that must be committed to the log to obtain that id.

        Raises:
            RecordError: If the record cannot be decided. Its messages quote no private value.
        """
        try:
            decision, known_values = self.engine.decide(record)
        except RecordError as error:
            raise RecordError(mask_field_errors(error.faults, self.get_settings().private)) from None
        if decision["notes"] and (private_fields := self.get_settings().private):
            decision = mask_training_ranges(decision, known_values, self.engine.schema, private_fields)
        key_names = self.engine.schema.key
        entry = LogEntry(
            self.model_name,
            self.version,
            _build_record_key(known_values, key_names) if key_names else None,
            dump_json(known_values, has_text_keys=True).decode(),
            decision["rule"]["id"],
            format_value(decision["decision"]),
            decision["confidence"],
            decision.get("action"),
            decision.get("risk"),
        )
        return {"model": self.model_name, "version": self.version, **decision}, entry

    def decide_batch(self, records: Any) -> Iterator[tuple[JsonObject, LogEntry] | RecordError]:
        """Yield, for each record in a list, the result of `decide` or the RecordError that it raised."""
        if not isinstance(records, list):
            raise RecordError([FieldErrorDetail(None, "The body must be a list of records.")])
        if len(records) > MAX_BATCH_SIZE:
            raise LimitExceededError(
                f"The batch has {len(records):,} records; the limit is {MAX_BATCH_SIZE:,}. Send it in parts."
            )
        for record in records:
            try:
                yield self.decide(record)
            except RecordError as error:
                yield error


class ModelCache:
    """The versions that this process has loaded. `get_cached` and `is_trial` never block; other methods may."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._live_models: dict[str, LoadedModel] = {}
        self._models_by_version: dict[tuple[str, int], LoadedModel] = {}
        self._settings_by_model: dict[str, Settings] = {}
        self._released_versions: dict[str, frozenset[int]] = {}
        self._load_locks: dict[tuple[str, int], threading.Lock] = {}

    def get_cached(self, model_name: str, version_number: int | None) -> LoadedModel | None:
        """Return a version, by default the live one, or None if it is not loaded."""
        if version_number is None:
            return self._live_models.get(model_name)
        return self._models_by_version.get((model_name, version_number))

    def is_trial(self, model_name: str, version_number: int | None) -> bool:
        """Return whether a version had never been live, or was rejected, when the cache was last refreshed."""
        return version_number is not None and version_number not in self._released_versions.get(model_name, ())

    def check_released(self, model_name: str, version_number: int | None) -> None:
        """Raise ForbiddenError for a version whose decisions would be trials, or NotFoundError for an unknown one."""
        if not self.is_trial(model_name, version_number):
            return
        self.look_up_version(model_name, version_number)  # The version may have gone live since the last refresh.
        if self.is_trial(model_name, version_number):
            raise ForbiddenError(
                f'Version {version_number} of "{model_name}" has never been live or is rejected, so a key with the '
                'role decide cannot use it. Omit "version" to use the live version, or use a key with the role analyst.'
            )

    def look_up_version(self, model_name: str, version_number: int | None) -> StoredVersion:
        """Return a version's catalog entry or raise NotFoundError, and refresh the settings and released versions."""
        with self._store.begin_transaction() as connection:
            version = find_version(connection, model_name, version_number)
            self._reload_model_state(connection)
        return version

    def load(self, model_name: str, version_number: int | None) -> LoadedModel:
        """Return a version, by default the live one, loading it from the store if necessary."""
        if cached_model := self.get_cached(model_name, version_number):
            return cached_model
        version = self.look_up_version(model_name, version_number)
        cache_key = (model_name, version.summary.version)
        # Many requests may need the same version at once, and only one of them should load it.
        with self._load_locks.setdefault(cache_key, threading.Lock()):
            loaded_model = self._models_by_version.get(cache_key)
            if loaded_model is None:
                with self._store.begin_transaction() as connection:
                    engine = load_engine(connection, version)
                get_settings = partial(self._get_settings, model_name)
                loaded_model = LoadedModel(model_name, version.summary.version, engine, get_settings)
                self._models_by_version[cache_key] = loaded_model
                self._evict_oldest_versions()
        if version_number is None:
            return self._live_models.setdefault(model_name, loaded_model)
        return loaded_model

    def find_outdated_models(self) -> dict[str, int]:
        """Return the live version number of each model that this process still serves from another version.

        The cached settings and released versions are refreshed as well.
        """
        with self._store.begin_transaction() as connection:
            live_versions = get_live_versions(connection)
            self._reload_model_state(connection)
        return {
            model_name: live_versions[model_name]
            for model_name, loaded_model in list(self._live_models.items())
            if model_name in live_versions and live_versions[model_name] != loaded_model.version
        }

    def set_live_version(self, model_name: str, version_number: int) -> None:
        """Load a version and serve it by default. Requests get the previous version until it is loaded."""
        loaded_model = self.load(model_name, version_number)
        with self._store.begin_transaction() as connection:
            self._reload_model_state(connection)
        self._live_models[model_name] = loaded_model

    def _reload_model_state(self, connection: sa.Connection) -> None:
        self._settings_by_model = load_all_settings(connection)
        self._released_versions = load_released_versions(connection)

    def _get_settings(self, model_name: str) -> Settings:
        return self._settings_by_model.get(model_name) or Settings()

    def _evict_oldest_versions(self) -> None:
        for cache_key in list(self._models_by_version)[:-_MAX_CACHED_VERSIONS]:
            self._models_by_version.pop(cache_key, None)


def format_record_key(key_values: list[Any]) -> str | None:
    """Return a record's key as the log stores it: the text of one value, or a JSON array for a composite key."""
    texts = [None if value is None else format_value(value) for value in key_values]
    if len(texts) == 1 or not any(texts):
        return texts[0]
    return dump_json(texts).decode()


def _build_record_key(record: JsonObject, key_names: Sequence[str]) -> str | None:
    """Return the key of `record` for the log, or raise RecordError if it is too long for the log's index."""
    record_key = format_record_key([record.get(name) for name in key_names])
    if record_key and (byte_count := len(record_key.encode())) > MAX_RECORD_KEY_BYTES:
        message = f"The key ({', '.join(key_names)}) has {byte_count:,} bytes; the limit is {MAX_RECORD_KEY_BYTES:,}."
        raise RecordError([FieldErrorDetail(key_names[0], message)])
    return record_key


def mark_trial(response: JsonObject, entry: LogEntry) -> tuple[JsonObject, LogEntry]:
    """Return copies of a response and its log entry that are marked as a trial."""
    return response | {"trial": True}, entry._replace(trial=True)


def is_version_released(store: Store, model_name: str, version_number: int) -> bool:
    """Return whether a version has been live and is not rejected, from the store instead of a `ModelCache`."""
    with store.begin_transaction() as connection:
        return version_number in load_released_versions(connection).get(model_name, ())


def log_single_decision(store: Store, response: JsonObject, entry: LogEntry) -> JsonObject:
    """Log one decision and return `response` with its id. This suits a process that decides one record and exits."""
    if not is_version_released(store, entry.model, entry.version):
        response, entry = mark_trial(response, entry)
    with closing(create_log_writer(store)) as log_writer:
        [decision_id] = log_writer.append_entries([entry])
    return {"decision_id": str(decision_id), **response}
