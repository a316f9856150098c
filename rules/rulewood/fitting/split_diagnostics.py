"""Explain a node's split by recomputing the node's impurity and the gain of each field."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.conditions import BranchConditionBuilder, build_condition
from rulewood.core.errors import DataError
from rulewood.core.schema import Field, Schema
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.data.holdout import split_train_holdout
from rulewood.data.table import Table
from rulewood.evaluation.report import Search
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.ordered_fields import encode_ordered_table
from rulewood.fitting.pipeline import create_c45_context, uses_c45_fallback
from rulewood.fitting.split_diagnostics_schema import Branch, Candidate, Working
from rulewood.fitting.thresholds import round_threshold
from rulewood.grower.params import ENTROPY, WeightedSample
from rulewood.grower.split_candidates import SplitCandidate, find_split_candidates
from rulewood.grower.weights import UNIT_WEIGHT
from rulewood.inference.batch_prediction import find_rule_nodes
from rulewood.model.tree_model import TreeModel


class _Impurity(NamedTuple):
    measure: Literal["entropy", "gini", "variance"]
    value: float
    gain_scale: float = 1  # converts the grower's gains to the units of `measure`


def compute_split_diagnostics(model: TreeModel, table: Table, node: int, search: Search | None) -> Working:
    """Return the diagnostics of `node`, computed from the training rows of `table`.

    Args:
        model: The model that contains the node.
        table: The current rows of the source, including the holdout set.
        node: The node's index in depth-first order.
        search: The search in the model's report, if any.

    Raises:
        DataError: The tree has no such node.
    """
    tree = model.tree
    if not 0 <= node < len(tree.parent):
        raise DataError(f"There is no node {node}. The nodes are 0 to {len(tree.parent) - 1}.")
    table, _ = split_train_holdout(table, model.options.holdout, model.schema)
    rule_nodes = find_rule_nodes(model, table.values)
    table = replace(table, values=table.schema.mask_override_categories(table.values))
    context = _restore_training_context(encode_ordered_table(table), model, search)

    # The path holds the nodes whose subtrees contain `node`, except for the root.
    path = np.flatnonzero(tree.subtree_ends[: node + 1] > node)[1:].tolist()
    sample = context.apply_cost_weights(context.sample)
    sample = sample.replace_weights(_compute_instance_weights(tree, table.values[:, sample.row_indices], sample, path))
    class_weights = np.bincount(sample.classes, sample.weights, sample.class_count) / UNIT_WEIGHT
    impurity = _compute_impurity(context, sample, class_weights)
    split_field_name = None if tree.field[node] == NO_INDEX else model.schema.fields[tree.field[node]].name
    candidates = _list_candidates(
        context, table.schema, sample, impurity.gain_scale, split_field_name, float(tree.threshold[node])
    )

    condition_builder = BranchConditionBuilder(tree, model.schema)

    def describe_branch(child: int) -> Branch:
        return Branch(node=child, test=condition_builder.get_branch_condition(child).text)

    return Working(
        node=node,
        path=[describe_branch(child) for child in path],
        branches=[describe_branch(child) for child in tree.get_children(node)],
        weight=class_weights.sum(),
        class_weights=dict(zip(table.schema.classes, class_weights.tolist(), strict=False)),
        measure=impurity.measure,
        impurity=impurity.value,
        candidates=candidates,
        notes=_build_notes(context, model, node, rule_nodes, candidates),
    )


def _restore_training_context(table: Table, model: TreeModel, search: Search | None) -> TrainingContext:
    """Return a context with the parameters that the tree was grown with, which a search may have chosen."""
    options = model.options
    if model.calibration.shrinkage:
        # Algorithm auto grows its trees with the loss and the decision policy of algorithm tuned.
        options = options.model_copy(update={"algorithm": "tuned"})
    context = TrainingContext.from_table(table, options)
    if uses_c45_fallback(model, search):
        return create_c45_context(context)
    if search is None or search.settings is None:
        return context
    tree_params = context.tree_params._replace(
        use_gain_ratio=search.settings.criterion == "gain-ratio",
        use_mdl_correction=search.settings.mdl_correction,
        group_categories=search.settings.grouping,
        min_branch_weight=search.settings.min_branch * UNIT_WEIGHT,
    )
    return replace(context, tree_params=tree_params)


def _compute_instance_weights(tree: Tree, values: FloatArray, sample: WeightedSample, path: list[int]) -> FloatArray:
    """Return the weight, in rows, with which each instance of `sample` reaches the last node of `path`.

    As in C4.5, an instance with a missing value follows each branch in proportion to the weight of the known values.
    `values` has shape (field_count, instance_count).
    """
    weights = sample.weights / UNIT_WEIGHT
    for child in path:
        field_index, threshold, slot_children = tree.get_split(tree.parent[child])
        is_known = ~np.isnan(values[field_index])
        known_values = values[field_index, is_known]
        slots = known_values if np.isnan(threshold) else known_values > threshold
        reaches_child = np.array(slot_children)[slots.astype(np.int64)] == child
        if child in slot_children:  # otherwise the branch is only for unknown values, and takes their whole weight
            weights[~is_known] *= weights[is_known][reaches_child].sum() / (weights[is_known].sum() or 1)
        weights[is_known] *= reaches_child
    return weights


def _compute_impurity(context: TrainingContext, sample: WeightedSample, class_weights: FloatArray) -> _Impurity:
    if context.policy.is_regression:
        targets = context.table.targets[sample.row_indices]
        normalized_weights = sample.weights / (sample.weights.sum() or 1)
        mean = normalized_weights @ targets
        variance = normalized_weights @ (targets - mean) ** 2
        gain_scale = np.ptp(context.table.targets) ** 2 / 2
        return _Impurity("variance", float(variance), float(gain_scale))
    proportions = class_weights[class_weights > 0] / (class_weights.sum() or 1)
    if context.tree_params.criterion == ENTROPY:
        return _Impurity("entropy", float(proportions @ np.log2(1 / proportions)))
    return _Impurity("gini", float(proportions @ (1 - proportions)))


def _list_candidates(
    context: TrainingContext,
    schema: Schema,
    sample: WeightedSample,
    gain_scale: float,
    split_field_name: str | None,
    node_threshold: float,
) -> list[Candidate]:
    """Return each field's best split on `sample`, in descending order of gain."""
    if len(sample.classes) == 0:
        return []
    tree_params = context.tree_params._replace(use_midpoint=True)
    constrained_splits = find_split_candidates(sample, tree_params)
    # A field that has no split within the constraints is listed with its best unconstrained split.
    unconstrained_splits = find_split_candidates(
        sample._replace(monotonic_constraints=np.zeros_like(sample.monotonic_constraints)),
        tree_params._replace(use_mdl_correction=False, min_branch_weight=1, min_gain=0.0),
    )
    splits = unconstrained_splits | constrained_splits

    candidates = []
    for field_index in sorted(splits, key=lambda index: -splits[index].gain):
        split = splits[field_index]
        field = schema.fields[field_index]
        is_chosen = field.name == split_field_name
        threshold = split.threshold
        if field.kind != "category" and not context.tree_params.use_midpoint:
            field_values = context.table.values[field_index]
            threshold = float(field_values[field_values <= threshold].max())
        if context.rounds_thresholds and field.kind != "category":
            preferred_threshold = node_threshold if is_chosen else np.nan
            test = _format_rounded_split(field, threshold, sample.values[field_index], preferred_threshold)
        else:
            test = _format_split(field, split, threshold)
        candidate = Candidate(
            field=field.name,
            test=test,
            gain=split.gain * gain_scale,
            penalty=split.penalty,
            split_information=split.split_information,
            ratio=split.gain_ratio * gain_scale,
            eligible=field_index in constrained_splits and split.is_eligible,
            chosen=is_chosen,
        )
        candidates.append(candidate)
    return candidates


