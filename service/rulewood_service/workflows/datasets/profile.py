"""Read a spec's rows and assign a role to each column. This is the first step of training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from rulewood.core import DataError, FieldKind, Options, Schema, format_suggestion
from rulewood.data import (
    Column,
    Role,
    Table,
    build_grouped_table,
    check_column_names,
    flag_target_leakage,
    get_declared_kinds,
    has_identifier_name,
)
from rulewood.ruleset import RuleSet
from rulewood_service.sources.base import RowSource
from rulewood_service.sources.files.reader import ColumnHints
from rulewood_service.sources.files.type_inference import KindHint
from rulewood_service.sources.layout import SourceLayout, build_source_layout
from rulewood_service.spec import Spec
from rulewood_service.store.database import AnyStore
from rulewood_service.workflows.datasets.key_inference import infer_key
from rulewood_service.workflows.datasets.loader import open_source, resolve_source
from rulewood_service.workflows.datasets.version_source import load_retraining_hints
from rulewood_service.workflows.progress import NULL_PROGRESS, ProgressReporter
from rulewood_service.workflows.registry.queries import VersionDetail

# This sentence is part of the stored format, and must never be reworded. It is saved as `Role.reason` in version
# reports and JSON exports, where it is the only thing that distinguishes a column outside the spec, which must stay
# excluded, from one that inference left out, which is considered again. Both have the role "left out" and no kind.
NOT_IN_SPEC_REASON = "is not in the model's spec; declare it nominal or numeric, or use --reinfer"

# Two specs that agree on these attributes describe the same dataset.
_DATASET_ATTRIBUTES = {"source", "table", "query", "sheet", "target"}


@dataclass
class SourceProfile:
    """A source's rows, encoded for training, and the role of each column.

    Attributes:
        spec: The spec as it is stored, with its source and fields resolved.
        relation: The source. It is closed, so only its dialect, name and column types are usable.
    """

    spec: Spec
    table: Table
    roles: list[Role]
    relation: RowSource
    columns: list[Column]

    def release_table(self) -> Table:
        """Return the table and drop this reference to it, so that its memory is freed after the holdout split."""
        table = self.table
        del self.table
        return table

    def build_layout(self, ruleset: RuleSet) -> SourceLayout:
        """Return the description of the source from which the SQL of the rules in `ruleset` is generated."""
        return build_source_layout(ruleset, self.relation, self.columns)


class ReadPlan(NamedTuple):
    """What is known about a source's columns before any row is read.

    Attributes:
        kinds: The kinds that the spec and its options declare, by column name.
        exclusion_reasons: The reason to leave a column out, by column name. A declared kind takes precedence.
    """

    spec: Spec
    relation: RowSource
    kinds: dict[str, FieldKind]
    exclusion_reasons: dict[str, str]

    @property
    def skipped_columns(self) -> set[str]:
        """The columns whose values need not be read."""
        options = self.spec.options
        unused_columns = {*options.ignore, *options.key, *self.exclusion_reasons}
        return unused_columns.difference(self.kinds, [options.time])

    @property
    def identifier_columns(self) -> set[str]:
        """The columns that may identify a repeated entity, even if they are not fields. A key cannot by itself."""
        names = filter(has_identifier_name, self.relation.column_types)
        return {name for name in names if (name,) != self.spec.options.key}

    @property
    def read_options(self) -> Options:
        """The spec's options, with the target declared as the spec's kind unless they declare it already."""
        spec = self.spec
        if spec.target_kind is None or spec.target in (*spec.options.nominal, *spec.options.numeric):
            return spec.options
        option_name = "numeric" if spec.target_kind == "number" else "nominal"
        return spec.options.model_copy(update={option_name: (*getattr(spec.options, option_name), spec.target)})

    def resolve_spec(self, schema: Schema) -> Spec:
        """Return the spec with its `fields` and `target_kind` set to those of `schema`."""
        field_kinds = {field.name: field.kind for field in schema.fields}
        return self.spec.model_copy(update={"fields": field_kinds}).record_target_kind(schema)


def profile_source(
    store: AnyStore,
    spec: Spec,
    previous_version: VersionDetail | None = None,
    progress: ProgressReporter = NULL_PROGRESS,
    *,
    detect_groups: bool = False,
    check_split: bool = False,
) -> SourceProfile:
    """Read and encode all the rows of a spec's source.

    See `open_read_plan` for `previous_version`, and `build_grouped_table` for `detect_groups` and `check_split`.
    """
    with open_read_plan(store, spec, previous_version, progress) as plan:
        options = plan.spec.options
        total_row_count = plan.relation.count_rows()

        def report_progress(row_count: int) -> None:
            progress.update_stage("Reading rows", row_count, total_row_count)

        skipped_columns = plan.skipped_columns
        if (detect_groups and not options.specifies_split) or check_split:
            skipped_columns -= plan.identifier_columns
        columns, key_hashes = plan.relation.read_columns(
            skipped_columns, plan.kinds, options.key, report_progress, options.group
        )
    table, roles, grouped_options = build_grouped_table(
        columns,
        spec.target,
        plan.read_options,
        key_hashes,
        plan.kinds,
        plan.exclusion_reasons,
        detect_groups=detect_groups,
        check_split=check_split,
    )
    # Only the changes that detection made are stored, and not the declaration of the target.
    detected_values = {name: value for name, value in grouped_options if value != getattr(plan.read_options, name)}
    for name in detected_values.keys() & {"nominal", "numeric"}:
        detected_values[name] = (*getattr(options, name), *grouped_options.group)
    resolved_spec = plan.resolve_spec(table.schema).model_copy(
        update={"options": options.model_copy(update=detected_values)}
    )
    return SourceProfile(resolved_spec, table, flag_target_leakage(table, roles), plan.relation, columns)


@contextmanager
def open_read_plan(
    store: AnyStore, spec: Spec, previous_version: VersionDetail | None, progress: ProgressReporter
) -> Iterator[ReadPlan]:
    """Open a spec's source, check that it has the spec's columns, and yield the plan for reading it.

    If `previous_version` was trained on the same dataset, the columns that were added since then are left out, and
    the target keeps its kind.
    """
    location = resolve_source(store, spec.source, spec.password_env)
    spec = spec.model_copy(update={"source": location.address})
    if previous_version and spec.target_kind is None and _has_same_dataset(spec, previous_version):
        spec = spec.model_copy(update={"target_kind": previous_version.spec.target_kind})
    declared_kinds = get_declared_kinds(spec.target, spec.options)
    kind_hints: dict[str, KindHint] = {spec.target: "target"}
    kind_hints |= dict.fromkeys((*spec.options.nominal, *spec.options.category_orders), "text")
    kind_hints |= dict.fromkeys(spec.options.exact, "verbatim")
    kind_hints |= dict.fromkeys(set(spec.options.key) - set(declared_kinds), "key")
    hints = ColumnHints(kind_hints)
    if previous_version and spec.fields is not None and location.url is None:
        hints = load_retraining_hints(store, previous_version, kind_hints)

    with open_source(location, spec, hints, progress) as relation:
        primary_key = () if spec.target in relation.primary_key else relation.primary_key
        key = spec.options.key or primary_key
        # An existing model keeps its lack of a key, because a key would change its holdout set.
        is_keyless_model = (
            previous_version and _has_same_dataset(spec, previous_version) and not previous_version.spec.options.key
        )
        if not key and spec.fields is None and not is_keyless_model and (key_name := infer_key(relation, spec)):
            key = (key_name,)
            progress.add_note(f'"{key_name}" identifies each row, so it is the key. To choose another, use --key.')
        options = spec.options.model_copy(update={"key": key})
        column_names = list(relation.column_types)
        check_column_names(column_names, spec.target, options, relation.display_name)
        enum_names = [name for name, categories in options.category_orders.items() if not categories]
        options = options.add_category_orders(relation.fetch_enum_labels(enum_names))

        kinds = {name: kind for name, kind in (spec.fields or {}).items() if name not in options.ignore}
        kinds |= declared_kinds
        for name in kinds:
            if name not in relation.column_types:
                raise DataError(
                    f'{relation.display_name} has no column "{name}", which is a field of the spec. '
                    f"{format_suggestion(name, column_names)} Otherwise use --ignore or --reinfer."
                )

        columns_outside_spec = _find_columns_outside_spec(spec, previous_version, column_names)
        exclusion_reasons = dict.fromkeys(columns_outside_spec, NOT_IN_SPEC_REASON)
        exclusion_reasons |= dict.fromkeys(primary_key, "is in the primary key")
        yield ReadPlan(spec.model_copy(update={"options": options}), relation, kinds, exclusion_reasons)


def _has_same_dataset(spec: Spec, version: VersionDetail) -> bool:
    return spec.model_dump(include=_DATASET_ATTRIBUTES) == version.spec.model_dump(include=_DATASET_ATTRIBUTES)


def _find_columns_outside_spec(
    spec: Spec, previous_version: VersionDetail | None, column_names: list[str]
) -> list[str]:
    """Return the columns that `spec.fields` omits or, without it, those that the previous version did not consider."""
    if spec.fields is not None:
        return [name for name in column_names if name not in spec.fields]
    if previous_version is None or not _has_same_dataset(spec, previous_version):
        return []
    considered_columns = {role.name for role in previous_version.report.columns if role.reason != NOT_IN_SPEC_REASON}
    return [name for name in column_names if name not in considered_columns]
