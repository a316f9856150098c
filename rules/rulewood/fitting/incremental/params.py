"""Choose, on the current rows, the hyperparameters with which retraining grows subtrees and compares them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray
from rulewood.core.tree import TOLERANCE, Tree
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.pruning import compute_significance_threshold, tune_hyperparameters
from rulewood.fitting.rule_budget import fit_within_rule_budget
from rulewood.fitting.tree_size import compute_root_loss, find_ccp_alpha_for_size
from rulewood.fitting.tuning.search import create_encoder
from rulewood.fitting.tuning.tuner import TunedTree
from rulewood.grower.params import TreeParams, WeightedSample


class RefitParams(NamedTuple):
    """The hyperparameters with which candidates are grown and compared with the previous tree."""

    tree_params: TreeParams
    ccp_alpha: float  # the reduction in loss that justifies one more rule
    confidence: float | None  # of pessimistic pruning, or None if a new subtree gets none
    fresh_tree: Tree | None = None  # the tree that algorithm tuned or auto fits without a warm start

    @classmethod
    def from_context(cls, context: TrainingContext, previous_rule_count: int) -> RefitParams:
        """Tune the hyperparameters on the current rows, by the pruning method of `context`."""
        tree_params = context.tree_params
        if context.pruning in ("none", "pessimistic"):
            # Training charges no penalty per rule with these methods, so neither does retraining.
            ccp_alpha = 0.0
        elif context.pruning == "significance":
            ccp_alpha = compute_significance_threshold(context)
        else:
            tree_params, complexity = tune_hyperparameters(context)
            ccp_alpha = complexity * compute_root_loss(context)
        if context.options.max_rules:
            # This option chose fewer rules than the tuned penalty would, so the penalty is raised to match.
            tree = context.grow_tree(context.sample, tree_params)
            ccp_alpha = max(ccp_alpha, find_ccp_alpha_for_size(context, tree, previous_rule_count))
        confidence = context.options.pruning_confidence if context.pruning == "pessimistic" else None
        return cls(tree_params, ccp_alpha, confidence)

    @classmethod
    def from_tuned_tree(cls, tuned_tree: TunedTree) -> RefitParams:
        """Return the hyperparameters that the search chose, with a penalty that gives the size of its tree.

        The search's own penalty applies to shrunk probabilities, and would leave too many rules under this loss.
        """
        context, fresh_tree, _ = tuned_tree
        options = context.options
        if options.max_rules and fresh_tree.rule_count > options.max_rules:
            fresh_tree = fit_within_rule_budget(context, fresh_tree, options.max_rules)
        is_pessimistic = (
            context.pruning == "pessimistic" if options.fixes_pruning else context.tree_params.use_gain_ratio
        )
        confidence = options.pruning_confidence if is_pessimistic else None
        params = cls(context.tree_params, 0.0, confidence, context.recompute_weights(fresh_tree))
        tree = context.recompute_weights(params.grow_tree(context, context.sample, params.tree_params))
        return params._replace(ccp_alpha=find_ccp_alpha_for_size(context, tree, fresh_tree.rule_count))

    def grow_tree(self, context: TrainingContext, sample: WeightedSample, tree_params: TreeParams) -> Tree:
        """Grow a tree on `sample` with `tree_params`, and choose its branches for unknown values."""
        context = replace(context.disable_progress(), sample=sample)
        if self.fresh_tree is None:
            return context.fit_missing_branches(context.grow_tree(sample, tree_params, self.confidence))
        encoder = create_encoder(context, tree_params)
        context = replace(context, sample=encoder.encode_sample(sample))
        tree = context.grow_tree(context.sample, tree_params, self.confidence)
        return encoder.decode_tree(context.fit_missing_branches(tree))

    def compute_node_costs(self, context: TrainingContext, tree: Tree) -> FloatArray:
        """Return each node's loss as a leaf, plus `ccp_alpha` unless the node is empty."""
        is_nonempty = tree.weights.sum(axis=1) > TOLERANCE
        return context.compute_node_losses(tree) + np.where(is_nonempty, self.ccp_alpha, 0.0)
