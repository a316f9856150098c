"""The `approve`, `reject`, `promote` and `rollback` commands, which control which version is live."""

from typing import Annotated

from cyclopts import Parameter

from rulewood_service.cli.output import print_json, print_warning
from rulewood_service.cli.parameters import AuthorOption, JsonFlag, ModelArgument, ReasonOption, resolve_author
from rulewood_service.store.database import Store
from rulewood_service.store.history import Review
from rulewood_service.workflows.registry import promotion

VersionArgument = Annotated[int, Parameter(help="The version number.")]
ConfirmOption = Annotated[str | None, Parameter(help="The token from the message that asked for confirmation.")]


def approve_version(
    model: ModelArgument,
    version: VersionArgument,
    /,
    *,
    reason: ReasonOption = "",
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Record an approval in the model's history."""
    with Store() as store:
        review = promotion.review_version(store, model, version, "approved", resolve_author(by), reason)
        conflicts = promotion.plan_promotion(store, model, version).conflicts
    for conflict in conflicts:
        print_warning(conflict.message)
    _print_review(review, json)


def reject_version(
    model: ModelArgument,
    version: VersionArgument,
    /,
    *,
    reason: ReasonOption = "",
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Record a rejection, which prevents the version from being promoted."""
    with Store() as store:
        review = promotion.review_version(store, model, version, "rejected", resolve_author(by), reason)
    _print_review(review, json)


def promote_version(
    model: ModelArgument,
    version: VersionArgument,
    /,
    *,
    reason: ReasonOption = "",
    confirm: ConfirmOption = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Make a version live. Dropping a manual change, or bringing back a refused one, needs `confirm`."""
    with Store() as store:
        event = promotion.promote_version(store, model, version, resolve_author(by), reason, confirm)
    _print_promotion(event, json)


def roll_back_promotion(
    model: ModelArgument,
    /,
    *,
    reason: ReasonOption = "",
    live: Annotated[int | None, Parameter(help="Roll back only if this version is still live.")] = None,
    confirm: ConfirmOption = None,
    by: AuthorOption = None,
    json: JsonFlag = False,
) -> None:
    """Undo the latest promotion that has not already been rolled back."""
    with Store() as store:
        event = promotion.roll_back_promotion(store, model, resolve_author(by), reason, live, confirm)
    _print_promotion(event, json)


def _print_review(review: Review, as_json: bool) -> None:
    if as_json:
        print_json(review)
    else:
        print(f"Version {review.version} of {review.model} is {review.verdict}.")


def _print_promotion(event: promotion.PromotionResult, as_json: bool) -> None:
    for conflict in event.conflicts:
        print_warning(conflict.message)
    if as_json:
        print_json({**dict(event), "live": True})
    else:
        print(f"Version {event.version} of {event.model} is live.")
