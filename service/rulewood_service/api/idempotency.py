"""The `Idempotency-Key` header, with which a caller can repeat a request without getting a second decision."""

from hashlib import sha256
from typing import Any

import sqlalchemy as sa

from rulewood.core import FieldErrorDetail, RecordError
from rulewood_service.json_codec import dump_json
from rulewood_service.store.decisions.idempotency import IdempotencyKey

HEADER_NAME = "Idempotency-Key"
MAX_KEY_LENGTH = 255


def build_idempotency_key(
    header_value: str, model: str, caller_name: str, operation: str, version: int | None, body: bytes
) -> IdempotencyKey:
    """Return the hashes of a key within its model and caller, and of the rest of the request.

    Raises:
        RecordError: `header_value` is empty or too long.
    """
    if not 1 <= len(header_value) <= MAX_KEY_LENGTH:
        raise _build_header_error(f"must have 1 to {MAX_KEY_LENGTH} characters, not {len(header_value):,}.")
    key_hash = sha256(dump_json([model, caller_name, header_value]))
    request_hash = sha256(dump_json([operation, version]))
    request_hash.update(body)
    return IdempotencyKey(key_hash.hexdigest(), request_hash.hexdigest())


def check_same_request(key: IdempotencyKey, stored_key: sa.Row[Any]) -> None:
    """Raise RecordError if the key was first used with another request."""
    if key.request_digest != stored_key.request_digest:
        raise _build_header_error("has already been used with another body, endpoint or version. Send a new value.")


def _build_header_error(problem: str) -> RecordError:
    return RecordError([FieldErrorDetail(HEADER_NAME, f"The header {HEADER_NAME} {problem}")])
