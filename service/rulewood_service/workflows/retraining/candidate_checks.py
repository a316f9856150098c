"""Check that the source's current rows are suitable for retraining, and compare the candidate with the live version."""

from collections.abc import Iterator, Sequence
from math import sqrt

import numpy as np

from rulewood.core import DataError, Value
from rulewood.data import Role, Table, compute_holdout_mask, compute_split_hashes
from rulewood.evaluation import (
    ClassEvaluation,
    Contest,
    Report,
    compare_predictions,
    compute_proportion_drift,
    compute_rmse_drift,
    format_count,
    format_percent,
    predict_table,
)
from rulewood.model import TreeModel
from rulewood_service.store.versions.training_sets import TrainingSet
from rulewood_service.workflows.registry.queries import VersionDetail

# A job fails if the source has lost this fraction of its rows, or a field's values in this fraction of them.
_FATAL_LOST_FRACTION = 0.5
# A field's missing fraction is reported if it has risen by more than this.
_REPORTED_MISSING_INCREASE = 0.05
# An improvement over the stored holdout metric by more than this many standard errors indicates leakage.
_LEAKAGE_Z_SCORE = 4


def check_retraining_table(table: Table, row_count: int, live_version: VersionDetail, live_model: TreeModel) -> None:
    """Raise DataError if the source has lost too many rows, or too many values of a field that the live rules use.

    `table` is a sample or all of the source's `row_count` rows.
    """
    previous_row_count = live_version.training_rows + live_version.holdout_rows
    next_step = f"If that is right, run `rulewood train {live_version.model}`."
    if row_count < (1 - _FATAL_LOST_FRACTION) * previous_row_count:
        raise DataError(
            f"The source has shrunk from {previous_row_count:,} rows with a target to {row_count:,}. {next_step}"
        )

    missing_fractions = _compute_missing_fractions(live_version)
    growth_factor = max(row_count / previous_row_count, 1)
    for field_index in live_model.used_field_indices:
        field = live_model.schema.fields[field_index]
        single_field_schema = live_model.schema.model_copy(update={"fields": (field,)})
        unknown_fraction = np.isnan(table.recode_values(single_field_schema)).mean()
        previous_fraction = missing_fractions.get(field.name, 0)
        # New rows may well bring new categories, so the known values are measured against the previous row count.
        lost_fraction = 1 - (1 - unknown_fraction) * growth_factor
        if lost_fraction > previous_fraction + _FATAL_LOST_FRACTION:
            raise DataError(
                f'Field "{field.name}" is now missing or unrecognised in {format_percent(unknown_fraction)} of the '
                f"rows, against {format_percent(previous_fraction)} before, as if the column had changed. {next_step}"
            )


def compare_on_unseen_rows(
    table: Table,
    live_version: VersionDetail,
    live_model: TreeModel,
    live_training_set: TrainingSet | None,
    candidate_model: TreeModel,
) -> Contest | None:
    """Compare both models on the candidate's holdout rows, excluding any that the live version was trained on.

    Returns:
        The paired comparison, or None if no row is known to be unseen by both.
    """
    unseen_mask = compute_holdout_mask(table, candidate_model.options.holdout)
    if unseen_mask is None:
        return None
    period = live_version.report.period
    if period and table.timestamps is not None:
        unseen_mask &= period.is_after_training(table.timestamps)
    elif live_training_set and live_training_set.lots:
        unseen_mask &= ~np.isin(compute_split_hashes(table), live_training_set.lots)
    elif not live_version.holdout_rows:
        return None
    elif live_training_set is None and table.key_hashes is None and table.weights is not None:
        # Release 0.1.0, which stored no training set, held out other rows of a weighted table without a key.
        return None
    if not unseen_mask.any():
        return None
    unseen_rows = table.take_rows(np.flatnonzero(unseen_mask))
    predictions = (predict_table(live_model, unseen_rows), predict_table(candidate_model, unseen_rows))
    actuals = _decode_targets(unseen_rows)
    return compare_predictions((live_model, candidate_model), predictions, actuals, unseen_rows.weights)


def has_holdout_leakage(table: Table, live_version: VersionDetail, live_model: TreeModel) -> bool:
    """Return whether the live version does so well on the current holdout rows that it must have trained on some."""
    stored_evaluation = live_version.report.evaluation
    holdout_mask = compute_holdout_mask(table, live_model.options.holdout)
    if holdout_mask is None or stored_evaluation.method != "holdout" or table.period:
        return False
    holdout_rows = table.take_rows(np.flatnonzero(holdout_mask))
    predictions = predict_table(live_model, holdout_rows)
    actuals = np.array(_decode_targets(holdout_rows), object)[predictions.decided_mask]
    decisions = predictions.decisions[predictions.decided_mask]
    row_count = len(actuals)
    if row_count == 0:
        return False

    stored_row_count = stored_evaluation.rows
    if isinstance(stored_evaluation, ClassEvaluation):
        stored_correct = stored_evaluation.accuracy * stored_row_count
        current_correct = float((actuals == decisions).sum())
        improvement = compute_proportion_drift(
            "", (stored_correct, stored_row_count), (current_correct, row_count), increase_only=True
        )
    else:
        squared_errors = (actuals - decisions).astype(np.float64) ** 2
        current_rmse = sqrt(squared_errors.mean())
        stored_loss = stored_evaluation.rmse**2 * stored_row_count
        # The test detects an increase, so the current RMSE is the baseline and the stored one is the observation.
        improvement = compute_rmse_drift("", (current_rmse, row_count), stored_loss, 0, stored_row_count)
    return improvement.is_large and improvement.z_score > _LEAKAGE_Z_SCORE


def describe_unlabeled_rows(live_version: VersionDetail, roles: Sequence[Role]) -> Iterator[str]:
    """Yield a note if more rows have no target than when the live version was trained."""
    previous_count = sum(role.missing for role in live_version.report.columns if role.role == "target")
    row_count = sum(role.missing for role in roles if role.role == "target")
    if row_count > previous_count:
        yield (
            f'"{live_version.target}" is missing in {format_count(row_count, "row")}, up from {previous_count:,}. '
            "Training leaves such rows out."
        )


def describe_column_changes(
    live_version: VersionDetail, candidate_report: Report, data_problems: Sequence[str]
) -> Iterator[str]:
    """Yield a note for each column that is new, or is missing more often and not reported so in `data_problems`."""
    previous_fractions = _compute_missing_fractions(live_version)
    row_count = candidate_report.training_rows + candidate_report.holdout_rows
    for role in candidate_report.columns:
        missing_fraction = role.missing / row_count
        previous_fraction = previous_fractions.get(role.name)
        if previous_fraction is None:
            yield f'The new column "{role.name}" is not used. `rulewood train --reinfer` takes it in.'
        elif role.role == "field" and missing_fraction > previous_fraction + _REPORTED_MISSING_INCREASE:
            if any(f'"{role.name}" is missing more often' in problem for problem in data_problems):
                continue
            yield (
                f'"{role.name}" is unknown in {format_percent(missing_fraction)} of rows, '
                f"up from {format_percent(previous_fraction)}."
            )


def _compute_missing_fractions(version: VersionDetail) -> dict[str, float]:
    """Return, by column name, the fraction of the version's rows in which the column was missing."""
    row_count = version.training_rows + version.holdout_rows
    return {role.name: role.missing / row_count for role in version.report.columns}


def _decode_targets(table: Table) -> list[Value]:
    return [table.schema.target.decode_value(target) for target in table.targets.astype(np.float64).tolist()]
