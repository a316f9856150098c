"""Ranking, calibration, size and speed on ten real two-class tables, beside scikit-learn and LightGBM."""

import runpy
from functools import partial
from statistics import fmean, geometric_mean, median
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier

import rulewood
from tests.benchmarks.measurement import BenchmarkResult, build_speedup_result, time_call
from tests.benchmarks.pandas_peer import fit_sklearn_tree
from tests.benchmarks.tables import WARM_UP_ROW_COUNT, load_table
from tests.support import REFERENCE_DIRECTORY

MAX_AUC_DEFICIT = 0.015
MAX_CALIBRATION_GAP = 0.02
MIN_GRID_SEARCH_SPEEDUP = 5
MIN_LARGE_TABLE_SPEEDUP = 4
MIN_EIGHT_RULE_ADVANTAGE = 0.01
# The minimum mean AUC and the maximum geometric mean of the rule counts.
TARGETS = {"default": (0.772, 20), "auto": (0.785, 40)}
PARAMETER_GRID = {"max_leaf_nodes": [8, 16, 32, 64], "min_samples_leaf": [20, 60, 150]}


class Score(NamedTuple):
    """One learner's results on a fold, or their average."""

    auc: float
    rule_count: float
    seconds: float
    calibration_gap: float = 0  # the mean stated confidence minus the accuracy

    def __str__(self):
        return f"AUC {self.auc:.3f}, {self.rule_count:.1f} rules"


def _evaluate_rulewood(frame, test_mask, **options):
    training_frame = frame[~test_mask]
    start_time = perf_counter()
    ruleset = rulewood.train(training_frame, "class", **options)
    rule_count = len(ruleset.rules)
    seconds = perf_counter() - start_time

    test_frame = frame[test_mask]
    is_positive = test_frame["class"].to_numpy() == "yes"
    risks = ruleset.probabilities(test_frame)[:, ruleset.schema.classes.index("yes")]
    decides_positive = ruleset.predict(test_frame) == "yes"
    confidences = np.where(decides_positive, risks, 1 - risks)
    calibration_gap = confidences.mean() - (decides_positive == is_positive).mean()
    return Score(roc_auc_score(is_positive, risks), rule_count, seconds, calibration_gap)


def _evaluate_peer(fit_model, frame, test_mask):
    """`fit_model` returns a classifier and its number of leaves. One-hot encoding is not timed."""
    features = pd.get_dummies(frame.drop(columns="class")).to_numpy(float)
    labels = frame["class"].to_numpy() == "yes"
    start_time = perf_counter()
    model, leaf_count = fit_model(features[~test_mask], labels[~test_mask])
    seconds = perf_counter() - start_time
    return Score(roc_auc_score(labels[test_mask], model.predict_proba(features[test_mask])[:, 1]), leaf_count, seconds)


def _fit_grid_search(features, labels):
    tree = DecisionTreeClassifier(criterion="entropy", random_state=0)
    best_tree = GridSearchCV(tree, PARAMETER_GRID, cv=3, scoring="roc_auc").fit(features, labels).best_estimator_
    return best_tree, best_tree.get_n_leaves()


def _fit_eight_leaves(criterion, features, labels):
    return DecisionTreeClassifier(criterion=criterion, max_leaf_nodes=8, random_state=0).fit(features, labels), 8


