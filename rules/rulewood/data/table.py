"""The encoded training table, and its construction from source columns."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, HashArray, IntArray
from rulewood.core.errors import DataError, format_list, format_suggestion
from rulewood.core.options import Options
from rulewood.core.schema import MAX_COLUMNS, Field, Schema
from rulewood.core.values import FieldKind, Value
from rulewood.data.columns import Column
from rulewood.data.identifiers import find_numbering_columns
from rulewood.data.roles import Role, resolve_column
from rulewood.data.targets import read_validation_mask, read_weights, resolve_target_column
from rulewood.data.time_window import Period, compute_time_window
from rulewood.data.units import check_same_unit

GROUP_REASON = "identifies an entity with several rows"

_ROW_ATTRIBUTES = ("targets", "key_hashes", "group_hashes", "weights", "validation_mask", "timestamps")

# Pairs of uses that one column cannot combine, worded as in error messages.
_CONFLICTING_USES = (
    ("nominal", "numeric"),
    ("ignored", "nominal"),
    ("ignored", "numeric"),
    ("increasing", "decreasing"),
    *(("ordinal", other_use) for other_use in ("numeric", "ignored", "the target")),
    *(
        (auxiliary_use, other_use)
        for auxiliary_use in ("the weight", "the validation column", "the time")
        for other_use in ("the target", "ignored", "nominal", "numeric", "ordinal")
    ),
    ("the target", "ignored"),
    ("the target", "a key"),
    ("the target", "a group"),
)


@dataclass(frozen=True, eq=False)
class Table:
    """Encoded rows. Every array but `values` has shape (row_count,).

    Attributes:
        values: Shape (field_count, row_count). Numbers or category codes, with NaN for unknown values.
        targets: Class indices, or numbers in regression.
        key_hashes: A hash of each row's key, or 0 where the key is null.
        weights: Row weights, scaled to a mean of 1.
        validation_mask: The rows that the validation column marks.
        timestamps: The encoded values of the time column.
        period: The time window that contains `timestamps`.
        group_hashes: A hash that the rows of one group share, or 0 for a row that is in no group.
    """

    schema: Schema
    values: FloatArray
    targets: np.ndarray
    key_hashes: HashArray | None = None
    weights: FloatArray | None = None
    validation_mask: BoolArray | None = None
    timestamps: FloatArray | None = None
    period: Period | None = None
    group_hashes: HashArray | None = None

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def class_indices(self) -> IntArray:
        """Each row's class index. In regression, it is always 0."""
        return np.zeros(len(self), np.int64) if self.schema.is_regression else self.targets

    @property
    def class_count(self) -> int:
        """The number of classes. In regression, it is 1."""
        return len(self.schema.classes) or 1

    @property
    def class_totals(self) -> FloatArray:
        """The total row weight of each class, of shape (class_count,)."""
        return np.bincount(self.class_indices, self.weights, self.class_count).astype(np.float64)

    def take_rows(self, row_indices: IntArray) -> Table:
        """Return a copy of the rows at `row_indices`, with the same schema."""
        arrays = {name: getattr(self, name) for name in _ROW_ATTRIBUTES}
        selected_arrays = {name: array[row_indices] for name, array in arrays.items() if array is not None}
        return replace(self, values=self.values.take(row_indices, axis=1), **selected_arrays)

    def split_by_mask(self, holdout_mask: BoolArray) -> tuple[Table, Table]:
        """Return the training set and the holdout set, with a schema that describes only the training set.

        Categories that occur only in the holdout set become unknown values.
        """
        training = self.take_rows(np.flatnonzero(~holdout_mask))
        holdout = self.take_rows(np.flatnonzero(holdout_mask))
        fields = tuple(
            map(restrict_field_to_training, self.schema.fields, training.values, holdout.values, strict=True)
        )
        schema = self.schema.model_copy(update={"fields": fields})
        return replace(training, schema=schema), replace(holdout, schema=schema)

    def recode_to_schema(self, schema: Schema) -> Table:
        """Return the rows encoded with an existing model's schema, extended with their spellings and missing tokens.

        Raises:
            DataError: The target has values that `schema` cannot encode, or a column has another unit than its field.
        """
        source_fields = {field.name: field for field in self.schema.fields}
        fields = tuple(
            _merge_spellings(field, source_fields[field.name]) if field.name in source_fields else field
            for field in schema.fields
        )
        targets = _recode_column(self.targets, self.schema.target, schema.target)
        if self.schema.is_regression != schema.is_regression or np.isnan(targets).any():
            raise DataError(f'"{schema.target.name}" now has values that the model never saw. Train it again.')
        return replace(
            self,
            schema=schema.model_copy(update={"fields": fields}),
            values=self.recode_values(schema),
            targets=targets.astype(self.targets.dtype),
        )

    def recode_values(self, schema: Schema) -> FloatArray:
        """Return `values` encoded with `schema`. A field that is absent or has another kind here is all NaN.

        Raises:
            DataError: A field has another unit here.
        """
        index_by_name = {field.name: index for index, field in enumerate(self.schema.fields)}
        values = np.full((len(schema.fields), len(self)), np.nan)
        for index, field in enumerate(schema.fields):
            source_index = index_by_name.get(field.name)
            if source_index is None:
                continue
            source_field = self.schema.fields[source_index]
            if source_field.kind == field.kind:
                values[index] = _recode_column(self.values[source_index], source_field, field)
        return values


