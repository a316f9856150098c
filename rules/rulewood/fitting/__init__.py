"""Fit a tree model to a table, using the grower as the only tree learner.

`pipeline.fit_tree` is the entry point. It grows and prunes a tree, or searches for one with `auto`, and then enforces
the constraints in the options. `incremental` retrains an existing tree, and `split_diagnostics` explains one split.
"""

lazy from rulewood.fitting.constraints import describe_constraint_violations
lazy from rulewood.fitting.split_diagnostics import compute_split_diagnostics
lazy from rulewood.fitting.split_diagnostics_schema import Working

__all__ = ["Working", "compute_split_diagnostics", "describe_constraint_violations"]
