"""Mask private values in records and in field errors."""

from collections.abc import Collection, Iterable, Sequence

from rulewood.core import FieldErrorDetail, InvalidValueDetail
from rulewood.inference import JsonObject, Overlap

MASK = "•••"


def mask_record(record: JsonObject, private_fields: Collection[str]) -> JsonObject:
    """Return a copy of `record` with the values of private fields masked. Missing values remain None."""
    return {name: MASK if name in private_fields and value is not None else value for name, value in record.items()}


def mask_overlaps(overlaps: Iterable[Overlap], private_fields: Collection[str]) -> list[Overlap]:
    """Return `overlaps` with masked witness records, whose values derive from the training range and categories."""
    return [
        overlap.model_copy(update={"witness": mask_record(overlap.witness, private_fields)}) for overlap in overlaps
    ]


def mask_field_errors(errors: Sequence[FieldErrorDetail], private_fields: Collection[str]) -> list[FieldErrorDetail]:
    """Return the errors, with no message quoting the value of a private field."""
    return [
        FieldErrorDetail(error.field, error.redacted_message)
        if isinstance(error, InvalidValueDetail) and error.field in private_fields
        else error
        for error in errors
    ]
