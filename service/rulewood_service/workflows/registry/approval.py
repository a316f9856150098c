"""The rules of approval: what a promotion would undo, and whose approval counts. Nothing here does I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Literal

from rulewood.core import FrozenModel, normalize_text
from rulewood_service.store.history import Promotion, Review
from rulewood_service.store.versions.lineage import ManualChange, VersionLineage
from rulewood_service.workflows.registry.manual_changes import is_in_effect
from rulewood_service.workflows.registry.version_states import ModelHistory

_TOKEN_LENGTH = 10


class Conflict(FrozenModel):
    """A person's decision that a promotion would undo."""

    kind: Literal["dropped", "rejected", "rolled_back"]
    """Whether a live change would be dropped, or something that was rejected or rolled back would go live."""
    change: ManualChange | None
    """Null if the rules of a rejected or rolled-back version would come back as a whole."""
    message: str


class PromotionPlan(FrozenModel):
    """The consequences of making a version live now."""

    version: int
    live_version: int
    conflicts: list[Conflict]
    needs_confirmation: bool
    token: str
    """Pass it as `confirm`. It expires when the live version, the version's reviews or the conflicts change."""


@dataclass(frozen=True)
class ApprovalState:
    """A model's history, and the lineage of each of its versions by number."""

    history: ModelHistory
    versions: Mapping[int, VersionLineage]

    def plan_promotion(self, version_number: int, is_rollback: bool = False) -> PromotionPlan:
        """Return the consequences of making a version live.

        Dropping the live version's changes is the purpose of a rollback, so there it needs no confirmation.
        """
        conflicts = self.list_conflicts(version_number)
        review_count = sum(review.version == version_number for review in self.history.reviews)
        messages = [conflict.message for conflict in conflicts]
        fingerprint = repr([version_number, self.history.promotions[-1].made_at.timestamp(), review_count, messages])
        return PromotionPlan(
            version=version_number,
            live_version=self.history.live_version,
            conflicts=conflicts,
            needs_confirmation=any(conflict.kind != "dropped" or not is_rollback for conflict in conflicts),
            token=sha256(fingerprint.encode()).hexdigest()[:_TOKEN_LENGTH],
        )

    def list_conflicts(self, version_number: int) -> list[Conflict]:
        """Return the decisions that making a version live would undo."""
        return [
            *self._iterate_dropped_changes(version_number),
            *self._iterate_altered_overrides(version_number),
            *self._iterate_restored_changes(version_number),
            *self._iterate_refused_versions(version_number),
        ]

    def find_authors(self, version_number: int) -> set[str]:
        """Return the version's author, and the authors of everything in it that no second person has accepted."""
        authors = {self.versions[version_number].created_by}
        for base in self.iterate_bases(version_number):
            if self.history.get_state(base.number) in ("live", "superseded"):
                break
            if not self._is_accepted(base):
                authors.add(base.created_by)
        # Changes are matched by content, because training and publishing can copy them from any version.
        new_identifiers = self._find_new_identifiers(version_number)
        for version in self.versions.values():
            if version.number < version_number and not self._is_accepted(version):
                changes = _list_introduced(version)
                authors.update(change.made_by for change in changes if change.identifiers & new_identifiers)
        return authors

    def is_author(self, version_number: int, name: str) -> bool:
        """Return whether `name` is in `find_authors`, ignoring case and surrounding whitespace."""
        return normalize_text(name) in map(normalize_text, self.find_authors(version_number))

    def list_second_approvals(self, version_number: int) -> list[Review]:
        """Return the approvals since the version was last rejected, except those of its authors."""
        approvals = self.history.list_approvals(version_number)
        return [review for review in approvals if not self.is_author(version_number, review.made_by)]

    def is_approval_stale(self, approval: Review) -> bool:
        """Return whether the version has been rolled back, or has gained a conflict, since it was approved."""
        rollback = self.history.find_rollback(approval.version)
        if rollback and rollback.made_at > approval.made_at:
            return True
        earlier_state = replace(self, history=self.history.truncate_at(approval.made_at))
        known_messages = {conflict.message for conflict in earlier_state.list_conflicts(approval.version)}
        return any(conflict.message not in known_messages for conflict in self.list_conflicts(approval.version))

    def iterate_bases(self, version_number: int) -> Iterator[VersionLineage]:
        """Yield the version that this one is an edit of, then the one that that is an edit of, and so on."""
        version = self.versions[version_number]
        while version.based_on:
            version = self.versions[version.based_on]
            yield version

    def _iterate_dropped_changes(self, version_number: int) -> Iterator[Conflict]:
        changes = self.versions[version_number].manual_changes
        replaced_references = {reference for change in changes for reference in change.replaces}
        for change in self.versions[self.history.live_version].manual_changes:
            if not is_in_effect(change, changes) and change.reference not in replaced_references:
                yield Conflict(kind="dropped", change=change, message=f"It drops {_format_change(change)}.")

    def _iterate_altered_overrides(self, version_number: int) -> Iterator[Conflict]:
        """Yield a conflict for each live override that the version contains, but shadows or gives another action."""
        changes_by_id = {change.id: change for change in self.versions[version_number].manual_changes}
        for live_change in self.versions[self.history.live_version].manual_changes:
            change = changes_by_id.get(live_change.id, live_change)
            subject = _format_change(live_change)
            if change.shadowed and not live_change.shadowed:
                message = f"It disables {subject}, because earlier overrides match its records."
                yield Conflict(kind="dropped", change=live_change, message=message)
            elif live_change.action not in (None, change.action):
                message = f"It changes the action of {subject} from {live_change.action} to {change.action or 'none'}."
                yield Conflict(kind="dropped", change=live_change, message=message)

    def _iterate_restored_changes(self, version_number: int) -> Iterator[Conflict]:
        new_identifiers = self._find_new_identifiers(version_number)
        deployment = self.history.deployments.get(version_number)
        for event, change in self._iterate_refused_changes():
            # If the version has gone live since, then that promotion has already overruled the event.
            is_overruled = deployment is not None and deployment.start.made_at >= event.made_at
            if change.identifiers & new_identifiers and not is_overruled:
                new_identifiers -= change.identifiers
                kind: Literal["rejected", "rolled_back"] = "rejected" if isinstance(event, Review) else "rolled_back"
                message = f"It brings back {_format_change(change)}, which {event.made_by} {kind.replace('_', ' ')}."
                yield Conflict(kind=kind, change=change, message=message)

    def _iterate_refused_changes(self) -> Iterator[tuple[Review | Promotion, ManualChange]]:
        """Yield each rejection with the changes that its version introduced, and each rollback with those it undid."""
        for number, version in self.versions.items():
            if self.history.get_state(number) == "rejected":
                yield from ((self.history.latest_reviews[number], change) for change in _list_introduced(version))
        for start, end in self.history.deployments.values():
            if end and end.action == "rollback":
                remaining_changes = self.versions[end.version].manual_changes
                changes = self.versions[start.version].manual_changes
                yield from ((end, change) for change in changes if not is_in_effect(change, remaining_changes))

    def _iterate_refused_versions(self, version_number: int) -> Iterator[Conflict]:
        """Yield a conflict for each rejected base, and for the version or a base if it was rolled back."""
        live_base_numbers = {base.number for base in self.iterate_bases(self.history.live_version)}
        accepted_promotions = []
        for version in (self.versions[version_number], *self.iterate_bases(version_number)):
            state = self.history.get_state(version.number)
            if state in ("live", "superseded"):
                accepted_promotions.append(self.history.deployments[version.number].start)
            # The changes of a refused edit are conflicts of their own, unless a later edit has undone them.
            is_itemized = version.based_on and _list_introduced(version)
            if is_itemized or version.number in live_base_numbers:
                continue
            rollback = self.history.find_rollback(version.number)
            subject = f"It brings back the rules of version {version.number}"
            if state == "rejected" and version.number != version_number:
                reviewer = self.history.latest_reviews[version.number].made_by
                yield Conflict(kind="rejected", change=None, message=f"{subject}, which {reviewer} rejected.")
            # If an edit of the version has gone live since the rollback, then that promotion has overruled it.
            elif rollback and all(promotion.made_at < rollback.made_at for promotion in accepted_promotions):
                message = f"{subject}, which {rollback.made_by} rolled back."
                yield Conflict(kind="rolled_back", change=None, message=message)

    def _find_new_identifiers(self, version_number: int) -> set[str]:
        """Return the `identifiers` of the version's changes that are not in effect in the live version."""
        live_changes = self.versions[self.history.live_version].manual_changes
        changes = self.versions[version_number].manual_changes
        return {*change.identifiers for change in changes if not is_in_effect(change, live_changes)}

    def _is_accepted(self, version: VersionLineage) -> bool:
        state = self.history.get_state(version.number)
        if state == "approved":
            approvers = {normalize_text(review.made_by) for review in self.history.list_approvals(version.number)}
            return bool(approvers - {normalize_text(version.created_by)})
        return state in ("live", "superseded")


def _list_introduced(version: VersionLineage) -> list[ManualChange]:
    return [change for change in version.manual_changes if change.version == version.number]


def _format_change(change: ManualChange) -> str:
    reason_clause = f": {change.reason}" if change.reason else ""
    return f'"{change.description}" (by {change.made_by} in version {change.version}{reason_clause})'
