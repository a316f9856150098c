"""Save and load a rule set as JSON.

A loaded rule set is rebuilt from the tree. The rule texts are included for readers, and loading checks that their ids
and meaning agree with the tree. The class names and docstrings of the models are published in the JSON Schema.
"""

from itertools import chain
from json import detect_encoding
from typing import Annotated, Any, Final, Literal, Self, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, ValidationError, WithJsonSchema

from rulewood.core.array_types import FloatArray
from rulewood.core.errors import DataError, RulewoodError
from rulewood.core.lazy_matrix import LazyMatrix, Matrix, is_large_shape
from rulewood.core.options import Options
from rulewood.core.schema import FrozenModel, Schema
from rulewood.core.sparse_matrix import build_matrix, iterate_entries
from rulewood.core.tree import NO_INDEX, Split, Tree, compute_route_offsets
from rulewood.evaluation.report import Report
from rulewood.export.context import ExportContext
from rulewood.model.calibration import NO_CALIBRATION, Calibration
from rulewood.model.compiler import compile_rules
from rulewood.model.node_counts import NodeCounts
from rulewood.model.partition_check import check_partition
from rulewood.model.pins import NO_PINS
from rulewood.model.rule import Rule
from rulewood.model.tree_model import TreeModel
lazy from rulewood.export.rule_text_check import matches_rule

FORMAT_VERSION: Final = 3

_EDITED_MESSAGE = "This saved rule set has been edited: its rules no longer agree with its tree."

