"""Convert a previous tree to the current table's schema, in which categories and classes may be new or absent."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.errors import DataError
from rulewood.core.schema import Field, Schema
from rulewood.core.tree import NO_INDEX, Split, Tree, find_heaviest_children
from rulewood.core.values import format_value
from rulewood.data.table import Table
from rulewood.data.units import check_same_unit
from rulewood.fitting.tree_ops import SplitReplacement, insert_leaves, replace_splits
from rulewood.model.tree_model import TreeModel

# A new category adds a rule to each split on its field. It is therefore treated as unknown until it has this many rows,
# or this fraction of the rows if that is fewer.
_MIN_NEW_CATEGORY_ROWS = 20
_MIN_NEW_CATEGORY_FRACTION = 0.01


class AlignedTree(NamedTuple):
    """A previous model's tree under a merged schema."""

    tree: Tree  # with node weights from the previous training rows
    outcomes: FloatArray  # each node's encoded outcome; NaN at a split or a new leaf
    node_map: IntArray  # the index in `tree` of each node of the original tree


def merge_schemas(previous_model: TreeModel, training_table: Table) -> Schema:
    """Return the schema of `training_table`, extended with what `previous_model` needs.

    The target and the fields that the tree splits on keep all their previous categories, because rule ids include them.

    Raises:
        DataError: The target, or a field that the tree splits on, is absent or has changed its type or unit.
    """
    schema = training_table.schema
    previous_schema = previous_model.schema
    if schema.is_regression != previous_schema.is_regression:
        previous_type = _describe_target_type(previous_schema)
        current_type = _describe_target_type(schema)
        raise DataError(f'"{schema.target.name}" was {previous_type} and is now {current_type}.')

    fields = list(schema.fields)
    index_by_name = {field.name: index for index, field in enumerate(fields)}
    min_category_rows = min(_MIN_NEW_CATEGORY_ROWS, _MIN_NEW_CATEGORY_FRACTION * len(training_table))
    for previous_index in _get_split_fields(previous_model.tree):
        previous_field = previous_schema.fields[previous_index]
        index = index_by_name.get(previous_field.name)
        if index is None or fields[index].kind != previous_field.kind:
            raise DataError(
                f'The rules test "{previous_field.name}", which is no longer a {previous_field.kind} field.'
            )
        check_same_unit(previous_field, fields[index])
        if previous_field.ordered or fields[index].ordered:
            if not (previous_field.ordered and fields[index].categories == previous_field.categories):
                raise DataError(f'The rules test "{previous_field.name}", whose order has changed.')
        elif previous_field.categories:
            codes = training_table.values[index]
            row_counts = np.bincount(codes[codes >= 0].astype(np.int64))
            fields[index] = _merge_categories(previous_field, fields[index], row_counts >= min_category_rows)

    target = schema.target
    if not schema.is_regression:
        target = _merge_categories(previous_schema.target, target, np.ones(len(schema.classes), bool))
    return schema.model_copy(update={"fields": tuple(fields), "target": target})


def align_tree_to_schema(previous_model: TreeModel, schema: Schema) -> AlignedTree:
    """Convert the tree of `previous_model` to `schema`, which must come from `merge_schemas`.

    The new categories of a field share a new leaf, without an outcome, at the first split on that field in each path.
    """
    tree = previous_model.tree
    index_by_name = {field.name: index for index, field in enumerate(schema.fields)}
    new_field_indices = {}
    slot_maps = {}
    for previous_index in _get_split_fields(tree):
        previous_field = previous_model.schema.fields[previous_index]
        new_index = index_by_name[previous_field.name]
        new_field_indices[previous_index] = new_index
        slot_maps[previous_index] = _map_to_previous_slots(previous_field, schema.fields[new_index])

    heaviest_children = find_heaviest_children(tree.parent, tree.weights)
    unknown_children = np.where(tree.unknown == NO_INDEX, heaviest_children, tree.unknown)

    def recode_split(split: Split, node: int) -> Split:
        # A new category's previous slot is NO_INDEX, which selects the last entry: the child for unknown values.
        children = np.append(split.slot_children, unknown_children[node])
        slot_children = children[slot_maps[split.field_index]].tolist()
        return Split(new_field_indices[split.field_index], split.threshold, slot_children)

    replacements = {
        node: SplitReplacement(recode_split(tree.get_split(node), node), unknown_children[node])
        for node in np.flatnonzero(tree.field != NO_INDEX).tolist()
    }
    # The new weights include the teachers' soft labels and the rows of overrides, which the training counts omit.
    has_soft_labels = previous_model.options.algorithm == "auto" and previous_model.calibration.shrinkage
    if has_soft_labels or (previous_model.overrides and not schema.is_regression):
        weights = _recode_classes(tree.weights, previous_model.schema, schema)
    else:
        weights = _recode_training_counts(previous_model, schema)
    recoded_tree = replace(
        replace_splits(tree, replacements),
        weights=weights,
        stand_ins={node: recode_split(split, node) for node, split in tree.stand_ins.items()},
    )
    aligned_tree, node_map = insert_leaves(recoded_tree, _find_new_category_slots(tree, slot_maps))

    leaves = np.flatnonzero(tree.field == NO_INDEX)
    leaf_outcomes = previous_model.decode_outcomes(previous_model.outcomes[leaves]).tolist()
    outcomes = np.full(len(aligned_tree.parent), np.nan)
    outcomes[node_map[leaves]] = [schema.target.encode_value(outcome) for outcome in leaf_outcomes]
    return AlignedTree(aligned_tree, outcomes, node_map)


