"""Review versions, and change which version is live."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import sqlalchemy as sa

from rulewood.core import format_list
from rulewood_service.errors import ConflictError
from rulewood_service.store.annotations import load_model_annotations
from rulewood_service.store.database import Store
from rulewood_service.store.history import (
    Promotion,
    PromotionAction,
    Review,
    ReviewVerdict,
    lock_model,
    record_promotion,
    record_review,
)
from rulewood_service.store.settings import load_settings
from rulewood_service.store.versions.catalog import check_model_exists, find_version
from rulewood_service.store.versions.loader import load_engine
from rulewood_service.workflows.registry.annotation_transfer import carry_over_annotations, find_rule_successors
from rulewood_service.workflows.registry.approval import ApprovalState, Conflict, PromotionPlan
from rulewood_service.workflows.registry.lineage import load_approval_state


class PromotionResult(Promotion):
    """A change of a model's live version, with the decisions that it undid."""

    conflicts: list[Conflict] = []  # noqa: RUF012


def plan_promotion(store: Store, model_name: str, version_number: int) -> PromotionPlan:
    """Return what making a version live would undo, and the token that confirms it."""
    with store.begin_transaction() as connection:
        find_version(connection, model_name, version_number)
        return load_approval_state(connection, model_name).plan_promotion(version_number)


def plan_rollback(store: Store, model_name: str) -> PromotionPlan | None:
    """Return what a rollback would undo, or None if there is no version to go back to."""
    with store.begin_transaction() as connection:
        check_model_exists(connection, model_name)
        return _plan_rollback(load_approval_state(connection, model_name))


def list_authors(store: Store, model_name: str, version_number: int) -> list[str]:
    """Return the names of the people whose approval of a version does not count as a second person's."""
    with store.begin_transaction() as connection:
        find_version(connection, model_name, version_number)
        return sorted(load_approval_state(connection, model_name).find_authors(version_number))


def promote_version(
    store: Store, model_name: str, version_number: int, author: str, reason: str, token: str | None = None
) -> PromotionResult:
    """Make a version live. If the latest promotion did that already, return it and record nothing.

    Raises:
        ConflictError: If the version was rejected, if it lacks an approval that the model requires, if `token` has
            expired, or if the promotion has conflicts and `token` is None.
    """
    with _begin_locked_transaction(store, model_name, version_number) as (connection, state):
        plan = state.plan_promotion(version_number)
        _check_token(plan, token)
        last_promotion = state.history.promotions[-1]
        # After a rollback, promoting the live version is not a repetition: it lets the gate promote again.
        if (last_promotion.version, last_promotion.action) == (version_number, "promote"):
            return PromotionResult(**dict(last_promotion))
        _check_not_rejected(state, version_number)
        if load_settings(connection, model_name).needs_approval:
            _check_second_approval(state, version_number)
        _check_confirmed(plan, token)
        _carry_over_recent_annotations(connection, model_name, state, version_number)
        return _apply_plan(connection, model_name, plan, "promote", author, reason)


def review_version(
    store: Store,
    model_name: str,
    version_number: int,
    verdict: ReviewVerdict,
    author: str,
    reason: str,
    token: str | None = None,
) -> Review:
    """Record an approval or a rejection of a version.

    Raises:
        ConflictError: If `token` has expired, if the live version is rejected, or if one of the version's authors
            approves it although the model requires a second person's approval.
    """
    with _begin_locked_transaction(store, model_name, version_number) as (connection, state):
        _check_token(state.plan_promotion(version_number), token)
        if verdict == "rejected" and version_number == state.history.live_version:
            raise ConflictError(
                f"Version {version_number} is live. Roll back, or promote another, before rejecting it."
            )
        needs_second_person = verdict == "approved" and load_settings(connection, model_name).needs_approval
        if needs_second_person and state.is_author(version_number, author):
            raise ConflictError(
                f"This model needs a second person's approval, and {author} is an author of version {version_number}."
            )
        now = datetime.now(UTC)
        review = Review(
            model=model_name, version=version_number, verdict=verdict, made_at=now, made_by=author, reason=reason
        )
        record_review(connection, review)
    return review


