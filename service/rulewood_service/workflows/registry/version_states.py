"""The state machine of a model's versions, as a pure function of its promotions and reviews.

    pending ──approve──▶ approved
       └──────promote──────┴──▶ live ──promote another──▶ superseded
                                  └───roll back─────────▶ rolled_back

Any version that is not rejected can go live. Any version that is not live can be rejected, until an approval undoes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from rulewood_service.store.history import Promotion, Review

VersionState = Literal["pending", "approved", "rejected", "live", "superseded", "rolled_back"]


class Deployment(NamedTuple):
    """The last period in which a version was live. `end` made another version live, unless this one still is."""

    start: Promotion
    end: Promotion | None


@dataclass(frozen=True)
class ModelHistory:
    """A model's promotions and reviews, each oldest first."""

    promotions: Sequence[Promotion]
    reviews: Sequence[Review]

    @property
    def live_version(self) -> int:
        """The number of the live version."""
        return self.promotions[-1].version

    @cached_property
    def deployments(self) -> dict[int, Deployment]:
        """The last deployment of each version that has been live, by version number."""
        periods = pairwise([*self.promotions, None])
        return {start.version: Deployment(start, end) for start, end in periods if start}

    @cached_property
    def latest_reviews(self) -> dict[int, Review]:
        """The review that determines each reviewed version's verdict, by version number."""
        return {review.version: review for review in self.reviews}

    def get_state(self, version_number: int) -> VersionState:
        """Return the state of a version."""
        review = self.latest_reviews.get(version_number)
        deployment = self.deployments.get(version_number)
        if review and review.verdict == "rejected":
            return "rejected"
        if deployment is None:
            return "approved" if review else "pending"
        if deployment.end is None:
            return "live"
        return "rolled_back" if self.find_rollback(version_number) else "superseded"

    def find_rollback(self, version_number: int) -> Promotion | None:
        """Return the rollback that ended a version's last deployment, or None if no rollback did."""
        deployment = self.deployments.get(version_number)
        end = deployment.end if deployment else None
        return end if end and end.action == "rollback" else None

    def find_rollback_target(self) -> int | None:
        """Return the version that was live before the latest promotion that is still in effect, if there is one."""
        stack: list[int] = []
        for promotion in self.promotions:
            if promotion.action == "rollback":
                stack.pop()
            elif not stack or stack[-1] != promotion.version:
                stack.append(promotion.version)
        return stack[-2] if len(stack) > 1 else None

    def list_approvals(self, version_number: int) -> list[Review]:
        """Return the approvals of a version since it was last rejected."""
        approvals: list[Review] = []
        for review in self.reviews:
            if review.version == version_number:
                approvals = [*approvals, review] if review.verdict == "approved" else []
        return approvals

    def truncate_at(self, timestamp: datetime) -> ModelHistory:
        """Return the history as it was at `timestamp`. The first promotion is always included."""
        later_promotions = [promotion for promotion in self.promotions[1:] if promotion.made_at <= timestamp]
        reviews = [review for review in self.reviews if review.made_at <= timestamp]
        return ModelHistory([self.promotions[0], *later_promotions], reviews)
