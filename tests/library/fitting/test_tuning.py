"""Algorithm tuned: determinism, fixed options, rare classes, calibration and degenerate tables."""

from functools import cache

import numpy as np
import pytest

import rulewood
from rulewood.core.options import Options
from rulewood.core.tree import NO_INDEX
from rulewood.data.dataframes import build_table_from_frame
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.tuning.sampling import MIN_ROWS_FOR_TUNING
from rulewood.grower.cost_complexity import compute_pruning_path, select_pruned_leaves
from rulewood.model.calibration import compute_shrunk_probabilities
from tests.library.columns import shuffle_rows
from tests.library.fraud import FRAUD
from tests.support import declare_column_kinds, generate_order_columns, generate_random_columns


def generate_risk_columns(seed, row_count, intercept=0.0):
    """Return columns whose boolean target `y` follows a logistic model. Column `noise` is irrelevant."""
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, row_count)).round(2)
    codes = rng.integers(6, size=row_count)
    risks = 1 / (1 + np.exp(-(intercept + 1.2 * x + 0.6 * z + 1.5 * (codes % 2 - 0.5))))
    return {"x": x, "z": z, "noise": noise, "c": np.array(list("abcdef"))[codes], "y": rng.random(row_count) < risks}


def generate_segments(**counts_by_channel):
    """Return columns with the given (fraud row count, row count) for each channel."""
    columns = {"channel": [], "y": []}
    for channel, (fraud_count, row_count) in counts_by_channel.items():
        columns["channel"] += [channel] * row_count
        columns["y"] += ["fraud"] * fraud_count + ["ok"] * (row_count - fraud_count)
    return columns


@cache
def train_risk_model(**options):
    return rulewood.train(generate_risk_columns(0, 1500), "y", **options)


def grow_unpruned_tree(seed):
    """Return a tree with multiway splits, which has empty nodes for some seeds."""
    columns = generate_random_columns(seed, row_count=200)
    options = Options.from_keywords(**declare_column_kinds(columns), algorithm="id3")
    context = TrainingContext.from_table(build_table_from_frame(columns, "y", options)[0], options)
    return context.grow_tree(context.sample)


def sum_entropy(class_weights):
    return -sum(weight * np.log(weight / class_weights.sum()) for weight in class_weights if weight > 0)


def compute_naive_probabilities(tree, shrinkage):
    """Return the shrunk probabilities of every node, by recursion from the root."""
    priors = tree.weights[0] / tree.weights[0].sum()
    pseudo_rows = min(shrinkage, 2)
    probabilities = np.empty_like(tree.weights)

    def visit_node(node, estimate, row_count):
        floored = np.maximum(estimate, priors * pseudo_rows / (pseudo_rows + row_count) / 2)
        probabilities[node] = floored / floored.sum()
        children = np.flatnonzero(tree.parent == node)
        split_weights = tree.weights[children].sum(axis=0)
        split_rows = split_weights.sum()
        for child in children:
            child_rows = tree.weights[child].sum()
            if child_rows == 0:
                visit_node(child, estimate, split_rows)
                continue
            effect = tree.weights[child] / child_rows - split_weights / split_rows
            contrast_rows = child_rows * (split_rows - child_rows) / split_rows
            other_weights = split_weights - tree.weights[child]
            gain = sum_entropy(split_weights) - sum_entropy(tree.weights[child]) - sum_entropy(other_weights)
            split_shrinkage = shrinkage * np.exp(-((gain / 15) ** 2))
            visit_node(child, estimate + effect * contrast_rows / (contrast_rows + split_shrinkage), child_rows)

    visit_node(0, priors, tree.weights[0].sum())
    return probabilities


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize("is_sampled", [False, True])
def test_rules_are_independent_of_row_order_and_thread_count(monkeypatch, is_regression, is_sampled):
    if is_sampled:
        monkeypatch.setattr("rulewood.fitting.tuning.sampling._MAX_TUNING_ROWS", 400)
    columns = generate_risk_columns(1, 1000, intercept=-2)
    columns["z"][::7] = np.nan
    if is_regression:
        columns["y"] = columns["y"] + columns["x"] / 3
    rulesets = []
    for thread_count in (1, 3):
        monkeypatch.setattr("rulewood.fitting.tuning.search.THREAD_COUNT", thread_count)
        shuffled_columns = {name: values.tolist() for name, values in columns.items()}
        rulesets.append(rulewood.train(shuffle_rows(shuffled_columns, thread_count), "y"))
    first, second = rulesets
    assert len(first.rules) > 2
    assert (first.report.search.settings.rows < 1000) == is_sampled
    assert first.rules == second.rules
    assert first.report.search == second.report.search