def roll_back_promotion(
    store: Store,
    model_name: str,
    author: str,
    reason: str,
    expected_version: int | None = None,
    token: str | None = None,
) -> PromotionResult:
    """Undo the latest promotion that is still in effect, so that rolling back twice goes back two promotions.

    Raises:
        ConflictError: If `expected_version` is given and is not live, if there is no version to go back to, if `token`
            has expired, or if the rollback brings back a refused change and `token` is None.
    """
    with _begin_locked_transaction(store, model_name) as (connection, state):
        live_version = state.history.live_version
        if expected_version not in (None, live_version):
            raise ConflictError(
                f"Version {expected_version} is no longer live; version {live_version} is. Nothing was rolled back."
            )
        plan = _plan_rollback(state)
        if plan is None:
            raise ConflictError(
                f'Model "{model_name}" has nothing to roll back to: no version was live before version {live_version}. '
                "Use `rulewood promote` to choose one."
            )
        _check_token(plan, token)
        _check_not_rejected(state, plan.version)
        _check_confirmed(plan, token)
        return _apply_plan(connection, model_name, plan, "rollback", author, reason)


@contextmanager
def _begin_locked_transaction(
    store: Store, model_name: str, version_number: int | None = None
) -> Iterator[tuple[sa.Connection, ApprovalState]]:
    """Yield a connection that holds the model's lock, and the model's state. The version must exist."""
    with store.begin_transaction() as connection:
        find_version(connection, model_name, version_number)
        lock_model(connection, model_name)
        yield connection, load_approval_state(connection, model_name)


def _plan_rollback(state: ApprovalState) -> PromotionPlan | None:
    target_version = state.history.find_rollback_target()
    return None if target_version is None else state.plan_promotion(target_version, is_rollback=True)


def _apply_plan(
    connection: sa.Connection, model_name: str, plan: PromotionPlan, action: PromotionAction, author: str, reason: str
) -> PromotionResult:
    if plan.needs_confirmation:
        messages = " ".join(conflict.message for conflict in plan.conflicts)
        reason = f"{reason} [Confirmed: {messages}]".lstrip()
    promotion = record_promotion(connection, model_name, plan.version, action, author, reason)
    return PromotionResult(**dict(promotion), conflicts=plan.conflicts)


def _check_token(plan: PromotionPlan, token: str | None) -> None:
    if token not in (None, plan.token):
        raise ConflictError(
            f"The model has changed since version {plan.version} was shown, or the token is not its own. "
            f"Version {plan.live_version} is live, and nothing was changed. Review it again.{_format_conflicts(plan)}"
        )


def _check_confirmed(plan: PromotionPlan, token: str | None) -> None:
    if plan.needs_confirmation and token is None:
        raise ConflictError(
            f"Replacing version {plan.live_version} with version {plan.version} needs confirmation."
            f"{_format_conflicts(plan)} To go ahead, set confirm to {plan.token}."
        )


def _format_conflicts(plan: PromotionPlan) -> str:
    return "".join(f" {conflict.message}" for conflict in plan.conflicts)


def _check_not_rejected(state: ApprovalState, version_number: int) -> None:
    if state.history.get_state(version_number) == "rejected":
        raise ConflictError(f"Version {version_number} was rejected. It must be approved before it can go live.")


def _check_second_approval(state: ApprovalState, version_number: int) -> None:
    approvals = state.list_second_approvals(version_number)
    if not approvals:
        authors = format_list(sorted(state.find_authors(version_number)))
        raise ConflictError(f"Version {version_number} needs the approval of someone other than {authors}.")
    if all(map(state.is_approval_stale, approvals)):
        raise ConflictError(
            f"Version {version_number} needs a new approval, because the model has changed since "
            f"{approvals[-1].made_by} approved it.{_format_conflicts(state.plan_promotion(version_number))}"
        )


def _carry_over_recent_annotations(
    connection: sa.Connection, model_name: str, state: ApprovalState, version_number: int
) -> None:
    """Copy to an edit of the live version the annotations that the live rules have received since it was saved."""
    base_numbers = [base.number for base in state.iterate_bases(version_number)]
    if state.history.live_version in base_numbers and load_model_annotations(connection, model_name):
        live_engine = load_engine(connection, find_version(connection, model_name))
        edited_engine = load_engine(connection, find_version(connection, model_name, version_number))
        carry_over_annotations(connection, model_name, find_rule_successors(live_engine, edited_engine))
