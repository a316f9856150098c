"""Arrow arrays must give the same values, columns, hashes and models as the equivalent Python values."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulewood
from rulewood.core import DURATION_NOTATION, DataError
from rulewood.data import ColumnBuilder, convert_to_arrow, convert_to_python, hash_keys
from rulewood.data.dataframes import read_series

VALUE_POOLS = [
    [0, -1, 7, 2**53 + 1, -(2**63)],
    [2**64 - 1, 3],
    [0.1, 1.0, -2.5, float("inf")],
    ["7", "007", "-12"],
    ["", "a", "9" * 19, "é\0"],
    [True, False],
    [Decimal("1.50"), Decimal("2"), Decimal("1e-90")],
    [b"\0"],
    [None],
]
ROW_COUNT = 60
COLUMNS = {
    "count": [None, *range(1, ROW_COUNT)],
    "color": ["red", "blue", None] * 20,
    "flag": [True, False, False, None] * 15,
    "day": [date(2024, 1, 1 + index % 28) for index in range(ROW_COUNT)],
    "seen": [datetime(2024, 1, 1, index % 24, 30) for index in range(ROW_COUNT)],
    "delay": [*(timedelta(hours=index % 10, milliseconds=100) for index in range(ROW_COUNT - 1)), None],
    "y": ["late" if index % 10 > 5 or index % 3 == 0 else "ok" for index in range(ROW_COUNT)],
}


@pytest.mark.parametrize("seed", range(40))
def test_arrays_preserve_values_hashes_and_columns(seed):
    rng = np.random.default_rng(seed)
    pool = [value for index in rng.choice(len(VALUE_POOLS), 1 + seed % 3) for value in VALUE_POOLS[index]]
    pool += [None] * (seed % 2)
    values = [pool[index] for index in rng.integers(len(pool), size=30)]
    array = convert_to_arrow(values)
    assert repr(convert_to_python(array)) == repr(values)
    assert hash_keys([array, array]).tolist() == hash_keys([values, values]).tolist()
    for kind in (None, "category"):
        array_builder = ColumnBuilder("x", expected_kind=kind)
        array_builder.append_array(array)
        value_builder = ColumnBuilder("x", expected_kind=kind)
        value_builder.append_values(values)
        np.testing.assert_equal(vars(array_builder.build_column()), vars(value_builder.build_column()))


def build_chunked_table(columns):
    table = pa.table(columns | {"color": pa.array(columns["color"]).dictionary_encode()})
    return pa.concat_tables([table[:7], table[7:]])


@pytest.mark.parametrize(
    "build_frame",
    [pa.record_batch, build_chunked_table, lambda columns: pa.table(columns).to_reader(), pd.DataFrame, pl.DataFrame],
)
def test_every_frame_type_gives_the_same_model(build_frame):
    expected = rulewood.train(COLUMNS, "y", algorithm="c45")
    ruleset = rulewood.train(build_frame(COLUMNS), "y", algorithm="c45")
    assert ruleset.schema == expected.schema
    assert str(ruleset) == str(expected)
    assert "delay" in str(ruleset)
    decisions = [
        ruleset.decide(dict(zip(COLUMNS, row, strict=True))).decision for row in zip(*COLUMNS.values(), strict=True)
    ]
    assert ruleset.predict(build_frame(COLUMNS)).tolist() == decisions


@pytest.mark.parametrize(
    "build_series", [list, pd.Series, pl.Series, pa.array, lambda values: np.array(values, "m8[ns]")]
)
def test_durations_are_seconds(build_series):
    column = read_series("x", build_series([timedelta(days=1, milliseconds=100), None]))
    np.testing.assert_equal(column.numbers, [86_400.1, np.nan])
    assert column.notation == DURATION_NOTATION


@pytest.mark.parametrize("cut", [lambda ages: pd.cut(ages, [0, 5, 20, 100]), lambda ages: pd.qcut(ages, 4)])
def test_binned_columns_are_ordered_categories(cut):
    ages = pd.Series([*range(1, 60), np.nan])
    frame = pd.DataFrame({"band": cut(ages)})
    frame["y"] = np.where(frame.band.cat.codes > 1, "old", "young")
    ruleset = rulewood.train(frame, "y")
    assert len(ruleset.options.category_orders["band"]) == len(frame.band.cat.categories)
    assert ruleset.predict(frame)[:-1].tolist() == frame.y[:-1].tolist()
    assert [ruleset.decide(record).decision for record in frame.to_dict("records")[:-1]] == frame.y[:-1].tolist()


def test_single_column_is_not_a_frame():
    with pytest.raises(DataError, match="an Arrow table"):
        rulewood.train(pa.chunked_array([[1]]), "y")


def test_nanosecond_times_are_read_without_pandas():
    script = """
import sys
from unittest.mock import Mock
def reject_pandas(name, *arguments):
    if name == "pandas":
        raise ImportError(name)
sys.meta_path.insert(0, Mock(find_spec=reject_pandas))
import pyarrow as pa
from rulewood.data.dataframes import read_series
print(read_series("x", pa.array([1_000_001_999], pa.timestamp("ns"))).labels)
print(read_series("x", pa.array([1_500_000_001], pa.duration("ns"))).numbers)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["['1970-01-01T00:00:01.000001']", "[1.5]"]
