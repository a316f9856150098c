"""The nodes of a tree that were edited manually. Retraining preserves them and the splits of their ancestors."""

from collections.abc import Iterable, Mapping

import numpy as np

from rulewood.core.array_types import BoolArray, IntArray
from rulewood.core.schema import FrozenModel
from rulewood.core.tree import NO_INDEX, Tree


class Pins(FrozenModel):
    """The manually edited nodes, by type of edit, and what those edits imply for other rules."""

    thresholds: tuple[int, ...] = ()
    collapsed: tuple[int, ...] = ()
    outcomes: tuple[int, ...] = ()
    actions: dict[int, str] = {}  # noqa: RUF012
    """The manually set actions, by leaf."""
    retained_outcomes: tuple[int, ...] = ()
    """The leaves below a moved threshold that keep a class which their rows no longer support."""
    retained_actions: dict[int, str] = {}  # noqa: RUF012
    """The actions of the leaves below a moved threshold whose risk is now in another band."""
    override_actions: dict[int, str] = {}  # noqa: RUF012
    """The actions of the overrides that name only a class, by index in `options.override`."""

    @property
    def manual_leaves(self) -> set[int]:
        """The leaves whose outcome or action a person set."""
        return {*self.outcomes, *self.actions}

    @property
    def retained_leaves(self) -> set[int]:
        """The leaves that keep a class or an action only because a threshold above them was moved."""
        return {*self.retained_outcomes, *self.retained_actions}

    @property
    def nodes(self) -> list[int]:
        """All pinned nodes, in ascending order."""
        return sorted({*self.thresholds, *self.collapsed, *self.retained_leaves, *self.manual_leaves})

    def find_retained_leaves(self, tree: Tree, node: int) -> tuple[int, ...]:
        """Return the `retained_leaves` below `node`, in ascending order."""
        return tuple(sorted(leaf for leaf in self.retained_leaves if node < leaf < tree.subtree_ends[node]))

    def renumber_nodes(self, node_map: IntArray) -> Pins:
        """Return the pins with each node replaced by `node_map[node]`. Nodes that map to NO_INDEX are dropped."""

        def renumber_list(nodes: Iterable[int]) -> tuple[int, ...]:
            return tuple(sorted(set(node_map[list(nodes)].tolist()) - {NO_INDEX}))

        def renumber_keys(actions: Mapping[int, str]) -> dict[int, str]:
            return {int(node_map[node]): actions[node] for node in sorted(actions) if node_map[node] != NO_INDEX}

        return Pins(
            thresholds=renumber_list(self.thresholds),
            collapsed=renumber_list(self.collapsed),
            outcomes=renumber_list(self.outcomes),
            actions=renumber_keys(self.actions),
            retained_outcomes=renumber_list(self.retained_outcomes),
            retained_actions=renumber_keys(self.retained_actions),
            override_actions=self.override_actions,
        )

    def compute_pinned_mask(self, tree: Tree) -> BoolArray:
        """Return a mask of the pinned nodes and their ancestors, of shape (node_count,)."""
        pin_counts = np.bincount(np.array(self.nodes, np.int64), minlength=len(tree.parent))
        pinned_mask: BoolArray = tree.sum_subtrees(pin_counts) > 0
        return pinned_mask


NO_PINS = Pins()
