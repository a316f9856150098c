"""The profile of the rows that a version was trained on, and the checks of a later table against it.

A broken load is diluted in the whole table, so the rows that are new or updated are checked on their own.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rulewood.core.array_types import BoolArray, HashArray
from rulewood.core.schema import FrozenModel
from rulewood.data.holdout import hash_rows
from rulewood.data.table import Table
from rulewood.evaluation.deviations import Deviation, find_deviations
from rulewood.evaluation.drift import compute_proportion_drift
from rulewood.evaluation.formatting import format_percent
from rulewood.evaluation.row_filter import build_filter, hash_row_contents, hash_row_identities, query_filter
from rulewood.evaluation.sequential_columns import (
    find_increasing_columns,
    find_sequential_columns,
    get_row_times,
    has_recent_dates,
    list_date_fields,
)
from rulewood.evaluation.table_summary import TableSummary, iterate_columns, select_rows

MIN_LOAD_ROWS = 50

_MAX_SAMPLE_ROWS = 50_000
# A table has some hundred statistics, and a deviation must be large as well as significant.
_SIGNIFICANT_Z_SCORE = 3.5
# This is lower, so that a lasting change that was borderline in one load does not stop the next.
_ACCEPTED_Z_SCORE = 3
# The latest load of a table without an earlier profile is taken to be this fraction of its rows.
_ASSUMED_LOAD_FRACTION = 0.1
_MAX_LOST_FRACTION = 0.05
_TIME_QUANTILES = np.linspace(0, 1, 101)
# The largest acceptable increase in the fraction of the new rows that repeat another row.
_MAX_COPY_INCREASE = 0.15
# If more of the known rows than this are updated, they are not one load, and would dilute the rows with new keys.
_MAX_UPDATED_FRACTION = 0.5
# The largest acceptable fraction of the existing rows in which only the target has changed.
_MAX_RELABELED_FRACTION = 0.02
# Outcomes that mature are relabelled in every load. After this many accepted loads, this multiple of theirs is routine.
_ROUTINE_LOAD_COUNT = 2
_ROUTINE_RELABELING_FACTOR = 2


class LoadProfile(FrozenModel):
    """The rows that were added last. Their deviations were accepted with the version, and may continue."""

    summary: TableSummary
    deviating_columns: list[str]
    skill: float | None = None
    """The version's skill on these rows, from `measure_skill`."""


class DataProfile(FrozenModel):
    """A summary of all the rows of a version, from a sample of at most about 50,000."""

    row_count: int
    sample_fraction: float
    row_filter: str
    """A Bloom filter with one hash function, in Base64, of the sampled rows' keys or, without a key, their values."""
    update_filter: str | None = None
    """With a key, such a filter of each key together with its field values."""
    target_filter: str | None = None
    """With a key, such a filter of each key together with its field values and its target."""
    relabeled_fractions: list[float] = []  # noqa: RUF012
    """For this version and the one before it, the result of `measure_relabeled_fraction`."""
    summary: TableSummary
    sequential_columns: list[str]
    """The fields whose values depend on when a row was added, such as dates and counters."""
    time_quantiles: list[float]
    """The percentiles of the time column, if there is one."""
    latest_load: LoadProfile | None


