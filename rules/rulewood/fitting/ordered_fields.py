"""Present ordered categorical fields to the fitting code as integers, so that it splits them only into ranges.

The code of an ordered category is its rank, so the rows need no conversion. A finished model has ordinary categorical
splits, which inference and the exports handle like any others.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf, nan

import numpy as np

from rulewood.core.schema import Field, Schema
from rulewood.core.tree import Split, Tree
from rulewood.data.table import Table
from rulewood.fitting.tree_ops import SplitReplacement, replace_splits
from rulewood.model.tree_model import TreeModel


def encode_ordered_table(table: Table) -> Table:
    """Return the same rows, with each ordered field described as a number."""
    if not _has_ordered_fields(table.schema):
        return table
    return replace(table, schema=_encode_schema(table.schema))


def encode_ordered_model(model: TreeModel) -> TreeModel:
    """Return the equivalent model in which each ordered field is a number. Its overrides cannot be evaluated."""
    if not _has_ordered_fields(model.schema):
        return model

    def encode_split(node: int, split: Split) -> Split:
        low_child = split.slot_children[0]
        high_child = split.slot_children[-1]
        if low_child != high_child:
            return Split(split.field_index, split.slot_children.count(low_child) - 1.0, [low_child, high_child])
        # The split only tests whether the value is known.
        [missing_child] = set(model.tree.get_children(node)) - {low_child}
        return Split(split.field_index, inf, [low_child, missing_child])

    tree = _convert_ordered_splits(model.tree, model.schema, encode_split)
    return replace(model, schema=_encode_schema(model.schema), tree=tree)


def decode_ordered_model(model: TreeModel, schema: Schema) -> TreeModel:
    """Return the equivalent model with the ordered fields of `schema`, which is the schema before encoding."""
    if not _has_ordered_fields(schema):
        return model

    def decode_split(node: int, split: Split) -> Split:
        low_child, high_child = split.slot_children
        codes = range(len(schema.fields[split.field_index].categories))
        return Split(split.field_index, nan, [low_child if code <= split.threshold else high_child for code in codes])

    field_pairs = zip(schema.fields, model.schema.fields, strict=True)
    fields = tuple(original if original.ordered else fitted for original, fitted in field_pairs)
    tree = _convert_ordered_splits(model.tree, schema, decode_split)
    return replace(model, schema=model.schema.model_copy(update={"fields": fields}), tree=tree)


def _has_ordered_fields(schema: Schema) -> bool:
    return any(field.ordered for field in schema.fields)


def _encode_schema(schema: Schema) -> Schema:
    fields = tuple(_encode_field(field) if field.ordered else field for field in schema.fields)
    return schema.model_copy(update={"fields": fields})


def _encode_field(field: Field) -> Field:
    max_code = len(field.categories) - 1
    return Field(name=field.name, kind="number", has_missing=field.has_missing, whole=True, low=0, high=max_code)


def _convert_ordered_splits(tree: Tree, schema: Schema, convert_split: Callable[[int, Split], Split]) -> Tree:
    """Return `tree` with `convert_split(node, split)` for each primary and surrogate split on an ordered field."""
    ordered_indices = [index for index, field in enumerate(schema.fields) if field.ordered]
    replacements = {
        node: SplitReplacement(convert_split(node, tree.get_split(node)), int(tree.unknown[node]))
        for node in np.flatnonzero(np.isin(tree.field, ordered_indices)).tolist()
    }
    surrogate_splits = {
        node: convert_split(node, split) if split.field_index in ordered_indices else split
        for node, split in tree.stand_ins.items()
    }
    return replace(replace_splits(tree, replacements), stand_ins=surrogate_splits)
