"""Select the subtrees to replace, from the leaves to the root. A subtree is kept unless there is evidence against it.

Where the class frequencies are as before, a candidate needs a gain that is significant despite the search that found
it. Where they have shifted, an ordinary significant gain is enough. A change that extends beyond the subtrees that have
been replaced is learnt by replacing their ancestor, which at the root gives the tree of a fresh training.
"""

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.tree import NO_INDEX, Tree
from rulewood.fitting.incremental.baseline import BaselineTree
from rulewood.fitting.incremental.candidates import CandidateSubtree
from rulewood.fitting.incremental.evidence import MIN_Z_SCORE, RowGains
from rulewood.fitting.incremental.frequency_shift import MIN_SHIFT_Z_SCORE, FrequencyShifts
from rulewood.fitting.pruning import compute_significance_threshold
from rulewood.fitting.tree_ops import create_leaf_tree
from rulewood.fitting.tree_size import compute_root_loss

# A subtree whose frequencies have shifted is pruned if its gain over a single leaf is below this z-score.
_MAX_OBSOLETE_Z_SCORE = 2
# Without a shift, the squared z-score of a branch must exceed the base, plus this multiple of the Bonferroni threshold
# for each split that the search chose above or in that branch.
_BASE_SQUARED_Z_SCORE = 4
_THRESHOLD_FACTOR_PER_SPLIT = 0.7
# The gain of that branch must also exceed this multiple of the penalty that training charges for its rules.
_PENALTY_FACTOR = 1.5
# A subtree is replaced whole if its replacements would leave under this fraction of its rows unmoved.
_MIN_RETAINED_FRACTION = 0.4
# A few contrary rows in a pure leaf can be a significant shift, but their z-score is below this one.
_LARGE_SHIFT_Z_SCORE = 10
# After a shift, a branch that gains this z-score over the previous tree has a real pattern. The replacements below it
# have learnt only a part of that pattern if it also gains the second z-score over them.
_MIN_PATTERN_Z_SCORE = 6
_MIN_REMAINING_Z_SCORE = 2


def select_replacements(
    baseline: BaselineTree,
    previous_tree: Tree,
    candidates: dict[int, CandidateSubtree],
    ccp_alpha: float,
    pinned_mask: BoolArray,
) -> dict[int, Tree]:
    """Return the new subtree for each node to replace. None of those nodes descends from another.

    Args:
        baseline: The previous tree, with node weights from the current rows.
        previous_tree: The same tree, with node weights from the previous rows.
        candidates: The result of `grow_candidate_subtrees`.
        ccp_alpha: The penalty per rule that the candidates were pruned with.
        pinned_mask: The nodes that must not be replaced.
    """
    tree = baseline.tree
    selector = _Selector(baseline, FrequencyShifts(baseline, previous_tree), ccp_alpha)
    for node in reversed(range(len(tree.parent))):
        if not pinned_mask[node]:
            selector.evaluate_node(node, candidates.get(node))

    replacements = {}
    subtree_end = 0
    for node, subtree in sorted(selector.replacements.items()):
        if node >= subtree_end:
            replacements[node] = subtree
            subtree_end = tree.subtree_ends[node]
    return replacements