def match_nodes(old_tree: Tree, new_tree: Tree) -> IntArray:
    """Return, for each node of `old_tree`, the node of `new_tree` that the same splits lead to, or NO_INDEX."""
    node_map = np.full(len(old_tree.parent), NO_INDEX)
    # A categorical split has the threshold NaN, which would not equal itself.
    old_thresholds = np.nan_to_num(old_tree.threshold).tolist()
    new_thresholds = np.nan_to_num(new_tree.threshold).tolist()
    stack = [(0, 0)]
    while stack:
        old_node, new_node = stack.pop()
        node_map[old_node] = new_node
        has_same_field = old_tree.field[old_node] == new_tree.field[new_node] != NO_INDEX
        if not has_same_field or old_thresholds[old_node] != new_thresholds[new_node]:
            continue
        child_map = {}
        if new_tree.unknown[new_node] != NO_INDEX:
            child_map[old_tree.unknown[old_node]] = new_tree.unknown[new_node]
        child_map.update(zip(old_tree.get_slot_children(old_node), new_tree.get_slot_children(new_node), strict=True))
        stack += child_map.items()
    return node_map


def _describe_target_type(schema: Schema) -> str:
    return "a continuous number" if schema.is_regression else "classes"


def _get_split_fields(tree: Tree) -> set[int]:
    """Return the indices of the fields that the tree's splits and surrogate splits use."""
    return set(tree.routing_arrays.field.tolist()) - {NO_INDEX}


def _merge_categories(previous_field: Field, current_field: Field, frequent_mask: BoolArray) -> Field:
    """Return `current_field` with all previous categories, and those new ones that are in `frequent_mask`."""
    previous_field = previous_field.replace_attributes(named=(), spellings=())
    categories = list(previous_field.categories)
    has_missing = current_field.has_missing
    for category, is_frequent in zip(current_field.categories, frequent_mask.tolist(), strict=False):
        try:
            is_new = previous_field.encode_value(category) is None
        except ValueError as error:
            # The message of this error is the expected type.
            value_text = format_value(category)[:60]
            raise DataError(f'"{previous_field.name}" was {error}, and now holds "{value_text}".') from None
        if is_new and is_frequent:
            categories.append(category)
        elif is_new:
            # The rows of a category that is left out will be encoded as unknown.
            has_missing = True
    categories.sort(key=format_value)
    return current_field.replace_attributes(categories=categories, spellings=(), has_missing=has_missing)


def _map_to_previous_slots(previous_field: Field, current_field: Field) -> IntArray:
    """Return the previous slot for each slot of a split on `current_field`, or NO_INDEX for a new category."""
    if not current_field.categories:
        return np.array([0, 1])
    previous_codes = {format_value(category): code for code, category in enumerate(previous_field.categories)}
    return np.array([previous_codes.get(format_value(category), NO_INDEX) for category in current_field.categories])


def _find_new_category_slots(tree: Tree, slot_maps: dict[int, IntArray]) -> dict[int, BoolArray]:
    """Return a mask of the new categories' slots for the first split on their field in each path."""
    slot_masks = {}
    for field_index, previous_slots in slot_maps.items():
        is_new = previous_slots == NO_INDEX
        if not is_new.any():
            continue
        subtree_end = 0
        for node in np.flatnonzero(tree.field == field_index).tolist():
            if node >= subtree_end:
                slot_masks[node] = is_new
                subtree_end = tree.subtree_ends[node]
    return slot_masks


def _recode_classes(class_counts: FloatArray, previous_schema: Schema, schema: Schema) -> FloatArray:
    """Return `class_counts`, of shape (node_count, class_count), with a column for each class of `schema`."""
    # A new class's previous code is NO_INDEX, which selects the appended column of zeros.
    previous_codes = _map_to_previous_slots(previous_schema.target, schema.target)
    return np.pad(class_counts, ((0, 0), (0, 1)))[:, previous_codes]


def _recode_training_counts(previous_model: TreeModel, schema: Schema) -> FloatArray:
    """Return the model's weighted training counts, with shape (node_count, class_count), in the classes of `schema`.

    In regression, each leaf's mean becomes a soft label over two classes, as in `TrainingContext`.
    """
    tree = previous_model.tree
    node_count = len(tree.parent)
    weighted_counts = previous_model.training_counts.weighted_counts[:node_count]
    means = previous_model.training_counts.means
    if means is None:
        return _recode_classes(weighted_counts, previous_model.schema, schema)
    target_min = schema.target.low or 0
    target_max = schema.target.high or 0
    scaled_means = ((means[:node_count] - target_min) / (target_max - target_min)).clip(0, 1)
    soft_labels = np.column_stack([1 - scaled_means, scaled_means])
    is_leaf = tree.field == NO_INDEX
    node_weights: FloatArray = tree.sum_subtrees(weighted_counts * soft_labels * is_leaf[:, None])
    return node_weights
