"""Random sequences of actions by several people, checked against an oracle that shares no code with the service."""

import random
from dataclasses import dataclass, field

import pytest

from rulewood.training import Edit
from rulewood_service.errors import ConflictError
from rulewood_service.store.database import LazyStore, Store
from rulewood_service.store.history import load_released_versions
from rulewood_service.store.settings import Settings
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.editing.editor import save_edit
from rulewood_service.workflows.editing.schemas import EditRequest
from rulewood_service.workflows.registry import annotations, audit_trail, promotion, queries
from rulewood_service.workflows.retraining.job_runner import retrain_in_process
from rulewood_service.workflows.training.pipeline import train_model
from tests.support import run_sql, train_from_source, write_table

SOURCE_URL = "sqlite:///source.db"
PEOPLE = ("ann", "bob", "cy")
OVERRIDES = ("IF x = 1 THEN y = low", "IF x = 2 THEN y = low")
# No row lies between these thresholds, so the gate finds every candidate as good as the live version.
THRESHOLDS = (51, 52, 53)
ACTION_WEIGHTS = {
    "edit_version": 6,
    "train_version": 1,
    "retrain_version": 2,
    "approve_version": 3,
    "reject_version": 2,
    "promote_version": 8,
    "roll_back": 2,
    "toggle_approval": 1,
}
STEP_COUNT = 60


@dataclass(frozen=True)
class Choice:
    """A person's choice: a threshold, or whether an override is present. `earlier` are those that it overruled."""

    subject: str
    value: object
    author: str
    version: int
    earlier: frozenset = frozenset()


@dataclass
class Version:
    number: int
    author: str
    choices: dict = field(default_factory=dict)
    root: int | None = None  # For an edit, the trained version that it descends from.
    base: Version | None = None
    is_candidate: bool = False
    is_rejected: bool = False
    approvers: set = field(default_factory=set)
    rejected_at: int = -1
    promoted_at: int | None = None
    rollback: tuple | None = None  # The step, and the version that became live instead.

    def has_choice(self, choice):
        own_choice = self.choices.get(choice.subject)
        return (own_choice.value if own_choice else False) == choice.value


