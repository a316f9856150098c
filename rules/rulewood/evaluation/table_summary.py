"""Summarise a table: the distribution of each column, and the contingency tables of a few pairs of columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray, IntArray
from rulewood.core.schema import Field, FrozenModel
from rulewood.core.values import Value
from rulewood.data.table import Table

type ColumnPair = tuple[str, str]

_DECILES = np.arange(1, 10) / 10
_MAX_COMMON_VALUES = 20
# A number that has at least this fraction of the rows, such as 0 in a sparse column, gets a bin of its own.
_MIN_MODE_FRACTION = 0.2
# Each field's most related field is chosen among this many, on this many rows, which bounds the cost on wide tables.
_MAX_PARTNER_CANDIDATES = 20
_MAX_PARTNER_ROWS = 5_000

UNKNOWN_BIN = 0
# For a categorical column, the categories outside `common_values`. For any other column, the mode.
SPECIAL_BIN = 1
FIRST_REGULAR_BIN = 2


class ColumnSummary(FrozenModel):
    """The distribution of one field, or of the target."""

    name: str
    common_values: list[Value]
    """The most frequent categories or encoded numbers, most frequent first."""
    common_counts: list[int]
    mode: float | None = None
    """The encoded number that has a bin of its own, if any."""
    edges: list[float] | None = None
    """The inclusive upper edges of the bins of the other numbers. Null for a categorical column."""
    bounds: tuple[float, float] | None = None
    """The smallest and the largest encoded number."""
    counts: list[int] = []  # noqa: RUF012
    """The row counts of unknown values, of the mode or the uncommon categories, and then of each regular bin."""

    @classmethod
    def from_values(cls, field: Field, values: FloatArray) -> ColumnSummary:
        """Summarise the encoded `values` of `field`."""
        known_values = values[~np.isnan(values)]
        distinct_values, counts = np.unique(known_values, return_counts=True)
        common_indices = np.argsort(-counts, kind="stable")[:_MAX_COMMON_VALUES]
        common_values = distinct_values[common_indices].tolist()
        mode = edges = bounds = None
        if field.kind == "category":
            common_values = [field.decode_value(code) for code in common_values]
        else:
            if len(known_values):
                bounds = (distinct_values[0], distinct_values[-1])
            if counts.max(initial=0) > _MIN_MODE_FRACTION * len(known_values):
                mode = common_values[0]
                known_values = known_values[known_values != mode]
            edges = np.unique(np.quantile(known_values, _DECILES, method="lower")).tolist() if len(known_values) else []
        summary = cls(
            name=field.name,
            common_values=common_values,
            common_counts=counts[common_indices].tolist(),
            mode=mode,
            edges=edges,
            bounds=bounds,
        )
        bin_counts = summary.count_bins(summary.assign_bins(field, values))
        return summary.model_copy(update={"counts": bin_counts.tolist()})

    def assign_bins(self, field: Field, values: FloatArray) -> IntArray:
        """Return the bin of each value. `field` has the encoding of `values`, and may belong to a later table."""
        if self.edges is None:
            bin_by_code = np.full(len(field.all_categories) + 1, SPECIAL_BIN)
            for bin_index, category in enumerate(self.common_values, FIRST_REGULAR_BIN):
                with suppress(ValueError):  # The column may have become boolean.
                    if (code := field.encode_value(category)) is not None:
                        bin_by_code[int(code)] = bin_index
            bins = bin_by_code[np.nan_to_num(values).astype(np.int64)]
        else:
            bins = np.searchsorted(self.edges, values) + FIRST_REGULAR_BIN
            bins[values == self.mode] = SPECIAL_BIN
        return np.where(np.isnan(values), UNKNOWN_BIN, bins)

    def count_bins(self, bins: IntArray) -> IntArray:
        """Return the number of rows in each bin, in the order of `counts`."""
        regular_bin_count = len(self.common_values) if self.edges is None else len(self.edges) + 1
        return np.bincount(bins, minlength=FIRST_REGULAR_BIN + regular_bin_count)


class ContingencyTable(FrozenModel):
    """The row counts of two columns, indexed by the bin of the first and then by the bin of the second."""

    columns: tuple[str, str]
    counts: list[list[int]]


class TableSummary(FrozenModel):
    """The distributions of a table's columns, alone and in pairs."""

    columns: list[ColumnSummary]
    pairs: list[ContingencyTable]

    @classmethod
    def from_table(cls, table: Table, pairs: Sequence[ColumnPair] | None = None) -> TableSummary:
        """Summarise `table`. By default, each field is paired with the target and with its most related field."""
        columns = {field.name: ColumnSummary.from_values(field, values) for field, values in iterate_columns(table)}
        bins = {field.name: columns[field.name].assign_bins(field, values) for field, values in iterate_columns(table)}
        if pairs is None:
            pairs = _select_pairs(columns, bins, table.schema.target.name)
        contingency_tables = [
            ContingencyTable(columns=pair, counts=count_pair(columns, bins, pair).tolist()) for pair in pairs
        ]
        return cls(columns=list(columns.values()), pairs=contingency_tables)


