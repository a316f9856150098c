"""The `models` and `versions` commands."""

from rulewood.evaluation import MIXED_METHODS_NOTE, format_method, format_score, format_timestamp
from rulewood_service.cli.output import Printer, print_json, print_warning
from rulewood_service.cli.parameters import JsonFlag, ModelArgument
from rulewood_service.errors import StoreNotFoundError
from rulewood_service.store.database import Store
from rulewood_service.store.history import Promotion
from rulewood_service.store.versions.catalog import ModelSummary, VersionSummary
from rulewood_service.workflows.registry import queries


def list_models(*, json: JsonFlag = False) -> None:
    """List the models. A store that does not exist gives a warning and an empty list."""
    try:
        with Store() as store:
            models = queries.list_model_health(store)
        if not models:
            print_warning("There are no models yet. Run `rulewood train` or `rulewood demo`.")
    except StoreNotFoundError as error:
        models = []
        print_warning(str(error))
    if json:
        print_json(models)
    elif models:
        headers = ["Model", "Target", ">Live", ">Latest", ">Rules", ">Score", "Measured on", ">Thin", ">Worse"]
        rows = [
            [
                model.name,
                model.target,
                model.live_version,
                model.latest_version,
                model.rules,
                _format_score(model),
                format_method(model.measured_by),
                model.thin_rules,
                model.worse_rules,
            ]
            for model in models
        ]
        Printer().print_table(headers, rows)


def list_versions(model: ModelArgument, /, *, json: JsonFlag = False) -> None:
    """List a model's versions and its promotions."""
    with Store() as store:
        versions = queries.list_versions(store, model).items
        promotions = queries.list_promotions(store, model).items
    if json:
        version_objects = []
        for version in versions:
            history = [promotion for promotion in promotions if promotion.version == version.version]
            version_objects.append({**dict(version), "history": history})
        print_json(version_objects)
        return
    printer = Printer()
    # Each method has its own column, so that scores that cannot be compared are never listed one below the other.
    methods = list(dict.fromkeys(version.measured_by for version in versions))
    score_headers = [f">Score on {format_method(method)}" for method in methods]
    version_headers = [">Version", "", "Trained", ">Rules", ">Rows", *score_headers]
    printer.print_table(version_headers, (_format_version_row(version, methods) for version in versions))
    if len(methods) > 1:
        printer.print_line((MIXED_METHODS_NOTE, "yellow"))
    printer.print_line()
    printer.print_table(["Went live", ">Version", "How", "By", "Why"], map(_format_promotion_row, promotions))


def _format_version_row(version: queries.VersionEntry, methods: list[str]) -> list[object]:
    return [
        version.version,
        version.state.replace("_", " "),
        format_timestamp(version.created_at),
        version.rules,
        version.training_rows,
        *(_format_score(version) if method == version.measured_by else "" for method in methods),
    ]


def _format_promotion_row(promotion: Promotion) -> list[object]:
    promoted_at = format_timestamp(promotion.made_at)
    return [promoted_at, promotion.version, promotion.action, promotion.made_by, promotion.reason]


def _format_score(summary: ModelSummary | VersionSummary) -> str:
    return format_score(summary.auc, summary.accuracy, summary.rmse)
