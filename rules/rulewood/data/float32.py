"""Conversion of float32 values to the decimals that users write and send: 0.7, not 0.699999988079071."""

import numpy as np

from rulewood.core.array_types import FloatArray

# A float64 represents these exactly, so dividing by one of them rounds as parsing a decimal numeral does.
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])


def convert_float32(values: np.ndarray) -> FloatArray:
    """Return, for each float32 in a one-dimensional array, the shortest decimal that rounds to it, as a float64.

    Only extreme magnitudes are formatted and parsed, because that takes ten times as long as rounding.
    """
    converted = values.astype(np.float64)
    pending_indices = np.flatnonzero(np.isfinite(converted) & (converted != 0))
    magnitudes = np.abs(converted[pending_indices])
    is_in_range = (magnitudes > 1e-13) & (magnitudes < 1e6)
    extreme_indices = pending_indices[~is_in_range]
    converted[extreme_indices] = values[extreme_indices].astype(str).astype(np.float64)

    # Try six, seven, eight and nine significant digits.
    pending_indices = pending_indices[is_in_range]
    decimals = 5 - np.floor(np.log10(magnitudes[is_in_range])).astype(np.int64)
    for _ in range(4):
        scale = _POWERS_OF_TEN[decimals]
        rounded = np.rint(converted[pending_indices] * scale) / scale
        round_trips = rounded.astype(np.float32) == values[pending_indices]
        converted[pending_indices[round_trips]] = rounded[round_trips]
        pending_indices = pending_indices[~round_trips]
        decimals = decimals[~round_trips] + 1
    return converted