def iterate_columns(table: Table) -> Iterator[tuple[Field, FloatArray]]:
    """Yield each field with its encoded values, and then the target."""
    yield from zip(table.schema.fields, table.values, strict=True)
    yield table.schema.target, table.targets.astype(np.float64)


def select_rows(table: Table, mask: BoolArray) -> Table:
    """Return a copy of the rows in `mask`."""
    return table.take_rows(np.flatnonzero(mask))


def count_pair(columns: dict[str, ColumnSummary], bins: dict[str, IntArray], pair: ColumnPair) -> IntArray:
    """Return the contingency table of `pair`. `columns` and `bins` are keyed by column name."""
    first, second = pair
    shape = (len(columns[first].counts), len(columns[second].counts))
    return np.bincount(bins[first] * shape[1] + bins[second], minlength=shape[0] * shape[1]).reshape(shape)


def count_degrees_of_freedom(counts: IntArray) -> int:
    """Return the degrees of freedom of a contingency table, ignoring its empty rows and columns."""
    return int((np.count_nonzero(counts.sum(axis=0)) - 1) * (np.count_nonzero(counts.sum(axis=1)) - 1))


def compute_entropy(counts: IntArray) -> float:
    """Return the entropy, in nats, of the distribution that `counts` give."""
    fractions = counts[counts > 0] / counts.sum()
    return float(-fractions @ np.log(fractions))


def compute_mutual_information(counts: IntArray) -> float:
    """Return the mutual information of a contingency table in nats, with the Miller-Madow bias correction."""
    information = compute_entropy(counts.sum(axis=0)) + compute_entropy(counts.sum(axis=1)) - compute_entropy(counts)
    return information - count_degrees_of_freedom(counts) / (2 * int(counts.sum()))


def _select_pairs(columns: dict[str, ColumnSummary], bins: dict[str, IntArray], target: str) -> list[ColumnPair]:
    step = len(bins[target]) // _MAX_PARTNER_ROWS + 1
    sampled_bins = {name: column_bins[::step] for name, column_bins in bins.items()}

    def compute_relatedness(pair: ColumnPair) -> float:
        return compute_mutual_information(count_pair(columns, sampled_bins, pair))

    pairs = sorted(((name, target) for name in columns if name != target), key=compute_relatedness, reverse=True)
    field_names = [name for name, _ in pairs]
    for name in field_names:
        candidates = [(name, other) for other in field_names[:_MAX_PARTNER_CANDIDATES] if other != name]
        best_pair = max(candidates, key=compute_relatedness, default=None)
        if best_pair and best_pair[::-1] not in pairs:
            pairs.append(best_pair)
    return pairs
