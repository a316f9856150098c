"""The steps of a retraining job: read the source's current rows, train a candidate and apply the promotion gate."""

from functools import partial
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from rulewood.data import Table, compute_table_fingerprint, list_split_warnings
from rulewood.inference import Engine
from rulewood.ruleset import RuleSet
from rulewood.training import declare_field_kinds, keep_override_actions, retrain_table, train_table
from rulewood_service.sources.layout import SourceLayout
from rulewood_service.store.database import Store
from rulewood_service.store.jobs import Findings, Job, find_jobs, finish_job
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.store.versions.training_sets import TrainingSet, find_versions_by_fingerprint, load_training_set
from rulewood_service.store.versions.writer import VersionOrigin
from rulewood_service.workflows.datasets.profile import SourceProfile, profile_source
from rulewood_service.workflows.datasets.version_source import check_has_source
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.progress import ProgressReporter
from rulewood_service.workflows.registry.lineage import load_approval_state
from rulewood_service.workflows.registry.queries import VersionDetail, describe_version
from rulewood_service.workflows.retraining.candidate_checks import (
    check_retraining_table,
    compare_on_unseen_rows,
    describe_column_changes,
    describe_unlabeled_rows,
    has_holdout_leakage,
)
from rulewood_service.workflows.retraining.data_checks import EarlierCandidate, assess_data, build_candidate_profile
from rulewood_service.workflows.retraining.promotion_gate import apply_promotion_gate
from rulewood_service.workflows.retraining.usable_columns import describe_usable_columns, get_left_out_names
from rulewood_service.workflows.training.distributed import train_on_cluster
from rulewood_service.workflows.training.pipeline import (
    TREE_GROWTH_STAGE,
    build_training_set,
    store_version,
    trace_manual_changes,
)


class _LiveVersion(NamedTuple):
    """The version that was live when the job started."""

    version: VersionDetail
    engine: Engine
    training_set: TrainingSet | None


class _Candidate(NamedTuple):
    """A trained version that is not stored yet. `table` has the source's rows or, from a cluster, a sample of them."""

    ruleset: RuleSet
    layout: SourceLayout
    training_set: TrainingSet
    table: Table


def retrain_model(store: Store, job: Job, progress: ProgressReporter, cluster: str | None = None) -> None:
    """Train and store a candidate for the job's model, or finish the job as unchanged.

    The job is finished in the transaction that publishes its version, so running it again stores no second version.
    `cluster` is the address of a scheduler on which to train from scratch, or None to train in this process.
    """
    live_version = describe_version(store, job.model, None, masked=False)
    check_has_source(live_version.spec)
    model_cache = ModelCache(store)
    with store.begin_transaction() as connection:
        live_training_set = load_training_set(connection, job.model, live_version.version)
    baseline = _LiveVersion(live_version, model_cache.load(job.model, live_version.version).engine, live_training_set)
    read_options = declare_field_kinds(live_version.spec.options, [baseline.engine.schema.target])
    read_spec = live_version.spec.model_copy(update={"options": read_options})

    if cluster is None:
        notes = describe_usable_columns(store, live_version)
        profile = profile_source(store, read_spec, live_version, progress, check_split=True)
        notes += describe_unlabeled_rows(live_version, profile.roles)
        possible_duplicates = _find_versions_with_rows(store, live_version, compute_table_fingerprint(profile.table))
        if possible_duplicates and not job.fresh:
            _finish_job_as_unchanged(store, job, possible_duplicates[0], notes)
            return
        candidate = _train_locally(profile, baseline, job.fresh, progress)
    else:
        candidate = _train_on_cluster(cluster, store, baseline, progress)
        notes = list(describe_unlabeled_rows(live_version, candidate.ruleset.report.columns))
        if get_left_out_names(live_version):
            notes.append("A cluster does not check whether the columns that were left out have become usable.")
        possible_duplicates = _find_versions_with_rows(store, live_version, candidate.training_set.fingerprint)

    ruleset = keep_override_actions(candidate.ruleset, baseline.engine.tree_model)
    candidate = candidate._replace(ruleset=ruleset)
    if live_training_set is None:  # The live version has no fingerprint, so only its rules can show a match.
        possible_duplicates = [live_version.version, *possible_duplicates]
    for version_number in possible_duplicates:
        if _has_same_rules_and_counts(model_cache.load(job.model, version_number).engine, ruleset):
            _finish_job_as_unchanged(store, job, version_number, notes)
            return

    progress.update_stage("Comparing")
    findings, review_reasons = _assess_candidate(
        candidate, baseline, _load_earlier_candidates(store, live_version), notes
    )
    starting_point = "from scratch" if job.fresh else f"from version {live_version.version}"
    origin = VersionOrigin(
        job.made_by,
        parent=live_version.version,
        manual_changes=trace_manual_changes(ruleset, live_version, job.made_by),
        note=f"Retrained {starting_point} by job {job.id}.",
        training_set=candidate.training_set,
        on_publish=partial(_apply_gate_with_conflicts, job, findings, review_reasons),
    )
    progress.update_stage("Storing")
    candidate_spec = live_version.spec.model_copy(update={"options": ruleset.options})
    store_version(store, job.model, candidate_spec, ruleset, candidate.layout, origin)


