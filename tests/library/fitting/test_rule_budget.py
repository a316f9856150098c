"""Pruning to a maximum rule count, and refinement of the splits that remain."""

from itertools import product

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import rulewood
from rulewood.core.options import Options
from rulewood.data.dataframes import build_table_from_frame
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.refinement import refine_splits
from rulewood.fitting.rule_budget import prune_to_max_leaves
from tests.support import declare_column_kinds, generate_random_columns, load_reference_dataset


def grow_random_tree(seed, **option_values):
    """Return the training context and the unpruned tree of a random table."""
    columns = generate_random_columns(seed, row_count=200, missing_fraction=0)
    options = Options.from_keywords(**declare_column_kinds(columns), **option_values)
    table, _ = build_table_from_frame(columns, "y", options)
    context = TrainingContext.from_table(table, options)
    return context, context.grow_tree(context.sample)


def sum_leaf_losses(context, tree):
    return context.compute_node_losses(tree)[tree.field < 0].sum()


def enumerate_prunings(tree, node_losses, node=0):
    """Return the (leaf count, loss) of every pruning of the subtree at `node`."""
    prunings = {(1, node_losses[node])}
    if tree.field[node] >= 0:
        child_prunings = [enumerate_prunings(tree, node_losses, child) for child in tree.get_children(node)]
        for combination in product(*child_prunings):
            leaf_counts, losses = zip(*combination, strict=True)
            prunings.add((sum(leaf_counts), sum(losses)))
    return prunings


@pytest.mark.parametrize("seed", range(20))
def test_pruning_to_a_budget_matches_exhaustive_search(seed):
    algorithm, max_depth = ("cart", 4) if seed % 2 else ("c45", 2)
    context, tree = grow_random_tree(seed, algorithm=algorithm, max_depth=max_depth, min_branch=8)
    prunings = enumerate_prunings(tree, context.compute_node_losses(tree))
    for max_leaves in (3, 5, 8):
        min_loss = min(loss for leaf_count, loss in prunings if leaf_count <= max_leaves)
        assert sum_leaf_losses(context, prune_to_max_leaves(context, tree, max_leaves, 0)) == min_loss


def test_refinement_never_increases_the_loss_and_often_reduces_it():
    loss_changes = []
    for seed in range(30):
        context, tree = grow_random_tree(seed, algorithm="cart", max_depth=3)
        refined_tree = refine_splits(context, tree, context.sample, 3)
        loss_changes.append(sum_leaf_losses(context, refined_tree) - sum_leaf_losses(context, tree))
    assert max(loss_changes) <= 0
    assert np.count_nonzero(loss_changes) > 10


@pytest.mark.parametrize("algorithm", ["tuned", "c45"])
def test_twenty_rules_beat_a_twenty_leaf_sklearn_tree(algorithm):
    frame, _ = load_reference_dataset("letter")
    train_frame = frame[:6000]
    test_frame = frame[6000:]
    ruleset = rulewood.train(train_frame, "class", algorithm=algorithm, max_rules=20)
    estimator = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=20)
    estimator.fit(train_frame.iloc[:, :-1], train_frame["class"])
    assert len(ruleset.rules) == 20
    accuracy = (ruleset.predict(test_frame) == test_frame["class"]).mean()
    assert accuracy > estimator.score(test_frame.iloc[:, :-1], test_frame["class"]) + 0.03
