"""The input to every exporter, with the outputs and header sentences that the formats share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rulewood.core.conditions import quote_if_needed
from rulewood.core.schema import Field
from rulewood.core.values import Value
from rulewood.evaluation.formatting import format_count, format_rule_count
from rulewood.evaluation.report import Report
from rulewood.export.formats import ExportError, ExportFormat, get_unsupported_reason
from rulewood.model.compiler import compile_rules
from rulewood.model.manual_edits import ManualEdit, iterate_manual_edits
from rulewood.model.node_counts import NodeCounts
from rulewood.model.rule import Rule
from rulewood.model.tree_model import TreeModel

type RuleOutputs = dict[str, Value | None]

# The outputs that take the place of `confidence` in regression.
REGRESSION_OUTPUT_NAMES: tuple[str, ...] = ("spread", "interval_low", "interval_high")

_NOTES_BY_MISSING_OPTION = {
    "route": "A missing value, or a category not seen in training, takes one fixed branch of each test.",
    "blend": "A missing value, or a category not seen in training, follows every branch, and the rules vote.",
    "surrogate": "For a missing value, or a category not seen in training, a test on another field stands in.",
    "reject": "A record gets no decision if a value that its rule needs is missing, or was not seen in training.",
}


@dataclass(frozen=True)
class Provenance:
    """Metadata from the store about a version, shown in the human-readable formats."""

    version: int | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    """Labelled facts, such as the version's source and author."""
    approvals: Sequence[tuple[str, str, str, str]] = ()
    """The (time, author, action, reason) of each review and promotion, oldest first."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    """The current label and review status of each rule, by rule id."""
    private_fields: Sequence[str] = ()
    manual_edits: Sequence[ManualEdit] = ()
    selects: Mapping[str, str] = field(default_factory=dict)
    """The SELECT statement that returns each rule's rows from the source, by rule id."""


@dataclass(frozen=True, eq=False)
class ExportContext:
    """A model to export, with its statistics, report and provenance."""

    model_name: str
    tree_model: TreeModel
    holdout_counts: NodeCounts | None
    report: Report
    provenance: Provenance = field(default_factory=Provenance)

    @cached_property
    def rules(self) -> list[Rule]:
        """The overrides in their order, followed by the learned rules."""
        return compile_rules(self.tree_model, self.holdout_counts)

    @cached_property
    def manual_edits(self) -> Sequence[ManualEdit]:
        """The changes that people made, with their authors and reasons if a store recorded them."""
        return self.provenance.manual_edits or list(iterate_manual_edits(self.tree_model))

    @cached_property
    def edit_labels(self) -> dict[int, str]:
        """The label of each node that was edited manually."""
        labels: dict[int, str] = {}
        for edit in self.manual_edits:
            if edit.node is not None:
                labels[edit.node] = "; ".join(filter(None, [labels.get(edit.node), edit.format_label()]))
        return labels

    @cached_property
    def input_fields(self) -> dict[int, Field]:
        """The fields that the rules test, by their index in the schema."""
        fields = self.tree_model.schema.fields
        return {index: fields[index] for index in self.tree_model.used_field_indices}

    @cached_property
    def unseen_guard_fields(self) -> dict[int, Field]:
        """The fields, by index, in which an override's guard distinguishes unseen categories from missing values."""
        guards = self.tree_model.override_guards.values()
        indices = {index for guard in guards if guard.errors for index in guard.unseen_fields}
        return {index: field for index, field in self.input_fields.items() if index in indices}

    @property
    def title(self) -> str:
        """The model name, followed by the version number if there is one."""
        name = quote_if_needed(self.model_name)
        version = self.provenance.version
        return f"{name} version {version}" if version else name

    @cached_property
    def output_names(self) -> list[str]:
        """The names of the values that an executable export returns for a record."""
        uncertainty_names = REGRESSION_OUTPUT_NAMES if self.tree_model.schema.is_regression else ("confidence",)
        names = ["decision", "rule_id", *uncertainty_names]
        if self.tree_model.has_risk_output:
            names.append("risk")
        if self.tree_model.policy.band_actions:
            names.append("action")
        if self.tree_model.manual_nodes:
            names.append("manual")
        return names

    def get_rule_outputs(self, rule: Rule) -> RuleOutputs:
        """Return the value of each of `output_names` for a record that fires `rule`."""
        outputs: RuleOutputs = {
            "decision": rule.outcome,
            "rule_id": rule.id,
            "confidence": rule.confidence,
            "risk": rule.risk,
            "action": rule.action,
            "manual": rule.manual,
        }
        standard_deviations = self.tree_model.training_counts.spreads
        if standard_deviations is not None:
            uncertainties = [float(standard_deviations[rule.node]), *self.tree_model.intervals[rule.node].tolist()]
            outputs.update(zip(REGRESSION_OUTPUT_NAMES, uncertainties, strict=True))
        return {name: outputs[name] for name in self.output_names}

    def build_header(self, *, case_folding_note: str = "", notes: Sequence[str] = ()) -> list[str]:
        """Return the lines of the file header.

        Args:
            case_folding_note: The spelling differences that an executable format ignores when it matches a category.
            notes: Format-specific lines to append.
        """
        rule_count_text = format_rule_count(len(self.rules), len(self.tree_model.overrides))
        target_name = quote_if_needed(self.tree_model.schema.target.name)
        lines = [
            f"{self.title}: {rule_count_text} for {target_name}, exported by Rulewood.",
            _NOTES_BY_MISSING_OPTION[self.tree_model.options.missing],
        ]
        if override_count := len(self.tree_model.overrides):
            verb = "come" if override_count > 1 else "comes"
            lines.append(f"{format_count(override_count, 'override')} written by hand {verb} first.")
        if any(guard.errors for guard in self.tree_model.override_guards.values()):
            lines.append("A record is rejected if it lacks a value that an override needs.")
        if case_folding_note:
            lines.append(f"A category matches every spelling seen in training, and also {case_folding_note}.")
            exact_names = [quote_if_needed(field.name) for field in self.input_fields.values() if field.exact]
            if exact_names:
                lines.append(f"These fields match only as they are written: {', '.join(exact_names)}.")
        return [*lines, *notes]

    def check_format(self, format: ExportFormat) -> None:
        """Raise ExportError if `format` cannot express the way that the model handles unknown values."""
        if reason := get_unsupported_reason(format, self.tree_model.options.missing):
            raise ExportError(reason)