def _recode_column(values: np.ndarray, source_field: Field, destination_field: Field) -> FloatArray:
    """Return `values`, with the category codes of `source_field` mapped to those of `destination_field`."""
    if source_field.kind != "category":
        check_same_unit(destination_field, source_field)
        return values
    codes = [_find_category_code(destination_field, category) for category in source_field.categories]
    return _map_codes(values, np.array([*codes, None], np.float64))


def _map_codes(codes: np.ndarray, code_map: FloatArray) -> FloatArray:
    """Return the entry of `code_map` for each code. NaN selects the last entry."""
    mapped_codes: FloatArray = code_map[np.nan_to_num(codes, nan=-1).astype(np.int64)]
    return mapped_codes


def _find_category_code(field: Field, category: Value) -> float | None:
    with suppress(ValueError):  # A column that was boolean may now hold other values.
        return field.encode_value(category)
    return None


def _merge_spellings(field: Field, source_field: Field) -> Field:
    """Return `field`, extended with the category spellings, missing-value tokens and notation of `source_field`."""
    default_spellings = [(category,) for category in field.all_categories]
    # The dicts serve as ordered sets.
    spelling_sets = [dict.fromkeys(spellings) for spellings in field.spellings or default_spellings]
    if field.kind == "category":
        source_spellings = source_field.spellings or [(category,) for category in source_field.categories]
        for category, spellings in zip(source_field.categories, source_spellings, strict=True):
            code = _find_category_code(field, category)
            if code is not None:
                spelling_sets[int(code)] |= dict.fromkeys(spellings)
    merged_spellings = [tuple(spelling_set) for spelling_set in spelling_sets]
    if merged_spellings == default_spellings:
        merged_spellings = []
    missing_tokens = tuple(dict.fromkeys((*field.strays, *source_field.strays)))
    notation = (source_field.notation if source_field.kind == field.kind else None) or field.notation
    return field.replace_attributes(spellings=merged_spellings, strays=missing_tokens, notation=notation)


