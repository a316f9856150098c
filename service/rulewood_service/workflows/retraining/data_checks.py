"""Check the source's current rows against those of the live version, to keep a broken load from going live."""

from collections.abc import Iterator, Sequence
from math import hypot
from typing import NamedTuple

import numpy as np

from rulewood.data import Table, compute_holdout_mask
from rulewood.evaluation import (
    MIN_LOAD_ROWS,
    DataProfile,
    build_data_profile,
    find_data_problems,
    find_load_problems,
    format_count,
    get_reported_skill,
    list_exempt_columns,
    measure_skill,
    select_new_rows,
    simulate_targets,
    split_into_loads,
)
from rulewood.model import TreeModel
from rulewood_service.store.versions.training_sets import TrainingSet
from rulewood_service.workflows.registry.queries import VersionDetail

_MAX_LISTED_PROBLEMS = 8
# The live version does far worse if it has lost this fraction of its skill, by this many standard errors.
_MAX_LOST_SKILL_FRACTION = 0.5
_SKILL_Z_SCORE = 2.5
# For a version without a profile, a field is named if this fraction of its rows has moved to other histogram bins.
_LARGE_HISTOGRAM_DISTANCE = 0.3


class DataAssessment(NamedTuple):
    """The result of checking the rows.

    Attributes:
        problems: The signs of a broken load, and the checks that were impossible. Each requires manual review.
        is_live_degraded: Whether the live version does so badly on the rows that beating it is no evidence.
        notes: The limits of the checks.
    """

    problems: list[str]
    is_live_degraded: bool
    notes: list[str]


class EarlierCandidate(NamedTuple):
    """A version that a job has stored since the live version."""

    version: int
    profile: DataProfile
    had_problems: bool


class _SkillComparison(NamedTuple):
    is_degraded: bool
    is_underpowered: bool  # True if the skill on the rows cannot be distinguished from chance.


def assess_data(
    table: Table,
    row_count: int,
    live_version: VersionDetail,
    live_model: TreeModel,
    training_set: TrainingSet | None,
    earlier_candidates: Sequence[EarlierCandidate],
) -> DataAssessment:
    """Compare `table`, which is a sample or all of `row_count` rows, with the rows of the live version."""
    holdout_mask = compute_holdout_mask(table, live_model.options.holdout)
    holdout_rows = table if holdout_mask is None else table.take_rows(np.flatnonzero(holdout_mask))
    profile = training_set.data_profile if training_set else None
    load_skill = profile.latest_load.skill if profile and profile.latest_load else None
    # A rolling window holds out its latest rows, so they are expected to resemble the latest load.
    is_degraded = _compare_skill(
        live_version, live_model, holdout_rows, load_skill if table.period else None
    ).is_degraded
    degraded_scope = "held-out" if is_degraded else None

    notes = []
    if profile is None:
        problems = list(_check_without_profile(table, live_version, live_model, training_set))
    else:
        new_rows = select_new_rows(profile, table)
        simulated_rows = simulate_targets(live_model, new_rows)
        problems = find_data_problems(profile, table, row_count, simulated_rows)
        new_skill = _compare_load_skill(live_version, live_model, new_rows, simulated_rows, load_skill)
        if new_skill.is_degraded and not is_degraded:
            degraded_scope = "new"
        if earlier_candidates and not problems and not degraded_scope:
            problems += _check_separate_loads(new_rows, live_version, live_model, profile, earlier_candidates)
        if len(new_rows) and (exempt_names := list_exempt_columns(profile, new_rows)):
            names_text = ", ".join(f'"{name}"' for name in exempt_names)
            notes.append(f"These fields follow time, so only missing and extreme values were checked: {names_text}.")
        if 0 < len(new_rows) < MIN_LOAD_ROWS:
            notes.append(f"With {format_count(len(new_rows), 'new row')} to check, a broken load could go unnoticed.")
        elif new_skill.is_underpowered and not degraded_scope:
            notes.append(
                f"Version {live_version.version} is not clearly better than chance on the "
                f"{format_count(len(new_rows), 'new row')}, so shuffled labels could go unnoticed."
            )
    if len(problems) > _MAX_LISTED_PROBLEMS:
        omitted_count = len(problems) - _MAX_LISTED_PROBLEMS
        problems = [
            *problems[:_MAX_LISTED_PROBLEMS],
            f"The checks found {format_count(omitted_count, 'more problem')}.",
        ]
    if degraded_scope:
        problems.append(_describe_lost_skill(live_version, f"{degraded_scope} rows"))
    return DataAssessment(problems, is_degraded, notes)