def build_data_profile(
    table: Table, row_count: int | None = None, previous: DataProfile | None = None, simulated_rows: Table | None = None
) -> DataProfile:
    """Return the profile of `table`.

    Args:
        table: All rows, or those whose validation hash is below some limit.
        row_count: The number of all rows, if `table` is a sample.
        previous: The profile of the version that is being retrained, which identifies the latest load.
        simulated_rows: The result of `simulate_targets` for that load. What it predicts needs no acceptance, which
            would weaken the checks of the next load.
    """
    row_count = row_count or len(table)
    hashes = hash_row_identities(table)
    sample_fraction = min(_MAX_SAMPLE_ROWS / row_count, 1 if row_count == len(table) else float(hashes.max()))
    is_sampled = hashes < sample_fraction
    sample = select_rows(table, is_sampled)
    # Sorting by hash makes the profile independent of the order in which the source returns its rows.
    sample = sample.take_rows(hashes[is_sampled].argsort())
    times = get_row_times(sample)
    if times is not None:
        sample = sample.take_rows(times.argsort(kind="stable"))
    update_filter = target_filter = None
    if table.key_hashes is not None:
        update_filter = build_filter(hash_row_contents(sample, sample_fraction), sample_fraction, row_count)
        target_hashes = hash_row_contents(sample, sample_fraction, include_target=True)
        target_filter = build_filter(target_hashes, sample_fraction, row_count)
    relabeled_fractions = []
    if previous:
        relabeled_fractions = [*previous.relabeled_fractions, measure_relabeled_fraction(previous, table)]
    summary = TableSummary.from_table(sample)
    profile = DataProfile(
        row_count=row_count,
        sample_fraction=sample_fraction,
        row_filter=build_filter(hashes[is_sampled], sample_fraction, row_count),
        update_filter=update_filter,
        target_filter=target_filter,
        relabeled_fractions=relabeled_fractions[-_ROUTINE_LOAD_COUNT:],
        summary=summary,
        sequential_columns=[] if times is None else list(find_sequential_columns(summary, sample)),
        time_quantiles=[] if sample.timestamps is None else np.quantile(sample.timestamps, _TIME_QUANTILES).tolist(),
        latest_load=None,
    )
    if previous:
        latest_load = _profile_load(select_new_rows(previous, table), previous, simulated_rows) or previous.latest_load
    elif times is None:
        latest_load = None
    else:
        last_rows = sample.take_rows(np.arange(int(len(sample) * (1 - _ASSUMED_LOAD_FRACTION)), len(sample)))
        latest_load = _profile_load(last_rows, profile)
    return profile.model_copy(update={"latest_load": latest_load})


def select_new_rows(profile: DataProfile, table: Table) -> Table:
    """Return a sample of the rows of `table` that `profile` has not seen, or whose fields have been updated."""
    _, is_new = _classify_rows(profile, table)
    return select_rows(table, is_new)


def split_into_loads(new_rows: Table, later_profiles: Sequence[DataProfile]) -> list[Table]:
    """Return the rows that each of `later_profiles` was the first to see, and then those that none has seen."""
    loads = []
    for profile in reversed(later_profiles):
        hashes = hash_row_identities(new_rows)
        is_sampled = hashes < profile.sample_fraction
        is_known = is_sampled & query_filter(profile.row_filter, hashes, profile.row_count)
        is_known &= _mask_unchanged_rows(profile, new_rows)
        loads.append(select_rows(new_rows, is_sampled & ~is_known))
        new_rows = select_rows(new_rows, is_known)
    return [new_rows, *reversed(loads)]


def measure_relabeled_fraction(profile: DataProfile, table: Table) -> float:
    """Return the estimated fraction of the existing rows in which only the target has changed. 0 without a key."""
    if profile.target_filter is None:
        return 0
    hashes = hash_row_identities(table)
    has_known_key = (hashes < profile.sample_fraction) & query_filter(profile.row_filter, hashes, profile.row_count)
    rows = select_rows(table, has_known_key)
    target_hashes = hash_row_contents(rows, profile.sample_fraction, include_target=True)
    is_identical = query_filter(profile.target_filter, target_hashes, profile.row_count)
    is_unchanged = _mask_unchanged_rows(profile, rows)
    # An updated row is a false positive of both filters equally often, so those cancel, as in McNemar's test.
    relabeled_count = int(is_unchanged.sum() - is_identical.sum())
    standard_error = np.sqrt(np.count_nonzero(is_unchanged != is_identical))
    return relabeled_count / len(rows) if relabeled_count > _SIGNIFICANT_Z_SCORE * standard_error else 0


def find_load_problems(profile: DataProfile, rows: Table, simulated_rows: Table | None = None) -> dict[str, str]:
    """Return, by column, a description of how the new `rows` seem broken. See `find_data_problems`."""
    if not len(rows):
        return {}
    deviations = list(find_deviations(profile.summary, rows, list_exempt_columns(profile, rows)))
    deviations = _exclude_accepted_deviations(deviations, profile, rows)
    return _describe_significant_deviations(_exclude_predicted_deviations(deviations, profile, rows, simulated_rows))