class _Selector:
    """The replacements that have been selected so far. One at a node supersedes those at its descendants."""

    def __init__(self, baseline: BaselineTree, shifts: FrequencyShifts, ccp_alpha: float) -> None:
        self.replacements: dict[int, Tree] = {}
        self._baseline = baseline
        self._sample = baseline.context.sample
        self._shifts = shifts
        self._ccp_alpha = ccp_alpha
        # Merging pure leaves sharpens their smoothed probabilities, which is a consistent gain but a negligible one.
        self._negligible_gain = MIN_Z_SCORE * compute_root_loss(baseline.context) / baseline.tree.weights[0].sum()
        self._losses = baseline.instance_losses.copy()  # with the replacements applied
        self._replaced_mask = np.zeros(len(baseline.tree.parent), bool)
        # The nodes that have been replaced, or whose shift needed no more than new statistics.
        self._resolved_mask = self._replaced_mask.copy()

    def evaluate_node(self, node: int, candidate: CandidateSubtree | None) -> None:
        """Prune `node`, replace it with `candidate`, or keep it. Its descendants must have been evaluated."""
        tree = self._baseline.tree
        is_leaf = tree.field[node] == NO_INDEX
        if not is_leaf and self._is_obsolete(node):
            self._replace_subtree(node, create_leaf_tree(tree.weights[node]), self._compute_leaf_losses(node))
        if candidate and (
            self._is_replacement_justified(node, candidate) or self._is_change_underfitted(node, candidate)
        ):
            self._replace_subtree(node, candidate.tree, candidate.losses)
        if (candidate or is_leaf) and self._shifts.has_shift:
            z_score, _ = self._shifts.measure_shift(node, self._resolved_mask)
            self._resolved_mask[node : tree.subtree_ends[node]] |= z_score > MIN_SHIFT_Z_SCORE

    def _replace_subtree(self, node: int, subtree: Tree, losses: FloatArray) -> None:
        nodes = slice(node, self._baseline.tree.subtree_ends[node])
        self.replacements[node] = subtree
        self._losses[self._baseline.get_node_instances(node)] = losses
        self._replaced_mask[nodes] = True
        self._resolved_mask[nodes] = True

    def _compute_leaf_losses(self, node: int) -> FloatArray:
        """Return the loss of each instance at `node`, if it were a leaf."""
        classes = self._sample.classes[self._baseline.get_node_instances(node)]
        losses: FloatArray = self._baseline.class_losses[node, classes]
        return losses

    def _is_obsolete(self, node: int) -> bool:
        """Return whether the frequencies below `node` have shifted so that its splits no longer have an effect."""
        if not self._resolved_mask[node : self._baseline.tree.subtree_ends[node]].any():
            return False
        instances = self._baseline.get_node_instances(node)
        if len(instances) == 0:
            return True
        gains = self._compute_leaf_losses(node) - self._losses[instances]
        return RowGains.from_instances(self._sample, instances, gains).compute_z_score() < _MAX_OBSOLETE_Z_SCORE

    def _is_replacement_justified(self, node: int, candidate: CandidateSubtree) -> bool:
        is_shifted = False
        # Without a shift anywhere, a replacement may be due to chance, and is no reason to replace its ancestors.
        if self._shifts.has_shift:
            has_replacements = self._replaced_mask[node : self._baseline.tree.subtree_ends[node]].any()
            excluded_mask = self._replaced_mask if has_replacements else self._resolved_mask
            z_score, fraction = self._shifts.measure_shift(node, excluded_mask)
            # The fewer rows keep their rule, the less stability there is to lose, and the less evidence is required.
            is_shifted = z_score >= MIN_Z_SCORE * fraction**2
            if has_replacements and (is_shifted or fraction < _MIN_RETAINED_FRACTION):
                return True

        instances = self._baseline.get_node_instances(node)
        gains, z_scores = self._summarize_gains(instances, self._baseline.instance_losses, candidate)
        if gains[0] <= self._negligible_gain:
            return False
        if is_shifted:
            return bool(z_scores.max() > MIN_Z_SCORE)

        # The replacements below `node` may already have the gain of the significant branches.
        changed_mask = self._find_significant_branches(candidate.tree, gains, z_scores)[candidate.leaves]
        if not changed_mask.any():
            return False
        remaining_gains = (self._losses[instances] - candidate.losses)[changed_mask]
        row_gains = RowGains.from_instances(self._sample, instances[changed_mask], remaining_gains)
        return row_gains.compute_z_score() > MIN_Z_SCORE

    def _is_change_underfitted(self, node: int, candidate: CandidateSubtree) -> bool:
        """Return whether `candidate` fits a change below `node` better than the descendants that were updated for it.

        A descendant has only a part of the rows of a change that crosses its boundary, and keeps the splits above it.
        """
        if self._baseline.context.options.algorithm == "auto":
            return False  # The errors of the teachers' soft labels are correlated, so they overstate this evidence.
        instances = self._baseline.get_node_instances(node)
        resolved_mask = self._resolved_mask[self._baseline.leaves[instances]]
        if not (self._shifts.has_shift and resolved_mask.any()):
            return False
        remaining_gains = self._losses[instances] - candidate.losses
        resolved_gains = RowGains.from_instances(self._sample, instances[resolved_mask], remaining_gains[resolved_mask])
        shift_z_score, fraction = self._shifts.measure_shift(node, ~self._resolved_mask)
        # The more rows have changed, the less stability there is to lose, and the less evidence is required.
        min_z_score = MIN_Z_SCORE * (1 - fraction) ** 4 if shift_z_score > _LARGE_SHIFT_Z_SCORE else MIN_Z_SCORE
        if resolved_gains.compute_z_score() > min_z_score:
            return True
        # The change may also extend to rules in which it has too few rows to be significant.
        _, z_scores = self._summarize_gains(instances, self._baseline.instance_losses, candidate)
        _, remaining_z_scores = self._summarize_gains(instances, self._losses, candidate)
        return bool(((z_scores > _MIN_PATTERN_Z_SCORE) & (remaining_z_scores > _MIN_REMAINING_Z_SCORE)).any())

    def _summarize_gains(
        self, instances: IntArray, losses: FloatArray, candidate: CandidateSubtree
    ) -> tuple[FloatArray, FloatArray]:
        """Return the gain and z-score of each branch of `candidate` over `losses`, which cover the whole sample."""
        row_gains = RowGains.from_instances(self._sample, instances, losses[instances] - candidate.losses)
        return row_gains.summarize_branches(candidate.tree, candidate.leaves)

    def _find_significant_branches(self, tree: Tree, gains: FloatArray, z_scores: FloatArray) -> BoolArray:
        """Return a mask of the nodes in the smallest branches of `tree` whose gain chance cannot explain."""
        split_counts = _compute_depths(tree) + tree.sum_subtrees((tree.field != NO_INDEX).astype(np.int64))
        context = self._baseline.context
        threshold = compute_significance_threshold(context)
        is_significant = z_scores > np.sqrt(
            _BASE_SQUARED_Z_SCORE + _THRESHOLD_FACTOR_PER_SPLIT * threshold * split_counts
        )
        # The synthetic rows of algorithm auto inflate a z-score, but not a log-likelihood.
        is_distilled = context.options.algorithm == "auto" and context.uses_log_loss
        rule_penalty = max(self._ccp_alpha, threshold) if is_distilled else self._ccp_alpha
        min_gains = _PENALTY_FACTOR * rule_penalty * (split_counts + 1)
        # A nearly certain pattern is exempt, as cross-validation picks the largest of equally good penalties.
        is_nearly_certain = (z_scores**2 > tree.weights.sum(axis=1) / 2) & (not is_distilled)
        is_significant &= (gains > min_gains) | is_nearly_certain
        is_smallest = is_significant & (tree.sum_subtrees(is_significant.astype(np.int64)) == 1)
        branch_mask = np.zeros(len(tree.parent), bool)
        for branch in np.flatnonzero(is_smallest).tolist():
            branch_mask[branch : tree.subtree_ends[branch]] = True
        return branch_mask


def _compute_depths(tree: Tree) -> IntArray:
    """Return the number of ancestors of each node."""
    nodes = np.arange(len(tree.parent))
    # In preorder, each earlier node is an ancestor unless its subtree has ended.
    return nodes - np.sort(tree.subtree_ends).searchsorted(nodes, "right")