class Simulation:
    """Applies each action to both the store and the oracle, and checks that they agree."""

    def __init__(self, store, seed):
        self.store = store
        self.model_cache = ModelCache(store)
        self.random = random.Random(seed)
        self.versions = {1: Version(1, "tester", promoted_at=0)}
        self.stack = [self.versions[1]]
        self.needs_approval = False
        self.step = 0
        self.confirmation_count = 0

    @property
    def live(self):
        return self.stack[-1]

    def run_step(self):
        self.step += 1
        [action] = self.random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()))
        version = self.random.choice([self.live, *list(self.versions.values())[-3:]])
        getattr(self, action)(self.random.choice(PEOPLE), version)
        states = {entry.version: entry.state for entry in queries.list_versions(self.store, "m").items}
        assert states == {number: self.get_state(version) for number, version in self.versions.items()}
        with self.store.begin_transaction() as connection:
            assert load_released_versions(connection)["m"] == {
                number for number, state in states.items() if state in ("live", "superseded", "rolled_back")
            }

    def get_state(self, version):
        if version is self.live:
            return "live"
        if version.is_rejected:
            return "rejected"
        if version.promoted_at is not None:
            return "rolled_back" if version.rollback else "superseded"
        return "approved" if version.approvers else "pending"

    def count_conflicts(self, version):
        """Return the number of live choices that `version` drops, and of refused ones that it brings back."""
        overruled = {earlier for choice in version.choices.values() for earlier in choice.earlier}
        dropped = [c for c in self.live.choices.values() if not version.has_choice(c) and c not in overruled]
        refusals = []
        for other in self.versions.values():
            for choice in other.choices.values():
                if other.is_rejected and choice.version == other.number:
                    refusals.append((other.rejected_at, choice))
                if other.rollback and not other.rollback[1].has_choice(choice):
                    refusals.append((other.rollback[0], choice))
        restored_subjects = {
            choice.subject
            for step, choice in refusals
            if choice.subject in version.choices and version.has_choice(choice) and not self.live.has_choice(choice)
            if step > (version.promoted_at or 0)
        }
        has_rejected_root = version.root not in (None, self.live.root) and self.versions[version.root].is_rejected
        return len(dropped), len(restored_subjects) + (has_rejected_root or self.has_rolled_back_root(version))

    def has_rolled_back_root(self, version):
        """Return whether the trained version that `version` is or descends from was rolled back and not overruled."""
        root = self.versions[version.root or version.number]
        if not root.rollback or root.number == self.live.root:
            return False
        while version is not root:
            if self.get_state(version) in ("live", "superseded") and version.promoted_at > root.rollback[0]:
                return False
            version = version.base
        return True

    def add_version(self, author, choices, **attributes):
        version = Version(len(self.versions) + 1, author, choices, **attributes)
        self.versions[version.number] = version
        detail = queries.describe_version(self.store, "m", version.number)
        assert set(detail.spec.options.override) == {c.subject for c in choices.values() if c.value is True}
        attributions = sorted((change.version, change.made_by) for change in detail.manual_changes)
        assert attributions == sorted((choice.version, choice.author) for choice in choices.values())
        return version

    def make_live(self, version):
        version.promoted_at = self.step
        version.rollback = None
        if version is not self.live:
            self.stack.append(version)

    def edit_version(self, person, base):
        subject = self.random.choice([*OVERRIDES, "threshold"])
        old_choice = base.choices.get(subject)
        old_value = old_choice.value if old_choice else False
        if subject == "threshold":
            value = self.random.choice([threshold for threshold in THRESHOLDS if threshold != old_value])
            edit = Edit(thresholds={0: value})
        else:
            value = not old_value
            present = {choice.subject for choice in base.choices.values() if choice.value is True} ^ {subject}
            edit = Edit(overrides=sorted(present))
        request = EditRequest(version=base.number, edit=edit, despite=len(self.versions))
        number = save_edit(self.store, self.model_cache, "m", request, person).version
        earlier = old_choice.earlier | {old_choice} if old_choice else frozenset()
        choices = base.choices | {subject: Choice(subject, value, person, number, earlier)}
        self.add_version(person, choices, root=base.root or base.number, base=base)

    def train_version(self, person, _):
        parent = next(
            version
            for version in reversed(self.versions.values())
            if version is self.live
            or not (version.is_rejected or version.is_candidate or version.promoted_at is not None)
        )
        with LazyStore() as store:
            train_model(store, "m", queries.describe_version(self.store, "m", 1).spec, person)
        self.add_version(person, {subject: c for subject, c in parent.choices.items() if subject != "threshold"})

    def retrain_version(self, person, _):
        run_sql(SOURCE_URL, f"INSERT INTO t VALUES ({1000 + self.step}, 0, 'low'), ({2000 + self.step}, 69, 'high')")
        is_fresh = self.random.random() < 0.5
        job = retrain_in_process(self.store, "m", is_fresh, person)
        if job.status == "unchanged":
            return
        choices = {subject: c for subject, c in self.live.choices.items() if not is_fresh or subject != "threshold"}
        version = self.add_version(person, choices, is_candidate=job.status == "awaiting_review")
        if job.status == "promoted":
            assert self.count_conflicts(version) == (0, 0)
            assert not self.needs_approval
            self.make_live(version)

    def list_unaccepted_authors(self, version):
        """Return the version's author, and those of its new choices that were never live or approved."""
        authors = {version.author}
        for choice in version.choices.values():
            is_accepted = self.get_state(self.versions[choice.version]) in ("live", "superseded", "approved")
            if not is_accepted and not self.live.has_choice(choice):
                authors.add(choice.author)
        return authors

    def approve_version(self, person, version):
        try:
            promotion.review_version(self.store, "m", version.number, "approved", person, "")
        except ConflictError:
            assert self.needs_approval
            assert person in {other.author for other in self.versions.values() if other.number <= version.number}
            return
        assert not (self.needs_approval and person in self.list_unaccepted_authors(version))
        version.is_rejected = False
        version.approvers.add(person)

    def reject_version(self, person, version):
        if version is self.live:
            with pytest.raises(ConflictError, match="is live"):
                promotion.review_version(self.store, "m", version.number, "rejected", person, "")
            return
        promotion.review_version(self.store, "m", version.number, "rejected", person, "")
        version.is_rejected = True
        version.rejected_at = self.step
        version.approvers.clear()

    def promote_version(self, person, version):
        if version is self.live:
            return
        plan = promotion.plan_promotion(self.store, "m", version.number)
        dropped_count, restored_count = self.count_conflicts(version)
        is_dropped = [conflict.kind == "dropped" for conflict in plan.conflicts]
        assert is_dropped == [True] * dropped_count + [False] * restored_count
        if plan.conflicts:
            with pytest.raises(ConflictError):
                promotion.promote_version(self.store, "m", version.number, person, "")
        try:
            promotion.promote_version(self.store, "m", version.number, person, "", plan.token if is_dropped else None)
        except ConflictError:
            assert version.is_rejected or self.needs_approval
            return
        assert not version.is_rejected
        assert not self.needs_approval or version.approvers - self.list_unaccepted_authors(version)
        self.make_live(version)
        self.confirmation_count += bool(plan.conflicts)
        with pytest.raises(ConflictError, match="has changed since"):
            promotion.promote_version(self.store, "m", version.number, person, "", plan.token)

    def roll_back(self, person, _):
        if len(self.stack) == 1 or self.stack[-2].is_rejected:
            with pytest.raises(ConflictError, match=r"nothing to roll back to|was rejected"):
                promotion.roll_back_promotion(self.store, "m", person, "")
            return
        token = None
        if self.count_conflicts(self.stack[-2])[1]:
            with pytest.raises(ConflictError, match="needs confirmation"):
                promotion.roll_back_promotion(self.store, "m", person, "")
            token = promotion.plan_rollback(self.store, "m").token
        promotion.roll_back_promotion(self.store, "m", person, "", token=token)
        undone_version = self.stack.pop()
        undone_version.rollback = (self.step, self.live)
        self.make_live(self.live)

    def toggle_approval(self, person, _):
        self.needs_approval = not self.needs_approval
        annotations.change_settings(self.store, "m", Settings(needs_approval=self.needs_approval), person, True)
        event = audit_trail.list_events(self.store, "m")[-1]
        assert (event.made_by, event.version) == (person, self.live.number)
        assert [(change.name, change.after) for change in event.changes] == [("needs_approval", self.needs_approval)]


@pytest.mark.parametrize("seed", range(2))
def test_random_actions_never_undo_a_decision_silently(store_url, seed):
    values = [*range(20), *range(60, 80)] * 15
    columns = {"id": list(range(600)), "x": values, "y": ["low" if value < 50 else "high" for value in values]}
    write_table(SOURCE_URL, "t", columns, "id")
    train_from_source(SOURCE_URL, "t", "y", algorithm="c45", holdout=0.3)
    with Store() as store:
        annotations.change_settings(store, "m", Settings(promotion="automatic", tolerance=0.05), "admin", True)
        simulation = Simulation(store, seed)
        for _ in range(STEP_COUNT):
            simulation.run_step()
    assert simulation.confirmation_count
