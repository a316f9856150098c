"""Seeded generators of tables with unusual shapes, for which the trainer was not tuned."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification


def _generate_classification_table(row_count, field_count, class_count=2, informative_count=10):
    values, labels = make_classification(
        row_count, field_count, n_informative=informative_count, n_classes=class_count, flip_y=0.05, random_state=1
    )
    frame = pd.DataFrame(values.round(4)).add_prefix("x")
    frame["class"] = pd.Categorical([f"k{label}" for label in labels])
    return frame


def _generate_high_cardinality_table():
    """Half of the categories of `shop` invert the class, so the tree must split on that field."""
    category_count = 10_000
    frame = _generate_classification_table(200_000, 12)
    rng = np.random.default_rng(1)
    shop_codes = rng.integers(category_count, size=len(frame))
    inverts_class = rng.random(category_count) < 0.5
    class_codes = frame["class"].cat.codes ^ inverts_class[shop_codes]
    frame["shop"] = pd.Categorical([f"s{code}" for code in shop_codes])
    frame["class"] = class_codes.astype("category")
    return frame


def _generate_half_missing_table():
    frame = _generate_classification_table(100_000, 20)
    missing_mask = np.random.default_rng(1).random(frame.shape) < 0.5
    return frame.mask(missing_mask & (frame.columns != "class"))


def _generate_deep_tree_table():
    """The class alternates between intervals of `x`, and both learners separate one interval per tree level."""
    values = np.random.default_rng(1).permutation(60_000)
    interval_indices = values // 30
    return pd.DataFrame({"x": values, "class": pd.Categorical(interval_indices % 2)})


TABLE_GENERATORS = {
    "500 columns": lambda: _generate_classification_table(10_000, 500),
    "100 classes": lambda: _generate_classification_table(50_000, 20, class_count=100, informative_count=12),
    "10,000 categories": _generate_high_cardinality_table,
    "50% missing": _generate_half_missing_table,
    "2,000 levels deep": _generate_deep_tree_table,
    "200 rows": lambda: _generate_classification_table(200, 20),
}