def build_candidate_profile(
    table: Table, row_count: int, candidate_model: TreeModel, live_training_set: TrainingSet | None
) -> DataProfile:
    """Return the profile to store with a candidate. Once that is live, loads like the latest one are accepted."""
    live_profile = live_training_set.data_profile if live_training_set else None
    if live_profile is None:
        return build_data_profile(table, row_count)
    new_rows = select_new_rows(live_profile, table)
    profile = build_data_profile(table, row_count, live_profile, simulate_targets(candidate_model, new_rows))
    if profile.latest_load is None or profile.latest_load == live_profile.latest_load:
        return profile
    skill = measure_skill(candidate_model, new_rows)
    latest_load = profile.latest_load.model_copy(update={"skill": skill.value if skill else None})
    return profile.model_copy(update={"latest_load": latest_load})


def _check_separate_loads(
    new_rows: Table,
    live_version: VersionDetail,
    live_model: TreeModel,
    profile: DataProfile,
    earlier_candidates: Sequence[EarlierCandidate],
) -> Iterator[str]:
    """Check the latest load and each one that had problems on its own, because the other new rows dilute them."""
    *earlier_loads, latest_load = split_into_loads(new_rows, [candidate.profile for candidate in earlier_candidates])
    load_by_scope = {
        f"rows that were new in version {candidate.version}": rows
        for candidate, rows in zip(earlier_candidates, earlier_loads, strict=True)
        if candidate.had_problems
    }
    load_by_scope[f"rows that are new since version {earlier_candidates[-1].version}"] = latest_load
    accepted_skill = profile.latest_load.skill if profile.latest_load else None
    for scope, rows in load_by_scope.items():
        simulated_rows = simulate_targets(live_model, rows)
        for name, description in find_load_problems(profile, rows, simulated_rows).items():
            yield f'In the {scope}, "{name}" {description}.'
        if _compare_load_skill(live_version, live_model, rows, simulated_rows, accepted_skill).is_degraded:
            yield _describe_lost_skill(live_version, scope)


def _describe_lost_skill(live_version: VersionDetail, scope: str) -> str:
    return (
        f"Version {live_version.version} does far worse on the {scope} than it did on its holdout, "
        f'as if "{live_version.target}" or a field had changed its meaning.'
    )


def _compare_load_skill(
    live_version: VersionDetail,
    live_model: TreeModel,
    rows: Table,
    simulated_rows: Table | None,
    accepted_skill: float | None,
) -> _SkillComparison:
    # Rows that the model has selected, such as approved cases, are harder for it to rank.
    simulated_skill = None if simulated_rows is None else measure_skill(live_model, simulated_rows)
    return _compare_skill(
        live_version, live_model, rows, accepted_skill, simulated_skill.value if simulated_skill else None
    )


def _compare_skill(
    live_version: VersionDetail, live_model: TreeModel, rows: Table, *other_skills: float | None
) -> _SkillComparison:
    """Compare the skill on `rows` with the lowest of the version's reported skill and `other_skills`."""
    evaluation = live_version.report.evaluation
    skill = measure_skill(live_model, rows) if len(rows) and evaluation.method != "training" else None
    if skill is None:
        return _SkillComparison(is_degraded=False, is_underpowered=False)
    reported = get_reported_skill(evaluation)
    expected = min(value for value in (reported.value, *other_skills) if value is not None)
    standard_error = hypot(skill.standard_error, reported.standard_error)
    min_loss = max(_SKILL_Z_SCORE * standard_error, _MAX_LOST_SKILL_FRACTION * expected)
    return _SkillComparison(
        is_degraded=expected - skill.value > min_loss,
        is_underpowered=skill.value < _SKILL_Z_SCORE * skill.standard_error,
    )


def _check_without_profile(
    table: Table, live_version: VersionDetail, live_model: TreeModel, training_set: TrainingSet | None
) -> Iterator[str]:
    yield (
        f"Version {live_version.version} has no profile of its rows, so the new rows could not be checked. "
        "Promote one candidate to enable the checks."
    )
    histograms = {histogram.field: histogram for histogram in training_set.histograms} if training_set else {}
    for field, values in zip(live_model.schema.fields, table.recode_values(live_model.schema), strict=True):
        if histogram := histograms.get(field.name):
            counts = histogram.count_values(field, values)
            distance = np.abs(counts / counts.sum() - np.array(histogram.counts) / sum(histogram.counts)).sum() / 2
            if distance > _LARGE_HISTOGRAM_DISTANCE:
                yield f'"{field.name}" has a very different distribution.'
