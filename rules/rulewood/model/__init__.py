"""A trained model: its tree, node counts, decision policy and overrides, and the rules that are compiled from them."""

lazy from rulewood.model.calibration import Calibration
lazy from rulewood.model.compiler import compile_rules
lazy from rulewood.model.decision_policy import list_actions
lazy from rulewood.model.manual_edits import (
    MANUAL_EDIT_HEADINGS,
    ManualEdit,
    describe_node_edit,
    format_node_value,
    iterate_edited_nodes,
)
lazy from rulewood.model.node_counts import NodeCounts
lazy from rulewood.model.override_guards import build_excluded_conditions, find_required_fields
lazy from rulewood.model.override_parser import parse_statement
lazy from rulewood.model.overrides import parse_overrides
lazy from rulewood.model.partition_check import check_partition
lazy from rulewood.model.pins import Pins
lazy from rulewood.model.rule import Rule, Statistics, compute_wilson_interval, create_class_counts
lazy from rulewood.model.rule_display import MANUAL_LABEL, describe_unknown_values, format_rule_statement
lazy from rulewood.model.tree_model import TreeModel

__all__ = [
    "MANUAL_EDIT_HEADINGS",
    "MANUAL_LABEL",
    "Calibration",
    "ManualEdit",
    "NodeCounts",
    "Pins",
    "Rule",
    "Statistics",
    "TreeModel",
    "build_excluded_conditions",
    "check_partition",
    "compile_rules",
    "compute_wilson_interval",
    "create_class_counts",
    "describe_node_edit",
    "describe_unknown_values",
    "find_required_fields",
    "format_node_value",
    "format_rule_statement",
    "iterate_edited_nodes",
    "list_actions",
    "parse_overrides",
    "parse_statement",
]
