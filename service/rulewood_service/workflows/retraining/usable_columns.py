"""Find the columns that a model's spec leaves out, but that training could now use as fields."""

from rulewood.core import DataError, Options
from rulewood.data import build_table
from rulewood_service.store.database import Store
from rulewood_service.workflows.datasets.profile import open_read_plan
from rulewood_service.workflows.progress import NULL_PROGRESS
from rulewood_service.workflows.registry.queries import VersionDetail


def get_left_out_names(version: VersionDetail) -> set[str]:
    """Return the names of the columns that `version` left out automatically."""
    names = {role.name for role in version.report.columns if role.role == "left out"}
    return names - set(version.spec.options.ignore)


def describe_usable_columns(store: Store, live_version: VersionDetail) -> list[str]:
    """Return a note for each column that the live version left out automatically and that has become usable.

    The job's own read skips these columns, so this reads them separately, with the target and the time.
    """
    spec = live_version.spec
    left_out_names = get_left_out_names(live_version)
    if not left_out_names:
        return []
    with open_read_plan(store, spec, live_version, NULL_PROGRESS) as plan:
        read_names = {spec.target, spec.options.time, *left_out_names.difference(plan.relation.primary_key)}
        skipped_names = set(plan.relation.column_types) - read_names
        columns, _ = plan.relation.read_columns(skipped_names, plan.kinds, (), lambda row_count: None)
    options = Options(
        algorithm=spec.options.algorithm,
        time=spec.options.time,
        window=spec.options.window,
        numeric=(spec.target,) if spec.target in plan.read_options.numeric else (),
        nominal=(spec.target,) if spec.target in plan.read_options.nominal else (),
    )
    try:
        table, _ = build_table([column for column in columns if column.name in read_names], spec.target, options)
    except DataError:  # None of the columns is usable.
        return []
    return [
        f'The column "{field.name}" has become usable, but the model\'s spec leaves it out. '
        f"`rulewood train {live_version.model} --reinfer` takes it in, and `--ignore` excludes it."
        for field in table.schema.fields
    ]
