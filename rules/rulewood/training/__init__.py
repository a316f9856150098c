"""Train, retrain and edit rule sets, and evaluate the results."""

lazy from rulewood.training.edit_schema import Edit
lazy from rulewood.training.editor import apply_edit, keep_override_actions
lazy from rulewood.training.trainer import declare_field_kinds, retrain_table, train_table

__all__ = ["Edit", "apply_edit", "declare_field_kinds", "keep_override_actions", "retrain_table", "train_table"]