def _find_versions_with_rows(store: Store, live_version: VersionDetail, fingerprint: str) -> list[int]:
    with store.begin_transaction() as connection:
        return find_versions_by_fingerprint(connection, live_version.model, fingerprint, live_version.version)


def _load_earlier_candidates(store: Store, live_version: VersionDetail) -> list[EarlierCandidate]:
    """Return the candidates that were compared with the live version, oldest first."""
    candidates = []
    with store.begin_transaction() as connection:
        for job in reversed(find_jobs(connection, None, model=live_version.model)):
            if job.version is None or job.findings is None or job.findings.against != live_version.version:
                continue
            training_set = load_training_set(connection, job.model, job.version)
            if training_set and training_set.data_profile:
                had_problems = bool(job.findings.data_problems)
                candidates.append(EarlierCandidate(job.version, training_set.data_profile, had_problems))
    return candidates


def _train_locally(
    profile: SourceProfile, baseline: _LiveVersion, fresh: bool, progress: ProgressReporter
) -> _Candidate:
    table = profile.table
    live_model = baseline.engine.tree_model
    options = baseline.version.spec.options
    check_retraining_table(table, len(table), baseline.version, live_model)
    report_growth = partial(progress.update_stage, TREE_GROWTH_STAGE, total=1)
    report_growth(0)
    if fresh:
        ruleset = train_table(table, profile.roles, options, progress=report_growth)
    else:
        ruleset = retrain_table(table, profile.roles, live_model, baseline.version.report.pins, report_growth)
    inherited_split_hashes = baseline.training_set.lots if baseline.training_set and not fresh else ()
    data_profile = build_candidate_profile(table, len(table), ruleset.tree_model, baseline.training_set)
    training_set = build_training_set(table, options.holdout, inherited_split_hashes, ruleset.schema, data_profile)
    return _Candidate(ruleset, profile.build_layout(ruleset), training_set, table)


def _train_on_cluster(address: str, store: Store, baseline: _LiveVersion, progress: ProgressReporter) -> _Candidate:
    samples: list[Table] = []
    report_growth = partial(progress.update_stage, TREE_GROWTH_STAGE, total=1)
    _, ruleset, layout, training_set = train_on_cluster(
        address, store, baseline.version.spec, baseline.version, progress, report_growth, samples.append
    )
    [sample] = samples
    row_count = _count_rows(ruleset)
    check_retraining_table(sample, row_count, baseline.version, baseline.engine.tree_model)
    data_profile = build_candidate_profile(sample, row_count, ruleset.tree_model, baseline.training_set)
    return _Candidate(ruleset, layout, training_set.model_copy(update={"data_profile": data_profile}), sample)


