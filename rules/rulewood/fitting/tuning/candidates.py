"""The ways of growing a tree that algorithm tuned compares. An option that the user set is the same in all of them."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

from rulewood.core.tree import Tree
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.pruning import grow_pruned_tree
from rulewood.grower.params import ENTROPY, GINI, TreeParams
from rulewood.grower.weights import UNIT_WEIGHT

# A large branch has at least this multiple of the square root of the number of rows.
_LARGE_BRANCH_FACTOR = 0.5
_REGRESSION_BRANCH_FACTORS = (1, 0.3)
# Above this many rows the branch size stops growing, so that a large table can still show a small pattern.
_MAX_ROWS_FOR_BRANCH_SIZE = 10_000
# A mean and a prediction interval from fewer rows than this are rarely worth a rule.
_MIN_REGRESSION_BRANCH_ROWS = 6


class Candidate(NamedTuple):
    """One way of growing a tree, before the options are applied to it."""

    is_c45: bool = False  # gain ratio and pessimistic pruning, instead of information gain
    group_categories: bool = True
    branch_factor: float = 0  # the minimum rows of a branch, as a multiple of the square root of the number of rows
    allows_tiny_rules: bool = False  # in regression

    def build_params(self, context: TrainingContext) -> TreeParams:
        """Return the grower's parameters for the rows and the options of `context`."""
        options = context.options
        params = context.tree_params
        if options.criterion is None and not context.policy.is_regression:
            params = params._replace(criterion=ENTROPY, use_gain_ratio=self.is_c45)
        # If no field has over two categories, grouping changes only the treatment of missing values.
        if options.grouping is None and context.sample.category_counts.max() > 2:
            params = params._replace(group_categories=self.group_categories)
        if options.min_branch is None:
            min_rows = int(self.branch_factor * sqrt(min(context.row_count, _MAX_ROWS_FOR_BRANCH_SIZE)))
            if context.policy.is_regression and not self.allows_tiny_rules:
                min_rows = max(min_rows, _MIN_REGRESSION_BRANCH_ROWS)
            params = params._replace(min_branch_weight=max(params.min_branch_weight, min_rows * UNIT_WEIGHT))
        # Small branches need the MDL correction against chance splits. Large ones do better without it.
        has_small_branches = self.branch_factor == 0 and not context.policy.is_regression
        return params._replace(use_mdl_correction=params.use_gain_ratio or has_small_branches)

    def grow_tree(self, context: TrainingContext, params: TreeParams) -> Tree:
        """Grow a tree on the sample of `context`, and apply any pruning that precedes the tuned one."""
        if context.options.fixes_pruning:
            return grow_pruned_tree(replace(context, tree_params=params))
        confidence = context.options.pruning_confidence if params.use_gain_ratio else None
        return context.fit_missing_branches(context.grow_tree(context.sample, params, confidence))


def list_candidates(context: TrainingContext) -> list[Candidate]:
    """Return the candidates that are always compared. The first of several with the same score is chosen."""
    if context.policy.is_regression:
        return [Candidate(branch_factor=factor) for factor in _REGRESSION_BRANCH_FACTORS]
    return [Candidate(), Candidate(branch_factor=_LARGE_BRANCH_FACTOR)]


def list_low_noise_candidates(context: TrainingContext) -> list[Candidate]:
    """Return the candidates that suit a nearly deterministic target. On other targets they win only by chance."""
    if context.policy.is_regression:
        return [Candidate(allows_tiny_rules=True)]
    return [Candidate(is_c45=True), Candidate(is_c45=True, group_categories=False)]


def get_criterion_name(params: TreeParams) -> str:
    """Return the value of option `criterion` that corresponds to `params`."""
    if params.criterion == GINI:
        return "gini"
    return "gain-ratio" if params.use_gain_ratio else "gain"
