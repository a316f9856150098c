"""Accuracy, rule count and training time of tuned and auto, on the public data sets that have ten fixed folds."""

import json
from statistics import fmean, geometric_mean
from time import perf_counter
from typing import NamedTuple

import numpy as np

import rulewood
from tests.benchmarks.measurement import BenchmarkResult
from tests.support import REFERENCE_DIRECTORY, load_reference_dataset


class Score(NamedTuple):
    """A cross-validated accuracy and the mean number of rules."""

    accuracy: float
    rule_count: float

    def __str__(self):
        return f"{self.accuracy:.2%}, {self.rule_count:.1f} rules"


# The minimum accuracy and the maximum rule count for each configuration.
CONFIGURATIONS = {
    "default": ({}, Score(0.875, 20)),
    "auto": ({"algorithm": "auto"}, Score(0.89, 40)),
    "auto, short": ({"algorithm": "auto", "prefer": "short"}, Score(0.875, 13)),
}
MAX_SECONDS_ON_ADULT = 30


def _cross_validate(dataset_name, **options):
    frame, metadata = load_reference_dataset(dataset_name)
    row_folds = np.loadtxt(REFERENCE_DIRECTORY / f"{dataset_name}.folds")
    correct_count = 0
    rule_counts = []
    for fold in np.unique(row_folds):
        ruleset = rulewood.train(frame[row_folds != fold], "class", nominal=metadata["nominal"], **options)
        test_frame = frame[row_folds == fold]
        correct_count += (ruleset.predict(test_frame) == test_frame["class"]).sum()
        rule_counts.append(len(ruleset.rules))
    return Score(correct_count / len(frame), fmean(rule_counts))


def _load_j48_scores():
    """Return J48's score by data set name, for the data sets that have cross-validation results."""
    datasets = json.loads((REFERENCE_DIRECTORY / "reference.json").read_text())["datasets"]
    scores = {}
    for dataset_name, reference in datasets.items():
        if "cv" in reference:
            j48_result = reference["cv"]["j48"]
            scores[dataset_name] = Score(j48_result["accuracy"], j48_result["mean_nonempty_leaves"])
    return scores


def _average_scores(scores):
    """Return the arithmetic mean of the accuracies and the geometric mean of the rule counts."""
    accuracies, rule_counts = zip(*scores, strict=True)
    return Score(fmean(accuracies), geometric_mean(rule_counts))


def benchmark_accuracy(directory):
    """Compare the cross-validated accuracy and rule count with J48's."""
    j48_scores = _load_j48_scores()
    for title, (options, target) in CONFIGURATIONS.items():
        scores = []
        for dataset_name, j48_score in j48_scores.items():
            score = _cross_validate(dataset_name, **options)
            scores.append(score)
            yield BenchmarkResult(f"`{dataset_name}`, {title}", str(score), str(j48_score))
        mean_score = _average_scores(scores)
        yield BenchmarkResult(
            f"All {len(j48_scores)} sets, {title}",
            rulewood=str(mean_score),
            peer=str(_average_scores(j48_scores.values())),
            target=str(target),
            is_met=mean_score.accuracy >= target.accuracy and mean_score.rule_count <= target.rule_count,
        )


def benchmark_auto_time(directory):
    """Time training on the whole `adult` data set."""
    frame, _ = load_reference_dataset("adult")
    rulewood.train(frame.head(300), "class", algorithm="auto")  # Load the kernels before timing.
    for preference in ("accurate", "short"):
        start_time = perf_counter()
        rules = rulewood.train(frame, "class", algorithm="auto", prefer=preference).rules
        seconds = perf_counter() - start_time
        yield BenchmarkResult(
            f"`auto` on `adult`, {preference}, {len(rules)} rules",
            rulewood=f"{seconds:.1f} s",
            target=f"{MAX_SECONDS_ON_ADULT} s",
            is_met=seconds < MAX_SECONDS_ON_ADULT,
        )