def _count_rows(ruleset: RuleSet) -> int:
    return ruleset.report.training_rows + ruleset.report.holdout_rows


def _assess_candidate(
    candidate: _Candidate, baseline: _LiveVersion, earlier_candidates: list[EarlierCandidate], notes: list[str]
) -> tuple[Findings, list[str]]:
    """Compare a candidate with the live version, and return the findings and any reasons to require manual review."""
    live_version, live_engine, live_training_set = baseline
    live_model = live_engine.tree_model
    ruleset, table = candidate.ruleset, candidate.table
    assessment = assess_data(
        table, _count_rows(ruleset), live_version, live_model, live_training_set, earlier_candidates
    )
    comparison = None
    review_reasons = []
    if split_warnings := list_split_warnings(ruleset.report.columns):
        # The candidate has trained on copies of its holdout rows, so a comparison would reward overfitting.
        review_reasons += split_warnings
        review_reasons.append(
            f"Retraining keeps the stored split, so run `rulewood train {live_version.model}` with either option."
        )
    elif has_holdout_leakage(table, live_version, live_model):
        review_reasons.append(
            f"Version {live_version.version} does too well on today's held-out rows, as if rows had changed their keys "
            "or values. Its holdout metrics, and those of its successors, are then too high; retrain with --fresh."
        )
    elif not assessment.is_live_degraded:
        comparison = compare_on_unseen_rows(table, live_version, live_model, live_training_set, ruleset.tree_model)

    live_rule_ids = {rule_ref.id for rule_ref in live_engine.rule_refs.values()}
    kept_rules = [rule for rule in ruleset.rules if rule.id in live_rule_ids]
    kept_row_count = sum(rule.training.rows for rule in kept_rules)
    findings = Findings(
        against=live_version.version,
        rules=len(ruleset.rules),
        kept_rules=len(kept_rules),
        removed_rules=len(live_rule_ids) - len(kept_rules),
        kept_rows=kept_row_count / ruleset.report.training_rows,
        contest=comparison,
        data_problems=assessment.problems,
        notes=[
            *review_reasons,
            *assessment.notes,
            *notes,
            *describe_column_changes(live_version, ruleset.report, assessment.problems),
        ],
    )
    return findings, review_reasons


def _apply_gate_with_conflicts(
    job: Job, findings: Findings, review_reasons: list[str], connection: sa.Connection, version_number: int
) -> None:
    """Apply the promotion gate. Only a person can confirm a conflict, so each one is a reason for review."""
    conflicts = load_approval_state(connection, job.model).list_conflicts(version_number)
    messages = [conflict.message for conflict in conflicts]
    findings = findings.model_copy(update={"notes": [*messages, *findings.notes]})
    apply_promotion_gate(job, findings, [*messages, *review_reasons], connection, version_number)


def _has_same_rules_and_counts(engine: Engine, candidate: RuleSet) -> bool:
    if engine.rule_refs != candidate.engine.rule_refs:
        return False
    # An edit recounts the rules on newer rows, but keeps the probabilities of the older ones.
    if not np.array_equal(engine.tree_model.class_totals.round(6), candidate.tree_model.class_totals.round(6)):
        return False
    return np.array_equal(engine.tree_model.training_counts.counts, candidate.tree_model.training_counts.counts)


def _finish_job_as_unchanged(store: Store, job: Job, version_number: int, notes: list[str]) -> None:
    with store.begin_transaction() as connection:
        summary = find_version(connection, job.model, version_number).summary
        if summary.live:
            status = "is live"
        elif summary.verdict == "rejected":
            status = "was rejected"
        else:
            status = "is not live"
        message = f"Nothing has changed since version {version_number}, which {status}, so no version was made."
        finish_job(connection, job.id, "unchanged", " ".join([message, *notes]), version_number)
