"""Type aliases for NumPy arrays, by dtype."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.signedinteger[Any]]
BoolArray = NDArray[np.bool_]
HashArray = NDArray[np.uint64]
