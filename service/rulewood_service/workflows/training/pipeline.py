"""Train on a source, and store the result as a model's next version."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from rulewood.core import DEFAULT_HOLDOUT, Options, RulewoodError, Schema
from rulewood.data import (
    Table,
    build_row_signatures,
    compute_holdout_mask,
    compute_split_hashes,
    compute_table_fingerprint,
    is_small_table,
)
from rulewood.evaluation import DataProfile, build_data_profile, build_histograms
from rulewood.model import TreeModel, check_partition
from rulewood.ruleset import RuleSet
from rulewood.training import keep_override_actions, train_table
from rulewood_service.errors import ConflictError, NotFoundError
from rulewood_service.sources.layout import SourceLayout
from rulewood_service.sources.where_clauses import WhereClauseRenderer
from rulewood_service.spec import Spec
from rulewood_service.store.database import LazyStore, Store
from rulewood_service.store.versions.catalog import MODEL_NAME_PATTERN
from rulewood_service.store.versions.lineage import ManualChange
from rulewood_service.store.versions.training_sets import TrainingSet
from rulewood_service.store.versions.writer import UNPUBLISHED_VERSION, VersionOrigin, save_version
from rulewood_service.workflows.datasets.profile import profile_source
from rulewood_service.workflows.datasets.sources import warn_password_not_stored
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter
from rulewood_service.workflows.registry.manual_changes import (
    Attribution,
    canonicalize_override,
    derive_manual_changes,
    summarize_changes,
)
from rulewood_service.workflows.registry.queries import VersionDetail, describe_latest_version, describe_version
from rulewood_service.workflows.training.distributed import train_on_cluster

TREE_GROWTH_STAGE = "Growing the tree"


def train_model(
    store: LazyStore,
    model_name: str,
    spec: Spec,
    author: str,
    progress: ProgressReporter = NULL_PROGRESS,
    reinfer: bool = False,
    cluster: str | None = None,
) -> VersionDetail:
    """Train and store a model's next version. The store is created only once there is a version to save.

    Args:
        reinfer: Whether to infer the fields and the target's kind again, ignoring `spec` and the previous version.
        cluster: The address of a cluster's scheduler, or None to train in this process.

    Raises:
        ConflictError: If `spec` has new overrides but lacks some of the model's, or if someone changed the model's
            overrides during training.
    """
    check_model_name(model_name)
    previous_version = _find_latest_version(store, model_name)
    parent = previous_version
    if previous_version:
        spec = _inherit_overrides(store.open(), spec, previous_version, progress)
        _warn_about_lost_edits(previous_version, progress)
    if reinfer:
        spec = spec.model_copy(update={"fields": None, "target_kind": None})
        previous_version = None

    train = _train_locally if cluster is None else partial(train_on_cluster, cluster)
    report_growth = partial(progress.update_stage, TREE_GROWTH_STAGE, total=1)
    resolved_spec, ruleset, layout, training_set = train(store, spec, previous_version, progress, report_growth)

    progress.update_stage("Storing")
    if _get_overrides(_find_latest_version(store, model_name)) != _get_overrides(parent):
        raise ConflictError(
            "Someone changed the model's overrides during training, so nothing was stored. Train again."
        )
    if parent and _get_overrides(parent):
        parent_model = ModelCache(store.open()).load(model_name, parent.version).engine.tree_model
        ruleset = keep_override_actions(ruleset, parent_model)
    changes = trace_manual_changes(ruleset, parent, author)
    origin = VersionOrigin(
        author, parent=parent.version if parent else None, manual_changes=changes, training_set=training_set
    )
    version = store_version(store.open(create=True), model_name, resolved_spec, ruleset, layout, origin)
    warn_password_not_stored(spec.source, spec.password_env, progress)
    return version


def check_model_name(model_name: str) -> None:
    """Raise RulewoodError if `model_name` is not a valid name for a model."""
    if not MODEL_NAME_PATTERN.fullmatch(model_name):
        raise RulewoodError(f'"{model_name}" cannot name a model. Use up to 100 letters, digits, "_", "-" and ".".')


def trace_manual_changes(
    ruleset: RuleSet, parent: VersionDetail | None, author: str, reason: str = "", base_model: TreeModel | None = None
) -> list[ManualChange]:
    """Return the manual changes of a rule set that is about to be stored. For an edit, pass its `base_model`."""
    attribution = Attribution(UNPUBLISHED_VERSION, author, datetime.now(UTC), reason)
    parent_changes = parent.manual_changes if parent else []
    return derive_manual_changes(ruleset.tree_model, ruleset.report.pins, parent_changes, base_model, attribution)


def store_version(
    store: Store, model_name: str, spec: Spec, ruleset: RuleSet, layout: SourceLayout, origin: VersionOrigin
) -> VersionDetail:
    """Verify that the rules partition the input space, then save them as the model's next version."""
    check_partition(ruleset.rules, ruleset.schema, ruleset.options.missing == "reject")
    where_clauses = map(create_clause_renderer(ruleset, layout).render_clause, ruleset.rules)
    origin = origin._replace(source_layout=layout)
    version_number = save_version(store, model_name, spec, ruleset, where_clauses, origin)
    return describe_version(store, model_name, version_number)