# These are not `type` statements, which would add named definitions to the JSON Schema.
_Threshold = Annotated[float, WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity"]}]})]
_Item = TypeVar("_Item")
# Validation stops at the first invalid item, because an error for each of a million items would exhaust the memory.
_List = Annotated[list[_Item], Field(fail_fast=True)]


class _Tree(FrozenModel):
    """The tree as parallel arrays, with the nodes in depth-first order and the root first. An index of -1 is absent."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    parent: _List[int]
    field: _List[int]
    """The index of each split's field in `columns.fields`."""
    threshold: _List[_Threshold]
    """NaN unless the split is on a number or time, and Infinity if it tests only whether the value is known."""
    routes: _List[int]
    """For each split in order: the child for each category, or the children for at most and above the threshold."""
    unknown: _List[int]
    """The child that receives unknown values."""
    weights: _List[_List[float] | dict[int, float]]
    """C4.5's fractional counts of training rows, by node and class. A node's counts are either a list with an entry
    for every class or, in a large tree with many classes, an object with the nonzero counts by class index."""
    stand_ins: dict[int, tuple[int, _Threshold, _List[int]]]
    """The surrogate split of each node that has one, as its field index, threshold and routes."""


class _Tally(FrozenModel):
    """Row counts by node and class, and regression statistics by node. Overrides follow the tree's nodes."""

    counts: _List[_List[int] | dict[int, int]]
    """In the same form as the tree's weights."""
    weighted: _List[_List[float] | dict[int, float]] | None
    means: _List[float] | None
    spreads: _List[float] | None


class RuleSetDocument(FrozenModel):
    """The JSON document of a saved rule set."""

    rulewood: Literal[1, 2, 3]
    """The version of this format."""
    rules: dict[str, str]
    """The text of each rule, by rule id. It must state the same conditions and outcome as the tree."""
    columns: Schema
    options: Options
    report: Report
    tree: _Tree
    outcomes: _List[float]
    """The class index of each node, or its predicted number in regression."""
    training: _Tally
    holdout: _Tally | None
    calibration: Calibration = NO_CALIBRATION
    """Format 1 has none."""

    @classmethod
    def from_tree_model(
        cls,
        tree_model: TreeModel,
        holdout_counts: NodeCounts | None,
        report: Report,
        rules: list[Rule],
        **extra_fields: Any,
    ) -> Self:
        """Return the document for a model. `extra_fields` sets the fields that a subclass adds."""
        return cls(
            **extra_fields,
            rulewood=FORMAT_VERSION,
            rules={rule.id: rule.text for rule in rules},
            columns=tree_model.schema,
            options=tree_model.options,
            report=report,
            tree=_copy_attributes(_Tree, tree_model.tree),
            outcomes=tree_model.outcomes.tolist(),
            training=_copy_attributes(_Tally, tree_model.training_counts),
            holdout=_copy_attributes(_Tally, holdout_counts) if holdout_counts else None,
            calibration=tree_model.calibration,
        )

    @classmethod
    def parse_json(cls, text: str | bytes) -> tuple[Self, TreeModel, NodeCounts | None]:
        """Parse and validate a saved rule set, and return the document, its model and its holdout counts.

        Raises:
            DataError: The text is not a saved rule set, is from a newer release, is corrupt, or has edited rules.
        """
        try:
            if not isinstance(text, str):
                text = text.decode(detect_encoding(text))  # Output redirection in PowerShell writes UTF-16.
            document = cls.model_validate_json(text)
            tree_model = document._build_tree_model()
            holdout_counts = document._build_node_counts(document.holdout) if document.holdout else None
            rules = compile_rules(tree_model, holdout_counts)
            check_partition(rules, tree_model.schema, tree_model.options.missing == "reject")
        except ValidationError as error:
            raise DataError(_describe_validation_error(error)) from None
        except UnicodeError:
            raise DataError("This is not a saved rule set: it is not text in UTF-8 or UTF-16.") from None
        except (ValueError, LookupError, ArithmeticError, RulewoodError) as error:
            raise DataError(f"This saved rule set is damaged: {error}") from None
        document._check_rules(rules)
        return document, tree_model, holdout_counts

    def _check_rules(self, rules: list[Rule]) -> None:
        """Raise DataError unless the saved ids and texts agree with `rules`, which were compiled from the tree."""
        # An id is a hash of the rule's conditions and class, so the ids reveal edits to the tree.
        rules_by_id = {rule.id: rule for rule in rules}
        if rules_by_id.keys() != self.rules.keys():
            raise DataError(_EDITED_MESSAGE)
        for rule_id, rule in rules_by_id.items():
            saved_text = self.rules[rule_id]
            # The texts also differ if the file was saved by a release that formats rules differently.
            if saved_text != rule.text and not matches_rule(saved_text, rule, self.columns):
                raise DataError(
                    f"{_EDITED_MESSAGE} The text of rule {rule_id} differs in its conditions or outcome. "
                    "Restore the text, and add an override to change a decision."
                )

    def _build_tree_model(self) -> TreeModel:
        tree = self._build_tree()
        _check_tree(tree, self.columns)
        node_count = len(tree.parent)
        pins = self.report.pins or NO_PINS
        if not set(pins.nodes) <= set(range(node_count)):
            raise ValueError("report.pins refers to nodes that are not in the tree.")
        dtype = np.float64 if self.columns.is_regression else np.int64
        outcomes = np.array(self.outcomes, dtype).reshape(node_count + len(self.options.override))
        training_counts = self._build_node_counts(self.training)
        tree_model = TreeModel(self.columns, self.options, tree, training_counts, outcomes, self.calibration, pins)
        pinned_actions = {*pins.actions.values(), *pins.retained_actions.values(), *pins.override_actions.values()}
        if not pinned_actions <= set(tree_model.policy.band_actions):
            raise ValueError("report.pins refers to actions that no band has.")
        return tree_model

    def _build_tree(self) -> Tree:
        saved_tree = self.tree
        field_indices = np.array(saved_tree.field, np.int64)
        return Tree(
            parent=np.array(saved_tree.parent, np.int64),
            field=field_indices,
            threshold=np.array(saved_tree.threshold, np.float64),
            first_route=compute_route_offsets(field_indices, self.columns.category_counts),
            routes=np.array(saved_tree.routes, np.int64),
            unknown=np.array(saved_tree.unknown, np.int64),
            weights=_parse_matrix(saved_tree.weights, len(self.columns.classes) or 1, np.float64),
            stand_ins={node: Split(*split) for node, split in saved_tree.stand_ins.items()},
        )

    def _build_node_counts(self, saved_counts: _Tally) -> NodeCounts:
        node_count = len(self.outcomes)
        shape = (node_count, len(self.columns.classes) or 1)
        if self.columns.is_regression and None in (saved_counts.means, saved_counts.spreads):
            raise ValueError("a regression model must have means and spreads.")
        counts = _parse_matrix(saved_counts.counts, shape[1], np.int64)
        weighted = None if saved_counts.weighted is None else _parse_matrix(saved_counts.weighted, shape[1], np.float64)
        if counts.shape != shape or (weighted is not None and weighted.shape != shape):
            raise ValueError(f"row counts must have the shape {shape}.")
        if any((values < 0).any() for _, _, values in iterate_entries(counts)):
            raise ValueError("row counts must not be negative.")
        return NodeCounts(
            counts,
            weighted,
            _to_optional_array(saved_counts.means, (node_count,)),
            _to_optional_array(saved_counts.spreads, (node_count,)),
        )


def render_json(context: ExportContext) -> str:
    """Return the saved rule set as JSON text, without the data that a store adds about a version."""
    document = RuleSetDocument.from_tree_model(
        context.tree_model, context.holdout_counts, context.report, context.rules
    )
    return document.model_dump_json()


def _copy_attributes[Model: FrozenModel](model_class: type[Model], source: object) -> Model:
    """Build `model_class` from the attributes of `source` that have the same names, converting arrays to lists."""
    values = {}
    for name in model_class.model_fields:
        value = getattr(source, name)
        values[name] = _serialize_array(value) if isinstance(value, np.ndarray | LazyMatrix) else value
    return model_class(**values)


def _serialize_array(array: Any) -> Any:
    """Return `array` as a list. Each row of a large matrix becomes a dict of its nonzero values by column index."""
    if array.ndim == 1 or not is_large_shape(*array.shape):
        return array.tolist()
    column_indices = list(range(array.shape[1]))  # The dicts share these int objects.
    sparse_rows: list[dict[int, float]] = [{} for _ in range(len(array))]
    for rows, columns, values in iterate_entries(array):
        for row, column, value in zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True):
            sparse_rows[row][column_indices[column]] = value
    return sparse_rows