def check_column_names(
    column_names: Sequence[str], target: str, options: Options, source_description: str = "The table"
) -> None:
    """Raise DataError if there are too many columns, or the options name an absent column or conflicting uses.

    This needs no rows, so it can run before any are read. `source_description` is the subject of error messages.
    """
    if len(column_names) > MAX_COLUMNS:
        raise DataError(f"{source_description} has {len(column_names):,} columns; the limit is {MAX_COLUMNS:,}.")
    names_by_use: dict[str, Collection[str]] = {
        "the target": [target],
        "a key": options.key,
        "a group": options.group,
        "exact": options.exact,
        "ignored": options.ignore,
        "nominal": options.nominal,
        "numeric": options.numeric,
        "ordinal": options.category_orders,
        "increasing": options.increasing,
        "decreasing": options.decreasing,
        "the weight": [options.weight] if options.weight else [],
        "the validation column": [options.validation_column] if options.validation_column else [],
        "the time": [options.time] if options.time else [],
    }
    for names in names_by_use.values():
        for name in names:
            if name not in column_names:
                raise DataError(f'{source_description} has no column "{name}". {format_suggestion(name, column_names)}')
    for first_use, second_use in _CONFLICTING_USES:
        if shared_names := set(names_by_use[first_use]) & set(names_by_use[second_use]):
            raise DataError(f'Column "{min(shared_names)}" cannot be both {first_use} and {second_use}.')


def get_declared_kinds(target: str, options: Options) -> dict[str, FieldKind]:
    """Return the kind with which to read each column that the options constrain.

    Unless it is declared numeric, the target is read as categorical, which keeps its values exact. So is a group.
    """
    categorical_names = (target, options.validation_column, *options.nominal, *options.category_orders)
    numeric_names = (options.weight, *options.numeric)
    kinds: dict[str, FieldKind] = {name: "category" for name in categorical_names if name}
    kinds |= {name: "number" for name in numeric_names if name}
    return kinds | {name: "category" for name in options.unused_group_columns if name != options.weight}


def build_table(
    columns: Sequence[Column],
    target: str,
    options: Options,
    key_hashes: HashArray | None = None,
    kinds: Mapping[str, FieldKind] | None = None,
    exclusion_reasons: Mapping[str, str] | None = None,
    aligned_columns: Sequence[Column] = (),
) -> tuple[Table, list[Role]]:
    """Return the encoded rows that have a target and are in the time window, and the role of each column.

    The columns are consumed: each one's arrays are released as soon as it is encoded.

    Args:
        key_hashes: Shape (row_count,), from `hash_keys`.
        kinds: The kinds of columns other than those that the options declare.
        exclusion_reasons: Columns to exclude unless their kind is declared, each with the reason to report.
        aligned_columns: Further columns, which are not encoded, but are reduced in place to the table's rows.
    """
    kinds = {**(kinds or {}), **get_declared_kinds(target, options)}
    exclusion_reasons = {**find_numbering_columns(columns), **(exclusion_reasons or {})}
    target_column = _find_column(columns, target)
    if target_column.length == 0:
        raise DataError("There are no rows to train on.")
    target_role, target_field, targets = resolve_target_column(target_column, options)

    period = timestamps = None
    if options.time:
        time_column = _find_column(columns, options.time)
        period, timestamps, window_mask = compute_time_window(time_column, ~np.isnan(targets), options)
        time_role = _build_time_role(period, timestamps)
        for column in (*columns, *aligned_columns):
            column.keep_rows(np.flatnonzero(window_mask))
        timestamps = timestamps[window_mask]
        if key_hashes is not None:
            key_hashes = key_hashes[window_mask]
        # Some classes may occur only outside the window.
        target_role, target_field, targets = resolve_target_column(target_column, options)

    labelled_rows = np.flatnonzero(~np.isnan(targets))
    for column in aligned_columns:
        if len(labelled_rows) < column.length:
            column.keep_rows(labelled_rows)
    weights = validation_mask = None
    values = np.empty((len(columns) - 1, len(labelled_rows)))
    roles: list[Role] = []
    fields: list[Field] = []
    for column in columns:
        name = column.name
        if column is target_column:
            roles.append(target_role)
            continue
        if name == options.time:
            roles.append(time_role)
            continue
        if len(labelled_rows) < column.length:
            column.keep_rows(labelled_rows)
        if name == options.weight:
            roles.append(Role(name=name, role="weight", reason="says how much each row matters"))
            weights = read_weights(column)
        elif name == options.validation_column:
            roles.append(Role(name=name, role="validation", reason="marks the rows to prune on"))
            validation_mask = read_validation_mask(column)
        elif name in options.unused_group_columns:
            roles.append(Role(name=name, role="group", reason=GROUP_REASON))
        else:
            role, field, encoded_values = resolve_column(column, options, kinds.get(name), exclusion_reasons.get(name))
            column.numbers = column.codes = None
            roles.append(role)
            if field is not None:
                field_index = len(fields)
                values[field_index] = encoded_values
                fields.append(add_field_statistics(field, values[field_index]))

    schema = build_schema(fields, target_field, roles, options)
    table = Table(
        schema=schema,
        values=values[: len(fields)],
        targets=targets[labelled_rows].astype(np.float64 if schema.is_regression else np.int64),
        key_hashes=None if key_hashes is None else key_hashes[labelled_rows],
        weights=weights,
        validation_mask=validation_mask,
        timestamps=None if timestamps is None else timestamps[labelled_rows],
        period=period,
    )
    return table, roles


