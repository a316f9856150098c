"""Convert cross-validated losses to the trials that the training report shows."""

from math import sqrt

import numpy as np

from rulewood.evaluation.report import Trial
from rulewood.fitting.context import TrainingContext
from rulewood.fitting.tuning.scoring import PruningCurves

CHOSEN_TRIAL_LABEL = "chosen"


def build_trial(context: TrainingContext, weight: float, label: str, rule_count: float, loss: float) -> Trial:
    """Return the trial for a total `loss` on validation rows whose total `weight` is in rows."""
    score = max(loss, 0) / weight
    if context.policy.is_regression:
        score = sqrt(score) * np.ptp(context.table.targets)
    return Trial(learner=label, rules=round(rule_count), score=score)


def build_curve(context: TrainingContext, weight: float, curve: PruningCurves, chosen_index: int) -> list[Trial]:
    """Return the chosen trial and one for each doubling of the rule count, in ascending order of size.

    `weight` is as in `build_trial`, and both arrays of `curve` have shape (penalty_count,).
    """
    losses, rule_counts = curve
    _, doubling_indices = np.unique(np.log2(rule_counts).round(), return_index=True)
    index_by_rule_count = {round(rule_counts[index]): index for index in [*doubling_indices, chosen_index]}
    return [
        build_trial(context, weight, CHOSEN_TRIAL_LABEL if index == chosen_index else "", rule_count, losses[index])
        for rule_count, index in sorted(index_by_rule_count.items())
    ]