def list_exempt_columns(profile: DataProfile, new_rows: Table) -> list[str]:
    """Return the fields that are expected to differ in `new_rows`, which must have at least one row."""
    names = set(list_date_fields(new_rows))
    if has_recent_dates(profile.summary, new_rows):
        names.update(profile.sequential_columns)
    if profile.latest_load:
        increasing_names = set(find_increasing_columns(profile.summary, new_rows))
        names.update(increasing_names.intersection(profile.latest_load.deviating_columns))
    return sorted(names)


def find_data_problems(
    profile: DataProfile, table: Table, row_count: int, simulated_rows: Table | None = None
) -> list[str]:
    """Return a sentence for each sign that `table`, a sample or all of `row_count` rows, is from a broken load.

    `simulated_rows` is the result of `simulate_targets` for the new rows. What it predicts is not a problem.
    """
    is_known, is_new = _classify_rows(profile, table)
    new_problems = find_load_problems(profile, select_rows(table, is_new), simulated_rows)
    problems = {name: f'In the new rows, "{name}" {description}.' for name, description in new_problems.items()}
    if is_known.any():
        deviations = list(find_deviations(profile.summary, select_rows(table, is_known), profile.sequential_columns))
        deviations += _find_constant_columns(profile, table)
        for name, description in _describe_significant_deviations(deviations).items():
            problems.setdefault(name, f'In the existing rows, "{name}" {description}.')
    return [
        *_check_row_count(profile, table, row_count),
        *_check_copies(table, is_known, is_new),
        *problems.values(),
        *_check_relabeled_rows(profile, table),
    ]


def _describe_significant_deviations(deviations: list[Deviation]) -> dict[str, str]:
    """Return, by column, the description of its most significant deviation."""
    descriptions: dict[str, str] = {}
    for deviation in sorted(deviations, key=lambda deviation: -deviation.z_score):
        if deviation.z_score > _SIGNIFICANT_Z_SCORE:
            descriptions.setdefault(deviation.column, deviation.description)
    return descriptions


def _mask_unchanged_rows(profile: DataProfile, table: Table) -> BoolArray:
    """Return a mask of the rows whose key and fields `update_filter` contains. Without a key, it has all rows."""
    if profile.update_filter is None:
        return np.ones(len(table), bool)
    # The target is excluded, because the rows whose outcome has changed are not a fair sample of the outcomes.
    return query_filter(profile.update_filter, hash_row_contents(table, profile.sample_fraction), profile.row_count)


def _classify_rows(profile: DataProfile, table: Table) -> tuple[BoolArray, BoolArray]:
    """Return the masks of the known rows and of the new rows. Rows outside the profile's sample are in neither."""
    hashes = hash_row_identities(table)
    is_sampled = hashes < profile.sample_fraction
    is_known = np.zeros(len(table), bool)
    is_known[is_sampled] = query_filter(profile.row_filter, hashes[is_sampled], profile.row_count)
    if profile.update_filter and is_known.any():
        is_unchanged = _mask_unchanged_rows(profile, select_rows(table, is_known))
        if 1 - is_unchanged.mean() <= _MAX_UPDATED_FRACTION:
            is_known[np.flatnonzero(is_known)] = is_unchanged
    return is_known, is_sampled & ~is_known


def _profile_load(rows: Table, profile: DataProfile, simulated_rows: Table | None = None) -> LoadProfile | None:
    if len(rows) < MIN_LOAD_ROWS:
        return None
    deviations = list(find_deviations(profile.summary, rows, profile.sequential_columns))
    deviations = _exclude_predicted_deviations(deviations, profile, rows, simulated_rows)
    names = {deviation.column for deviation in deviations if deviation.z_score > _ACCEPTED_Z_SCORE}
    pairs = [pair.columns for pair in profile.summary.pairs if pair.columns[0] in names]
    return LoadProfile(summary=TableSummary.from_table(rows, pairs), deviating_columns=sorted(names))


def _exclude_accepted_deviations(deviations: list[Deviation], profile: DataProfile, rows: Table) -> list[Deviation]:
    """Return `deviations` without those of the columns that deviated in the latest load and have not changed since."""
    if profile.latest_load is None:
        return deviations
    since_latest_load = find_deviations(profile.latest_load.summary, rows, list_exempt_columns(profile, rows))
    changed_columns = {change.column for change in since_latest_load if change.z_score > _SIGNIFICANT_Z_SCORE}
    accepted_columns = set(profile.latest_load.deviating_columns) - changed_columns
    return [deviation for deviation in deviations if deviation.column not in accepted_columns]


