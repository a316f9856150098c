"""Algorithm auto, which distills ensembles into one tree, and falls back on the tuned tree where that is better.

`teachers` fits the `ensembles`, `distillation` grows a tree on their predictions, and `model_selection` chooses.
"""
