"""Apply a trained model: decide single records, predict batches of rows, and explain decisions."""

lazy from rulewood.inference.batch_prediction import BatchScores, score_columns
lazy from rulewood.inference.decision import Decision
lazy from rulewood.inference.engine import Engine, JsonObject, RuleRef
lazy from rulewood.inference.explainer import Explainer
lazy from rulewood.inference.explanation import Explanation
lazy from rulewood.inference.outcomes import compute_node_outcomes, get_outcome
lazy from rulewood.inference.override_overlaps import Overlap, find_overlaps, find_shadowed_overrides

__all__ = [
    "BatchScores",
    "Decision",
    "Engine",
    "Explainer",
    "Explanation",
    "JsonObject",
    "Overlap",
    "RuleRef",
    "compute_node_outcomes",
    "find_overlaps",
    "find_shadowed_overrides",
    "get_outcome",
    "score_columns",
]
