"""The training report: its schema, feature importance and notes."""

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.lazy_matrix import map_rows
from rulewood.core.schema import FrozenModel
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.core.values import format_value
from rulewood.data.roles import Role
from rulewood.data.time_window import Period
from rulewood.evaluation.formatting import format_count, format_number
from rulewood.evaluation.metrics import Evaluation, RegressionEvaluation
from rulewood.model.decision_policy import RARE_CLASS_LIFT
from rulewood.model.pins import Pins
from rulewood.model.tree_model import TreeModel


class Trial(FrozenModel):
    """The cross-validated score of one learner at one size."""

    learner: str
    rules: int
    score: float


class TunedSettings(FrozenModel):
    """The settings that algorithm tuned chose, or that the options fixed."""

    criterion: str
    grouping: bool
    min_branch: int
    rule_penalty: float
    """The training loss that a rule must remove, in nats or in multiples of the target's variance."""
    shrinkage: float | None
    """The number of rows at which a weak split keeps half of its observed effect on the probabilities."""
    rows: int
    """The number of rows that were cross-validated, which are a sample of a large table."""
    mdl_correction: bool = False
    """True if the gain of each split was reduced by a minimum description length (MDL) penalty."""


class Search(FrozenModel):
    """The candidates that algorithm tuned or auto compared, by cross-validation within the training rows."""

    metric: str
    chosen: str
    curve: list[Trial]
    """The chosen learner at several sizes."""
    learners: list[Trial]
    """Each learner at its best size."""
    ensembles: list[Trial]
    """Ensembles, which are not interpretable. Their advantage in score is the cost of using readable rules."""
    settings: TunedSettings | None = None


class Report(FrozenModel):
    """A summary of a training run and of the quality of its rules."""

    training_rows: int
    holdout_rows: int
    skipped_rows: int
    """The number of rows whose target is missing."""
    evaluation: Evaluation
    importance: dict[str, float]
    """Each field's fraction of the information gain, or in regression of the variance reduction, largest first."""
    columns: list[Role]
    rare: bool
    """True if there are two classes and the minority class has under 10% of the rows, or 5% without shrinkage."""
    search: Search | None
    notes: list[str]
    period: Period | None = None
    """With a time column: the time ranges of the training set and the holdout set."""
    pins: Pins | None = None
    """The nodes that were edited manually, in this version or in a version that it was retrained from."""
    unused_fields: tuple[str, ...] = ()
    """The fields that no rule tests, directly or as a surrogate. Empty in older reports."""


def compute_feature_importance(model: TreeModel) -> dict[str, float]:
    """Return each field's fraction of the total impurity decrease, by field name and in descending order."""
    tree = model.tree
    fields = model.schema.fields
    node_count = len(tree.parent)  # Overrides are excluded.
    class_counts = model.training_counts.counts[:node_count].astype(np.float64)
    if model.training_counts.means is None:
        impurities = _compute_xlogx(class_counts.sum(axis=1)) - map_rows(_compute_xlogx, class_counts).sum(axis=1)
    else:
        impurities = _compute_regression_impurities(tree, class_counts[:, 0], model.training_counts.means[:node_count])
    child_impurities = np.bincount(tree.parent[1:], impurities[1:], minlength=node_count)
    gains = impurities - child_impurities
    is_split = tree.field != NO_INDEX
    field_gains = np.bincount(tree.field[is_split], gains[is_split].clip(0), minlength=len(fields))
    fractions = field_gains / (field_gains.sum() or 1)
    return {fields[index].name: float(fractions[index]) for index in np.argsort(-fractions, kind="stable")}


def list_unused_fields(model: TreeModel) -> list[str]:
    """Return the names of the fields that no split, surrogate split or override tests."""
    used_indices = set(model.used_field_indices)
    return [field.name for index, field in enumerate(model.schema.fields) if index not in used_indices]


