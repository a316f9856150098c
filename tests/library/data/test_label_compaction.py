"""Compaction of a column's labels, when there are too many to store."""

from decimal import Decimal

import pytest

from rulewood.data import column_builder


@pytest.mark.parametrize("label", [float("nan"), Decimal("NaN"), float("inf")])
def test_non_finite_label_does_not_shift_later_labels(label):
    builder = column_builder.ColumnBuilder("x", expected_kind="category")
    builder.append_values([label, "a", "b"])
    builder._compact_labels()
    builder.append_values(["b", "c", "a"])
    column = builder.build_column()
    assert [column.get_value(row) for row in range(6)] == [None, "a", "b", "b", "c", "a"]
