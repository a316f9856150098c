"""The result types of split diagnostics. They are separate from the computation, which imports numba."""

from typing import Literal

from rulewood.core.schema import FrozenModel
from rulewood.core.values import Value


class Candidate(FrozenModel):
    """The best split on one field. Gains and penalties are per row."""

    field: str
    test: str
    gain: float
    penalty: float
    """C4.5's MDL penalty for choosing a threshold or a group of categories. It is subtracted from the gain."""
    split_information: float
    ratio: float
    """The gain ratio: (gain - penalty) / split_information."""
    eligible: bool
    """False if the split fails the penalty, the minimum gain, the minimum branch size or C4.5's average-gain rule."""
    chosen: bool
    """True if the node splits on this field."""


class Branch(FrozenModel):
    """A node, and the condition that leads to it from its parent."""

    node: int
    test: str


class Working(FrozenModel):
    """The split diagnostics of one node: its impurity, and the best split that each field offers."""

    node: int
    path: list[Branch]
    branches: list[Branch]
    weight: float
    """The total weight of the node's training rows. A row with a missing value on the path counts fractionally."""
    class_weights: dict[Value, float]
    measure: Literal["entropy", "gini", "variance"]
    impurity: float
    candidates: list[Candidate]
    """In descending order of gain."""
    notes: list[str]
