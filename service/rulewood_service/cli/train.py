"""The `train`, `publish`, `profile`, `report` and `spec` commands."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewood.core import Options, RulewoodError
from rulewood.evaluation import format_count
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import (
    AuthorOption,
    ClusterOption,
    JsonFlag,
    ModelArgument,
    SourceOptions,
    VersionOption,
    resolve_author,
)
from rulewood_service.cli.progress import show_progress_bar
from rulewood_service.cli.report import print_report, print_roles
from rulewood_service.errors import NotFoundError
from rulewood_service.spec import Source, Spec
from rulewood_service.store.database import LazyStore, Store
from rulewood_service.workflows.registry.queries import VersionDetail, describe_latest_version, describe_version

# Lazy, because they import numba, which is slow to load and which `--help`, `report` and `spec` do not need.
lazy from rulewood_service.workflows.datasets.profile import profile_source
lazy from rulewood_service.workflows.training.pipeline import train_model
lazy from rulewood_service.workflows.training.publisher import publish_file

TargetOption = Annotated[str | None, Parameter(help="The column to predict.")]
TrainingOptions = Annotated[Options | None, Parameter(name="*")]
SpecFileOption = Annotated[
    Path | None, Parameter(help="A TOML file, as `rulewood spec` prints. Other options override it.")
]


def train_version(
    model: ModelArgument,
    /,
    *,
    target: TargetOption = None,
    source: SourceOptions = None,
    options: TrainingOptions = None,
    spec: SpecFileOption = None,
    reinfer: Annotated[
        bool, Parameter(help="Infer the fields and the target's kind again, including new columns.")
    ] = False,
    cluster: ClusterOption = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Train a new version and print its report. Without `--spec` or `--source`, start from the model's latest spec."""
    if spec:
        base_spec = Spec.from_toml(spec)
    elif source and source.source:
        base_spec = None
    else:
        base_spec = _load_latest_spec(model)
    training_spec = _resolve_spec(base_spec, source, target, options)
    with LazyStore() as store:
        with show_progress_bar() as progress:
            version = train_model(store, model, training_spec, resolve_author(by), progress, reinfer, cluster)
        if json:
            print_json({**dict(version), "notes": [*progress.notes, *version.report.notes]})
        else:
            _print_new_version(store.open(), version)


def publish_version(
    model: ModelArgument,
    file: Annotated[Path, Parameter(help="A file written by `rulewood export --format json` or ruleset.save(FILE).")],
    /,
    *,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Store the rule set in `file` as a new version, and print its report."""
    with LazyStore() as store:
        version = publish_file(store, model, file, resolve_author(by))
        if json:
            print_json(version)
        else:
            _print_new_version(store.open(), version)


def profile_columns(
    *,
    target: TargetOption = None,
    source: SourceOptions = None,
    options: TrainingOptions = None,
    spec: SpecFileOption = None,
    json: JsonFlag = False,
) -> None:
    """Read a source, and print the role that training would give each column."""
    base_spec = Spec.from_toml(spec) if spec else None
    training_spec = _resolve_spec(base_spec, source, target, options)
    with LazyStore() as store, show_progress_bar() as progress:
        profile = profile_source(store, training_spec, progress=progress, detect_groups=True)
    row_count = len(profile.table)
    skipped_count = next(role.missing for role in profile.roles if role.role == "target")
    if json:
        counts = {"rows": row_count, "skipped_rows": skipped_count}
        print_json({**counts, "columns": profile.roles, "spec": profile.spec, "notes": progress.notes})
        return
    printer = Printer()
    printer.print_line(
        (format_count(row_count, "row"), "bold"), f" to learn from; {skipped_count:,} skipped for having no target"
    )
    print_roles(printer, profile.roles)


def show_report(model: ModelArgument, /, *, version: VersionOption = None, json: JsonFlag = False) -> None:
    """Print the training report that is stored with a version."""
    with Store() as store:
        version_detail = describe_version(store, model, version)
        if json:
            print_json(version_detail)
        else:
            print_report(store, version_detail)


def show_spec(model: ModelArgument, /, *, version: VersionOption = None, json: JsonFlag = False) -> None:
    """Print a version's spec, in the TOML format that `train --spec` reads."""
    with Store() as store:
        spec = describe_version(store, model, version).spec
    if json:
        print_json(spec)
    else:
        print(spec.to_toml(), end="")


def _load_latest_spec(model: str) -> Spec:
    try:
        with Store() as store:
            return describe_latest_version(store, model).spec
    except NotFoundError:
        raise RulewoodError(
            f'There is no model "{model}" to train again. A new one needs --source and --target.'
        ) from None


def _resolve_spec(base_spec: Spec | None, source: Source | None, target: str | None, options: Options | None) -> Spec:
    """Return `base_spec`, or a default spec if it is None, overridden by the command-line arguments."""
    if base_spec is None:
        if target is None:
            raise RulewoodError("Name the column to predict with --target.")
        base_spec = Spec(target=target)
    return base_spec.apply_overrides(source, target, options)


def _print_new_version(store: Store, version: VersionDetail) -> None:
    """Print the version's report, and the commands to run next."""
    print_report(store, version)
    if version.live:
        print(f"\nRead the rules:  rulewood rules {version.model}")
    else:
        print(f"\nRead the rules:  rulewood rules {version.model} --version {version.version}")
        print(f"Put them live:   rulewood promote {version.model} {version.version}")
