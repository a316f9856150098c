"""The `edit` and `overrides` commands, which save manual changes as a new version."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewood.core import RulewoodError
from rulewood.inference import Overlap, find_overlaps
from rulewood.training import Edit
from rulewood_service.cli.diff import print_comparison, print_effect
from rulewood_service.cli.output import Printer, print_json, print_warning
from rulewood_service.cli.parameters import (
    AuthorOption,
    JsonFlag,
    ModelArgument,
    ReasonOption,
    parse_assignments,
    resolve_author,
)
from rulewood_service.json_codec import dump_json
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.editing.diff import list_comparison_warnings
from rulewood_service.workflows.editing.schemas import EditRequest, parse_override_lines
from rulewood_service.workflows.registry.queries import VersionDetail, describe_latest_version, describe_version

# Lazy, because it imports numba, which is slow to load.
lazy from rulewood_service.workflows.editing.editor import preview_edit, save_edit

BaseVersionOption = Annotated[
    int | None, Parameter(help="The version to start from. By default, the newest that is not rejected.")
]
PreviewFlag = Annotated[bool, Parameter(help="Show the effect without saving a version.")]
DespiteOption = Annotated[int, Parameter(help="The newest version's number, to confirm editing an older one.")]


def edit_version(
    model: ModelArgument,
    /,
    *,
    outcome: Annotated[tuple[str, ...], Parameter(help="A rule's new outcome or action, as RULE_ID=OUTCOME.")] = (),
    threshold: Annotated[
        tuple[str, ...], Parameter(help="A new threshold, as NODE=VALUE. `rules --tree` shows the node numbers.")
    ] = (),
    collapse: Annotated[tuple[int, ...], Parameter(help="A node whose subtree becomes one rule.")] = (),
    override: Annotated[
        tuple[str, ...], Parameter(help='A rule to add after the other overrides: "IF ... THEN ...".')
    ] = (),
    version: BaseVersionOption = None,
    preview: PreviewFlag = False,
    despite: DespiteOption = 0,
    reason: ReasonOption = "",
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Apply edits to a version, and save or preview the result."""
    with Store() as store:
        base_version = _describe_base_version(store, model, version)
        thresholds = _parse_thresholds(threshold)
        outcomes = parse_assignments(outcome, "--outcome", "RULE_ID=OUTCOME")
        overrides = (*base_version.spec.options.override, *override) if override else None
        edit = Edit(outcomes={**outcomes}, thresholds={**thresholds}, collapse=collapse, overrides=overrides)
        request = EditRequest(version=base_version.version, edit=edit, reason=reason, despite=despite)
        if preview:
            _show_preview(store, model, request, json)
        else:
            _save_version(store, base_version, request, resolve_author(by), json)


def manage_overrides(
    model: ModelArgument,
    /,
    *,
    apply: Annotated[
        Path | None, Parameter(help="Replace all overrides with those in this text file, one per line.")
    ] = None,
    version: BaseVersionOption = None,
    preview: PreviewFlag = False,
    despite: DespiteOption = 0,
    reason: ReasonOption = "",
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Print a version's overrides, or replace them with those in the file `apply`."""
    with Store() as store:
        base_version = _describe_base_version(store, model, version)
        if apply is None:
            _show_overrides(store, base_version, json)
            return
        edit = Edit(overrides=parse_override_lines(_read_text_file(apply)))
        request = EditRequest(version=base_version.version, edit=edit, reason=reason, despite=despite)
        if preview:
            _show_preview(store, model, request, json)
        else:
            _save_version(store, base_version, request, resolve_author(by), json)


def _describe_base_version(store: Store, model: str, version: int | None) -> VersionDetail:
    if version is None:
        return describe_latest_version(store, model)
    return describe_version(store, model, version)


def _parse_thresholds(assignments: tuple[str, ...]) -> dict[int, str]:
    thresholds = {}
    for node, threshold in parse_assignments(assignments, "--threshold", "NODE=VALUE").items():
        if not node.isdecimal():
            raise RulewoodError(
                f'--threshold takes NODE=VALUE, where NODE is a number from `rulewood rules --tree`, got "{node}".'
            )
        thresholds[int(node)] = threshold
    return thresholds


def _read_text_file(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise RulewoodError(f"Cannot read {path} as UTF-8 text: {cause}.") from None


def _show_overrides(store: Store, version: VersionDetail, as_json: bool) -> None:
    overrides = version.spec.options.override
    engine = ModelCache(store).load(version.model, version.version).engine
    overlaps = list(find_overlaps(engine))
    if as_json:
        print_json({"version": version.version, "overrides": overrides, "overlaps": overlaps})
        return
    print(f"# Overrides of {version.model} version {version.version}, in the order they are tried")
    for override in overrides:
        print(override)
    for overlap in overlaps:
        print_warning(_format_overlap(overlap))


def _show_preview(store: Store, model: str, request: EditRequest, as_json: bool) -> None:
    preview = preview_edit(store, ModelCache(store), model, request, is_admin=True)
    if as_json:
        print_json(preview)
        return
    printer = Printer()
    print_comparison(printer, preview, "Now", "Edited")
    print_effect(printer, preview.effect)
    for overlap in preview.overlaps:
        printer.print_line(_format_overlap(overlap))


def _save_version(store: Store, base_version: VersionDetail, request: EditRequest, author: str, as_json: bool) -> None:
    model = base_version.model
    new_version = save_edit(store, ModelCache(store), model, request, author, is_admin=True)
    warnings = list_comparison_warnings(
        base_version.report, new_version.report, base_version.spec.options, new_version.spec.options
    )
    for warning in warnings:
        print_warning(warning)
    if as_json:
        print_json(new_version)
        return
    print(f"Saved as version {new_version.version}.")
    if new_version.note:
        print(f"Its note:    {new_version.note}")
    print(f"Compare it:  rulewood diff {model} {base_version.version} {new_version.version}")
    print(f"Put it live: rulewood promote {model} {new_version.version}")


def _format_overlap(overlap: Overlap) -> str:
    if overlap.hidden:
        relation = "takes every record of"
    elif overlap.conflicting:
        relation = "wins over"
    else:
        relation = "agrees with"
    example = dump_json(overlap.witness).decode()
    return f"Override {overlap.first} {relation} override {overlap.second}, as on {example}."
