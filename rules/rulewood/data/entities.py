"""Detection of a column that identifies a repeated entity, such as a customer who has one row per month.

An entity has many values with few rows each, and rows with the same value have similar targets. An ordinary category
can have the same statistics, so the evidence that is required also depends on the column's name and role.
"""

import re
from collections.abc import Collection, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from rulewood.core.array_types import FloatArray, IntArray
from rulewood.core.values import MAX_EXACT_INTEGER, is_blank
from rulewood.data.columns import Column
from rulewood.data.roles import ID_NAME_PATTERN, Role
from rulewood.data.table import Table

_NAME_SUFFIX = r"([\W_]?(id|uuid|guid|key|no|nr|num|number|code|ref|name))?"
_ENTITY_NAME_PATTERN = re.compile(
    r"(.*[\W_])?(customer|cust|client|user|account|acct|member|subscriber|patient|subject|participant|person|employee"
    rf"|student|applicant|borrower|household|loan|policy|contract|device|entity){_NAME_SUFFIX}",
    re.IGNORECASE,
)
# The values of these columns recur in the records that a model decides, so the model should learn from them.
_CATEGORY_NAME_PATTERN = re.compile(
    r"(.*[\W_])?(store|shop|branch|product|item|sku|brand|category|type|state|country|county|region|city|zip|postal"
    rf"|postcode){_NAME_SUFFIX}",
    re.IGNORECASE,
)
_MIN_Z_SCORE = 4
_MIN_REPEATED_ROW_FRACTION = 0.25
# At least this many entities must differ from the typical target. One or two could be outliers.
_MIN_ATYPICAL_ENTITIES = 3
_MAX_TREND_Z_SCORE = 3
_MAX_SAMPLE_ROWS = 50_000
# Up to this range of integers per row, counting every integer in the range is faster than sorting.
_MAX_CODES_PER_ROW = 4
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_DECILES = np.arange(1, 10) / 10


class _Criteria(NamedTuple):
    """The evidence that a column needs. Of several columns that qualify, the lowest `rank` is selected."""

    rank: int
    min_entity_count: int
    max_rows_per_entity: float
    min_correlation: float


_NAMED_ENTITY = _Criteria(rank=0, min_entity_count=20, max_rows_per_entity=np.inf, min_correlation=0.1)
_UNUSED_IDENTIFIER = _Criteria(rank=1, min_entity_count=50, max_rows_per_entity=np.inf, min_correlation=0.2)
# These columns are fields, which the model would lose, so they must almost determine the target.
_IDENTIFIER_FIELD = _Criteria(rank=2, min_entity_count=50, max_rows_per_entity=40, min_correlation=0.9)
_TEXT_FIELD = _Criteria(rank=3, min_entity_count=150, max_rows_per_entity=30, min_correlation=0.9)
_INTEGER_FIELD = _TEXT_FIELD._replace(rank=4)


class Entity(NamedTuple):
    """A column that identifies a repeated entity. The tuples sort from the best candidate to the worst."""

    rank: int
    entity_count: int
    name: str
    evidence: str

    @property
    def may_be_measurement(self) -> bool:
        """True for a numeric field with an ordinary name, whose values could repeat only because rows are copied."""
        return self.rank == _INTEGER_FIELD.rank


def has_identifier_name(name: str) -> bool:
    """Return whether a column is named like the identifier of an entity."""
    return bool(ID_NAME_PATTERN.fullmatch(name) or _ENTITY_NAME_PATTERN.fullmatch(name))


def has_category_name(name: str) -> bool:
    """Return whether a column is named like an ordinary category, whose values a model should learn from."""
    return bool(_CATEGORY_NAME_PATTERN.fullmatch(name))


def may_identify_entity(column: Column) -> bool:
    """Return whether a column holds only text or only integers, and is not named like an ordinary category."""
    if has_category_name(column.name) or column.kind != "number":
        return False
    if column.numbers is not None:
        # Checking the first values avoids a full pass for most columns that have fractions.
        for numbers in (column.numbers[:50], column.numbers):
            if (np.floor(numbers) < numbers).any() or (np.abs(numbers) >= MAX_EXACT_INTEGER).any():
                return False
    return _count_possible_values(column) >= _NAMED_ENTITY.min_entity_count


def _count_possible_values(column: Column) -> float:
    """Return an upper bound on the number of distinct values in a column of text or integers."""
    if column.numbers is None:
        return len(column.labels)
    low = np.fmin.reduce(column.numbers, initial=np.inf)
    high = np.fmax.reduce(column.numbers, initial=-np.inf)
    return float(high - low + 1)