@pytest.mark.parametrize("grouping", [False, True])
def test_grouping_stays_fixed(grouping):
    ruleset = train_risk_model(grouping=grouping)
    tree = ruleset.tree
    category_splits = np.flatnonzero(tree.field == [field.name for field in ruleset.schema.fields].index("c"))
    assert {len(tree.get_children(node)) for node in category_splits} == {2 if grouping else 6}
    assert ruleset.report.search.settings.grouping == grouping


@pytest.mark.parametrize("criterion", ["gain", "gain-ratio", "gini"])
def test_criterion_stays_fixed(criterion):
    search = train_risk_model(criterion=criterion).report.search
    assert search.settings.criterion == criterion
    assert all(trial.learner.startswith(f"{criterion},") for trial in search.learners)


@pytest.mark.parametrize("min_branch", [1, 200])
def test_min_branch_stays_fixed(min_branch):
    ruleset = train_risk_model(min_branch=min_branch, grouping=True)
    assert ruleset.report.search.settings.min_branch == min_branch
    assert min(rule.training.rows for rule in ruleset.rules) >= min_branch


@pytest.mark.parametrize(
    "pruning", [{"prune": "none"}, {"prune": "pessimistic"}, {"confidence": 0.01}, {"complexity": 0.01}], ids=str
)
def test_fixed_options_give_the_tree_of_c45(pruning):
    options = {"criterion": "gain-ratio", "grouping": True, "min_branch": 5, "thresholds": "value"} | pruning
    tuned_tree = train_risk_model(**options).tree
    c45_tree = train_risk_model(algorithm="c45", **options).tree
    assert tuned_tree.leaves > 2
    np.testing.assert_array_equal(tuned_tree.field, c45_tree.field)
    np.testing.assert_array_equal(tuned_tree.weights, c45_tree.weights)


@pytest.mark.parametrize(
    ("weak", "strong"),
    [({"confidence": 0.5}, {"confidence": 1e-6}), ({"complexity": 0}, {"complexity": 0.05})],
    ids=str,
)
def test_pruning_strength_controls_the_rule_count(weak, strong):
    assert len(train_risk_model(**weak).rules) > len(train_risk_model(**strong).rules)


@pytest.mark.parametrize("seed", range(8))
def test_small_table_gets_the_rules_of_c45(seed):
    columns = generate_random_columns(seed, row_count=MIN_ROWS_FOR_TUNING - 1)
    options = declare_column_kinds(columns)
    ruleset = rulewood.train(columns, "y", **options)
    assert ruleset.rules == rulewood.train(columns, "y", algorithm="c45", **options).rules
    assert (ruleset.options.algorithm, ruleset.report.search) == ("tuned", None)


@pytest.mark.parametrize("class_shares", [(0.5, 0.5), (0.95, 0.05), (0.4, 0.3, 0.3), None], ids=str)
def test_pure_noise_gives_about_one_rule(class_shares):
    rule_counts = []
    for seed in range(9):
        rng = np.random.default_rng([seed, 1])
        targets = rng.choice(len(class_shares), 600, p=class_shares) if class_shares else rng.normal(size=600)
        rule_counts.append(len(rulewood.train(generate_risk_columns(seed, 600) | {"y": targets}, "y").rules))
    assert np.median(rule_counts) == 1
    assert np.mean(rule_counts) < 2.5


