"""Each version's parent, and the manual changes that it contains."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from rulewood.core import FrozenModel
from rulewood_service.store.tables import versions

ChangeKind = Literal["override", "override_order", "threshold", "collapse", "outcome", "action", "removal", "untracked"]


class ManualChange(FrozenModel):
    """A change that a person made to a rule set."""

    id: str
    """Identifies what was changed and how. It is the same in every version that contains the change."""
    kind: ChangeKind
    """A `removal` undoes an earlier change. `untracked` is an edit from a release that did not record its nodes."""
    description: str
    node: int | None = None
    """The changed node or the override's node in the version that lists the change, if the change has one."""
    retained_nodes: tuple[int, ...] = ()
    """For a threshold, the leaves below it that keep a class or an action which their rows no longer support."""
    location: tuple[str, ...] = ()
    """The branches from the root to `node`, without their thresholds. Empty unless `node` is in the tree."""
    value: str = ""
    """The override's text or the new value. For a removal or an order, the ids of the changes that it refers to."""
    action: str | None = None
    """For an override in a model with bands, its action in the version that lists it."""
    shadowed: bool = False
    """For an override, whether earlier overrides match all its records in the version that lists it."""
    fingerprint: str = ""
    """For an override, a hash of the known values that it matches and of its outcome, regardless of notation."""
    replaces: tuple[str, ...] = ()
    """The earlier changes that the author moved or removed with this one, each as ID@VERSION."""
    version: int
    """The version that introduced the change."""
    made_by: str
    made_at: datetime
    reason: str

    @property
    def identifiers(self) -> set[str]:
        """`id` and any `fingerprint`. Changes that share one are equivalent."""
        return {self.id, self.fingerprint or self.id}

    @property
    def reference(self) -> str:
        """The change's entry in `replaces`. Unlike `id`, it differs if the same change is made again."""
        return f"{self.id}@{self.version}"


class VersionLineage(FrozenModel):
    """The origin of a version."""

    number: int
    created_by: str
    based_on: int | None
    parent: int | None
    manual_changes: list[ManualChange]


_SELECT_LINEAGES = sa.select(*(versions.c[name] for name in VersionLineage.model_fields)).order_by(versions.c.number)


def load_version_lineage(connection: sa.Connection, model: str, number: int) -> VersionLineage:
    """Return the lineage of version `number`, which must have been recorded."""
    row = connection.execute(_SELECT_LINEAGES.filter_by(model=model, number=number)).mappings().one()
    return VersionLineage.model_validate(row)


def load_version_lineages(connection: sa.Connection, model: str) -> dict[int, VersionLineage]:
    """Return the recorded lineages of the versions of `model`, by version number."""
    query = _SELECT_LINEAGES.filter_by(model=model).where(versions.c.manual_changes.is_not(None))
    return {row.number: VersionLineage.model_validate(row._mapping) for row in connection.execute(query)}


def list_versions_without_lineage(connection: sa.Connection, model: str) -> list[int]:
    """Return the numbers of the versions that were saved before store format 0004, in ascending order."""
    query = sa.select(versions.c.number).filter_by(model=model).where(versions.c.manual_changes.is_(None))
    return list(connection.scalars(query.order_by(versions.c.number)))


def record_lineage(
    connection: sa.Connection, model: str, number: int, parent: int | None, manual_changes: Sequence[ManualChange]
) -> None:
    """Store the lineage of version `number`."""
    serialized_changes = [change.model_dump(mode="json") for change in manual_changes]
    update = versions.update().filter_by(model=model, number=number)
    connection.execute(update.values(parent=parent, manual_changes=serialized_changes))
