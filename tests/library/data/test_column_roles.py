"""Inference of each column's role and kind."""

import uuid

import pytest

import rulewood


def infer_column_role(values, name="v", **options):
    """Train with `values` as one of two input columns, and return that column's entry in the report."""
    pair_count = len(values) // 2
    columns = {"x": [1, 2] * pair_count, name: values, "y": ["a", "b"] * pair_count}
    return rulewood.train(columns, "y", **options).report.columns[1]


@pytest.mark.parametrize(
    ("values", "role", "kind"),
    [
        (list(range(40)), "field", "number"),
        ([str(index / 2) for index in range(39)] + ["n/a"], "field", "number"),
        (["01234", "56789"] * 20, "field", "category"),
        (["1", "2", "3", "5+"] * 10, "field", "category"),
        (["NA", "US"] * 20, "field", "category"),
        (["2024-03-01", "2024-03-02"] * 20, "field", "date"),
        ([str(uuid.UUID(int=index)) for index in range(40)], "left out", None),
        ([f"user{index % 15}@example.com" for index in range(40)], "left out", None),
        ([f"{index * 26:,}" for index in range(40)], "field", "number"),
        ([7] * 40, "left out", None),
        ([None] * 40, "left out", None),
        ([b"blob", b"other"] * 20, "left out", None),
        ([[1], [2]] * 20, "left out", None),
    ],
    ids=lambda value: str(value)[:24],
)
def test_role_and_kind_are_inferred_from_values(values, role, kind):
    column = infer_column_role(values)
    assert (column.role, column.kind) == (role, kind)
    if role != "field":
        assert column.reason


def test_numeric_column_is_excluded_only_if_named_like_an_id():
    assert infer_column_role(list(range(40)), "customer_id").role == "left out"
    assert infer_column_role(list(range(40)), "paid").kind == "number"
    assert infer_column_role([1, 2, 3, 4] * 10, "storeId").kind == "category"
    assert infer_column_role(list(range(40)), "customer_id", numeric="customer_id").kind == "number"


def test_ids_beyond_float_precision_are_excluded_instead_of_merged():
    assert infer_column_role([2**60 + index % 4 for index in range(40)], "store_id").role == "left out"


def test_role_is_inferred_beyond_the_distinct_string_limit():
    assert infer_column_role([f"text {index}" for index in range(120_000)]).role == "left out"
    assert infer_column_role([f"{index}.5" for index in range(120_000)]).kind == "number"
