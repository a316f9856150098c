"""The `settings` command."""

from typing import Annotated, Literal

from cyclopts import Parameter
from pydantic import ValidationError

from rulewood.core import RulewoodError, format_validation_error
from rulewood.evaluation import format_count, format_timestamp
from rulewood_service.cli.output import Printer, print_json
from rulewood_service.cli.parameters import AuthorOption, JsonFlag, ModelArgument, parse_assignments, resolve_author
from rulewood_service.store.database import Store
from rulewood_service.store.settings import Settings
from rulewood_service.workflows.registry.annotations import change_settings, get_settings
from rulewood_service.workflows.registry.jobs import compute_next_run


def manage_settings(
    model: ModelArgument,
    /,
    *,
    label: Annotated[
        tuple[str, ...] | None, Parameter(help="A field's label in explanations, as FIELD=WORDS. FIELD= removes it.")
    ] = None,
    fixed: Annotated[
        tuple[str, ...] | None,
        Parameter(help='The immutable fields, which explanations never suggest changing; "" for none.'),
    ] = None,
    private: Annotated[
        tuple[str, ...] | None, Parameter(help='The columns whose values are masked; "" for none.')
    ] = None,
    needs_approval: Annotated[bool | None, Parameter(help="Whether a second person must approve a version.")] = None,
    schedule: Annotated[str | None, Parameter(help='When to retrain: five cron fields, in UTC; "" for never.')] = None,
    retrain_on_drift: Annotated[bool | None, Parameter(help="Whether a drift alert starts a retraining job.")] = None,
    promotion: Annotated[
        Literal["manual", "automatic"] | None,
        Parameter(help="Whether a version that passes the promotion gate goes live automatically."),
    ] = None,
    tolerance: Annotated[
        float | None, Parameter(help="How much worse than the live version a candidate may be, and pass the gate.")
    ] = None,
    max_changed: Annotated[
        float | None, Parameter(help="The maximum fraction of decisions that a candidate may change.")
    ] = None,
    max_recall_drop: Annotated[float | None, Parameter(help="The maximum drop in any class's recall.")] = None,
    retention_days: Annotated[
        int | None, Parameter(help="Delete logged decisions after this many days; 0 for never.")
    ] = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Change the settings that are given as options, then print all of the model's settings."""
    scalar_options = {
        "needs_approval": needs_approval,
        "retrain_on_drift": retrain_on_drift,
        "promotion": promotion,
        "tolerance": tolerance,
        "max_changed": max_changed,
        "max_recall_drop": max_recall_drop,
    }
    changes: dict[str, object] = {name: value for name, value in scalar_options.items() if value is not None}
    # For these options, "" or 0 clears the setting.
    if fixed is not None:
        changes["fixed"] = [field for field in fixed if field]
    if private is not None:
        changes["private"] = [field for field in private if field]
    if schedule is not None:
        changes["schedule"] = schedule or None
    if retention_days is not None:
        changes["retention_days"] = retention_days or None

    with Store() as store:
        settings = get_settings(store, model)
        if label is not None:
            labels = settings.labels | parse_assignments(label, "--label", "FIELD=WORDS")
            changes["labels"] = {field: text for field, text in labels.items() if text}
        if changes:
            settings = _apply_changes(store, model, changes, resolve_author(by))
    if json:
        print_json(settings)
    else:
        _print_settings(settings)


def _apply_changes(store: Store, model: str, changes: dict[str, object], author: str) -> Settings:
    try:
        return change_settings(store, model, Settings.model_validate(changes), author, is_admin=True)
    except ValidationError as error:
        raise RulewoodError(format_validation_error(error)) from None


def _print_settings(settings: Settings) -> None:
    schedule = "none"
    if settings.schedule:
        next_run = compute_next_run(settings.schedule)
        schedule = f"{settings.schedule}, next at {format_timestamp(next_run)}"
    tolerance = "the metric's default" if settings.tolerance is None else settings.tolerance
    retention = format_count(settings.retention_days, "day") if settings.retention_days else "for good"
    rows: list[tuple[str, object]] = [
        ("Needs approval", settings.needs_approval),
        ("Schedule", schedule),
        ("Retrain on drift", settings.retrain_on_drift),
        ("Promotion", settings.promotion),
        ("Tolerance", tolerance),
        ("Most changed decisions", settings.max_changed),
        ("Most drop in recall", settings.max_recall_drop),
        ("Decisions are kept", retention),
        ("Private", ", ".join(settings.private)),
        ("Fixed", ", ".join(settings.fixed)),
    ]
    rows += [(f"Label of {field}", label) for field, label in settings.labels.items()]
    Printer().print_table(["Setting", ""], rows)