def test_rare_class_keeps_its_segments_and_rates():
    ruleset = rulewood.train(FRAUD, "y")
    web_decision, shop_decision = (ruleset.decide({"channel": channel}) for channel in ("web", "shop"))
    assert (web_decision.decision, shop_decision.decision) == ("fraud", "ok")
    assert web_decision.probabilities["fraud"] == pytest.approx(0.2, abs=0.005)
    assert shop_decision.probabilities["fraud"] == pytest.approx(0.0022, abs=0.0005)


def test_rare_class_keeps_its_segments_in_a_sampled_table():
    rng = np.random.default_rng(0)
    columns = generate_segments(web=(20, 100), shop=(60, 60_000)) | {"noise": rng.random(60_100)}
    ruleset = rulewood.train(columns, "y")
    assert ruleset.report.search.settings.rows < 30_000
    rules = sorted(ruleset.rules, key=lambda rule: rule.risk)
    assert [(rule.outcome, rule.training.rows) for rule in rules] == [("ok", 60_000), ("fraud", 100)]
    assert [rule.risk for rule in rules] == pytest.approx([0.001, 0.2], rel=0.15)


@pytest.mark.parametrize("shop_fraud_counts", [(36, 44), (136, 144)], ids=["5%", "10%"])
def test_rules_are_continuous_in_the_class_share(shop_fraud_counts):
    """The fraud share is 0.2 points below the percentage in the test id, and then 0.2 points above it."""
    tables = [generate_segments(web=(30, 50), phone=(30, 200), shop=(count, 1750)) for count in shop_fraud_counts]
    channels = {"channel": ["web", "phone", "shop"]}
    below, above = (rulewood.train(columns, "y") for columns in tables)
    assert below.predict(channels).tolist() == above.predict(channels).tolist() == ["fraud", "ok", "ok"]
    assert below.probabilities(channels) == pytest.approx(above.probabilities(channels), abs=0.05)


@pytest.mark.parametrize("intercept", [0, -3.5])
def test_probabilities_are_calibrated_on_fresh_rows(intercept):
    ruleset = rulewood.train(generate_risk_columns(2, 4000, intercept), "y", positive=True)
    fresh_columns = generate_risk_columns(3, 20_000, intercept)
    probabilities = ruleset.probabilities(fresh_columns)
    accuracy = (probabilities.argmax(axis=1) == fresh_columns["y"]).mean()
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.02)
    risks = probabilities[:, 1]
    assert len(set(risks)) > 4
    for rows in np.array_split(risks.argsort(), 4):
        assert risks[rows].mean() == pytest.approx(fresh_columns["y"][rows].mean(), abs=0.04)


@pytest.mark.parametrize("seed", range(8))
def test_probabilities_are_a_distribution_that_agrees_with_the_outcome(seed):
    columns = generate_random_columns(seed, row_count=300) if seed else generate_order_columns(2000, label_noise=0)
    ruleset = rulewood.train(columns, "y")
    probabilities = ruleset.probabilities(columns)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert 0 < probabilities.min() <= probabilities.max() < 1
    outcome_indices = [ruleset.schema.classes.index(outcome) for outcome in ruleset.predict(columns)]
    outcome_probabilities = probabilities[np.arange(len(probabilities)), outcome_indices]
    assert outcome_probabilities == pytest.approx(probabilities.max(axis=1))


