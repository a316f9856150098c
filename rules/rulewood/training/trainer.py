"""Train or retrain a rule set, and evaluate it on a holdout set or by cross-validation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.core.errors import DataError
from rulewood.core.options import Options
from rulewood.core.schema import Field
from rulewood.core.values import format_value
from rulewood.data.dataframes import DataFrameLike, build_grouped_table_from_frame
from rulewood.data.holdout import compute_split_hashes, is_small_table, split_train_holdout
from rulewood.data.roles import Role
from rulewood.data.table import Table
from rulewood.fitting.incremental.refit import refit_tree
from rulewood.fitting.incremental.schema_alignment import merge_schemas
from rulewood.fitting.pipeline import fit_tree
from rulewood.model.pins import Pins
from rulewood.model.tree_model import TreeModel
from rulewood.ruleset import RuleSet
from rulewood.training.assessment import build_evaluated_ruleset
from rulewood.training.edit_schema import Edit
from rulewood.training.editor import apply_edit, keep_override_actions

_FOLD_COUNT = 10


def train(frame: DataFrameLike, target: str, **options: Any) -> RuleSet:
    """Learn a rule set that predicts the column `target`.

    Args:
        frame: A pandas or polars data frame, or a dict of columns.
        target: The name of the column to predict.
        **options: The fields of `rulewood.Options`. By default no rows are held out. Set `holdout` to a fraction, or to
            None for the command line's default: a 20% holdout set for a large table, and cross-validation otherwise.

    Raises:
        DataError: The options are invalid, or no model can be trained from the rows.
    """
    parsed_options = Options.from_keywords(**{"holdout": 0, **options})
    cross_validate = parsed_options.holdout is None
    # The table is not assigned to a variable here, so that `train_table` can release it.
    return train_table(
        *build_grouped_table_from_frame(frame, str(target), parsed_options, detect_groups=True),
        cross_validate=cross_validate,
    )


def train_table(
    table: Table,
    roles: Sequence[Role],
    options: Options,
    *,
    cross_validate: bool = True,
    progress: Callable[[float], None] = lambda fraction: None,
) -> RuleSet:
    """Train and evaluate a rule set on an encoded table.

    Args:
        table: All rows, including those of the holdout set.
        roles: The role of each source column, for the report.
        options: The training options.
        cross_validate: Whether to cross-validate a small table that has no holdout set and no overrides.
        progress: A callback that receives the completed fraction of the fit.
    """
    training, holdout = split_train_holdout(table, options.holdout)
    table_for_overrides = table if options.override else None
    del table  # Otherwise the rows would be in memory twice while the tree grows.
    tree_options = options.model_copy(update={"override": ()})
    # Under c45, the tree of all rows depends on the rows alone. The groups then affect only its evaluation.
    ignores_groups = options.algorithm == "c45" and holdout is None
    fitted_table = replace(training, group_hashes=None) if ignores_groups else training
    model, search = fit_tree(fitted_table, tree_options, progress)
    if table_for_overrides is not None:
        return apply_edit(model, Edit(overrides=options.override), table_for_overrides, roles, search)

    folds = []
    if holdout is None and cross_validate and is_small_table(training):
        if model.policy.positive_class is not None:
            # The default positive class is the minority class, which could differ between folds.
            positive_label = format_value(model.decode_outcome(model.policy.positive_class))
            tree_options = tree_options.model_copy(update={"positive": positive_label})
        folds = _fit_folds(training, tree_options)
    return build_evaluated_ruleset(model, training, holdout, roles, search, folds)


def retrain(ruleset: RuleSet, frame: DataFrameLike) -> RuleSet:
    """Train on the newer rows in `frame` with the options of `ruleset`, starting from its rules and keeping most."""
    schema = ruleset.schema
    options = declare_field_kinds(ruleset.options, [*schema.fields, schema.target])
    table, roles, _ = build_grouped_table_from_frame(frame, schema.target.name, options, check_split=True)
    return retrain_table(table, roles, ruleset.tree_model, ruleset.report.pins)


def retrain_table(
    table: Table,
    roles: Sequence[Role],
    previous_model: TreeModel,
    pins: Pins | None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> RuleSet:
    """Retrain on an encoded table, with a warm start from `previous_model` and with its options and overrides.

    Args:
        table: All rows, including those of the holdout set.
        roles: The role of each source column, for the report.
        previous_model: The model to start from.
        pins: The manually edited nodes of `previous_model`, which retraining preserves.
        progress: A callback that receives the completed fraction of the fit.
    """
    options = previous_model.options
    # The table is split twice: to derive a schema from the training rows alone, and then to encode it in that schema.
    schema = merge_schemas(previous_model, split_train_holdout(table, options.holdout)[0])
    training, holdout = split_train_holdout(table, options.holdout, schema)
    tree_options = options.model_copy(update={"override": ()})
    model, pins, search = refit_tree(training, tree_options, previous_model, pins or Pins(), progress)
    if options.override:
        ruleset = apply_edit(model, Edit(overrides=options.override), table, roles, search, pins)
        return keep_override_actions(ruleset, previous_model)
    return build_evaluated_ruleset(replace(model, pins=pins), training, holdout, roles, search, pins=pins)


def declare_field_kinds(options: Options, fields: Sequence[Field]) -> Options:
    """Return `options` with the categorical and numeric `fields` declared, so that type inference cannot alter them."""
    options = options.add_category_orders({field.name: field.categories for field in fields if field.ordered})
    categorical_names = [field.name for field in fields if field.kind == "category"]
    numeric_names = [field.name for field in fields if field.kind == "number"]
    return options.model_copy(
        update={"nominal": (*options.nominal, *categorical_names), "numeric": (*options.numeric, *numeric_names)}
    )


def _fit_folds(table: Table, options: Options) -> list[tuple[TreeModel, Table]]:
    """Return, for each cross-validation fold, a model that is fitted on the other folds, and the fold's rows."""
    row_folds = (compute_split_hashes(table) * _FOLD_COUNT).astype(np.int64)
    fold_indices = np.unique(row_folds)
    if len(fold_indices) < 2:
        return []
    folds = []
    for fold_index in fold_indices:
        training, test = table.split_by_mask(row_folds == fold_index)
        # In a tiny table, one fold may contain all the rows that an option needs, such as those of a named class.
        with suppress(DataError):
            model, _ = fit_tree(training, options)
            folds.append((model, test))
    return folds
