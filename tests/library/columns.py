"""Helpers for tables that are dictionaries from column name to values."""

import numpy as np


def select_rows(columns, selector):
    """Index every column with `selector`: a slice or, for arrays, a mask."""
    return {name: values[selector] for name, values in columns.items()}


def shuffle_rows(columns, seed):
    order = np.random.default_rng(seed).permutation(len(columns["y"]))
    return {name: [values[index] for index in order] for name, values in columns.items()}


def convert_to_columns(rows, names):
    """Return the columns `names` of a list of records. An absent field becomes None."""
    return {name: [record.get(name) for record in rows] for name in names}