@pytest.mark.parametrize("seed", range(10))
def test_shrunk_probabilities_match_naive(seed):
    tree = grow_unpruned_tree(seed)
    shrinkages = np.array([0.25, 6, 250])
    expected = [compute_naive_probabilities(tree, shrinkage) for shrinkage in shrinkages]
    np.testing.assert_allclose(compute_shrunk_probabilities(tree.parent, tree.weights, shrinkages), expected, rtol=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_pruning_path_matches_pruning_at_each_alpha(seed):
    tree = grow_unpruned_tree(seed)
    rng = np.random.default_rng(seed)
    error_counts = tree.weights.sum(axis=1) - tree.weights.max(axis=1)
    # Error counts have ties, and the scaled ones do not.
    losses = np.array([error_counts, error_counts * rng.uniform(0.5, 1.5, len(error_counts))])
    validation_losses = rng.random(losses.shape)
    ccp_alphas = np.array([0, 0.5, 1, 2, 5, 1e30])
    is_counted = np.ones(len(tree.parent), bool)
    path_losses, rule_counts = compute_pruning_path(tree, is_counted, losses, validation_losses, ccp_alphas)
    assert rule_counts.max() > 1
    for variant, alpha_index in np.ndindex(rule_counts.shape):
        leaf_mask = select_pruned_leaves(tree, losses[variant], ccp_alphas[alpha_index])
        assert rule_counts[variant, alpha_index] == leaf_mask.sum()
        assert path_losses[variant, alpha_index] == pytest.approx(validation_losses[variant, leaf_mask].sum())


def test_saved_ruleset_keeps_its_probabilities():
    ruleset = train_risk_model()
    assert ruleset.tree_model.calibration.shrinkage
    ruleset.save("rules.json")
    loaded = rulewood.load("rules.json")
    columns = generate_risk_columns(1, 500)
    np.testing.assert_array_equal(loaded.probabilities(columns), ruleset.probabilities(columns))
    assert loaded.rules == ruleset.rules


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        pytest.param({"x": [1] * 120, "y": ["a", "a", "b"] * 40}, {"numeric": "x"}, id="constant field"),
        pytest.param({"x": [1] * 120, "y": np.arange(120) / 7}, {"numeric": "x"}, id="constant field in regression"),
        pytest.param({"y": ["a"] * 119 + ["b"]}, {}, id="class with one row"),
        pytest.param({"y": [f"k{row}" for row in range(120)]}, {"nominal": "y"}, id="distinct classes"),
        pytest.param({"y": ["a", "b"] * 60, "w": [1, 0] * 60}, {"weight": "w"}, id="class with zero weight"),
        pytest.param({"y": ["a", "b"] * 60, "w": [1] + [0] * 119}, {"weight": "w"}, id="one nonzero weight"),
    ],
)
def test_degenerate_table_gets_valid_rules(columns, options):
    columns = {"x": np.random.default_rng(0).normal(size=120)} | columns
    ruleset = rulewood.RuleSet.from_json(rulewood.train(columns, "y", **options).to_json())
    assert sum(rule.training.rows for rule in ruleset.rules) == 120
    assert (ruleset.tree.field == NO_INDEX).sum() <= 3
    if ruleset.schema.is_regression:
        assert np.isfinite(ruleset.predict(columns)).all()
    else:
        assert ruleset.probabilities(columns).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        pytest.param({"y": ["a"] * 120}, {}, id="one class"),
        pytest.param({"y": [1.5] * 120}, {"numeric": "y"}, id="constant numeric target"),
        pytest.param({"y": ["a", "b"] * 60, "w": [0] * 120}, {"weight": "w"}, id="zero weights"),
    ],
)
def test_unusable_table_raises_the_same_error_as_with_c45(columns, options):
    columns = {"x": np.arange(120) / 7} | columns
    with pytest.raises(rulewood.DataError) as expected:
        rulewood.train(columns, "y", algorithm="c45", **options)
    with pytest.raises(rulewood.DataError) as actual:
        rulewood.train(columns, "y", **options)
    assert str(actual.value) == str(expected.value)


def test_sample_of_a_table_with_few_large_groups_has_enough_of_them(monkeypatch):
    monkeypatch.setattr("rulewood.fitting.tuning.sampling._MAX_TUNING_ROWS", 200)
    columns = generate_risk_columns(0, 3000, intercept=-1) | {"store": np.arange(3000) % 30}
    assert rulewood.train(columns, "y", group="store").report.search.settings.rows == 3000
