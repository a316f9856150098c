"""A rule set whose overrides test fields of every kind, with records that lack those fields in many combinations."""

from functools import cache

import numpy as np

import rulewood

OVERRIDES = [
    "IF age > 60 AND age IS NOT MISSING AND country = Peru THEN bad",
    "IF country = Cuba AND income < 30 THEN bad",
    "IF age < 18 AND branch = 4 THEN bad",
    "IF (income > 90 OR MISSING) AND owner = true AND branch != 3 THEN ok",
    "IF day > 2024-01-20 AND country in (NA, Chile) THEN bad",
]
_VALUES_BY_FIELD = {
    "age": [12.0, 30.0, 70.0, None],
    "income": [10.0, 50.0, 95.0, None],
    "country": ["Cuba", "Chile", "Peru", "NA", "Atlantis", " N/A ", "none", "N/a", "", None],
    "branch": [3, 4, 4, 9, None],
    "owner": [True, False, False, None],
    "day": ["2024-01-05", "2024-01-05", "2024-01-25", None],
}


@cache
def train_guarded_model(missing):
    """Return the rule set and the columns of the records. In training, only `income` has missing values."""
    rows = range(60)
    columns = {
        "age": [10.0 + row for row in rows],
        "income": [None if row % 9 == 0 else float(row * 37 % 100) for row in rows],
        "country": ["Chile", "Peru", "NA"] * 20,
        "branch": [3, 4] * 30,
        "owner": [row % 5 == 0 for row in rows],
        "day": [f"2024-01-{row % 28 + 1:02}" for row in rows],
        "y": ["bad" if row > 40 else "ok" for row in rows],
    }
    ruleset = rulewood.train(columns, "y", algorithm="c45", nominal="branch", missing=missing, override=OVERRIDES)
    rng = np.random.default_rng(0)
    record_columns = {
        name: [values[index] for index in rng.integers(len(values), size=150)]
        for name, values in _VALUES_BY_FIELD.items()
    }
    return ruleset, record_columns
