"""Retrain from a previous tree, so that most rules stay unchanged. docs/retraining.md explains the method.

`refit.refit_tree` is the entry point, and `params` chooses its hyperparameters.

`schema_alignment` converts the previous tree to the current schema, `baseline`
evaluates it on the current rows, `candidates` grows replacement subtrees, and `selection` decides which ones to use,
with the statistical tests in `evidence` and `frequency_shift`.
"""
