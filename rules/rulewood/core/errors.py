"""Errors that are shown to users. Each message names the cause and, if there is one, the next step."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple


class RulewoodError(Exception):
    """The base class of every expected error."""


class DataError(RulewoodError, ValueError):
    """The training rows or options cannot produce a model."""


class FieldErrorDetail(NamedTuple):
    """One error in a record. `field` is None if the error concerns the record as a whole."""

    field: str | None
    message: str


class InvalidValueDetail(FieldErrorDetail):
    """A field error whose message quotes the value. It is still a (field, message) pair to callers."""

    redacted_message: str
    """The message without the value, for private fields."""


class RecordError(RulewoodError, ValueError):
    """A record cannot be decided. `faults` lists its field errors."""

    def __init__(self, faults: Sequence[FieldErrorDetail]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        return " ".join(detail.message for detail in self.faults)


def format_list(items: Iterable[object], max_items: int = 20) -> str:
    """Return the first `max_items` items separated by commas, followed by the number of omitted items."""
    texts = [str(item) for item in items]
    listing = ", ".join(texts[:max_items])
    omitted_count = len(texts) - max_items
    return f"{listing} and {omitted_count:,} more" if omitted_count > 0 else listing


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to an unknown name, or else lists the choices."""
    choice_by_casefold = {choice.casefold(): choice for choice in choices}
    if not choice_by_casefold:
        return "There are none."
    if close_matches := get_close_matches(name.casefold(), choice_by_casefold, n=1):
        return f'Did you mean "{choice_by_casefold[close_matches[0]]}"?'
    return f"Choose from: {format_list(choice_by_casefold.values())}."