def _parse_matrix(saved_rows: list[Any], class_count: int, dtype: type[np.generic]) -> Matrix:
    """Return the matrix for a result of `_serialize_array`, or raise ValueError if `saved_rows` is invalid."""
    sparse_row_count = sum(isinstance(row, dict) for row in saved_rows)
    if sparse_row_count == 0:
        return np.array(saved_rows, dtype)
    if sparse_row_count < len(saved_rows):
        raise ValueError("the counts of its nodes must be all lists or all objects.")
    rows = np.arange(len(saved_rows)).repeat(list(map(len, saved_rows)))
    columns = np.fromiter(chain.from_iterable(saved_rows), np.int64)
    if ((columns < 0) | (columns >= class_count)).any():
        raise ValueError(f"a class index must be from 0 to {class_count - 1}.")
    values = np.fromiter(chain.from_iterable(row.values() for row in saved_rows), dtype)
    return build_matrix((len(saved_rows), class_count), rows, columns, values)


def _to_optional_array(values: list[Any] | None, shape: tuple[int, ...]) -> FloatArray | None:
    return None if values is None else np.array(values).reshape(shape)


def _describe_validation_error(error: ValidationError) -> str:
    detail = error.errors()[0]
    if detail["loc"] == ("rulewood",) and isinstance(detail["input"], int) and detail["input"] > FORMAT_VERSION:
        return "This rule set was saved by a newer release of Rulewood. Upgrade to open it."
    location = ".".join(map(str, detail["loc"])) or "the file"
    return f"This is not a saved rule set. In {location}: {detail['msg']}."


def _check_tree(tree: Tree, schema: Schema) -> None:
    """Raise ValueError if an index points outside the tree or to an ancestor. Kernels do not check their indices."""
    node_count = len(tree.parent)
    has_valid_shapes = tree.weights.shape == (node_count, len(schema.classes) or 1) and len(tree.field) == node_count
    if not (has_valid_shapes and _has_valid_parents(tree) and _has_valid_routes(tree, schema)):
        raise ValueError("its nodes do not form a tree.")


def _has_valid_parents(tree: Tree) -> bool:
    """Return whether the nodes are in depth-first order, and every parent is a split."""
    nodes = np.arange(len(tree.parent))
    parents = tree.parent[1:]
    if tree.parent[0] != NO_INDEX or not ((parents >= 0) & (parents < nodes[1:])).all():
        return False
    if (tree.field[parents] == NO_INDEX).any():
        return False
    subtree_sizes = tree.subtree_ends - nodes
    descendant_counts = np.bincount(parents, weights=subtree_sizes[1:], minlength=len(nodes))
    return bool((descendant_counts + 1 == subtree_sizes).all())


def _has_valid_routes(tree: Tree, schema: Schema) -> bool:
    """Return whether each split, including surrogates, suits its field and routes only to its own node's children."""
    nodes = np.arange(len(tree.parent))
    routing = tree.routing_arrays
    # The routing arrays have one entry for each node, followed by one for each surrogate split.
    split_nodes = np.append(nodes, list(tree.stand_ins)).astype(np.int64)
    if min(routing.field.min(), tree.unknown.min()) < NO_INDEX:
        return False
    if min(split_nodes.min(), routing.routes.min(initial=0)) < 0:
        return False

    category_counts = schema.category_counts
    if not np.array_equal(routing.first_route, compute_route_offsets(routing.field, category_counts)):
        return False
    is_threshold_split = (routing.field != NO_INDEX) & (category_counts[routing.field] == 0)
    if not np.array_equal(~np.isnan(routing.threshold), is_threshold_split):
        return False
    route_sources = split_nodes.repeat(np.diff(routing.first_route))
    if not np.array_equal(tree.parent[routing.routes], route_sources):
        return False
    routes_unknown = tree.unknown != NO_INDEX
    return np.array_equal(tree.parent[tree.unknown[routes_unknown]], nodes[routes_unknown])
