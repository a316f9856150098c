"""A rule set that uses every field kind, missing values, spelling variants, category groups, bands and overrides."""

from datetime import date, datetime, timedelta
from functools import cache

import numpy as np

import rulewood

ROW_COUNT = 160
OVERRIDES = [
    "IF region = Atlantis AND amount < 18 THEN refer",
    "IF amount >= 0 AND amount < 50.5 AND region != South THEN y = false",
    "IF opened is missing AND owner = true THEN y = true",
    "IF seen >= 2024-03-01T20:00:00 AND branch in (4, 5) AND opened is not missing THEN refer",
]


def _compute_label(amount, opened, seen, region, branch, owner):
    signals = [amount > 0, opened > "1970-01-10", seen > "2024-02-29T12", region[0] in "NnW", branch == 4, owner]
    return sum(signals) > 2


@cache
def train_loan_model():
    """Return the rule set and its training columns."""
    rng = np.random.default_rng(5)
    loan_sizes = rng.normal(size=ROW_COUNT) * 1e3
    day_offsets = rng.integers(90, size=ROW_COUNT).tolist()
    microsecond_offsets = rng.integers(3 * 86_400e6, size=ROW_COUNT).tolist()
    columns = {
        "amount": loan_sizes.tolist(),
        "opened": [str(date(1969, 12, 1) + timedelta(offset)) for offset in day_offsets],
        "seen": [
            (datetime(2024, 2, 28) + timedelta(microseconds=offset)).isoformat() for offset in microsecond_offsets
        ],
        "region": rng.choice(["North", "north ", "South", "East", "West", "Île"], ROW_COUNT).tolist(),
        "branch": rng.choice([3, 4, 70], ROW_COUNT).tolist(),
        "owner": (rng.random(ROW_COUNT) < 0.5).tolist(),
    }
    labels = [_compute_label(*row) for row in zip(*columns.values(), strict=True)]
    for name, values in columns.items():
        columns[name] = [None if rng.random() < 0.06 else value for value in values]
    columns["y"] = labels
    options = {"grouping": True, "thresholds": "midpoint", "prune": "none", "band": {"pass": 0, "refer": 0.5}}
    ruleset = rulewood.train(columns, target="y", algorithm="c45", nominal="branch", override=OVERRIDES, **options)
    assert len(set(ruleset.tree.field.tolist())) == 7  # all six fields, and the leaf marker
    return ruleset, columns