def _find_column(columns: Sequence[Column], name: str) -> Column:
    return next(column for column in columns if column.name == name)


def _build_time_role(period: Period, timestamps: FloatArray) -> Role:
    missing_count = int(np.isnan(timestamps).sum())
    reason = f"{period.first} to {period.last}"
    return Role(name=period.column, role="time", kind=period.kind, reason=reason, missing=missing_count)


def build_schema(fields: Sequence[Field], target: Field, roles: Sequence[Role], options: Options) -> Schema:
    """Return the schema for the resolved columns.

    Raises:
        DataError: There is no field, or a monotonic constraint names a column that is not an ordered field.
    """
    if not fields:
        reasons = format_list((f'"{role.name}" {role.reason}' for role in roles if role.role != "target"), 5)
        raise DataError(f"No column is left to learn from: {reasons or 'there is only the target'}.")
    ordered_names = {field.name for field in fields if field.kind != "category" or field.ordered}
    for option_name, names in (("increasing", options.increasing), ("decreasing", options.decreasing)):
        for name in names:
            if name not in ordered_names:
                raise DataError(f'Option {option_name} names "{name}", which is not a number or date field.')
    unused_names = tuple(role.name for role in roles if role.role not in ("target", "key", "field"))
    return Schema(fields=tuple(fields), target=target, key=options.key, left_out=unused_names)


def restrict_field_to_training(field: Field, training_values: FloatArray, holdout_values: FloatArray) -> Field:
    """Return the field with the categories and statistics of the training set. Both arrays are recoded in place."""
    if field.categories and not field.ordered:
        field = _drop_unseen_categories(field, training_values, holdout_values)
    return add_field_statistics(field, training_values)


def add_field_statistics(field: Field, values: FloatArray) -> Field:
    """Return the field with `has_missing` and, unless it is categorical, `low`, `high` and `whole` from `values`."""
    statistics: dict[str, float | bool] = {"has_missing": bool(np.isnan(values.min()))}
    if field.kind != "category":
        low = float(np.fmin.reduce(values))
        if not np.isnan(low):
            statistics["low"] = low
            statistics["high"] = float(np.fmax.reduce(values))
            # Checking the first values avoids a full pass for most fields that have fractions.
            statistics["whole"] = not (_has_fractions(values[:50]) or _has_fractions(values))
    return field.model_copy(update=statistics)


def _has_fractions(values: FloatArray) -> bool:
    return bool((np.floor(values) < values).any())


def _drop_unseen_categories(field: Field, training_values: FloatArray, holdout_values: FloatArray) -> Field:
    """Return the field without the categories that no training row has. Both arrays are recoded in place."""
    category_counts = np.bincount(training_values[~np.isnan(training_values)].astype(np.int64))
    seen_codes = np.flatnonzero(category_counts)
    if len(seen_codes) == len(field.categories):
        return field
    code_map = np.full(len(field.categories) + 1, np.nan)
    code_map[seen_codes] = np.arange(len(seen_codes))
    for values in (training_values, holdout_values):
        values[:] = _map_codes(values, code_map)
    categories = tuple(field.categories[code] for code in seen_codes)
    spellings = tuple(field.spellings[code] for code in seen_codes) if field.spellings else ()
    return field.replace_attributes(categories=categories, spellings=spellings)
