"""C4.5's pessimistic estimate of a leaf's errors.

The pruner compiles `estimate_pessimistic_errors` with numba, so that function must not call other Python functions.
"""

from math import sqrt
from statistics import NormalDist


def compute_z_score(confidence: float) -> float:
    """Return the standard normal quantile for a pruning confidence factor."""
    return NormalDist().inv_cdf(1 - confidence)


def estimate_pessimistic_errors(row_count: float, error_count: float, confidence: float, z_score: float) -> float:
    """Return the upper confidence limit on the number of misclassified rows at a leaf.

    Args:
        row_count: The rows at the leaf, which may be fractional.
        error_count: The misclassified rows among them.
        confidence: The pruning confidence factor.
        z_score: The result of `compute_z_score(confidence)`.
    """
    if row_count <= 0:
        return 0.0
    corrected_errors = max(error_count, 1.0) + 0.5  # The continuity correction adds 0.5.
    if corrected_errors >= row_count:
        upper_limit = max(row_count, error_count, 1.0)
    else:
        z_squared = z_score * z_score
        margin = z_score * sqrt(corrected_errors * (1 - corrected_errors / row_count) + z_squared / 4)
        upper_limit = row_count * (corrected_errors + z_squared / 2 + margin) / (row_count + z_squared)
    if error_count >= 1:
        return upper_limit
    # The normal approximation fails below one error, so interpolate from the exact limit for zero errors.
    zero_error_limit: float = row_count * (1 - confidence ** (1 / row_count))
    return zero_error_limit + error_count * (upper_limit - zero_error_limit)
