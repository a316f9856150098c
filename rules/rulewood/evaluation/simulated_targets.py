"""The targets that a model expects of some rows, as a reference that allows for how those rows were selected.

If only approved cases get an outcome, new rows have fewer positives and weaker associations than the earlier ones. The
model's risks predict both effects, whereas they do not predict those of a broken load.
"""

from dataclasses import replace

import numpy as np

from rulewood.data.table import Table
from rulewood.evaluation.predictions import predict_table
from rulewood.model.tree_model import TreeModel

_SIMULATED_ROWS = 20_000


def simulate_targets(model: TreeModel, table: Table) -> Table | None:
    """Return evenly resampled rows of `table`, with targets that are drawn from the model's risks.

    The result is None if `table` is empty, or unless it has the same two classes as the model.
    """
    classes = list(table.schema.classes)
    positive_class = model.policy.positive_class
    if not len(table) or len(classes) != 2 or set(classes) != set(model.schema.classes) or positive_class is None:
        return None
    risks = predict_table(model, table).risks
    assert risks is not None
    row_indices = np.arange(_SIMULATED_ROWS) * len(table) // _SIMULATED_ROWS
    is_positive = np.random.default_rng(0).random(_SIMULATED_ROWS) < risks[row_indices]
    positive_index = classes.index(model.schema.classes[positive_class])
    targets = np.where(is_positive, positive_index, 1 - positive_index).astype(table.targets.dtype)
    return replace(table.take_rows(row_indices), targets=targets)