def _fit_lightgbm(features, labels):
    features, validation_features, labels, validation_labels = train_test_split(
        features, labels, test_size=0.2, stratify=labels, random_state=0
    )
    model = LGBMClassifier(n_estimators=1000, learning_rate=0.05, num_leaves=8, verbose=-1, n_jobs=1)
    callbacks = [early_stopping(30, verbose=False)]
    model.fit(features, labels, eval_X=validation_features, eval_y=validation_labels, callbacks=callbacks)
    return model, sum(tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"])


LEARNERS = {
    "default": _evaluate_rulewood,
    "grid search": partial(_evaluate_peer, _fit_grid_search),
    "auto": partial(_evaluate_rulewood, algorithm="auto"),
    "LightGBM": partial(_evaluate_peer, _fit_lightgbm),
    "8 rules": partial(_evaluate_rulewood, max_rules=8),
    "gini": partial(_evaluate_peer, partial(_fit_eight_leaves, "gini")),
    "entropy": partial(_evaluate_peer, partial(_fit_eight_leaves, "entropy")),
}


def _cross_validate(frame, row_folds):
    """Return each learner's score. The learners alternate within each fold, so that they meet the same load."""
    fold_scores = {name: [] for name in LEARNERS}
    for fold in np.unique(row_folds):
        for name, evaluate in LEARNERS.items():
            fold_scores[name].append(evaluate(frame, row_folds == fold))
    scores = {}
    for name, learner_scores in fold_scores.items():
        aucs, rule_counts, seconds, calibration_gaps = zip(*learner_scores, strict=True)
        scores[name] = Score(fmean(aucs), fmean(rule_counts), median(seconds), fmean(calibration_gaps))
    return scores


def _average_scores(scores):
    aucs, rule_counts, seconds, calibration_gaps = zip(*scores, strict=True)
    return Score(fmean(aucs), geometric_mean(rule_counts), sum(seconds), max(map(abs, calibration_gaps)))


def _iterate_table_results(table_name, scores):
    default_score = scores["default"]
    peer_score = scores["grid search"]
    advantage = default_score.auc - peer_score.auc
    title = f"`{table_name}`"
    target = f"{-MAX_AUC_DEFICIT}"
    yield BenchmarkResult(
        title, str(default_score), str(peer_score), f"{advantage:+.3f}", target, advantage >= -MAX_AUC_DEFICIT
    )
    yield build_speedup_result(
        f"{title}, time", default_score.seconds, peer_score.seconds, MIN_GRID_SEARCH_SPEEDUP, seconds_format=".3f"
    )
    yield BenchmarkResult(f"{title}, auto and LightGBM", str(scores["auto"]), str(scores["LightGBM"]))


def _iterate_summary_results(means):
    for name, peer_name in (("default", "grid search"), ("auto", "LightGBM")):
        score = means[name]
        min_auc, max_rule_count = TARGETS[name]
        yield BenchmarkResult(
            f"All tables, {name} and {peer_name}",
            rulewood=f"AUC {score.auc:.4f}, {score.rule_count:.1f} rules",
            peer=str(means[peer_name]),
            target=f"AUC {min_auc}, {max_rule_count} rules",
            is_met=score.auc >= min_auc and score.rule_count <= max_rule_count,
        )
        yield BenchmarkResult(
            f"Largest gap between confidence and accuracy, {name}",
            rulewood=f"{score.calibration_gap:.1%}",
            target=f"{MAX_CALIBRATION_GAP:.0%}",
            is_met=score.calibration_gap <= MAX_CALIBRATION_GAP,
        )
    for criterion in ("gini", "entropy"):
        advantage = means["8 rules"].auc - means[criterion].auc
        yield BenchmarkResult(
            f"All tables, 8 rules and 8 leaves by {criterion}",
            rulewood=str(means["8 rules"]),
            peer=str(means[criterion]),
            comparison=f"{advantage:+.3f}",
            target=f"{MIN_EIGHT_RULE_ADVANTAGE:+}",
            is_met=advantage >= MIN_EIGHT_RULE_ADVANTAGE,
        )


def benchmark_business_tables(directory):
    """Cross-validate Rulewood and its peers on the same five folds of each table."""
    loader = runpy.run_path(str(REFERENCE_DIRECTORY.parent / "business_tables.py"))
    table_scores = []
    for table_name, table_arguments in loader["TABLES"].items():
        scores = _cross_validate(*loader["load_table"](*table_arguments))
        table_scores.append(scores)
        yield from _iterate_table_results(table_name, scores)
    means = {name: _average_scores([scores[name] for scores in table_scores]) for name in LEARNERS}
    yield from _iterate_summary_results(means)


def benchmark_default_training(directory):
    """Compare the default algorithm, including its search, with one scikit-learn fit on a million rows."""
    for table_name in ("mixed", "numeric"):
        frame = load_table(table_name)
        rulewood.train(frame.head(WARM_UP_ROW_COUNT), "class")
        rulewood_seconds = median(time_call(lambda frame=frame: rulewood.train(frame, "class").rules) for _ in range(3))
        peer_seconds = time_call(partial(fit_sklearn_tree, frame.drop(columns="class"), frame["class"]))
        title = f"Train `{table_name}` with default options, {len(frame):,} rows"
        yield build_speedup_result(title, rulewood_seconds, peer_seconds, MIN_LARGE_TABLE_SPEEDUP, seconds_format=".3g")