def _exclude_predicted_deviations(
    deviations: list[Deviation], profile: DataProfile, rows: Table, simulated_rows: Table | None
) -> list[Deviation]:
    """Return `deviations` without those that involve the target and that the simulated targets share."""
    pairs = [(deviation.column, rows.schema.target.name) for deviation in deviations if deviation.involves_target]
    if simulated_rows is None or not pairs:
        return deviations
    simulated_summary = TableSummary.from_table(simulated_rows, [pair for pair in pairs if pair[0] != pair[1]])
    unpredicted_columns = {
        deviation.column
        for deviation in find_deviations(simulated_summary, rows, profile.sequential_columns)
        if deviation.involves_target and deviation.z_score > _ACCEPTED_Z_SCORE
    }
    return [
        deviation
        for deviation in deviations
        if not deviation.involves_target or deviation.column in unpredicted_columns
    ]


def _find_constant_columns(profile: DataProfile, table: Table) -> Iterator[Deviation]:
    """Yield the sequential columns that have one value in the whole table. That is only normal within one load."""
    varying_names = {column.name for column in profile.summary.columns if len(column.common_values) > 1}
    for field, values in iterate_columns(table):
        is_checked = field.name in varying_names and field.name in profile.sequential_columns
        if is_checked and np.fmin.reduce(values) == np.fmax.reduce(values):
            yield Deviation(field.name, "has a single value", np.inf)


def _check_row_count(profile: DataProfile, table: Table, row_count: int) -> Iterator[str]:
    expected_count = profile.row_count
    scope = ""
    if table.timestamps is not None and profile.time_quantiles:
        # Rows leave a rolling window, so only the period that both tables cover is compared.
        times = np.array(profile.time_quantiles)
        # A window's start advances at most as far as its end, so any further loss of old rows is counted.
        start_time = min(table.timestamps.min(), times[0] + table.timestamps.max() - times[-1])
        expected_count = int(expected_count * np.mean(times[:-1] > start_time))
        row_count = int(np.count_nonzero(table.timestamps <= times[-1]))
        scope = " for the period that both cover"
        if table.timestamps.max() < times[-1]:
            yield "The latest time is earlier than before, as if the load had been truncated."
    if row_count < (1 - _MAX_LOST_FRACTION) * expected_count:
        yield (
            f"The table has {row_count:,} rows{scope}, against {expected_count:,} before, as if the load had been "
            "truncated or filtered."
        )


def _check_relabeled_rows(profile: DataProfile, table: Table) -> Iterator[str]:
    accepted_fractions = profile.relabeled_fractions
    routine_fraction = min(accepted_fractions) if len(accepted_fractions) == _ROUTINE_LOAD_COUNT else 0
    fraction = measure_relabeled_fraction(profile, table)
    if fraction > max(_MAX_RELABELED_FRACTION, _ROUTINE_RELABELING_FACTOR * routine_fraction):
        target_name = table.schema.target.name
        yield f'"{target_name}" has been rewritten in about {format_percent(fraction)} of the existing rows.'


def _check_copies(table: Table, is_known: BoolArray, is_new: BoolArray) -> Iterator[str]:
    if not is_known.any() or not is_new.any():
        return
    row_hashes = hash_rows(table)
    known_copies = _mask_copies(row_hashes[is_known])
    new_copies = _mask_copies(row_hashes)[is_new]
    copies = compute_proportion_drift(
        "", (int(known_copies.sum()), len(known_copies)), (int(new_copies.sum()), len(new_copies))
    )
    # Rows coincide by chance more often in a larger table.
    chance_fraction = 1 - (1 - copies.expected) ** (len(table) / len(known_copies))
    if copies.observed > chance_fraction + _MAX_COPY_INCREASE and copies.z_score > _SIGNIFICANT_Z_SCORE:
        yield (
            f"{format_percent(copies.observed)} of the new rows equal another row, against "
            f"{format_percent(copies.expected)} of the existing rows, as if a load had been repeated."
        )


def _mask_copies(row_hashes: HashArray) -> BoolArray:
    _, inverse, counts = np.unique(row_hashes, return_inverse=True, return_counts=True)
    return counts[inverse] > 1