def find_entity(table: Table, columns: Sequence[Column], roles: Collection[Role]) -> Entity | None:
    """Return the best of `columns` that identifies a repeated entity. They must have the same rows as `table`."""
    if not columns:
        return None
    # The scores are integers, so that their sums do not depend on the order of rows.
    scores = table.targets
    if table.schema.is_regression:
        scores = np.searchsorted(np.quantile(scores, _DECILES), scores)
    role_by_name = {role.name: role for role in roles}
    entities = []
    for column in columns:
        criteria = _select_criteria(role_by_name[column.name])
        if criteria and (entity := _test_column(column, scores.astype(np.float64, copy=False), criteria)):
            entities.append(entity)
    return min(entities, default=None)


def _select_criteria(role: Role) -> _Criteria | None:
    """Return the criteria for a column, or None if it cannot identify an entity."""
    if role.kind in ("date", "timestamp"):
        return None
    if _ENTITY_NAME_PATTERN.fullmatch(role.name):
        return _NAMED_ENTITY
    is_named_id = ID_NAME_PATTERN.fullmatch(role.name)
    if role.role != "field":
        return _UNUSED_IDENTIFIER if is_named_id or "identifier" in role.reason else None
    if is_named_id:
        return _IDENTIFIER_FIELD
    return _TEXT_FIELD if role.kind == "category" else _INTEGER_FIELD


def _test_column(column: Column, scores: FloatArray, criteria: _Criteria) -> Entity | None:
    """Return the entity if the column meets `criteria`. `scores` has each row's class index or target decile."""
    if _count_possible_values(column) < criteria.min_entity_count:
        return None
    codes, scores, sample_fraction = _encode_values(column, scores)
    row_counts = np.bincount(codes)
    is_repeated = row_counts > 1
    sizes = row_counts[is_repeated]
    row_count = int(sizes.sum())
    if (
        len(sizes) < criteria.min_entity_count
        or row_count < _MIN_REPEATED_ROW_FRACTION * column.length * sample_fraction
    ):
        return None
    # This mean is over rows, so a category with a few frequent values and many rare ones exceeds the limit.
    if sizes @ sizes / row_count > criteria.max_rows_per_entity:
        return None

    sums = np.bincount(codes, scores)[is_repeated]
    means = sums / sizes
    if np.count_nonzero(means != np.quantile(means, 0.5, method="lower")) < _MIN_ATYPICAL_ENTITIES:
        return None
    # This is the intraclass correlation of a one-way analysis of variance.
    square_sum = np.bincount(codes, scores**2)[is_repeated].sum()
    within_degrees = row_count - len(sizes)
    within_variance = (square_sum - np.sort(sums * means).sum()) / within_degrees
    total_variance = (square_sum - sums.sum() ** 2 / row_count) / (row_count - 1)
    correlation = 1 - within_variance / total_variance
    z_score = correlation * sqrt(row_count * within_degrees / (2 * len(sizes)))
    if correlation < criteria.min_correlation or z_score < _MIN_Z_SCORE:
        return None
    if criteria == _INTEGER_FIELD and (column.numbers is None or _has_trend(means)):
        return None
    evidence = f"about {row_count / len(sizes):,.0f} rows per value, whose targets correlate by {correlation:.2f}"
    return Entity(criteria.rank, round(len(sizes) / sample_fraction), column.name, evidence)


def _encode_values(column: Column, scores: FloatArray) -> tuple[IntArray, FloatArray, float]:
    """Return the code and the score of each sampled row that has a value, and the fraction of values sampled.

    The codes of numbers are in ascending order of value.
    """
    if column.numbers is None:
        assert column.codes is not None
        has_value = np.array([*(not is_blank(label) for label in column.labels), False])[column.codes]
        return column.codes[has_value], scores[has_value], 1
    numbers = column.numbers
    sample_fraction = min(1, _MAX_SAMPLE_ROWS / column.length)
    if sample_fraction < 1:
        # Sampling by value keeps all the rows of an entity, and does not depend on their order.
        bits = numbers.view(np.uint64)
        is_sampled = (bits ^ bits >> np.uint64(32)) * _HASH_MULTIPLIER < np.uint64(sample_fraction * 2**64)
        sampled_rows = np.flatnonzero(is_sampled)
        numbers = numbers[sampled_rows]
        scores = scores[sampled_rows]
    has_value = ~np.isnan(numbers)
    return _encode_integers(numbers[has_value]), scores[has_value], sample_fraction


def _encode_integers(integers: FloatArray) -> IntArray:
    """Return small non-negative codes in the order of `integers`. Some codes may be unused."""
    if len(integers) and np.ptp(integers) <= _MAX_CODES_PER_ROW * len(integers):
        offsets: IntArray = (integers - integers.min()).astype(np.int64)
        return offsets
    return np.unique(integers, return_inverse=True)[1]


def _has_trend(means: FloatArray) -> bool:
    """Return whether adjacent values have similar mean targets, as those of a measurement such as age do."""
    deviations = means - means.mean()
    autocorrelation = deviations[1:] @ deviations[:-1] / (deviations @ deviations)
    return bool(autocorrelation * sqrt(len(means)) > _MAX_TREND_Z_SCORE)
