"""Selection of a rolling training window on a time column, whose latest rows are held out."""

import numpy as np

from rulewood.core.array_types import BoolArray, FloatArray
from rulewood.core.conditions import Condition
from rulewood.core.encoded_conditions import compute_adjacent_value
from rulewood.core.errors import DataError
from rulewood.core.options import DEFAULT_HOLDOUT, Options
from rulewood.core.schema import Field, FrozenModel
from rulewood.core.values import FieldKind, decode_value
from rulewood.data.columns import Column
from rulewood.data.roles import resolve_numeric_column

_HOURS_BY_SUFFIX = {"h": 1, "d": 24, "w": 7 * 24, "y": 365 * 24}
# Dates are encoded in days, and timestamps in microseconds.
_ENCODED_UNITS_PER_HOUR = {"date": 1 / 24, "timestamp": 3_600e6}


class Period(FrozenModel):
    """A time window. Training rows have times from `first` to `training_to`. Later rows, up to `last`, are held out."""

    column: str
    kind: FieldKind
    first: str
    training_to: str
    last: str

    @property
    def field(self) -> Field:
        """A field that encodes the time column's values."""
        return Field(name=self.column, kind=self.kind)

    @property
    def condition(self) -> Condition:
        """The condition that a row's time is from `first` to `last`. It has no text."""
        first_time = self.field.encode_value(self.first) or 0
        exclusive_start = compute_adjacent_value(self.field, first_time, -1)
        return Condition(self.column, "", decode_value(self.kind, exclusive_start), self.last)

    def is_after_training(self, times: FloatArray) -> BoolArray:
        """Return a mask of the encoded times that are later than `training_to`."""
        return times > (self.field.encode_value(self.training_to) or 0)


def compute_time_window(
    column: Column, has_target: BoolArray, options: Options
) -> tuple[Period, FloatArray, BoolArray]:
    """Return the period, each row's encoded time, and a mask of the rows in the window.

    The window ends at the latest row that has a target. All arrays have shape (row_count,).
    """
    kind = column.infer_kind()
    if kind not in _ENCODED_UNITS_PER_HOUR:
        raise DataError(f'The time column "{column.name}" must hold dates or timestamps.')
    times = resolve_numeric_column(column, kind, is_declared=True).values
    assert times is not None
    last_time = np.fmax.reduce(times[has_target])
    if np.isnan(last_time):
        raise DataError(f'No row has both a target and a time in "{column.name}".')

    window_start = _subtract_duration(last_time, options.window, kind) if options.window else -np.inf
    window_mask = (times <= last_time) & (times > window_start)
    sorted_times = np.sort(times[window_mask & has_target])
    training_times = _select_training_times(sorted_times, kind, options)
    first = str(decode_value(kind, float(sorted_times[0])))
    last = str(decode_value(kind, float(last_time)))
    if len(training_times) == 0:
        raise DataError(
            f'The holdout leaves no rows to train on: "{column.name}" runs from {first} to {last}. '
            "Check that last time, increase option window, or decrease option holdout or holdout_period."
        )
    training_to = str(decode_value(kind, float(training_times[-1])))
    period = Period(column=column.name, kind=kind, first=first, training_to=training_to, last=last)
    return period, times, window_mask


def _select_training_times(sorted_times: FloatArray, kind: FieldKind, options: Options) -> FloatArray:
    """Return the times that are not held out. Rows with equal times are never separated."""
    if options.holdout_period:
        training_end = _subtract_duration(sorted_times[-1], options.holdout_period, kind)
        return sorted_times[sorted_times <= training_end]
    holdout_fraction = DEFAULT_HOLDOUT if options.holdout is None else options.holdout
    if holdout_fraction == 0:
        return sorted_times
    row_count = len(sorted_times)
    first_holdout_index = min(int(row_count * (1 - holdout_fraction)), row_count - 1)
    holdout_start = float(sorted_times[first_holdout_index])
    return sorted_times[sorted_times < holdout_start]


def _subtract_duration(encoded_time: float, duration: str, kind: FieldKind) -> float:
    """Return the encoded time that precedes `encoded_time` by a duration such as "90d"."""
    hours = int(duration[:-1]) * _HOURS_BY_SUFFIX[duration[-1]]
    return float(encoded_time - hours * _ENCODED_UNITS_PER_HOUR[kind])
