"""Comparison of the units in which two sources write one field."""

from rulewood.core.errors import DataError
from rulewood.core.notations import Notation, normalize_unit
from rulewood.core.schema import Field


def describe_unit_conflict(field: Field, notation: Notation | None) -> str | None:
    """Return an error message if `field` and `notation` both have a unit and the two differ, and otherwise None."""
    field_unit = _get_unit(field.notation)
    unit = _get_unit(notation)
    if field_unit and unit and normalize_unit(field_unit) != normalize_unit(unit):
        return f'"{field.name}" was trained in the unit "{field_unit}", but has the unit "{unit}" here.'
    return None


def check_same_unit(field: Field, source_field: Field) -> None:
    """Raise DataError if the unit of `source_field` conflicts with that of a model's `field`."""
    if conflict := describe_unit_conflict(field, source_field.notation):
        raise DataError(f"{conflict} Convert the column, or train the model again with --reinfer.")


def _get_unit(notation: Notation | None) -> str:
    if notation is None:
        return ""
    return "seconds" if notation.style == "duration" else notation.unit
