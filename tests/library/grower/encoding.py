"""Encode generated columns as the grower's input arrays."""

import numpy as np

from rulewood.core.options import Options
from rulewood.data.dataframes import read_series
from rulewood.data.table import build_table
from tests.support import declare_column_kinds


def encode_training_arrays(columns):
    """Return the values of shape (field_count, row_count), category counts, class indices and class count."""
    series = [read_series(name, values) for name, values in columns.items()]
    table, _ = build_table(series, "y", Options.from_keywords(**declare_column_kinds(columns)))
    category_counts = np.array([len(field.categories) for field in table.schema.fields])
    return table.values, category_counts, table.class_indices, len(table.schema.classes)