def describe_tuning(report: Report) -> str | None:
    """Return a few sentences on the settings that algorithm tuned chose, or None if `report` has no such settings."""
    if report.search is None or report.search.settings is None:
        return None
    settings = report.search.settings
    metric = report.search.metric
    is_regression = isinstance(report.evaluation, RegressionEvaluation)
    # Option criterion has no value of its own for regression, where gini selects the variance.
    criterion = "variance reduction" if is_regression else settings.criterion
    categories = "grouped categories" if settings.grouping else "one branch per category"
    text = (
        f"Tuned for {metric} by cross-validation on {format_count(settings.rows, 'training row')}: criterion "
        f"{criterion}, {categories}, and at least {format_count(settings.min_branch, 'row')} per branch."
    )
    if not any(report.importance.values()):
        return f"{text} No split was kept, so the tree is a single rule."
    if settings.rule_penalty:
        penalty = format_number(settings.rule_penalty)
        loss = "squared error, in units of the target's variance" if is_regression else "loss, in nats"
        text += f" Pruning strength {penalty}: each extra rule must remove that much of the total training {loss}."
    else:
        text += " Tuning added no pruning penalty."
    if settings.shrinkage:
        text += (
            f" Shrinkage {format_number(settings.shrinkage)}: a split with weak evidence changes the probabilities by"
            " only part of the difference that it observed."
        )
    return text


def build_report_notes(model: TreeModel) -> list[str]:
    """Return notes on the options and data properties that make the rules differ from what a reader might expect."""
    options = model.options
    policy = model.policy
    notes = []
    if policy.has_rare_class:
        notes.append(_build_rare_class_note(model))
    if (options.band or options.increasing or options.decreasing) and policy.positive_class is not None:
        positive_label = format_value(model.schema.classes[policy.positive_class])
        notes.append(f"The risk is the probability of {positive_label}; --positive chooses the class.")
    if options.specifies_split and options.split_by != "row":
        shared_values = " and ".join(options.group) or "values"
        splits = "cross-validation fold" if options.time else "set and cross-validation fold"
        notes.append(f"Rows with the same {shared_values} are not independent, so they stay in the same {splits}.")
    if options.weight:
        notes.append(f"Outcomes and probabilities are weighted by {options.weight}. Counts and accuracy are not.")
    counts = model.training_counts.counts
    rejected_count = int(model.sum_over_roots(counts).sum() - counts[model.rule_nodes].sum())
    if rejected_count:
        notes.append(f"{rejected_count:,} training rows lack a value that the rules need, so no rule counts them.")
    return notes


def _build_rare_class_note(model: TreeModel) -> str:
    options = model.options
    class_priors = model.policy.class_priors
    rare, common = (format_value(model.schema.classes[class_index]) for class_index in class_priors.argsort())
    note = f"{rare} is rare: {class_priors.min():.2%} of the rows."
    advice = f"To price a missed {rare} in false alarms, use --cost '{rare}:{common}=COST'."
    has_default_costs = not options.cost and not options.class_weight
    if model.calibration.shrinkage:
        if has_default_costs:
            note += f" A rule decides {rare} when its risk is over {RARE_CLASS_LIFT} times that. {advice}"
        return note
    if options.prune is None and options.validation is None and options.complexity is None:
        note += " Rules were kept where their rates differ significantly."
    if has_default_costs:
        note += (
            f" Both classes weigh the same, so a rule decides {rare} when its rate is above that; probabilities"
            f" follow the true rates. {advice}"
        )
    return note


def _compute_regression_impurities(tree: Tree, row_counts: FloatArray, means: FloatArray) -> FloatArray:
    """Return each node's sum of squared deviations, minus a term that cancels between a node and its children."""
    leaf_row_counts = row_counts * (tree.field == NO_INDEX)
    overall_mean = leaf_row_counts @ means / (leaf_row_counts.sum() or 1)
    deviation_sums = tree.sum_subtrees(leaf_row_counts * (means - overall_mean))
    impurities: FloatArray = -(deviation_sums**2) / tree.sum_subtrees(leaf_row_counts).clip(1)
    return impurities


def _compute_xlogx(counts: FloatArray) -> FloatArray:
    """Return count * log2(count) for each count, or 0 for a count of 0."""
    terms: FloatArray = counts * np.log2(counts.clip(1))
    return terms
