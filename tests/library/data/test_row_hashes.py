"""The cached and vectorised hashes equal those of the plain definitions."""

import weakref
from dataclasses import replace

import pyarrow as pa
import pytest

from rulewood.core import Options
from rulewood.data.dataframes import build_table_from_frame
from rulewood.data.holdout import compute_split_hashes, hash_keys, hash_rows


def build_duplicated_table():
    table, _ = build_table_from_frame({"x": [1.5, 2.5, 1.5, 1.5, None], "y": list("abaab")}, "y", Options())
    return table


@pytest.mark.parametrize(
    "keys", [["a", "", "é😀", "7 ", "1.0", "٣"], ["a", "7", "-7"], ["a", None], ["a", "1" * 21], ["7", "-12"]]
)
def test_text_arrays_hash_like_python_values(keys):
    assert hash_keys([pa.array(keys)]).tolist() == hash_keys([keys]).tolist()


def test_split_hashes_of_duplicate_rows_equal_the_released_values():
    hashes = sorted(compute_split_hashes(build_duplicated_table()))
    assert hashes == [
        0.32947294985590647,
        0.3719395482711406,
        0.5662814433508556,
        0.7224136950276249,
        0.7799964578703019,
    ]


def test_cached_hashes_belong_to_one_table_and_are_freed_with_it():
    table = build_duplicated_table()
    assert hash_rows(table) is hash_rows(table)
    assert (hash_rows(replace(table, values=table.values + 1))[:4] != hash_rows(table)[:4]).all()
    reference = weakref.ref(compute_split_hashes(table))
    del table
    assert reference() is None