def _format_rounded_split(field: Field, threshold: float, node_values: FloatArray, preferred_threshold: float) -> str:
    """Return the low branch's condition with a rounded threshold, or with `preferred_threshold` if it is equivalent."""
    lower = float(node_values.max(where=node_values <= threshold, initial=-np.inf))
    upper = float(node_values.min(where=node_values > threshold, initial=np.inf))
    is_equivalent = lower <= preferred_threshold < upper
    threshold = preferred_threshold if is_equivalent else round_threshold(field, threshold, lower, upper)
    return build_condition(field, threshold, [0], False).text


def _format_split(field: Field, split: SplitCandidate, threshold: float) -> str:
    """Return the condition of one branch of `split` as text. `threshold` applies unless `field` is categorical."""
    if field.ordered:
        codes = [code for code in range(len(field.categories)) if code <= split.threshold]
        return build_condition(field, np.nan, codes, False).text
    if field.kind == "category":
        if not split.category_codes:
            return "a branch for each value"
        return build_condition(field, np.nan, split.category_codes, False).text
    if field.kind != "number":
        threshold = np.floor(threshold)
    return build_condition(field, float(threshold), [0], False).text


def _build_notes(
    context: TrainingContext, model: TreeModel, node: int, rule_nodes: IntArray, candidates: list[Candidate]
) -> list[str]:
    """Return the caveats for the reader. `rule_nodes` holds the node of the rule that each current row fires."""
    notes = []
    current_row_counts = model.tree.sum_subtrees(np.bincount(rule_nodes, minlength=model.node_count))
    if (current_row_counts != model.training_counts.counts.sum(axis=1)).any():
        notes.append("The rows have changed since training. This working is on the rows as they are now.")
    if context.table.weights is not None or (context.cost_weights != 1).any():
        notes.append("Rows count here by their weights and costs, as they did while the tree grew.")
    is_leaf = model.tree.field[node] == NO_INDEX
    if not is_leaf and not _is_best_split(model, node, candidates, context.tree_params.use_gain_ratio):
        notes.append(
            "The node's own test, below, is not the best here. It was chosen on other rows, since pruning can "
            "move a test, or by a search, a limit or an edit."
        )
    return notes


def _is_best_split(model: TreeModel, node: int, candidates: list[Candidate], use_gain_ratio: bool) -> bool:
    """Return True if the best eligible candidate has the field and the threshold of the split at `node`."""
    best_candidate = max(
        (candidate for candidate in candidates if candidate.eligible),
        key=lambda candidate: candidate.ratio if use_gain_ratio else candidate.gain - candidate.penalty,
        default=None,
    )
    if best_candidate is None or not best_candidate.chosen:
        return False
    field_index, threshold, _ = model.tree.get_split(node)
    if np.isnan(threshold):
        return True
    return build_condition(model.schema.fields[field_index], threshold, [0], False).text == best_candidate.test