def create_clause_renderer(ruleset: RuleSet, layout: SourceLayout) -> WhereClauseRenderer:
    """Return the renderer of the WHERE clauses of a rule set that is about to be stored."""
    return WhereClauseRenderer(ruleset.schema, layout, ruleset.report.period, ruleset.tree_model.excluded_conditions)


def build_training_set(
    table: Table,
    holdout_fraction: float | None,
    inherited_split_hashes: Sequence[float] = (),
    schema: Schema | None = None,
    data_profile: DataProfile | None = None,
) -> TrainingSet:
    """Return the summary of the training rows that drift detection and retraining need.

    Args:
        table: All the rows, including any that are held out.
        holdout_fraction: The option `holdout`.
        inherited_split_hashes: The split hashes stored with the version that this one is warm-started from.
        schema: If it is given, the histograms count the values as this schema encodes them.
        data_profile: The profile of `table`, if it has been built already.
    """
    holdout_mask = compute_holdout_mask(table, holdout_fraction)
    split_hashes = set(inherited_split_hashes)
    if holdout_mask is None and is_small_table(table):
        # These rows are trained on now but will be held out once the table has grown, so comparisons must skip them.
        row_hashes = compute_split_hashes(table).tolist()
        split_hashes.update(row_hash for row_hash in row_hashes if row_hash < DEFAULT_HOLDOUT)
    encoded_table = table.recode_to_schema(schema) if schema else table
    with ThreadPoolExecutor(1) as executor:
        fingerprint = executor.submit(compute_table_fingerprint, table)
        histograms = executor.submit(build_histograms, encoded_table, holdout_mask)
        signatures = executor.submit(build_row_signatures, encoded_table, holdout_mask)
        data_profile = data_profile or build_data_profile(table)
    return TrainingSet(
        fingerprint=fingerprint.result(),
        histograms=histograms.result(),
        lots=sorted(split_hashes),
        data_profile=data_profile,
        row_signatures=signatures.result(),
    )


def _find_latest_version(store: LazyStore, model_name: str) -> VersionDetail | None:
    """Return the model's latest version, or None if the model or the store does not exist."""
    with suppress(NotFoundError):
        return describe_latest_version(store.open(), model_name)
    return None


def _get_overrides(version: VersionDetail | None) -> tuple[str, ...]:
    return version.spec.options.override if version else ()


def _inherit_overrides(store: Store, spec: Spec, previous_version: VersionDetail, progress: ProgressReporter) -> Spec:
    """Return `spec` with the previous version's overrides, unless it has another target.

    Raises:
        ConflictError: If `spec` adds overrides and also omits or reorders those, so that the order is ambiguous.
    """
    if previous_version.target != spec.target:
        progress.add_note(
            f'Version {previous_version.version} of {previous_version.model} predicts "{previous_version.target}"; '
            f'this one predicts "{spec.target}".'
        )
        return spec
    overrides = _get_overrides(previous_version)
    requested_overrides = spec.options.override
    if overrides and not set(requested_overrides).issubset(overrides):
        model = ModelCache(store).load(previous_version.model, previous_version.version).engine.tree_model
        requested_overrides = tuple(canonicalize_override(model, text) for text in requested_overrides)
    if tuple(text for text in requested_overrides if text in overrides) == tuple(overrides):
        return spec
    if not set(requested_overrides).issubset(overrides):
        if omitted_overrides := [text for text in overrides if text not in requested_overrides]:
            raise ConflictError(
                f"The option override lacks overrides of version {previous_version.version}: "
                f"{'; '.join(omitted_overrides)}. Add them, or remove them first with `rulewood overrides`."
            )
        raise ConflictError(
            f"The option override changes the order of the overrides of version {previous_version.version}: "
            f"{'; '.join(overrides)}. Keep that order, or change it first with `rulewood overrides`."
        )
    progress.add_note(
        f"The overrides of version {previous_version.version} are kept. `rulewood overrides` changes them."
    )
    return spec.apply_overrides(None, options=Options(override=overrides))


def _warn_about_lost_edits(previous_version: VersionDetail, progress: ProgressReporter) -> None:
    carried_kinds = ("override", "override_order", "removal")
    if lost_changes := [change for change in previous_version.manual_changes if change.kind not in carried_kinds]:
        progress.add_note(
            f"Version {previous_version.version} was edited by hand, and these edits do not carry over: "
            f"{summarize_changes(lost_changes)}. `rulewood retrain` keeps the edits of the live version."
        )


def _train_locally(
    store: LazyStore,
    spec: Spec,
    previous_version: VersionDetail | None,
    progress: ProgressReporter,
    report_growth: Callable[[float], None],
) -> tuple[Spec, RuleSet, SourceLayout, TrainingSet]:
    """Train in this process, and return the same values as `train_on_cluster`. The rows are freed on return."""
    profile = profile_source(store, spec, previous_version, progress, detect_groups=True)
    options = profile.spec.options
    training_set = build_training_set(profile.table, options.holdout)
    report_growth(0)
    ruleset = train_table(profile.release_table(), profile.roles, options, progress=report_growth)
    resolved_spec = profile.spec.model_copy(update={"options": ruleset.options})
    return resolved_spec, ruleset, profile.build_layout(ruleset), training_set
