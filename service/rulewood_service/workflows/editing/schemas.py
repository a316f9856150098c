"""The request and response models of an edit. They are separate from the editor, which imports numba."""

from pydantic import ConfigDict, Field

from rulewood.core import FrozenModel
from rulewood.inference import Overlap
from rulewood.training import Edit
from rulewood_service.store.settings import BoundedText
from rulewood_service.workflows.editing.diff import Comparison, Effect


class EditRequest(FrozenModel):
    """A manual edit of one version."""

    model_config = ConfigDict(extra="forbid", defer_build=False)

    version: int
    """The version to edit."""
    edit: Edit
    reason: BoundedText = ""
    despite: int = Field(0, lt=2**31)
    """The latest version's number, to acknowledge that the edit is deliberately based on an older version."""


class Preview(Comparison):
    """The changes that an edit would make to the rules, the metrics and the decisions."""

    summary: str
    """A description of the edit, which becomes part of the new version's note."""
    effect: Effect
    overlaps: list[Overlap]


def parse_override_lines(text: str) -> tuple[str, ...]:
    """Return the overrides in `text`, one per line. Blank lines and lines that start with # are skipped."""
    lines = map(str.strip, text.split("\n"))
    return tuple(line for line in lines if line and not line.startswith("#"))
